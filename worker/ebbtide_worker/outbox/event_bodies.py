"""What a deletion event says at the moment that it is sent.

Days can pass between a deletion and its event. Meanwhile the context's id can come into use again, and so can
a file that it shared, so both are checked here and not in the deleting transaction.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Row, select

from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.text import NotUtf8
from ebbtide_store.db.values import Expr, as_text
from ebbtide_store.errors import EbbtideError
from ebbtide_store.sweep.announcing import named_by_event
from ebbtide_store.sweep.deletion_keys import among
from ebbtide_store.sweep.model import BoundUnit, rows_of, unit_key
from ebbtide_store.sweep.outbox_tables import event_values, events
from ebbtide_store.sweep.trash_tables import trash

from .events import Event, Place
from .queue import EVENTS, key_of

# An event that announces more than this is sent in several pieces. Standard Webhooks advises under 20 kB in
# all.
ROWS_PER_PIECE, BYTES_PER_PIECE = 1000, 18_000
# Receivers' parsers give up on deep nesting, as Python's does.
_DEEPEST_NESTING = 100


class EventNotReady(EbbtideError):
    """The event's body cannot be made now, so the event waits."""


@dataclass(frozen=True)
class Body:
    # Whether another context has the same id now: a live one, one in the trash, or one whose event waits.
    in_use: bool
    # The announced rows, by table.
    announced: dict[str, list[dict[str, Any]]]
    # The last value that this piece covers, if more follow it.
    up_to: Place | None
    # A size at which the piece would have fewer rows. None if it has only one.
    smaller_size: int | None


