"""The statements that queue a unit's files for deletion, inside the transaction that deletes its rows."""

import json
from collections.abc import Iterator

import sqlalchemy as sa
from sqlalchemy import BigInteger, Insert, Text

from ebbtide_store.db.values import Expr
from ebbtide_store.files.locations import LONGEST_PATH_BYTES
from ebbtide_store.times import UtcDateTime

from .model import BoundUnit, Unit, rows_in, variable
from .outbox_tables import file_deletions, files
from .verdict import Totals, number, subject_of

_KEY = {name: variable(name, BigInteger()) for name in ("batch", "position")}


def note_paths(bound_unit: BoundUnit) -> Iterator[tuple[str, Insert]]:
    """Copies the paths. It comes after their rows are locked, and before they are deleted."""
    for place, part in enumerate(bound_unit.unit.parts):
        if part.files is None or part.reset is not None:
            continue
        # What is too long to be a path is refused later, and need not be kept whole until then.
        path = sa.func.substr(sa.cast(part.files.column, Text), 1, LONGEST_PATH_BYTES + 1, type_=Text)
        row: dict[str, Expr] = {
            **_KEY,
            "part": number(place),
            "number": sa.func.row_number().over(),
            "source": sa.literal(part.table.name, Text),
            "source_column": sa.literal(part.files.column.name, Text),
            "path": path,
        }
        rows = rows_in(part, bound_unit.key).where(path != "").add_columns(*row.values())
        yield f"Note the files of {part.table.name}", files.insert().from_select(list(row), rows)


def queue_files(deleted: Totals, *, in_trash: bool) -> Iterator[tuple[str, Insert]]:
    """Queues the noted files, once the deleted rows have been judged."""
    if (columns := file_columns(deleted.bound_unit.unit)) is None:
        return
    row: dict[str, Expr] = {
        **_KEY,
        **subject_of(deleted).to_store(),
        **{
            name: variable(name, Text()) for name in ("action", "run", "tenant", "layout", "owner", "context")
        },
        "file_columns": variable("file_columns", Text(), columns),
        "attempts": number(0),
    }
    has_files = []
    if not in_trash:
        row |= dict.fromkeys(("final_at", "due_at"), variable("at", UtcDateTime()))
        has_files = [sa.exists().where(*(files.c[name] == value for name, value in _KEY.items()))]
    values = sa.select(*(value.label(name) for name, value in row.items())).where(*has_files)
    yield "Queue its files for deletion", file_deletions.insert().from_select(list(row), values)


def file_columns(unit: Unit) -> str | None:
    """The tables and columns whose paths are noted, as text, or None if there are none."""
    found = {
        part.table.name: part.files.column.name for part in unit.parts if part.files and part.reset is None
    }
    return json.dumps(found, sort_keys=True) if found else None
