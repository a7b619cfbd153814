"""One unit's transaction, as an ordered list of named steps. Both runners send exactly these.

The rows are judged after they are deleted, and the transaction is rolled back unless they had expired. A
check made first would leave a gap in which a new row could arrive and be deleted unseen.

A redaction takes the same steps. Some of its tables stay, and their rows are locked, read and then blanked.
"""

import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from sqlalchemy import BigInteger, Executable, Integer, Text, func, select

from ebbtide_store.audit import audit
from ebbtide_store.db.values import UNTIMED, Expr
from ebbtide_store.holds.table import holds
from ebbtide_store.times import UtcDateTime

from . import (
    announcing,
    copying,
    file_steps,
    history_steps,
    large_objects,
    last_writes,
    redacting,
    self_check,
    threads,
    unrestorable,
)
from .model import BoundUnit, Part, belongs, rows_in, shared_value, variable
from .outcomes import COUNTS
from .step import REFUSAL, Step, refuse
from .verdict import Purpose, Totals, facts_of, fold, folds, is_held, number, verdict

# What the steps are told about the batch and the unit in hand, beside the cutoffs and the unit's key.
INPUTS = {
    **{name: variable(name, Text()) for name in ("action", "tenant", "layout", "reason", "actor", "run")},
    **{name: variable(name, Text()) for name in ("owner", "context", "task")},
    **{name: variable(name, BigInteger()) for name in ("batch", "position", "dated_rows")},
    **{name: variable(name, UtcDateTime()) for name in ("at", "restorable_until")},
}


@lru_cache(maxsize=64)
def steps(
    bound_unit: BoundUnit, purpose: Purpose, copies: bool = False, announces: bool = False
) -> list[Step]:
    """Builds the transaction. `copies` sends the unit to the trash, and `announces` leaves an event."""
    tables = [
        _Table(bound_unit, n, list(parts))
        for n, (_, parts) in enumerate(groupby(bound_unit.unit.parts, _table))
    ]
    deleted, labels = history_steps.of_whole_thread(_totals(bound_unit, tables))
    keeps_for_resuming = purpose == "expiry" and not copies and threads.can_be_resumed(bound_unit)
    return [
        *_lock(bound_unit, tables),
        *_guards(bound_unit, copies, after=None),
        *_named(announcing.note_values(bound_unit) if announces else ()),
        *_named(file_steps.note_paths(bound_unit)),
        *(threads.note_thread(bound_unit) if copies or keeps_for_resuming else ()),
        *_named(copying.copy_for_resuming(bound_unit) if keeps_for_resuming else ()),
        *_named(copying.prepare(bound_unit) if copies else ()),
        *(unrestorable.check(bound_unit) if copies else ()),
        *large_objects.before_deletes(bound_unit, copies=copies),
        *(_delete_and_count if bound_unit.check_plan.counting else _delete)(bound_unit, tables, copies),
        refuse("Stop if nothing was there", "gone", deleted["dated_rows"] == 0),
        *(Step("Note whose the thread is", *each) for each in labels),
        *_recheck(bound_unit, tables, deleted, purpose),
        *large_objects.after_deletes(bound_unit, copies=copies),
        *_keep_last_write(tables, deleted),
        *(_enter_in_trash(deleted, resume_only=not copies) if copies or keeps_for_resuming else ()),
        *_named(announcing.write_event(bound_unit, deleted, in_trash=copies) if announces else ()),
        *_named(file_steps.queue_files(deleted, in_trash=copies)),
        _audit(deleted),
    ]


def _lock(bound_unit: BoundUnit, tables: Sequence["_Table"]) -> Iterator[Step]:
    unit, dialect = bound_unit.unit, bound_unit.dialect
    # A hold is placed under this same lock, so none can appear between the verdict and the commit.
    yield from (Step("Keep new holds waiting until the commit", each) for each in dialect.share_holds_lock())
    yield from (Step("Give way to the application's locks", each) for each in dialect.limit_lock_wait())
    # That timeout ends the session, so one slow unit would stop every run at the same place.
    yield from (Step("Lift any transaction_timeout", each) for each in dialect.lift_transaction_timeout())
    for table in unit.table_locks:
        yield from (Step(f"Keep writers out of {table.name}", each) for each in dialect.lock_table(table))
    for part in unit.locks:
        its_table = next(table for table in tables if part in table.parts)
        locked = its_table.locked
        rows = rows_in(part, bound_unit.key)
        for statement in dialect.lock_rows(rows, part.table) if part.via else ():
            # Two units that share a row take turns here. Otherwise each would leave it to the other.
            waiting = statement.order_by(*part.key).with_for_update(of=part.table)
            yield Step(f"Wait for other deletions that share its rows in {part.table.name}", waiting)
        # The rows that are locked are counted by table, so one statement must lock them all.
        together = [each for each in its_table.parts if each in unit.locks]
        if part is not together[-1]:
            continue
        if part.via_root or len(together) > 1:
            rows = select().select_from(part.table).where(belongs(bound_unit, together))
        for statement in dialect.lock_rows(rows, part.table):
            yield Step(f"Lock its rows in {part.table.name}", statement, rows_into=locked)
            if unit.anchors == [part]:
                # Going on with no lock could meet half of a new unit that has the same key.
                yield refuse("Stop if it has gone", "gone", locked == 0)


