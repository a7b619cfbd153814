"""The transaction that puts entries back. A unit is always whole: in its tables, or else in the trash."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from sqlalchemy import Connection, literal, select, true
from sqlalchemy.exc import DBAPIError

from ebbtide_store import audit
from ebbtide_store.db.copies import Copy, Definition, Group, Source, TableName
from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.derived import columns_read_by
from ebbtide_store.db.driver_errors import DriverError
from ebbtide_store.db.trigger_control import NotExact
from ebbtide_store.errors import ReadOnlyStore
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.native.tables import task_counts, tasks
from ebbtide_store.sweep import large_objects, last_writes, redacting, shared_rows, threads
from ebbtide_store.sweep.copy_plan import name_of
from ebbtide_store.sweep.deletion_keys import among
from ebbtide_store.sweep.listing import key_values
from ebbtide_store.sweep.model import BoundUnit
from ebbtide_store.sweep.plain_runner import take_steps
from ebbtide_store.sweep.step import FAILED
from ebbtide_store.sweep.trash_tables import pieces, trash
from ebbtide_store.times import UtcDateTime, iso
from ebbtide_worker.outbox import queue

from . import refusals
from .entries import Entry
from .refusals import Refused

# The most rows that several entries may put back in one transaction, whether or not their sizes count them.
_MOST_ROWS_TOGETHER = 5000

# Each table's copy in some entries, parents first, with its number of rows.
Parts = Mapping[Copy, int]
# Is given each entry once its rows are back, and may raise `Refused`.
LastCheck = Callable[[Connection, Entry, BoundUnit], None]


class Deviations(NamedTuple):
    """What could not return as it was, because of what the application has done since."""

    links_lost: int
    rows_rewritten: int
    rows_renumbered: int


class Restorer:
    def __init__(self, database: Database, *, actor: str, run: str) -> None:
        self._database, self._copies, self._actor, self._run = database, database.dialect.copies, actor, run
        self._dialect = database.dialect
        self._tables: dict[TableName, Definition] = {}

    def check(self, entry: Entry, bound_unit: BoundUnit) -> None:
        """Raises `Refused` for what can be told without writing. The tables' constraints cannot."""
        with self._database.read(SCAN_SECONDS) as connection:
            self._fix_formats(connection)
            self._refuse_misfits(connection, [entry], self._parts(connection, [entry]), every_column=False)
            refusals.check_before(connection, entry, bound_unit)

    def has_newer_checkpoints(self, entry: Entry, bound_unit: BoundUnit) -> bool:
        """Whether the entry is a thread in which a run saved a checkpoint after the deletion."""
        if entry.kind != "context" or not threads.checkpoints_of(bound_unit.unit):
            return False
        with self._database.read(SCAN_SECONDS) as connection:
            return bool(refusals.loose_ends(connection, entry, bound_unit))

    def restore(
        self, entries: Sequence[Entry], layout: Layout, last_check: LastCheck | None = None
    ) -> Deviations:
        """Moves different units of one batch back to their tables: all of them, or none and `Refused`."""

        def work(connection: Connection) -> Deviations:
            deviations = self.put_back(connection, entries, layout)
            for entry in entries if last_check else ():
                assert last_check
                last_check(connection, entry, layout.units[entry.kind])
            return deviations

        return self._commit(entries, work)

    def restore_thread(self, entry: Entry, layout: Layout) -> None:
        """Gives a resumed run its thread. The rest of the conversation returns with it, where it can."""
        if entry.kind not in layout.units:
            raise Refused("no_layout", f"[layouts.{layout.name}] no longer has the setting that deleted it")
        if not entry.resume_only:
            try:
                self.restore([entry], layout)
                return
            except Refused as refused:
                if refused.reason == "gone" or entry.kind == "history":
                    raise
        self._commit([entry], lambda connection: self._put_back_thread(connection, entry, layout))

    def _commit(self, entries: Sequence[Entry], work: Callable[[Connection], Deviations]) -> Deviations:
        with self._database.write_in_bulk() as connection:
            try:
                deviations = work(connection)
                # Inside the `try`, because a deferred constraint fails here.
                connection.commit()
                return deviations
            except DBAPIError as error:
                if error.connection_invalidated:
                    raise
                fault, refused = DriverError.of(error), self.as_refusal(error)
            finally:
                connection.rollback()
        if len(entries) == 1:
            self._explain_failure(entries[0])
            if fault.general:
                raise fault.as_error(self._database.name)
        raise refused

    def as_refusal(self, error: DBAPIError) -> Refused:
        if DriverError.of(error).refused_by_trigger:
            return Refused("failed", f"a trigger refuses its rows: {self._dialect.trigger_control.cure}")
        violated = self._copies.violation(error)
        return Refused(
            "failed", f"its rows would break {violated}" if violated else str(DriverError.of(error))
        )

    def put_back(self, connection: Connection, entries: Sequence[Entry], layout: Layout) -> Deviations:
        """Restores the entries in the caller's transaction, without committing."""
        ids, bound_unit = [entry.id for entry in entries], layout.units[entries[0].kind]
        self._fix_formats(connection)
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
        self._refuse_misfits(connection, entries, parts, every_column=False)
        loose_ends = [refusals.check_before(connection, entry, bound_unit) for entry in entries]
        parts = self._renumbered(connection, entries, bound_unit, parts)
        large_objects.restore(connection, self._copies, ids)
        deviations = self._write_rows(connection, entries, layout, parts)
        for entry, its_loose_ends in zip(entries, loose_ends, strict=True):
            refusals.check_after(connection, entry, bound_unit, its_loose_ends)
            if layout.options.lookup or entry.kind == "redaction":
                refusals.check_same_owner(connection, entry, bound_unit)
            if entry.kind == "context" and bound_unit.unit.has_recorded_last_write:
                self._record_last_write(connection, entry, bound_unit)
        connection.execute(pieces.delete().where(among(pieces, ids)))
        queue.cancel(connection, ids)
        self._audit(connection, entries)
        return deviations

    def _put_back_thread(self, connection: Connection, entry: Entry, layout: Layout) -> Deviations:
        """Inserts only the thread's rows. An entry that has more than those stays in the trash."""
        bound_unit, its_entry = layout.units[entry.kind], among(trash, [entry.id])
        self._fix_formats(connection)
        taken = trash.delete() if entry.resume_only else trash.update().values(needed_grants=None)
        if not connection.execute(taken.where(its_entry)).rowcount:
            raise Refused("gone", "it has just been restored or destroyed by someone else")
        tables = {part.table.name for part in threads.parts_of_thread(bound_unit.unit)}
        parts = {copy: n for copy, n in self._parts(connection, [entry]).items() if copy.table.name in tables}
        loose_ends = refusals.check_thread(connection, entry, bound_unit)
        deviations = self._write_rows(connection, [entry], layout, parts)
        refusals.check_after(connection, entry, bound_unit, loose_ends)
        if entry.resume_only:
            connection.execute(pieces.delete().where(among(pieces, [entry.id])))
        self._audit(connection, [entry._replace(resume_only=True)])
        return deviations

    def _audit(self, connection: Connection, entries: Sequence[Entry]) -> None:
        rows = (_audit_row(entry) | {"run": self._run} for entry in entries)
        audit.record_each(connection, self._database.now(), "restore", self._actor, rows)

    def _record_last_write(self, connection: Connection, entry: Entry, bound_unit: BoundUnit) -> None:
        """If it was redacted before it was deleted, its own rows may not say when it was last written."""
        if entry.dating == bound_unit.copy_plan.dating:
            step = last_writes.record(bound_unit, literal(entry.last_write, UtcDateTime), only_if=true())
            take_steps(connection, [step], key_values(entry.key))

    def _write_rows(
        self, connection: Connection, entries: Sequence[Entry], layout: Layout, parts: Parts
    ) -> Deviations:
        """Inserts the rows that were deleted, and writes back into those that stayed."""
        bound_unit = layout.units[entries[0].kind]
        if bound_unit.time_keeping and len(entries) > 1:
            raise Refused("failed", "triggers can be kept from the times of only one context at a time")
        # Triggers changed the rows that a redaction left, and may now change them back.
        stayed = (layout.reach.own[name_of(its[0].table)] for its in redacting.staying_tables(bound_unit))
        changeable, variables = {*layout.reach.changeable, *stayed}, key_values(entries[0].key)
        try:
            take_steps(connection, redacting.before_changes(bound_unit), variables)
            self._insert(connection, entries, bound_unit, parts, changeable)
            missed = self._write_back(connection, entries, bound_unit, parts, changeable)
        except NotExact as error:
            line = layout.reach.policy_line("may_change", error.changed)
            cure = f". To allow that, put this in [layouts.{layout.name}]: {line}" if error.changed else ""
            raise Refused("not_exact", f"{error}{cure}") from None
        if refusal := take_steps(connection, redacting.after_changes(bound_unit), variables):
            raise Refused("not_exact", refusal.removeprefix(FAILED))
        return Deviations(
            links_lost=sum(count for copy, count in missed.items() if copy.source.cleared),
            rows_rewritten=sum(count for copy, count in missed.items() if copy.source.redacted),
            rows_renumbered=sum(count for copy, count in parts.items() if copy.renumbered),
        )

    def _insert(
        self,
        connection: Connection,
        entries: Sequence[Entry],
        bound_unit: BoundUnit,
        parts: Parts,
        changeable: Collection[TableName],
    ) -> None:
        of_thread = {part.table.name for part in threads.parts_of_thread(bound_unit.unit)}
        removed = [copy for copy in parts if not (copy.source.cleared or copy.source.redacted)]
        copies = [copy._replace(merges=copy.table.name in of_thread) for copy in removed]
        if not copies:
            return
        if any(copy.table.has_triggers for copy in copies):
            counts = self._dialect.trigger_control.put_back(connection, _group(entries), copies, changeable)
        else:
            counts = self._copies.put_back(connection, _group(entries), copies)
        for copy, count in zip(removed, counts, strict=True):
            if count != parts[copy] and copy.table.name not in of_thread:
                raise Refused("failed", f"a trigger on {copy.table.name} dropped some of its rows")
            if copy.table.name == tasks.name:
                # The cap on a tenant's tasks trusts this never to be below their number.
                theirs = task_counts.c.tenant.in_({entry.key[0] for entry in entries})
                connection.execute(
                    task_counts.update().where(theirs).values(at_most=task_counts.c.at_most + count)
                )
        self._allow_dangling_keys(connection, entries, bound_unit, removed)

    def _write_back(
        self,
        connection: Connection,
        entries: Sequence[Entry],
        bound_unit: BoundUnit,
        parts: Parts,
        changeable: Collection[TableName],
    ) -> Parts:
        """Fills in cleared links and blanked columns. Counts the rows that have changed or gone since."""
        stayed = [copy for copy in parts if copy.source.cleared or copy.source.redacted]
        tables, missed = [copy.table for copy in stayed], {}
        confined = self._dialect.trigger_control.confined(connection, tables, changeable)
        with confined if any(table.has_triggers for table in tables) else nullcontext():
            for copy in stayed:
                blanks = dict(copy.source.redacted) or dict.fromkeys(copy.source.cleared)
                same = _identifying_columns(bound_unit, copy)
                written = self._dialect.blanks.write_back(connection, _group(entries), copy, blanks, same)
                missed[copy] = parts[copy] - written
        return missed

    def _renumbered(
        self, connection: Connection, entries: Sequence[Entry], bound_unit: BoundUnit, parts: Parts
    ) -> Parts:
        """Marks the copies whose ids SQLite has given to newer rows, where nothing depends on those ids."""
        in_use = _linking_columns(bound_unit, parts)

        def needs_new_ids(copy: Copy) -> bool:
            table, source = copy.table, copy.source
            stayed = source.cleared or source.reset or source.redacted
            if stayed or not self._copies.ids_taken(connection, _group(entries), copy):
                return False
            if (table.name.lower(), table.reused_id) in in_use:
                why = f"newer rows of {table.name} have its ids, and other rows refer to those ids"
                raise Refused("failed", f"{why}: AUTOINCREMENT keeps SQLite from using an id twice")
            if len(entries) > 1:
                raise Refused("failed", "only the entries whose ids are taken may get new ones")
            return True

        return {copy._replace(renumbered=needs_new_ids(copy)): count for copy, count in parts.items()}

    def _allow_dangling_keys(
        self,
        connection: Connection,
        entries: Sequence[Entry],
        bound_unit: BoundUnit,
        inserted: Sequence[Copy],
    ) -> None:
        """A key that led nowhere before the deletion may do so again. Any other must find its row."""
        dangled = set((entries[0].dangling_keys or "").splitlines())
        orphaned = {part.table.name for part in bound_unit.unit.parts if part.orphans}
        keys = [(copy, key) for copy in inserted for key in copy.table.references]
        strict = [(copy, key) for copy, key in keys if key.label not in dangled and key.table not in orphaned]
        # SQLite counts a false violation for a row that refers to itself by a value of another type.
        is_miscounted = any(key.parent[1].lower() == key.table.lower() for _, key in keys)
        if (len(strict) == len(keys) and not is_miscounted) or not self._copies.restores_dangling_keys:
            return
        for copy, key in strict:
            if self._copies.dangles(connection, _group(entries), copy, key):
                raise Refused(
                    "failed", f"its rows of {key.table} refer to a row of {key.parent[1]} that is gone"
                )
        self._copies.forgive_dangling_keys(connection)

    def _fix_formats(self, connection: Connection) -> None:
        for statement in self._copies.fix_formats():
            connection.execute(statement)

    def _parts(self, connection: Connection, entries: Sequence[Entry]) -> Parts:
        piece, parts, copied = pieces.c, Counter[Copy](), set()
        query = select(piece.position, piece.part, piece.source, piece.row_count).order_by(piece.part)
        theirs = among(pieces, [entry.id for entry in entries]) & (piece.part != large_objects.CONTENT_PART)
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
        self, connection: Connection, entries: Sequence[Entry], parts: Parts, *, every_column: bool
    ) -> None:
        """Refuses a column that is gone, or would not hold what it held. A new one takes its default."""
        for copy in parts:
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
            for column in () if source.cleared or source.redacted else table.columns:
                fills_itself = column.nullable or column.has_default or column.generated
                if column.name not in source.names and not fills_itself:
                    raise _misfit(table, column.name, "is new, NOT NULL and has no default: give it one")

    def _explain_failure(self, entry: Entry) -> None:
        """Once the database has refused the rows, names the column or the missing grant, if that was why."""
        self._tables.clear()
        with self._database.read(SCAN_SECONDS) as connection:
            self._fix_formats(connection)
            parts = self._parts(connection, [entry])
            wanted = {(copy.table.schema, copy.table.name): _privileges(copy.source) for copy in parts}
            if grants := self._copies.grants_needed(connection, wanted):
                raise CannotRestore(entry.layout, grants)
            self._refuse_misfits(connection, [entry], parts, every_column=True)