def read(database: Database, bound_unit: BoundUnit, event: Event, *, files_hidden: bool) -> Body | None:
    """The event's next piece, or None if it has been delivered or held since it was claimed.

    `files_hidden` is the answer of `trash_hides_files`, which costs too much to ask for each event.
    """
    # One snapshot, so that a context which is being restored is seen either in the trash or in its tables.
    with database.read() as connection:
        sendable = EVENTS.is_ready(database, database.server_time(connection))
        its_own = {"batch": event.batch, "position": event.position}
        key = connection.scalar(select(events.c.key).filter_by(**its_own, piece=event.piece).where(sendable))
        if key is None:
            return None
        in_order = select(event_values).filter_by(**its_own).order_by(*event_values.primary_key)
        found = connection.execute(in_order.limit(ROWS_PER_PIECE + 1)).all()
        values, size = _next_piece(found[:ROWS_PER_PIECE], event.piece_bytes or BYTES_PER_PIECE)
        rows = found[: len(values)]
        if files_hidden and any(row.shared is not None for row in rows):
            raise EventNotReady(
                "its files may be shared with a context that went to the trash while [webhook] was not set: "
                "it waits until those entries are gone"
            )
        # The events of contexts that are in the trash, held or paused. Their files must stay.
        waiting = (events.c.layout == event.layout) & ~sendable
        still_used = _still_used(connection, bound_unit, rows, waiting)
        same_id = sa.exists().where(waiting, events.c.context == event.context, events.c.key == key)
        in_use = bool(
            connection.scalar(select(_is_live(bound_unit, key) | _is_in_trash(bound_unit, event) | same_id))
        )
    announced: dict[str, list[dict[str, Any]]] = {
        p.table.name: [] for p in bound_unit.unit.parts if p.announce
    }
    for row, its_values in zip(rows, values, strict=True):
        if (row.source, row.shared) not in still_used:
            announced.setdefault(row.source, []).append(its_values)
    up_to = (rows[-1].part, rows[-1].number) if len(found) > len(rows) else None
    return Body(in_use, announced, up_to, size // 2 if len(rows) > 1 else None)


def _next_piece(rows: Sequence[Row[Any]], most_bytes: int) -> tuple[list[dict[str, Any]], int]:
    """The values of as many of the first rows as fit, and their size. One row always fits."""
    taken, size = list[dict[str, Any]](), 0
    for row in rows:
        values = _values(row)
        its_size = len(json.dumps(values)) + len(", ")
        if taken and size + its_size > most_bytes:
            break
        taken.append(values)
        size += its_size
    return taken, size


def _is_live(bound_unit: BoundUnit, stored_key: str) -> Expr:
    key = {int(position): value for position, value in json.loads(stored_key).items()}
    if list(key) != named_by_event(bound_unit.unit):
        raise EventNotReady("its layout has another `key` now, so whether the id is in use cannot be told")
    found = []
    for part in bound_unit.unit.anchors:
        columns, key_in = unit_key(part), bound_unit.dialect.values.key_in
        same = (columns[n] == key_in(sa.literal(value), columns[n]) for n, value in key.items())
        found.append(rows_of(part, *same).add_columns(sa.true()).exists())
    return sa.or_(*found)


def _is_in_trash(bound_unit: BoundUnit, event: Event) -> Expr:
    entry, unit = trash.c, bound_unit.unit
    same = [entry.layout == event.layout, entry.kind == "context", entry.context == event.context]
    same += [entry.tenant == event.tenant] if unit.tenant_role in unit.key else []
    same += [entry.owner == event.owner] if "owner" in unit.key else []
    return sa.exists().where(*same)


def _still_used(
    connection: Connection, bound_unit: BoundUnit, rows: Sequence[Row[Any]], waiting: Expr
) -> set[tuple[str, str]]:
    """The shared values that another context names, each with its table. The last one to go announces it."""
    shared = {row.shared for row in rows if row.shared is not None}
    if not shared:
        return set()
    value = event_values.c
    # A value that is not UTF-8 does not survive being read, so it is compared inside the database.
    its_own = select(value.shared).where(among(event_values, [key_of(rows[0])])).correlate(None)
    unreadable = any(isinstance(each, NotUtf8) for each in shared)
    elsewhere = select(value.source, value.shared).where(
        value.shared.in_(its_own if unreadable else shared), EVENTS.item_of_job, waiting
    )
    used = {(source, name) for source, name in connection.execute(elsewhere.distinct())}
    for part in bound_unit.unit.parts:
        if part.shared_by is not None:
            values = bound_unit.dialect.values
            names_it = (
                as_text(part.shared_by).in_(its_own)
                if unreadable
                else values.is_spelt(part.shared_by, shared)
            )
            live = select(as_text(part.shared_by)).select_from(part.table).where(names_it).distinct()
            used |= {(part.table.name, name) for name in connection.scalars(live)}
    return used


def trash_hides_files(database: Database, layout: str, bound_unit: BoundUnit) -> bool:
    """Whether its contexts can share files, and one went to the trash with no event to say which it had."""
    if all(part.shared_by is None for part in bound_unit.unit.parts):
        return False
    entry = trash.c
    has_event = sa.exists().where(events.c.batch == entry.batch, events.c.position == entry.position)
    without = sa.exists().where(entry.layout == layout, entry.kind == "context", ~has_event)
    with database.read(SCAN_SECONDS) as connection:
        return bool(connection.scalar(select(without)))


def _values(row: Row[Any]) -> dict[str, Any]:
    try:
        values = dict(json.loads(row.announced))
        json.dumps(values, allow_nan=False)
        problem = _is_too_deep(values) and f"is nested more than {_DEEPEST_NESTING} deep"
    except RecursionError:
        problem = f"is nested more than {_DEEPEST_NESTING} deep"
    except ValueError:
        problem = "is not UTF-8 text or a finite number"
    if problem:
        raise EventNotReady(
            f"a value that it announces from {row.source} {problem}: correct it in ebbtide_event_values"
        )
    return values


def _is_too_deep(values: dict[str, Any]) -> bool:
    level: list[Any] = list(values.values())
    for _ in range(_DEEPEST_NESTING):
        containers = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        if not (level := [inner for container in containers for inner in container]):
            return False
    return True