def _guards(bound_unit: BoundUnit, copies: bool, *, after: sa.TableClause | None) -> Iterator[Step]:
    """The checks that no foreign key or trigger makes the deletion differ from what is judged."""
    for guard in bound_unit.unit.guards:
        if guard.after is not after or (guard.only_for_copies and not copies):
            continue
        for rows, table in guard.locks:
            for statement in bound_unit.dialect.lock_rows(rows, table):
                yield Step(f"Lock the rows of {table.name} that the deletion reaches", statement)
        yield refuse(f"Stop if {guard.reason}", guard.reason, guard.applies)


def _delete(bound_unit: BoundUnit, tables: Sequence["_Table"], copies: bool) -> Iterator[Step]:
    """Deletes the unit's rows, children first, and keeps each table's totals in variables."""
    staying, going = [t for t in tables if t.stays], [t for t in tables if not t.stays]
    yield from _note_text(staying, copies)
    yield from (step for table in staying for step in table.blanking().steps)
    if bound_unit.unit.circular:
        yield from (Step("Check foreign keys last", each) for each in bound_unit.dialect.defer_foreign_keys())
    for group in [going] if bound_unit.unit.circular and going else [[table] for table in going]:
        first, names = group[0], ", ".join(table.name for table in group)
        into = [each for table in group for each in (table.rows, *table.totals.values())]
        returns = bound_unit.dialect.reads_deleted_rows and all(
            table.parts[0].reset is None for table in group
        )
        if len(group) == 1 and not copies and (not first.totals or (returns and first.single)):
            # There is nothing to fold: the rows say nothing, or there is only one.
            removal = first.removal.returning(*first.of_one_row) if first.totals else first.removal
            yield Step(f"Delete from {names}", removal, [*first.totals.values()], rows_into=first.rows)
        elif returns:
            removed = _side_by_side(
                [table.remove_and_fold(copies and not table.shareable) for table in group]
            )
            yield Step(
                f"Delete from {names}, {'copying the rows' if copies else 'noting what the rows said'}",
                removed,
                into,
            )
        else:
            # No one else can change these rows, so what is read here is what is deleted next.
            yield from _note_and_copy(group, copies)
            yield from (Step(f"Delete from {table.name}", table.removal) for table in group)
        for table in group:
            yield from _guards(bound_unit, copies, after=table.table)
    yield from self_check.check_schema(bound_unit)


def _delete_and_count(bound_unit: BoundUnit, tables: Sequence["_Table"], copies: bool) -> Iterator[Step]:
    """Where a trigger fires, it could change a row before that row's turn, so all are read first."""
    dialect, counting = bound_unit.dialect, bound_unit.check_plan.counting
    assert counting
    staying, going = [t for t in tables if t.stays], [t for t in tables if not t.stays]
    for table in (each for each in reversed(going) if not set(each.parts) <= set(bound_unit.unit.locks)):
        for statement in dialect.lock_rows(select().select_from(table.table).where(table.where), table.table):
            yield Step(f"Lock its rows in {table.name}", statement)
    yield from _note_text(staying, copies)
    for table in going:
        yield from _note_and_copy([table], copies)
    if bound_unit.unit.circular:
        yield from (Step("Check foreign keys last", each) for each in dialect.defer_foreign_keys())
    removals = [self_check.Removal(table.table, table.where, table.removal, table.rows) for table in going]
    updates, repairs = [table.blanking() for table in staying], list(redacting.after_changes(bound_unit))
    yield from redacting.before_changes(bound_unit)
    yield from self_check.counted_deletes(bound_unit, counting, removals, updates, repairs)
    yield from redacting.check_no_text_is_left(bound_unit)
    for table in going:
        yield from _guards(bound_unit, copies, after=table.table)


