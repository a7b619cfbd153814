"""Puts entries of the trash back, each whole in one transaction: a unit is in its tables or in the trash."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy import Connection, Select, func, select
from sqlalchemy.exc import DBAPIError

from ebbtide_store import audit
from ebbtide_store.audit import audit as audit_rows
from ebbtide_store.db.copies import Copy, Definition, Group, Source, TableName
from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.driver_errors import DriverError
from ebbtide_store.errors import ReadOnlyStore
from ebbtide_store.layouts.langgraph.history_reading import whole_threads
from ebbtide_store.native import tables as native
from ebbtide_store.sweep import outbox_tables, shared_rows
from ebbtide_store.sweep.deletion_keys import among
from ebbtide_store.sweep.listing import Limits, examine, key_values
from ebbtide_store.sweep.model import BoundUnit, belongs, rows_in
from ebbtide_store.sweep.trash_tables import pieces, trash
from ebbtide_store.times import iso

from .entries import Entry

Reason = Literal[
    "in_use",
    "conversation_gone",
    "trimmed_since",
    "would_expire",
    "does_not_fit",
    "no_layout",
    "gone",
    "failed",
]

# The most rows that several entries may put back in one transaction, whether or not their sizes count them.
_MOST_ROWS_TOGETHER = 5000

_IN_USE = "its id is in use again, and a restore never mixes the two"
_CONVERSATION_GONE = "its conversation has been deleted since: restore that first"
_TRIMMED_SINCE = "its thread has been trimmed again since, of values that it needs: restore that first"


class Refused(Exception):
    """An entry was not restored, and nothing has changed."""

    def __init__(self, reason: Reason, why: str = "") -> None:
        super().__init__(why)
        self.reason = reason


class Restorer:
    def __init__(self, database: Database, *, actor: str, run: str, looked_up: Collection[str]) -> None:
        """`looked_up` names the layouts that have a `lookup`."""
        self._looked_up = looked_up
        # Links that a foreign key had cleared, and that could not be set again.
        self.links_lost = 0
        self._database, self._copies, self._actor, self._run = database, database.dialect.copies, actor, run
        self._tables: dict[TableName, Definition] = {}

    def check(self, entry: Entry, bound_unit: BoundUnit) -> None:
        """Raises `Refused` for what can be told without writing. The tables' constraints cannot."""
        with self._database.read(SCAN_SECONDS) as connection:
            self._begin(connection)
            copies = list(self._parts(connection, [entry]))
            self._refuse_misfits(connection, [entry], copies, every_column=False)
            _refuse_newer(connection, entry, bound_unit)

    def carried_on(self, entry: Entry, bound_unit: BoundUnit) -> bool:
        """Whether it is a thread that has rows again. They are newer, and may keep it from expiring."""
        if entry.kind != "context" or bound_unit.unit.loose_ends is None:
            return False
        with self._database.read(SCAN_SECONDS) as connection:
            return bool(_loose_ends(connection, entry, bound_unit))

    def restore(self, entry: Entry, bound_unit: BoundUnit, unless_expired_by: Limits | None = None) -> bool:
        """Moves the entry back to its tables, or raises `Refused`. False if it would expire again."""
        with self._database.write_in_bulk() as connection:
            try:
                links_lost = self._put_back(connection, [entry], bound_unit)
                unit = unless_expired_by and examine(connection, bound_unit, entry.key, unless_expired_by)
                if unit and unit.verdict == "expired":
                    return False
                # Inside the `try`, because a deferred constraint fails here.
                connection.commit()
                self.links_lost += links_lost
                return True
            except DBAPIError as error:
                fault, violated = DriverError.of(error), self._copies.violation(error)
                if error.connection_invalidated:
                    raise
            finally:
                connection.rollback()
        self._explain_failure(entry)
        if fault.general:
            raise fault.as_error(self._database.name)
        raise Refused("failed", f"its rows would break {violated}" if violated else str(fault))

    def restore_together(self, entries: Sequence[Entry], bound_unit: BoundUnit) -> bool:
        """Restores different units of one batch in one transaction, or none of them.

        It is many times quicker than `restore`, which can then say which of them was the trouble, and why.
        """
        with self._database.write_in_bulk() as connection:
            try:
                links_lost = self._put_back(connection, entries, bound_unit)
                connection.commit()
                self.links_lost += links_lost
                return True
            except Refused:
                return False
            except DBAPIError as error:
                if error.connection_invalidated:
                    raise
                return False
            finally:
                connection.rollback()

    def _put_back(self, connection: Connection, entries: Sequence[Entry], bound_unit: BoundUnit) -> int:
        """Returns how many cleared links it could not set again."""
        ids = [entry.id for entry in entries]
        self._begin(connection)
        # This comes first, so that whoever else is restoring or destroying an entry waits for the outcome.
        if connection.execute(trash.delete().where(among(trash, ids))).rowcount != len(entries):
            raise Refused("gone", "it has just been restored or destroyed by someone else")
        try:
            shared_rows.drop_copies_of_live_rows(connection, bound_unit, ids)
        except shared_rows.KeyReused as error:
            raise Refused("in_use", str(error)) from None
        parts = self._parts(connection, entries)
        if len(entries) > 1 and sum(parts.values()) > _MOST_ROWS_TOGETHER:
            raise Refused("failed", "they are too large to return together")
        self._refuse_misfits(connection, entries, list(parts), every_column=False)
        loose_ends = [_refuse_newer(connection, entry, bound_unit) for entry in entries]
        self._insert(connection, entries, parts, merge=bound_unit.unit.loose_ends is not None)
        cleared = (copy for copy in parts if copy.source.cleared)
        links_lost = sum(parts[c] - self._copies.relink(connection, _group(entries), c) for c in cleared)
        for entry, its_loose_ends in zip(entries, loose_ends, strict=True):
            _refuse_unjoined(connection, entry, bound_unit, its_loose_ends)
            if entry.layout in self._looked_up:
                _refuse_anothers(connection, entry, bound_unit)
        keys = [key_values(entry.key) for entry in entries]
        for part in (each for each in bound_unit.unit.parts if each.orphans):
            # Their foreign key would refuse the commit, and the application had deleted what they were for.
            connection.execute(sa.delete(part.table).where(belongs(bound_unit, [part])), keys)
        for table in (pieces, outbox_tables.events, outbox_tables.event_values):
            connection.execute(table.delete().where(among(table, ids)))
        rows = (_audit_row(entry) | {"run": self._run} for entry in entries)
        audit.record_each(connection, self._database.now(), "restore", self._actor, rows)
        return links_lost

    def _begin(self, connection: Connection) -> None:
        for statement in self._copies.fix_formats():
            connection.execute(statement)

    def _parts(self, connection: Connection, entries: Sequence[Entry]) -> dict[Copy, int]:
        """The entries' copies, parents first, each with its number of rows."""
        piece, parts, copied = pieces.c, Counter[Copy](), set()
        query = select(piece.position, piece.part, piece.source, piece.row_count).order_by(piece.part)
        theirs = among(pieces, [entry.id for entry in entries])
        for position, part, described, count in connection.execute(query.where(theirs)).all():
            source = Source.from_json(described)
            parts[Copy(part, source, self._table(connection, (source.schema, source.table)))] += count
            copied.add(position)
        if len(copied) != len(entries):
            raise Refused("gone", f"its rows are no longer in {pieces.name}")
        return parts

    def _table(self, connection: Connection, name: TableName) -> Definition:
        if name not in self._tables:
            if not (found := self._copies.define(connection, [name])):
                raise Refused("does_not_fit", f"the table {name[1]} is gone: create it again")
            self._tables |= found
        return self._tables[name]

    def _refuse_misfits(
        self, connection: Connection, entries: Sequence[Entry], copies: Sequence[Copy], *, every_column: bool
    ) -> None:
        """Refuses a column that is gone, or would not hold what it held. A new one takes its default."""
        for copy in copies:
            source, table = copy.source, copy.table
            for place, (name, old_type) in enumerate(source.columns):
                if (column := table.column(name)) is None:
                    raise _misfit(table, name, "is gone: add it again")
                suspect = not column.generated and (every_column or column.type != old_type)
                if suspect and not self._copies.fits(connection, _group(entries), copy, place, column):
                    now = column.type + ("" if column.nullable else " NOT NULL")
                    raise _misfit(
                        table, name, f"is now {now}, which a copied value does not fit: change it back"
                    )
            for column in () if source.cleared else table.columns:
                if not (
                    column.name in source.names or column.nullable or column.has_default or column.generated
                ):
                    raise _misfit(table, column.name, "is new, NOT NULL and has no default: give it one")

    def _insert(
        self, connection: Connection, entries: Sequence[Entry], parts: dict[Copy, int], *, merge: bool
    ) -> None:
        removed = [copy for copy in parts if not copy.source.cleared]
        counts = self._copies.put_back(connection, _group(entries), removed, merge=merge)
        for copy, count in zip(removed, counts, strict=True):
            if count != parts[copy] and not merge:
                raise Refused("failed", f"a trigger on {copy.table.name} dropped some of its rows")
            if copy.table.name == native.tasks.name:
                # The cap on a tenant's tasks trusts this never to be below their number.
                bound = native.task_counts
                theirs = bound.c.tenant.in_({entry.key[0] for entry in entries})
                connection.execute(bound.update().where(theirs).values(at_most=bound.c.at_most + count))

    def _explain_failure(self, entry: Entry) -> None:
        """Once the database has refused the rows, names the column or the missing grant, if that was why."""
        self._tables.clear()
        with self._database.read(SCAN_SECONDS) as connection:
            self._begin(connection)
            copies = list(self._parts(connection, [entry]))
            wanted = {(copy.table.schema, copy.table.name): _privileges(copy.source) for copy in copies}
            if grants := self._copies.grants_needed(connection, wanted):
                raise ReadOnlyStore(
                    f"this role cannot restore to [layouts.{entry.layout}]. Run: {' '.join(grants)}"
                )
            self._refuse_misfits(connection, [entry], copies, every_column=True)


