"""The steps in which a transaction checks that it changed only what the policy names.

Foreign keys are followed before the deletion, by guards. What a trigger or a rule does cannot be foretold,
so where one fires, the database counts the changes to each table, and the counts must add up:

    rows deleted from one of the unit's tables = the rows that were noted, plus any that a trigger added
    rows written there that remain             = those that were reset, or whose link a key set to NULL
    changes to any other table                 = links set to NULL, unless `may_change` names the table

Both ways rest on the schema that was read when the layout was bound, so every transaction checks that too.
"""

import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import BigInteger, BindParameter, Text, func, select

from ebbtide_store.db.copies import TableName
from ebbtide_store.db.values import Expr

from .check_plan import SCHEMA_CHANGED, Breach, Counting, dotted
from .copy_plan import name_of
from .model import BoundUnit, variable
from .step import REFUSAL, Step, refuse

BASELINE = variable("baseline", Text())
_STRAY = variable("stray_table", Text())


class Removal(NamedTuple):
    """The unit's rows in one table."""

    table: sa.TableClause
    where: Expr
    # The DELETE, or the UPDATE for rows that are reset.
    statement: sa.Delete | sa.Update
    # The variable that has how many there were before any trigger fired.
    noted: BindParameter[int]


class Update(NamedTuple):
    """The rows that a redaction leaves in one table. It may blank them, and a trigger may write to them."""

    table: sa.TableClause
    where: Expr
    steps: Sequence[Step]
    # The variables that count the rows which ebbtide's own statements have updated.
    counts: Sequence[BindParameter[int]]


def check_schema(bound_unit: BoundUnit) -> Iterator[Step]:
    """Stops if the schema has changed. It follows the deletes, whose locks freeze the schema until the
    commit.
    """
    if check := bound_unit.check_plan.schema:
        yield refuse("Stop if a trigger, rule or foreign key has changed", SCHEMA_CHANGED, check.changed)


def counted_deletes(
    bound_unit: BoundUnit,
    counting: Counting,
    removals: Sequence[Removal],
    updates: Sequence[Update] = (),
    repairs: Sequence[Step] = (),
) -> Iterator[Step]:
    """Deletes rows that have been locked, noted and copied already, and checks all that this set off.

    A redaction's `updates` come first, and its `repairs` once every trigger has fired.
    """
    changes, tally = bound_unit.dialect.changes, _Tally(counting, removals, updates)
    yield from tally.count_links()
    for statement in counting.start:
        yield Step("Start counting changes", sa.text(statement.replace(":", r"\:")))
    if (baseline := changes.baseline(counting.watched)) is not None:
        yield Step("Read the counters of changed rows", select(baseline), [BASELINE])
    yield from (step for update in updates for step in update.steps)
    if removals and bound_unit.unit.circular and bound_unit.dialect.reads_deleted_rows:
        yield from tally.delete_together()
    else:
        yield from tally.delete_in_turn()
    yield from (
        Step("Fire the triggers that wait for the commit", s) for s in changes.fire_deferred_triggers()
    )
    yield from tally.delete_added_rows(removals)
    yield from repairs
    for update, written in zip(updates, tally.own_written.values(), strict=True):
        is_written = changes.is_written(update.table, bound_unit.copy_plan.of(update.table))
        yield Step(
            f"Count its rows in {update.table.name} that were written",
            _count(update.table, update.where & is_written),
            [written],
        )
    yield from check_schema(bound_unit)
    yield tally.read_counts(changes.since(BASELINE))
    yield Step(
        "Stop if a table was changed that must not be", select(_breach("changed_table", _STRAY)), [REFUSAL]
    )
    for root in tally.own:
        yield tally.check_own(root, changes.rows_written(root))
    yield from (Step("Stop counting changes", statement) for statement in changes.stop())


class _Counts(NamedTuple):
    """The variables that take what the database counted for one table."""

    inserted: BindParameter[int]
    updated: BindParameter[int]
    deleted: BindParameter[int]


