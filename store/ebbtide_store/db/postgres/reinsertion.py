"""Puts copied rows back while triggers fire, and then undoes what those did to the rows' own tables.

The result is exact when, in each table, the rows that this transaction wrote are the copied ones, and the
table has grown by their number. A trigger that rewrote or deleted someone else's row breaks one or the other.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection, CursorResult, Text, select

from ebbtide_store.db.copies import Copy, Group, TableName
from ebbtide_store.db.trigger_control import NotExact

from .changes import WRITTEN_HERE, PostgresChanges
from .copies import PostgresCopies, cell_values, copied_rows, escaped, insert_statement, sql_name
from .keys import PostgresKeys
from .muting import CURE, Muting

# Each repair fires triggers too, so it can take several.
_MOST_REPAIRS = 4

# Whether this transaction wrote the row of the table that a statement calls `live`.
_IS_NEW = WRITTEN_HERE.replace("xmin", "live.xmin")
_CHANGES = PostgresChanges()
_BASELINE = sa.bindparam("ebbtide_baseline", type_=Text)


class Amounts(NamedTuple):
    inserted: int = 0
    updated: int = 0
    deleted: int = 0


class Counters:
    """What the transaction has changed since this was made. `expected` are the tables that it may change."""

    def __init__(self, connection: Connection, expected: Collection[TableName]) -> None:
        if why := _CHANGES.why_blind(connection):
            raise NotExact(f"what its triggers change cannot be checked, because {why}")
        self._connection, self._roots = connection, PostgresKeys().roots(connection, expected)
        self._baseline = connection.scalar(select(_CHANGES.baseline(self._roots.values())))

    def read(self) -> dict[TableName, Amounts]:
        """By the name under which a table was expected, if it was."""
        rows = self._connection.execute(select(_CHANGES.since(_BASELINE)), {_BASELINE.key: self._baseline})
        changed = {
            (schema, name): Amounts(*map(int, amounts)) for schema, name, *amounts in rows if any(amounts)
        }
        expected = {name: changed[root] for name, root in self._roots.items() if root in changed}
        return {name: each for name, each in changed.items() if name not in self._roots.values()} | expected

    def fire_deferred_triggers(self) -> None:
        for statement in _CHANGES.fire_deferred_triggers():
            self._connection.execute(statement)

    def refuse_other_tables(self) -> None:
        self.fire_deferred_triggers()
        if others := sorted(self.read().keys() - self._roots.keys()):
            raise NotExact(f"a trigger would change {', '.join(name for _, name in others)}", others)


class Reinsertion:
    """One attempt to insert copied rows. After an exception, the caller rolls back to a savepoint."""

    def __init__(
        self,
        connection: Connection,
        group: Group,
        copies: Sequence[Copy],
        changeable: Collection[TableName],
        muting: Muting | None,
    ) -> None:
        self._connection, self._group, self._copies, self._muting = connection, group, copies, muting
        self._changeable = changeable
        self._counters = Counters(connection, {*changeable, *map(_table, copies)})

    @property
    def changed_changeable_table(self) -> bool:
        return not self._counters.read().keys().isdisjoint(self._changeable)

    def run(self, *, table_by_table: bool) -> list[int]:
        """Tables that refer to each other in a circle cannot go in one by one."""
        if table_by_table:
            counts = [self._insert(copy) for copy in self._copies]
        else:
            counts = PostgresCopies().put_back(self._connection, self._group, self._copies)
        # A row that was only reset is not wholly the copy's.
        inserted = [(copy, n) for copy, n in zip(self._copies, counts, strict=True) if not copy.source.reset]
        for round_ in range(_MOST_REPAIRS):
            self._counters.refuse_other_tables()
            # Children first, since a row that a trigger added can have rows of its own.
            repaired = [copy for copy, n in reversed(inserted) if self._repair(copy, n, muted=round_ > 0)]
            if not repaired:
                break
        else:
            raise NotExact(f"a trigger keeps rewriting its rows of {repaired[0].table.name}: {CURE}")
        amounts = self._counters.read()
        for copy, count in inserted:
            its = amounts.get(_table(copy), Amounts())
            if its.inserted - its.deleted != count and _table(copy) not in self._changeable:
                raise NotExact(f"a trigger would change other rows of {copy.table.name}: {CURE}")
        return counts

    def _insert(self, copy: Copy) -> int:
        if not copy.source.reset and self._counters.read().get(_table(copy), Amounts()).inserted:
            # A trigger on an earlier table has added rows, such as default settings, that the copy has too.
            self._run(f"DELETE FROM {_target(copy)} WHERE {_IS_NEW}")
        return self._run(insert_statement(copy)).rowcount

    def _repair(self, copy: Copy, count: int, *, muted: bool) -> bool:
        """Makes the table's new rows more like the copy. False if they are exactly that already."""
        amounts = self._counters.read().get(_table(copy), Amounts())
        written_by_triggers = amounts != Amounts(inserted=count) and _table(copy) not in self._changeable
        values, key = cell_values(copy), copy.table.primary_key
        if not (key and values.keys() >= {*key}):
            return (written_by_triggers or copy.table.has_triggers) and self._repair_keyless(copy, count)
        same_row = " AND ".join(f"live.{sql_name(name)} = {values[name]}" for name in key)
        if written_by_triggers:
            in_copy = f"EXISTS (SELECT FROM {copied_rows(copy)} WHERE {same_row})"
            if self._run(f"DELETE FROM {_target(copy)} WHERE {_IS_NEW} AND NOT {in_copy}").rowcount:
                return True
        differs = {name: f"{live} IS DISTINCT FROM {cell}" for name, (live, cell) in _as_texts(copy).items()}
        compared: Sequence[Any] = self._run(
            f"SELECT count(*), {', '.join(f'bool_or({each})' for each in differs.values())} "
            f"FROM {_target(copy)} JOIN {copied_rows(copy)} ON {same_row} WHERE {_IS_NEW}"
        ).one()
        found, *any_differs = compared
        if found != count:
            raise NotExact(
                f"a trigger would delete its rows of {copy.table.name}, or change their keys: {CURE}"
            )
        if not (wrong := [name for name, is_wrong in zip(differs, any_differs, strict=True) if is_wrong]):
            return False
        changes = ", ".join(f"{sql_name(name)} = {values[name]}" for name in wrong)
        rows = f"{same_row} AND {_IS_NEW} AND ({' OR '.join(differs[name] for name in wrong)})"
        self._update(f"UPDATE {_target(copy)} SET {changes} FROM {copied_rows(copy)} WHERE {rows}", muted)
        return True

    def _repair_keyless(self, copy: Copy, count: int) -> bool:
        """Rows with no key can only be told apart by their values, so none can be set back."""
        live, cells = (f"ARRAY[{', '.join(side)}]" for side in zip(*_as_texts(copy).values(), strict=True))
        surplus = f"""
            SELECT tableoid, ctid FROM (
                SELECT tableoid, ctid, {live} AS cells, row_number() OVER (PARTITION BY {live}) AS number
                FROM {_target(copy)} WHERE {_IS_NEW}) AS written
            LEFT JOIN (SELECT {cells} AS cells, count(*) FROM {copied_rows(copy)} GROUP BY 1)
                AS wanted USING (cells)
            WHERE number > coalesce(count, 0)"""
        if self._run(f"DELETE FROM {_target(copy)} WHERE (tableoid, ctid) IN ({surplus})").rowcount:
            return True
        if self._run(f"SELECT count(*) FROM {_target(copy)} WHERE {_IS_NEW}").scalar_one() != count:
            raise NotExact(f"a trigger would rewrite its rows of {copy.table.name}: {CURE}")
        return False

    def _update(self, sql: str, muted: bool) -> None:
        mute = self._muting if muted else None
        for statement in mute.before if mute else ():
            self._connection.execute(statement)
        self._run(sql)
        for statement in mute.after if mute else ():
            self._connection.execute(statement)

    def _run(self, sql: str) -> CursorResult[Any]:
        return self._connection.exec_driver_sql(sql, self._group._asdict())


def _table(copy: Copy) -> TableName:
    return copy.table.schema, copy.table.name


def _target(copy: Copy) -> str:
    return f"{sql_name(*_table(copy))} AS live"


def _as_texts(copy: Copy) -> dict[str, tuple[str, str]]:
    """Each written column's value in the table and in the copy, as text. Not every type has an equality."""
    values = cell_values(copy)
    return {
        column.name: (
            f'CAST(live.{sql_name(column.name)} AS text) COLLATE "C"',
            f'CAST(CAST({values[column.name]} AS {escaped(column.type)}) AS text) COLLATE "C"',
        )
        for _, column in copy.written
    }