def _group(entries: Sequence[Entry]) -> Group:
    (batch,) = {entry.batch for entry in entries}
    return Group(batch, [entry.position for entry in entries])


def _audit_row(entry: Entry) -> dict[str, Any]:
    names = {name: getattr(entry, name) for name in ("tenant", "layout", "owner", "context", "task")}
    return names | {"reason": f"{entry.kind} deleted by run {entry.run} at {iso(entry.at)}"}


def _privileges(source: Source) -> list[str]:
    return ["UPDATE"] if source.cleared else ["INSERT", "UPDATE"] if source.reset else ["INSERT"]


def _misfit(table: Definition, column: str, problem: str) -> Refused:
    return Refused("does_not_fit", f"the column {table.name}.{column} {problem}")


def _refuse_newer(connection: Connection, entry: Entry, bound_unit: BoundUnit) -> dict[Any, Any]:
    """Refuses to mix the entry into a newer unit. Returns the loose ends of one that carried on."""
    if (
        entry.kind != "context"
        and entry.context is not None
        and _conversation_deleted_since(connection, entry)
    ):
        raise Refused("conversation_gone", _CONVERSATION_GONE)
    if bound_unit.unit.loose_ends is None:
        if connection.scalar(_exists(bound_unit), key_values(entry.key)):
            raise Refused("in_use", _IN_USE)
        return {}
    loose_ends = _loose_ends(connection, entry, bound_unit)
    if entry.kind == "context" and None in loose_ends.values():
        raise Refused("in_use", _IN_USE)
    if entry.kind != "context" and not loose_ends:
        raise Refused("conversation_gone", _CONVERSATION_GONE)
    if entry.kind == "history" and _trimmed_since(connection, entry):
        raise Refused("trimmed_since", _TRIMMED_SINCE)
    return loose_ends


