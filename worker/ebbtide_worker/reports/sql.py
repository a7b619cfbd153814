"""Writes a deleting transaction out for people to read and approve."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import BindParameter, ClauseElement
from sqlalchemy.dialects.sqlite.base import SQLiteCompiler

from ebbtide_store.sweep.model import WINDOW_OF, BoundUnit
from ebbtide_store.sweep.plpgsql import NamingVariables, Script
from ebbtide_store.sweep.step import REFUSAL, Step
from ebbtide_store.sweep.transaction import steps

from .sql_indenting import WIDTH, indented

PREFACE = f"""\
-- What ebbtide runs to delete. Each transaction takes one unit, such as a conversation, whole or not at all.
--
-- A name that starts with ebbtide_ and is no table is a variable. Its value is never part of the SQL text.
--   ebbtide_key0, ebbtide_key1...   the unit's key
--   ebbtide_cutoff                  now, less the tenant's window
--   ebbtide_tenant, ebbtide_owner   whose the unit was when it was listed
--   ebbtide_known_...               the triggers, rules and foreign keys, as ebbtide last read them
--   {REFUSAL.key}                 why the unit must stay. Once it is set, the transaction is rolled back.
--
-- The rows are judged after they are deleted, so none can arrive between the check and the DELETE.
-- An erasure runs the same steps. Its verdict leaves out age and state, and it keeps no copy.
"""


def render(layout: str, bound_unit: BoundUnit, dialect: sa.Dialect, *, copies: bool, announces: bool) -> str:
    """One kind of unit's transaction. Only its white space differs from what the database is sent."""
    kind = bound_unit.unit.kind
    window = WINDOW_OF.get(kind)
    its_steps = steps(bound_unit, "expiry" if window else "erase owner", copies and bool(window), announces)
    variables: dict[str, BindParameter[Any]] = {}
    written = list(
        (_as_plpgsql if bound_unit.dialect.runs_loops else _as_sent)(its_steps, dialect, variables)
    )
    title = f"{layout}: one {kind.replace('_', ' ')}, {f'under {window}' if window else 'only when erased'}"
    given = [
        _comment(f"{name} is {each.value!r}")
        for name, each in variables.items()
        if each.value is not None and not name.startswith("ebbtide_known_")
    ]
    blocks = ["\n".join([f"-- {'=' * (WIDTH - 3)}", _comment(title), *given, "BEGIN;"])]
    for number, (step, statements) in enumerate(zip(its_steps, written, strict=True), 1):
        blocks.append(
            "\n".join([_comment(f"{number}. {step.name}."), *(indented(f"{s};") for s in statements)])
        )
    return "\n\n".join([*blocks, "COMMIT;\n"])


def _as_plpgsql(
    its_steps: Sequence[Step], dialect: sa.Dialect, variables: dict[str, BindParameter[Any]]
) -> Iterator[list[str]]:
    script = Script(its_steps, dialect)
    variables |= script.variables
    for statements in script.statements:
        # Each percent sign was doubled for the driver.
        yield [statement.replace("%%", "%") for statement in statements]


def _as_sent(
    its_steps: Sequence[Step], dialect: sa.Dialect, variables: dict[str, BindParameter[Any]]
) -> Iterator[list[str]]:
    for step in its_steps:
        assert isinstance(step.statement, ClauseElement)
        text = str(_SqliteCompiler(dialect, step.statement, variables))
        text += f" /* unless {step.only_if.key} is 0 */" if step.only_if is not None else ""
        into = [each.key for each in (*step.into, step.rows_into) if each is not None]
        yield [f"{text} /* sets {', '.join(into)} */" if into else text]


class _SqliteCompiler(NamingVariables, SQLiteCompiler):
    pass


def _comment(text: str) -> str:
    """Text as an SQL comment. Wrapping removes any line break in a table's name, which would end it."""
    return textwrap.fill(text, WIDTH, initial_indent="-- ", subsequent_indent="-- ")
