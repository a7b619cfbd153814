"""How each database tells the space that a table, or one of its rows, takes on disk."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy import BigInteger, Connection, LargeBinary, TableClause, func

from .values import Expr

# A partitioned table has no storage of its own, so its descendants are added up.
_POSTGRES_TABLE = sa.text("""
    WITH RECURSIVE family (id) AS (
        SELECT CAST(to_regclass(concat(quote_ident(:schema) || '.', quote_ident(:name))) AS oid)
        UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = id)
    SELECT coalesce(sum(pg_table_size(id)), 0), coalesce(sum(pg_indexes_size(id)), 0) FROM family
""")
_SQLITE_HAS_STATISTICS = sa.text("SELECT sqlite_compileoption_used('ENABLE_DBSTAT_VTAB')")
_SQLITE_TABLE = sa.text("""
    SELECT total(bytes) FILTER (WHERE type = 'table'), total(bytes) FILTER (WHERE type = 'index')
    FROM (SELECT type, (SELECT sum(pgsize) FROM dbstat WHERE dbstat.name = own.name) AS bytes
          FROM sqlite_master AS own WHERE tbl_name = :name COLLATE NOCASE)
""")


@dataclass(frozen=True)
class TableSize:
    """In bytes, with the space inside the files that deleted rows have left."""

    rows: int
    indexes: int

    @property
    def total(self) -> int:
        return self.rows + self.indexes


class Sizes(ABC):
    # The bytes that each row takes beside its values.
    row_header: int

    @abstractmethod
    def of_table(self, connection: Connection, table: TableClause) -> TableSize | None:
        """From the database's own statistics, or None if it keeps none."""

    @abstractmethod
    def of_value(self, column: Expr) -> Expr:
        """The bytes that a value takes as it is stored, or NULL for NULL."""

    def of_row(self, table: TableClause) -> Expr:
        total: Expr = sa.literal_column(str(self.row_header), BigInteger)
        for column in table.c:
            total += sa.cast(func.coalesce(self.of_value(column), 0), BigInteger)
        return total


class _PostgresSizes(Sizes):
    row_header = 28

    def of_table(self, connection: Connection, table: TableClause) -> TableSize | None:
        found = connection.execute(_POSTGRES_TABLE, {"schema": table.schema, "name": table.name}).one()
        return TableSize(*map(int, found))

    def of_value(self, column: Expr) -> Expr:
        # For a large value this is the compressed size, and the value itself is not read.
        return func.pg_column_size(column)


class _SqliteSizes(Sizes):
    row_header = 12

    def of_table(self, connection: Connection, table: TableClause) -> TableSize | None:
        if not connection.scalar(_SQLITE_HAS_STATISTICS):
            return None
        return TableSize(*map(int, connection.execute(_SQLITE_TABLE, {"name": table.name}).one()))

    def of_value(self, column: Expr) -> Expr:
        # The length of text is in characters.
        return func.length(sa.cast(column, LargeBinary))


SIZES: dict[str, Sizes] = {"postgresql": _PostgresSizes(), "sqlite": _SqliteSizes()}