def _refuse_unjoined(
    connection: Connection, entry: Entry, bound_unit: BoundUnit, before: dict[Any, Any]
) -> None:
    """Refuses rows that did not join up with the live thread, which shows it to be another."""
    if not before:
        return
    after = _loose_ends(connection, entry, bound_unit)
    if entry.kind == "context":
        unjoined = bool(before.keys() & after.keys())
    else:
        # History can have gaps, where older entries are gone. But none of it is from before the beginning.
        beginnings = [id for id, parent in before.items() if parent is None]
        unjoined = bool(beginnings) and min(after) < min(before)
    if unjoined:
        raise Refused("in_use", _IN_USE)


def _refuse_anothers(connection: Connection, entry: Entry, bound_unit: BoundUnit) -> None:
    """Refuses rows that a lookup now gives to someone else, which shows their id to be in use again."""
    judged = whole_threads(bound_unit) if entry.kind == "history" else bound_unit
    unit = examine(connection, judged, entry.key, Limits("expiry", entry.at))
    if unit is None:
        return
    other_tenant = not (entry.unlabelled or unit.unlabelled) and unit.tenant != entry.tenant
    other_owner = not entry.owner_unknown and entry.owner and unit.owner and unit.owner != entry.owner
    if other_tenant or other_owner:
        raise Refused("in_use", "its lookup now gives this id to another tenant or owner")


def _loose_ends(connection: Connection, entry: Entry, bound_unit: BoundUnit) -> dict[Any, Any]:
    assert bound_unit.unit.loose_ends is not None
    return {row[0]: row[1] for row in connection.execute(bound_unit.unit.loose_ends, key_values(entry.key))}


@lru_cache(maxsize=64)
def _exists(bound_unit: BoundUnit) -> Select[Any]:
    return select(
        sa.or_(
            *(
                rows_in(part, bound_unit.key).add_columns(sa.true()).exists()
                for part in bound_unit.unit.anchors
            )
        )
    )


def _trimmed_since(connection: Connection, entry: Entry) -> bool:
    """Whether a later trim of the thread has not been undone. It took blobs that these checkpoints name."""

    def later(table: sa.Table) -> Select[Any]:
        rows = select().select_from(table).filter_by(layout=entry.layout, context=entry.context)
        return rows.where(sa.tuple_(table.c.batch, table.c.position) > entry.id)

    # The audit also knows of trims that left no copy, and the trash of those that the audit has forgotten.
    row = audit_rows.c
    trims = func.count().filter(row.action == "sweep", row.contexts == 0)
    undone = func.count().filter(row.action == "restore", row.reason.startswith("history "))
    waiting = later(trash).add_columns(sa.true()).where(trash.c.kind == "history").exists()
    return bool(connection.scalar(later(audit_rows).add_columns((trims > undone) | waiting)))


def _conversation_deleted_since(connection: Connection, entry: Entry) -> bool:
    """Whether the context that held this task or history was deleted later, and has not been restored."""
    row = audit_rows.c
    deleted = func.count().filter(row.contexts > 0, row.action.in_(["sweep", "erase"]))
    restored = func.count().filter(row.action == "restore", row.reason.startswith("context "))
    query = select(deleted > restored).filter_by(
        tenant=entry.tenant, layout=entry.layout, context=entry.context
    )
    return bool(connection.scalar(query.where(row.batch > entry.batch)))