def _note_text(staying: Sequence["_Table"], copies: bool) -> Iterator[Step]:
    """Locks the rows that a redaction will blank, and then reads the totals of all that stay."""
    for table in reversed(staying):
        yield from redacting.lock_text(table.bound_unit, table.parts, table.number)
    for table in (each for each in staying if each.totals or each.must_match_lock or each.is_dated):
        yield from _note_and_copy([table], copies=False)
    for table in staying if copies else ():
        yield from redacting.copy_text(table.bound_unit, table.parts)


def _keep_last_write(tables: Sequence["_Table"], deleted: Totals) -> Iterator[Step]:
    """A context whose newest rows a redaction deletes must not look older for that."""
    bound_unit = deleted.bound_unit
    if not bound_unit.unit.has_recorded_last_write:
        return
    if bound_unit.unit.kind != "redaction":
        yield last_writes.forget(bound_unit)
        return
    staying = [table.totals["newest"] for table in tables if table.stays and "newest" in table.totals]
    was_deleted = deleted["newest"] > bound_unit.dialect.values.greatest(staying)
    yield last_writes.record(bound_unit, deleted["newest"], only_if=was_deleted)


def _note_and_copy(tables: Sequence["_Table"], copies: bool) -> Iterator[Step]:
    """Reads the totals of rows that are still there, and that no one else can change."""
    read = [t.fold(select(*t.facts).select_from(t.table).where(t.where).subquery()) for t in tables]
    into = [each for table in tables for each in (table.rows, *table.totals.values())]
    yield Step(f"Note what the rows of {', '.join(t.name for t in tables)} say", _side_by_side(read), into)
    for table in (each for each in tables if copies and not each.shareable):
        yield Step(f"Copy its rows in {table.name}", table.copier().copy_where(table.where))


def _recheck(
    bound_unit: BoundUnit, tables: Sequence["_Table"], deleted: Totals, purpose: Purpose
) -> Iterator[Step]:
    # Most databases have no hold, and merely preparing the lookups takes a tenth of the transaction.
    any_hold = variable("any_hold", Integer())
    yield Step("Look whether there is any hold", select(number(1)).select_from(holds).limit(1), [any_hold])
    yield replace(refuse("Stop if a hold covers it", "held", is_held(deleted)), only_if=any_hold)
    judged = func.nullif(verdict(deleted, purpose, asks_holds=False), "expired")
    yield Step("Stop unless the deleted rows were free to go", select(judged), [REFUSAL])
    changes = [
        deleted.tenant.is_distinct_from(INPUTS["tenant"]),
        deleted.role("owner").is_distinct_from(INPUTS["owner"]),
        # A row that arrived after the lock may have children, or values to announce, that were missed.
        *(table.rows != table.locked for table in tables if table.must_match_lock),
    ]
    if purpose == "expiry":
        # This catches a new row that carries an old time, or none.
        changes.append(deleted["dated_rows"] > INPUTS["dated_rows"])
    yield refuse("Stop if it has changed since it was listed", "written_since", sa.or_(*changes))
    if parts := bound_unit.unit.open_to_inserts:
        arrived = sa.or_(*(rows_in(part, bound_unit.key).add_columns(sa.true()).exists() for part in parts))
        yield refuse("Stop if a new row has arrived meanwhile", "written_since", arrived)
    for other in bound_unit.unit.counterparts:
        ids = select(*(deleted.role(role).label(role) for role in other.roles))
        yield Step("Note the id that it shares with another layout", ids, [*map(shared_value, other.roles)])
        yield refuse("Stop if that layout has a row with this id now", "written_since", other.exists)


def _enter_in_trash(deleted: Totals, *, resume_only: bool) -> Iterator[Step]:
    yield refuse(
        "Stop if the copy lacks a new column", "written_since", copying.columns_changed(deleted.bound_unit)
    )
    yield Step("Enter the copy in the trash", copying.write_entry(deleted, resume_only=resume_only))


def _audit(deleted: Totals) -> Step:
    values: dict[str, Expr] = {name: INPUTS[name] for name in audit.c.keys() & INPUTS.keys()}
    if deleted.bound_unit.unit.kind == "redaction":
        values["action"] = sa.literal("redact", Text)
    if deleted.bound_unit.unit.kind == "orphan":
        values["kind"] = sa.literal("orphan", Text)
        values["reason"] = sa.literal("orphans, past ", Text).concat(INPUTS["reason"])
    row = sa.insert(audit).inline().values(values | {name: deleted.count(name) for name in COUNTS})
    return Step("Write the audit row", row)


def _named(statements: Iterable[tuple[str, Executable]]) -> Iterator[Step]:
    return (Step(name, statement) for name, statement in statements)


