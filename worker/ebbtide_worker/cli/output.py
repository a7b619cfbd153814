"""Printing. Ids and reasons are users' text, and never become markup or terminal codes."""

import logging
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from pydantic import BaseModel
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ebbtide_store import Swept
from ebbtide_store.reporting import to_json
from ebbtide_worker.wording import format_time, printable

# In a pipe nothing is wrapped, so that each row stays one line for grep.
_PIPE_WIDTH = 10_000
# On a narrower terminal, squeezing a table would break its words.
_LEAST_WIDTH_TO_SQUEEZE = 72


def console(*, stderr: bool = False) -> Console:
    terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr, markup=False, highlight=False, emoji=False, width=None if terminal else _PIPE_WIDTH
    )


def say(line: str = "", style: str = "", *, stderr: bool = False) -> None:
    console(stderr=stderr).print(Text(printable(line), style), soft_wrap=True)


def paragraph(text: str, style: str = "", *, first: str = "", indent: int = 0) -> None:
    """Prose, broken between words to fit a terminal. `first` is written in the indent of its first line."""
    lines = textwrap.wrap(
        printable(text),
        console().width,
        initial_indent=first.ljust(indent),
        subsequent_indent=" " * (indent if first or not indent else indent + 2),
        break_long_words=False,
        break_on_hyphens=False,
    )
    for line in lines:
        say(line, style)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}", "yellow", stderr=True)


class Sentences(logging.Handler):
    """Log events in the words of a command's other warnings, for a person at a terminal."""

    def emit(self, record: logging.LogRecord) -> None:
        fields = record.msg if isinstance(record.msg, dict) else {"event": record.getMessage()}
        about = [fields[key] for key in ("tenant", "layout", "context") if fields.get(key)]
        news = [fields[key] for key in ("error", "advice") if fields.get(key)] or [fields["event"]]
        parts = (" ".join(str(part).split("\n")) for part in (record.levelname.title(), *about, *news))
        # Not through a console: a progress bar takes standard error over, and prints this above itself.
        print(printable(": ".join(parts)), file=sys.stderr)


def print_json(value: Any) -> None:
    print(to_json(value, indent=2))


def cell(value: Any) -> str:
    if isinstance(value, datetime):
        return format_time(value)
    return "-" if value is None else f"{value:,}" if type(value) is int else printable(str(value))


def table(
    headers: Sequence[str], rows: Iterable[Sequence[Any]], *, crop: bool = False, stderr: bool = False
) -> None:
    """With `crop`, each row stays on one line of a terminal, at the cost of its first and last cells."""
    screen, values = console(stderr=stderr), list(rows)
    grid = _grid(headers, values, crop)
    if screen.width >= _LEAST_WIDTH_TO_SQUEEZE or _fits(screen, grid):
        screen.print(grid)
    else:
        _list(screen, headers, values)


def records(
    rows: Sequence[Mapping[str, Any] | BaseModel], columns: str, *, none: str, stderr: bool = False
) -> None:
    """A table of these space-separated keys, or the sentence `none`. A list, if the table would not fit."""
    if not rows:
        say(none, stderr=stderr)
        return
    keys, screen = columns.split(), console(stderr=stderr)
    headers = [key.replace("_", " ") for key in keys]
    # An id is to be typed again, so it gets no separator of thousands.
    values = [
        [str(row[key]) if key == "id" else row[key] for key in keys] for row in (dict(each) for each in rows)
    ]
    grid = _grid(headers, values, crop=False)
    if _fits(screen, grid):
        screen.print(grid)
    else:
        _list(screen, headers, values)


def _fits(screen: Console, grid: Table) -> bool:
    return screen.measure(grid, options=screen.options.update_width(_PIPE_WIDTH)).maximum <= screen.width


def _list(screen: Console, headers: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    for row in rows:
        filled = ((name, value) for name, value in zip(headers, row, strict=True) if value not in (None, ""))
        first, *rest = (f"{name} {cell(value)}".lstrip() for name, value in filled)
        screen.print(Text(first, "bold"), Padding.indent(Text("; ".join(rest)), 2))


def _grid(headers: Sequence[str], rows: Sequence[Sequence[Any]], crop: bool) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for position, header in enumerate(headers):
        grid.add_column(
            Text(header, no_wrap=crop),
            justify="right" if any(type(row[position]) is int for row in rows) else "left",
            overflow="ellipsis" if crop else "fold",
            no_wrap=crop and 0 < position < len(headers) - 1,
        )
    for row in rows:
        grid.add_row(*(Text(cell(value), no_wrap=crop) for value in row))
    return grid


def amounts(counts: Swept | Mapping[str, int]) -> str:
    """Formats counts, such as "2 contexts, 1 task"."""
    pairs = (vars(counts) if isinstance(counts, Swept) else counts).items()
    pairs = {"by a keep rule" if kind == "kept" else kind: n for kind, n in pairs}.items()
    named = (
        f"{n:,} {kind.removesuffix('s') if n == 1 else kind}".replace("_", " ") for kind, n in pairs if n
    )
    return ", ".join(named) or "nothing"


def scope_of(row: Mapping[str, Any]) -> str:
    """Formats a scope, such as "tenant acme, owner u1"."""
    return ", ".join(f"{role} {row[role]}" for role in ("tenant", "owner", "context") if row[role])


def confirmed(question: str) -> bool:
    """Asks the user to confirm. No input, as under cron, counts as no."""
    try:
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline() if sys.stdin else ""
    except KeyboardInterrupt:
        print("\nNothing was changed.", file=sys.stderr)
        raise
    if not (answer.endswith("\n") and sys.stdin.isatty()):
        # No terminal has echoed the end of the line.
        print(file=sys.stderr)
    if answer.strip().lower() in ("y", "yes"):
        return True
    say("Nothing was changed. To go ahead without being asked, add --yes.", stderr=True)
    return False
