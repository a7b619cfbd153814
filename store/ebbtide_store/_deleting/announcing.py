"""The statements that write a context's deletion event, inside the transaction that deletes it."""

from collections.abc import Iterator

import sqlalchemy as sa
from sqlalchemy import BigInteger, Insert, Text

from .._dialects.json_object import json_object
from .._dialects.values import Expr, as_text
from .._records.events import event_values, events
from .._time import UtcDateTime
from .expiry import Totals, number
from .model import Rules, Unit, rows_in, variable

_EVENT_KEY = {name: variable(name, BigInteger()) for name in ("batch", "position")}

# A statement, with the name of its step.
Named = tuple[str, Insert]


def note_values(rules: Rules) -> Iterator[Named]:
    """Copies the announced columns. It comes after their rows are locked, and before they are deleted."""
    for position, part in enumerate(rules.unit.parts):
        if not (part.announce and _sends_events(rules.unit)):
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
        rows = rows_in(part, rules.key).where(says_something).add_columns(*columns.values())
        insert = event_values.insert().from_select(list(columns), rows)
        yield f"Note what {part.table.name} announces", insert


def write_event(rules: Rules, deleted: Totals, *, in_trash: bool) -> Iterator[Named]:
    """Writes the event itself, once the deleted rows have been judged."""
    if not _sends_events(rules.unit):
        return
    at, key_out = variable("at", UtcDateTime()), rules.dialect.values.key_out
    row: dict[str, Expr] = {
        **_EVENT_KEY,
        **{name: variable(name, Text()) for name in ("action", "tenant", "layout", "owner", "context")},
        "key": json_object({str(n): key_out(rules.key[n]) for n in named_by_event(rules.unit)}),
        "any_tenant": sa.false() if rules.claimed else deleted.unlabelled,
        "any_owner": deleted.owner_unknown.is_(sa.true()),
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
    """A receiver deletes files on an event's word, so nothing less than a whole context sends one."""
    return unit.kind == "context"
