"""The space that tables and values take on SQLite."""

import sqlalchemy as sa
from sqlalchemy import Connection, LargeBinary, TableClause, func

from ebbtide_store.db.sizes import Sizes, TableSize
from ebbtide_store.db.values import Expr

_HAS_STATISTICS = sa.text("SELECT sqlite_compileoption_used('ENABLE_DBSTAT_VTAB')")
_TABLE = sa.text("""
    SELECT total(bytes) FILTER (WHERE type = 'table'), total(bytes) FILTER (WHERE type = 'index')
    FROM (SELECT type, (SELECT sum(pgsize) FROM dbstat WHERE dbstat.name = own.name) AS bytes
          FROM sqlite_master AS own WHERE tbl_name = :name COLLATE NOCASE)
""")


class SqliteSizes(Sizes):
    row_header = 12

    def of_table(self, connection: Connection, table: TableClause) -> TableSize | None:
        if not connection.scalar(_HAS_STATISTICS):
            return None
        return TableSize(*map(int, connection.execute(_TABLE, {"name": table.name}).one()))

    def of_value(self, column: Expr) -> Expr:
        # The length of text is in characters.
        return func.length(sa.cast(column, LargeBinary))
