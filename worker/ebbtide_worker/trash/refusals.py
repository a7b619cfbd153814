"""Why an entry is not restored, and the checks that keep it apart from newer data with the same id."""

from functools import lru_cache
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy import Connection, Select, func, select

from ebbtide_store.audit import audit
from ebbtide_store.sweep import threads
from ebbtide_store.sweep.history_reading import whole_threads
from ebbtide_store.sweep.listing import Limits, examine, key_values
from ebbtide_store.sweep.model import BoundUnit, rows_in
from ebbtide_store.sweep.trash_tables import trash

from .entries import Entry

Reason = Literal[
    "in_use",
    "conversation_gone",
    "trimmed_since",
    "would_expire",
    "does_not_fit",
    "no_layout",
    "not_exact",
    "gone",
    "failed",
]
# A thread's checkpoints whose parent is missing: each one's id, with its parent's. A first one has None.
LooseEnds = dict[Any, Any]

_IN_USE = "its id is in use again, and a restore never mixes the two"
_CONVERSATION_GONE = "its conversation has been deleted since: restore that first"
_TRIMMED_SINCE = "its thread has been trimmed again since, of values that it needs: restore that first"


class Refused(Exception):
    """An entry was not restored, and nothing has changed."""

    def __init__(self, reason: Reason, why: str) -> None:
        super().__init__(why)
        self.reason = reason


def check_before(connection: Connection, entry: Entry, bound_unit: BoundUnit) -> LooseEnds:
    """Refuses to mix the entry into a newer unit. Returns the live thread's loose ends, for `check_after`."""
    is_part_of_a_context = entry.kind not in ("context", "orphan") and entry.context is not None
    if is_part_of_a_context and _context_deleted_since(connection, entry):
        raise Refused("conversation_gone", _CONVERSATION_GONE)
    checkpoints = threads.checkpoints_of(bound_unit.unit)
    # A thread can have rows again and still be the same one. Any other unit cannot.
    if not (checkpoints and checkpoints.anchor):
        exists = connection.scalar(_exists(bound_unit), key_values(entry.key))
        if entry.kind == "redaction" and not exists:
            raise Refused("conversation_gone", _CONVERSATION_GONE)
        if entry.kind != "redaction" and exists:
            raise Refused("in_use", _IN_USE)
    return check_thread(connection, entry, bound_unit)


def check_thread(connection: Connection, entry: Entry, bound_unit: BoundUnit) -> LooseEnds:
    """The part of `check_before` that is about the entry's thread, if it has one."""
    ends = loose_ends(connection, entry, bound_unit)
    if entry.kind != "history" and None in ends.values():
        raise Refused("in_use", _IN_USE)
    if entry.kind == "history" and not ends:
        raise Refused("conversation_gone", _CONVERSATION_GONE)
    if entry.kind == "history" and _trimmed_since(connection, entry):
        raise Refused("trimmed_since", _TRIMMED_SINCE)
    return ends


def check_after(connection: Connection, entry: Entry, bound_unit: BoundUnit, before: LooseEnds) -> None:
    """Refuses rows that did not join up with the live thread, which shows that it is another thread."""
    if not before:
        return
    after = loose_ends(connection, entry, bound_unit)
    if entry.kind != "history":
        unjoined = bool(before.keys() & after.keys())
    else:
        # History can have gaps, where older entries are gone. But none of it is from before the beginning.
        has_beginning = None in before.values()
        unjoined = has_beginning and min(after) < min(before)
    if unjoined:
        raise Refused("in_use", _IN_USE)


def check_same_owner(connection: Connection, entry: Entry, bound_unit: BoundUnit) -> None:
    """Refuses rows whose id now belongs to someone else, by a lookup or by the rows that stayed."""
    judged = whole_threads(bound_unit) if entry.kind == "history" else bound_unit
    unit = examine(connection, judged, entry.key, Limits("expiry", entry.at))
    if unit is None:
        return
    other_tenant = not (entry.unlabelled or unit.unlabelled) and unit.tenant != entry.tenant
    other_owner = not entry.owner_unknown and entry.owner and unit.owner and unit.owner != entry.owner
    if other_tenant or other_owner:
        raise Refused("in_use", "its id now belongs to another tenant or owner")


def loose_ends(connection: Connection, entry: Entry, bound_unit: BoundUnit) -> LooseEnds:
    checkpoints = threads.checkpoints_of(bound_unit.unit)
    # An entry of release 0.2 has no `thread`. Its key is that.
    thread = entry.thread or (entry.key[0] if checkpoints and checkpoints.anchor else None)
    if checkpoints is None or thread is None:
        return {}
    return {row[0]: row[1] for row in connection.execute(threads.loose_ends(checkpoints.table, thread))}


@lru_cache(maxsize=64)
def _exists(bound_unit: BoundUnit) -> Select[Any]:
    unit = bound_unit.unit
    # For orphans these include the parent's table: a row with their missing id would adopt them.
    parts = unit.open_to_inserts if unit.kind == "orphan" else unit.anchors
    return select(sa.or_(*(rows_in(part, bound_unit.key).add_columns(sa.true()).exists() for part in parts)))


def _trimmed_since(connection: Connection, entry: Entry) -> bool:
    """Whether a later trim of the thread has not been undone. It took blobs that these checkpoints name."""

    def later(table: sa.Table) -> Select[Any]:
        rows = select().select_from(table).filter_by(layout=entry.layout, context=entry.context)
        return rows.where(sa.tuple_(table.c.batch, table.c.position) > entry.id)

    # The audit also knows of trims that left no copy, and the trash of those that the audit has forgotten.
    trims = func.count().filter(audit.c.action == "sweep", audit.c.contexts == 0)
    undone = func.count().filter(audit.c.action == "restore", audit.c.kind == "history")
    waiting = later(trash).add_columns(sa.true()).where(trash.c.kind == "history").exists()
    return bool(connection.scalar(later(audit).add_columns((trims > undone) | waiting)))


def _context_deleted_since(connection: Connection, entry: Entry) -> bool:
    """Whether the context that the entry was a part of was deleted later, and has not been restored."""
    deleted = func.count().filter(audit.c.contexts > 0, audit.c.action.in_(["sweep", "erase"]))
    restored = func.count().filter(audit.c.action == "restore", audit.c.kind == "context")
    its_rows = {"tenant": entry.tenant, "layout": entry.layout, "context": entry.context}
    query = select(deleted > restored).filter_by(**its_rows).where(audit.c.batch > entry.batch)
    return bool(connection.scalar(query))