class _Table:
    """The unit's rows in one table: the statement that removes them, and the variables that describe them."""

    def __init__(self, bound_unit: BoundUnit, number: int, parts: Sequence[Part]) -> None:
        self.bound_unit, unit, part = bound_unit, bound_unit.unit, parts[0]
        self.number, self.parts, self.table, self.name = number, parts, part.table, part.table.name
        self.where = belongs(bound_unit, parts)
        change = sa.delete(part.table) if part.reset is None else sa.update(part.table).values(**part.reset)
        self.removal = change.where(self.where)
        self.rows, self.locked = (variable(f"{name}_{number}", BigInteger()) for name in ("rows", "locked"))
        # Rows that other units can share are copied before the deletes, whether they go or stay.
        self.shareable = part.is_shareable
        # Whether a redaction leaves these rows in place.
        self.stays = unit.kind == "redaction" and part.reset is not None
        self.is_dated = part.time is not None
        has_children = any(other.parent and other.parent.table is part.table for other in unit.parts)
        has_children_or_values = has_children or bool(part.announce or part.files or part.via_root)
        locks = part in unit.locks and bound_unit.dialect.lock_rows(select(), part.table)
        self.must_match_lock = has_children_or_values and bool(locks)
        # What is the same for every row needs no reading: the number of rows says it all.
        facts = {**facts_of(unit, part), **part.counts}
        read = {name: f for name, f in facts.items() if not (isinstance(f, int) or f is UNTIMED)}
        self.facts = [fact.label(name) for name, fact in read.items()] or [sa.true().label("found")]
        self.folds = folds(unit, read)
        self.single = part.single and len(parts) == 1
        self.of_one_row = [read[fact].label(name) for name, (_, fact) in self.folds.items()]
        kinds: dict[str, Any] = dict.fromkeys([*unit.attributes, "authors"], Text())
        kinds["written"] = bound_unit.dialect.values.carried_time
        self.totals = {
            name: variable(f"{name}_{number}", kinds.get(fact, Integer()))
            for name, (_, fact) in self.folds.items()
        }

    def copier(self) -> copying.Copier:
        return copying.Copier.of(self.bound_unit, self.parts)

    def blanking(self) -> self_check.Update:
        return redacting.blank(self.bound_unit, self.parts, self.number)

    def remove_and_fold(self, copies: bool) -> sa.Select[Any]:
        """One statement that deletes the rows, and folds and copies the very rows that it deleted."""
        cells = [self.copier().cells] if copies else []
        removed = self.removal.returning(*self.facts, *cells).cte(f"ebbtide_deleted_{self.number}")
        copied = [self.copier().copy(removed).cte(f"ebbtide_copied_{self.number}")] if copies else []
        return self.fold(removed).add_cte(*copied)

    def fold(self, rows: sa.FromClause) -> sa.Select[Any]:
        """A query of one row, for `self.rows` and `self.totals`."""
        totals: list[Any] = [fold(self.bound_unit, how, rows.c[fact]) for how, fact in self.folds.values()]
        return select(func.count(), *totals).select_from(rows)


def _table(part: Part) -> sa.TableClause:
    return part.table


def _side_by_side(queries: Sequence[sa.Select[Any]]) -> sa.Select[Any]:
    """One row with the columns of all these queries, each of which gives one row."""
    if len(queries) == 1:
        return queries[0]
    joined: sa.FromClause = queries[0].subquery()
    for query in queries[1:]:
        joined = joined.join(query.subquery(), sa.true())
    return select(joined)


def _totals(bound_unit: BoundUnit, tables: Sequence[_Table]) -> Totals:
    """Folds the tables' variables into the totals of all that was deleted."""
    values = bound_unit.dialect.values
    subtotals: Mapping[tuple[str, str], list[Expr]] = defaultdict(list)
    for table in tables:
        part = table.parts[0]
        for name, (aggregate, _) in table.folds.items():
            subtotals[name, aggregate].append(table.totals[name])
        for name in (name for name, amount in part.counts.items() if isinstance(amount, int)):
            subtotals[name, "sum"].append(table.rows)
        if part.time is not None:
            subtotals["dated_rows", "sum"].append(table.rows)
    combine = {"max": values.greatest, "min": values.least, "sum": _sum, "join": _joined}
    return Totals(
        bound_unit, bound_unit.key, {name: combine[how](each) for (name, how), each in subtotals.items()}
    )


def _sum(values: Sequence[Expr]) -> Expr:
    return reduce(operator.add, (func.coalesce(each, 0) for each in values))


def _joined(texts: Sequence[Expr]) -> Expr:
    return reduce(operator.add, (func.coalesce(each, "", type_=Text) for each in texts))
