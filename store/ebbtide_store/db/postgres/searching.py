"""Searching on PostgreSQL, where a value must fit a column's type before it can be compared."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnClause, Connection, Select, TableClause, Text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.types import UserDefinedType

from ebbtide_store.db.driver_errors import DriverError
from ebbtide_store.db.searching import Explained, Searching
from ebbtide_store.db.values import Expr, is_text

_NOT_OF_ITS_TYPE, _NO_EQUALS_OPERATOR = "22", "42883"
# JSON has values for these. Any other type is read as the database spells it, which cannot fail.
_READ_AS_THEY_ARE = (sa.Integer, sa.Boolean, sa.LargeBinary, sa.JSON)

# A bulk loader can switch keys off, so a table of under 512 kB is searched anyway: that costs nothing.
_ENFORCED_KEY = sa.text("""
    SELECT EXISTS (
        SELECT FROM pg_constraint AS key
        WHERE contype = 'f' AND convalidated AND confdeltype <> 'd'
          AND conrelid = to_regclass(concat(quote_ident(:schema) || '.', quote_ident(:child)))
          AND confrelid = to_regclass(concat(quote_ident(:parent_schema) || '.', quote_ident(:parent)))
          AND ARRAY(SELECT CAST(attname AS text) FROM pg_attribute
                    WHERE attrelid = conrelid AND attnum = ANY (conkey) ORDER BY attname COLLATE "C")
              = CAST(:columns AS text[])
          AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgconstraint = key.oid AND tgenabled IN ('D', 'R'))
          AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = conrelid)
          AND pg_relation_size(conrelid) >= 512 * 1024)
""")


class _Untyped(UserDefinedType[str]):
    """A value that the database reads as whatever it is compared with."""

    cache_ok = True


class PostgresSearching(Searching):
    reuses_ids = False

    def equals(self, connection: Connection, column: Expr, name: str) -> Expr:
        if is_text(column):
            return column == name
        as_typed = _as_typed(column, name)
        refusal = _refusal(connection, as_typed)
        if refusal == _NO_EQUALS_OPERATOR:
            return sa.cast(column, Text) == name
        return sa.false() if refusal else as_typed

    def can_hold(self, connection: Connection, column: ColumnClause[Any], name: str) -> bool:
        if is_text(column):
            return len(name) <= (getattr(column.type, "length", None) or len(name))
        return _refusal(connection, _as_typed(column, name)) != _NOT_OF_ITS_TYPE

    def reads_in_index_order(self, connection: Connection, query: Select[Any]) -> bool:
        steps = [line for (line,) in connection.execute(Explained("EXPLAIN", query)) if "cost=" in line]
        return not any(slow in step for step in steps for slow in ("Sort  (", "Seq Scan", "Foreign Scan"))

    def rules_out_orphans(
        self, connection: Connection, child: TableClause, columns: Sequence[str], parent: TableClause
    ) -> bool:
        names = {"schema": child.schema, "child": child.name, "columns": sorted(columns)}
        names |= {"parent_schema": parent.schema, "parent": parent.name}
        return bool(connection.scalar(_ENFORCED_KEY, names))

    def readable(self, column: Expr) -> Expr:
        return column if isinstance(column.type, _READ_AS_THEY_ARE) else sa.cast(column, Text)


def _as_typed(column: Expr, name: str) -> Expr:
    return column.op("=", is_comparison=True)(sa.literal(name, _Untyped()))


def _refusal(connection: Connection, comparison: Expr) -> str | None:
    """Tries the comparison on no rows. Says why the database refuses it, if it does."""
    connection.exec_driver_sql("SAVEPOINT ebbtide_trial")
    try:
        connection.execute(sa.select(comparison).limit(0))
    except DBAPIError as error:
        code = DriverError.of(error).code
        if not code.startswith((_NOT_OF_ITS_TYPE, _NO_EQUALS_OPERATOR)):
            raise
        connection.exec_driver_sql("ROLLBACK TO ebbtide_trial")
        return _NO_EQUALS_OPERATOR if code == _NO_EQUALS_OPERATOR else _NOT_OF_ITS_TYPE
    connection.exec_driver_sql("RELEASE ebbtide_trial")
    return None