class CannotRestore(ReadOnlyStore):
    """The role may not write the rows back."""

    def __init__(self, layout: str, grants: Sequence[str]) -> None:
        super().__init__(f"this role cannot restore to [layouts.{layout}]. Run: {' '.join(grants)}")
        self.grants = grants


def _identifying_columns(bound_unit: BoundUnit, copy: Copy) -> list[str]:
    """The primary key and, because SQLite can give that to a newer row, what ties a row to its context."""
    parts = (
        part for part in bound_unit.unit.parts if part.table.name == copy.table.name and copy.source.redacted
    )
    links = {name for part in parts for column in part.key for _, name in columns_read_by(column)}
    return [*copy.table.primary_key, *sorted(links & {*copy.source.names} if copy.table.reused_id else ())]


def _linking_columns(bound_unit: BoundUnit, parts: Parts) -> set[tuple[str, str | None]]:
    """The table and name of each column by which these rows find their unit, or one another."""
    copied = {copy.table.name for copy in parts}
    found: set[tuple[str, str | None]] = {
        (key.parent[1].lower(), name)
        for copy in parts
        for key in copy.table.references
        for name in key.referred
    }
    for part in bound_unit.unit.parts:
        columns = [*part.key, *(part.parent.id if part.parent and part.table.name in copied else ())]
        found |= {(table.lower(), name) for column in columns for table, name in columns_read_by(column)}
    return found


def _group(entries: Sequence[Entry]) -> Group:
    (batch,) = {entry.batch for entry in entries}
    return Group(batch, [entry.position for entry in entries])


def _audit_row(entry: Entry) -> dict[str, Any]:
    names = {name: getattr(entry, name) for name in ("tenant", "layout", "owner", "context", "task")}
    kind = "resume" if entry.resume_only else entry.kind
    return names | {"kind": kind, "reason": f"{kind} deleted by run {entry.run} at {iso(entry.at)}"}


def _privileges(source: Source) -> list[str]:
    if source.cleared or source.redacted:
        return ["UPDATE"]
    return ["INSERT", "UPDATE"] if source.reset else ["INSERT"]


def _misfit(table: Definition, column: str, problem: str) -> Refused:
    return Refused("does_not_fit", f"the column {table.name}.{column} {problem}")
