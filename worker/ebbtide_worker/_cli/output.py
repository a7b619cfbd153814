"""Printing. Ids and reasons are users' text, and never become markup or terminal codes."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ebbtide_store import Swept
from ebbtide_store._time import iso, utc

from .._exit import FAILED

# In a pipe nothing is wrapped, so that each row stays one line for grep.
_PIPE_WIDTH = 10_000


def console(*, stderr: bool = False) -> Console:
    terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr, markup=False, highlight=False, emoji=False, width=None if terminal else _PIPE_WIDTH
    )


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(line: str = "", style: str = "", *, stderr: bool = False) -> None:
    console(stderr=stderr).print(Text(printable(line), style), soft_wrap=True)


def to_json(value: Any, indent: int | None = 2) -> str:
    return json.dumps(value, indent=indent, default=iso)


def print_json(value: Any) -> None:
    print(to_json(value))


def cell(value: Any) -> str:
    if isinstance(value, datetime):
        return f"{utc(value):%Y-%m-%d %H:%M:%S}Z"
    return "-" if value is None else f"{value:,}" if type(value) is int else printable(str(value))


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]], *, stderr: bool = False) -> None:
    listed = list(rows)
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for position, header in enumerate(headers):
        numeric = any(type(row[position]) is int for row in listed)
        grid.add_column(header, justify="right" if numeric else "left", overflow="fold")
    for row in listed:
        grid.add_row(*(Text(cell(value)) for value in row))
    console(stderr=stderr).print(grid)


def records(rows: Sequence[Mapping[str, Any]], columns: str, *, none: str, stderr: bool = False) -> None:
    """A table of these space-separated keys, or the sentence `none`."""
    if not rows:
        say(none, stderr=stderr)
        return
    keys = columns.split()
    table(
        [key.replace("_", " ") for key in keys], ([row[key] for key in keys] for row in rows), stderr=stderr
    )


def amounts(counts: Swept | Mapping[str, int]) -> str:
    """Such as "2 contexts, 1 task"."""
    pairs = (vars(counts) if isinstance(counts, Swept) else counts).items()
    named = (
        f"{n:,} {kind.removesuffix('s') if n == 1 else kind}".replace("_", " ") for kind, n in pairs if n
    )
    return ", ".join(named) or "nothing"


def confirm(question: str) -> None:
    """Goes on only after a yes."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        say("Nothing was changed. To go ahead without being asked, add --yes.", stderr=True)
        raise typer.Exit(FAILED)