class _Tally:
    """Builds the steps, and keeps the variables that say how many changes they account for."""

    def __init__(self, counting: Counting, removals: Sequence[Removal], updates: Sequence[Update]) -> None:
        self._counting, self._removals = counting, removals
        self.own_written = {
            self._root(u): variable(f"written_{n}", BigInteger()) for n, u in enumerate(updates)
        }
        self._updated = [(self._root(update), count) for update in updates for count in update.counts]
        self.own = {
            root: _Counts(*(variable(f"{name}_in_{n}", BigInteger()) for name in _Counts._fields))
            for n, root in enumerate(dict.fromkeys([*map(self._root, removals), *self.own_written]))
        }
        # For each table: the rows that these steps deleted, and the rows whose link a key sets to NULL.
        self._removed: list[tuple[TableName, BindParameter[int]]] = []
        self._links: list[tuple[TableName, BindParameter[int]]] = []

    def count_links(self) -> Iterator[Step]:
        for root, table, where in self._counting.cleared:
            self._links.append((root, links := variable(f"links_{len(self._links)}", BigInteger())))
            yield Step(f"Count the links to it that {table.name} will lose", _count(table, where), [links])

    def delete_in_turn(self) -> Iterator[Step]:
        for removal in self._removals:
            if removal is self._removals[-1]:
                # Such a row can have a foreign key to the root, which goes next.
                yield from self.delete_added_rows(self._removals[:-1])
            removed = self._new_removed(removal)
            yield Step(f"Delete from {removal.table.name}", removal.statement, rows_into=removed)
            yield from self._check_none_stayed(removal, removed)

    def delete_together(self) -> Iterator[Step]:
        """Tables that refer to each other in a circle go in one statement."""
        removed = [self._new_removed(removal) for removal in self._removals]
        rows = [
            r.statement.returning(sa.true()).cte(f"ebbtide_deleted_{n}") for n, r in enumerate(self._removals)
        ]
        counts = [select(func.count()).select_from(each).scalar_subquery() for each in rows]
        together = select(select(*(count.label(f"c{n}") for n, count in enumerate(counts))).subquery())
        yield Step(f"Delete from {', '.join(r.table.name for r in self._removals)}", together, removed)
        for removal, count in zip(self._removals, removed, strict=True):
            yield from self._check_none_stayed(removal, count)

    def delete_added_rows(self, removals: Sequence[Removal]) -> Iterator[Step]:
        """A trigger may copy deleted rows into another of the unit's tables, such as a history."""
        for removal in filter(_deletes, removals):
            added, name = self._new_removed(removal), removal.table.name
            yield Step(
                f"Look for rows that a trigger added to {name}", _count(removal.table, removal.where), [added]
            )
            yield Step("Delete those too", removal.statement, only_if=added)

    def _check_none_stayed(self, removal: Removal, removed: Expr) -> Iterator[Step]:
        stayed = (
            sa.exists().select_from(removal.table).where(removal.where) if _deletes(removal) else sa.true()
        )
        reason = _breach("cancelled", dotted(self._root(removal)))
        refusal = sa.case((removed < removal.noted, sa.case((stayed, reason))))
        yield Step(f"Stop if a trigger kept a row of {removal.table.name}", select(refusal), [REFUSAL])

    def read_counts(self, changes: sa.Subquery) -> Step:
        counting, column = self._counting, changes.c
        name = func.coalesce(column.schema_name.concat("."), "", type_=Text).concat(column.table_name)
        own = [
            func.coalesce(func.sum(sa.case((name == dotted(root), column[amount]))), 0)
            for root in self.own
            for amount in _Counts._fields
        ]
        links = {dotted(root): self._sum(self._links, root) for root, _ in self._links}
        updates = column.updated > (sa.case(links, value=name, else_=0) if links else 0)
        rules: list[tuple[Expr, Expr]] = [
            (name.in_(_names({*self.own, *counting.may_change - counting.swept})), sa.false())
        ]
        if updatable := counting.may_change & counting.swept:
            rules.append((name.in_(_names(updatable)), column.deleted > 0))
        is_stray = sa.case(*rules, else_=(column.inserted > 0) | (column.deleted > 0) | updates)
        query = select(*own, func.min(sa.case((is_stray, name)))).select_from(changes)
        return Step(
            "Read what was really changed", query, [*(v for c in self.own.values() for v in c), _STRAY]
        )

    def check_own(self, root: TableName, rows_written: Expr) -> Step:
        counts, name = self.own[root], dotted(root)
        noted = [(self._root(each), each.noted) for each in self._removals if _deletes(each)]
        reset = [(self._root(each), each.noted) for each in self._removals if not _deletes(each)]
        due, removed = self._sum(noted, root) + counts.inserted, self._sum(self._removed, root)
        may_remain = self._sum([*reset, *self._links, *self.own_written.items()], root)
        accounted_for = self._sum([*reset, *self._links, *self._updated], root)
        for own in (each for each in self._counting.own_updates if each.parent == root):
            accounted_for += self._sum(self._removed, own.child) * sa.literal_column(f"{own.statements:d}")
        # The counts cannot say whose rows a trigger wrote. If they were the unit's, they have gone with it.
        in_doubt = (counts.updated > accounted_for) | ((counts.inserted > 0) & (removed != counts.deleted))
        refusal = sa.case(
            (removed > due, "written_since"),
            (counts.deleted > due, _breach("deleted_others", name)),
            ((counts.deleted < due) & (counts.inserted > 0), _breach("added_rows", name)),
            (counts.deleted < due, _breach("cancelled", name)),
            (in_doubt, sa.case((rows_written > may_remain, _breach("rewrote_others", name)))),
        )
        return Step(f"Stop unless only its own rows of {root[1]} were changed", select(refusal), [REFUSAL])

    def _root(self, removal: Removal | Update) -> TableName:
        return self._counting.roots[name_of(removal.table)]

    def _new_removed(self, removal: Removal) -> BindParameter[int]:
        """A variable for a statement's count. Rows that it only resets are not counted as deleted."""
        count = variable(f"removed_{len(self._removed)}", BigInteger())
        self._removed.append((self._root(removal) if _deletes(removal) else (None, ""), count))
        return count

    @staticmethod
    def _sum(counts: Sequence[tuple[TableName, BindParameter[int]]], root: TableName) -> Expr:
        terms: list[Expr] = [count for table, count in counts if table == root]
        return reduce(operator.add, terms) if terms else sa.literal_column("0", BigInteger)


def _deletes(removal: Removal) -> bool:
    return isinstance(removal.statement, sa.Delete)


def _count(table: sa.TableClause, where: Expr) -> sa.Select[int]:
    return select(func.count()).select_from(table).where(where)


def _names(tables: frozenset[TableName] | set[TableName]) -> list[Expr]:
    return [sa.literal(name, Text) for name in sorted(map(dotted, tables))]


def _breach(breach: Breach, table: str | Expr) -> Expr:
    """NULL if the table is."""
    if isinstance(table, str):
        return sa.literal(f"{breach} {table}", Text)
    return sa.literal(f"{breach} ", Text).concat(table)
