"""The statements that write a context's deletion event, inside the transaction that deletes it."""

from collections.abc import Iterator

import sqlalchemy as sa
from sqlalchemy import BigInteger, Insert, Text

from ebbtide_store.db.json_object import json_object
from ebbtide_store.db.values import Expr, as_text
from ebbtide_store.times import UtcDateTime

from .model import BoundUnit, Unit, rows_in, variable
from .outbox_tables import event_values, events
from .verdict import Totals, number, subject_of

_EVENT_KEY = {name: variable(name, BigInteger()) for name in ("batch", "position")}

# A statement, with the name of its step.
Named = tuple[str, Insert]


def note_values(bound_unit: BoundUnit) -> Iterator[Named]:
    """Copies the announced columns. It comes after their rows are locked, and before they are deleted."""
    for position, part in enumerate(bound_unit.unit.parts):
        if not (part.announce and _sends_events(bound_unit.unit)):
            continue
        columns: dict[str, Expr] = {
            **_EVENT_KEY,
            "part": number(position),
            "number": sa.func.row_number().over(),
            "source": sa.literal(part.table.name, Text),
            "announced": json_object(part.announce),
            "shared": sa.null() if part.shared_by is None else as_text(part.shared_by),
        }
        says_something = sa.or_(*(value.is_not(None) for value in part.announce.values()))
        rows = rows_in(part, bound_unit.key).where(says_something).add_columns(*columns.values())
        insert = event_values.insert().from_select(list(columns), rows)
        yield f"Note what {part.table.name} announces", insert


def write_event(bound_unit: BoundUnit, deleted: Totals, *, in_trash: bool) -> Iterator[Named]:
    """Writes the event itself, once the deleted rows have been judged."""
    if not _sends_events(bound_unit.unit):
        return
    at, key_out = variable("at", UtcDateTime()), bound_unit.dialect.values.key_out
    row: dict[str, Expr] = {
        **_EVENT_KEY,
        **subject_of(deleted).to_store(),
        **{name: variable(name, Text()) for name in ("action", "tenant", "layout", "owner", "context")},
        "key": json_object({str(n): key_out(bound_unit.key[n]) for n in named_by_event(bound_unit.unit)}),
        "piece": number(0),
        "attempts": number(0),
    }
    if not in_trash:
        row |= {"final_at": at, "due_at": at}
    yield "Write the deletion event", events.insert().inline().values(row)


def named_by_event(unit: Unit) -> list[int]:
    """The positions of the key columns that a receiver is told. It cannot tell contexts apart by others."""
    told = (unit.tenant_role, "owner", "context") if "context" in unit.key else unit.key
    return [position for position, role in enumerate(unit.key) if role in told]


def _sends_events(unit: Unit) -> bool:
    """Whether this unit has events. Only a whole context does, since a receiver may delete its files."""
    return unit.kind == "context"
