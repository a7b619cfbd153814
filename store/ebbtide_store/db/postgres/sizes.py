"""The space that tables and values take on PostgreSQL."""

import sqlalchemy as sa
from sqlalchemy import Connection, TableClause, func

from ebbtide_store.db.sizes import Sizes, TableSize
from ebbtide_store.db.values import Expr

# A partitioned table has no storage of its own, so its descendants are added up.
_TABLE = sa.text("""
    WITH RECURSIVE family (id) AS (
        SELECT CAST(to_regclass(concat(quote_ident(:schema) || '.', quote_ident(:name))) AS oid)
        UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = id)
    SELECT coalesce(sum(pg_table_size(id)), 0), coalesce(sum(pg_indexes_size(id)), 0) FROM family
""")


class PostgresSizes(Sizes):
    row_header = 28

    def of_table(self, connection: Connection, table: TableClause) -> TableSize | None:
        found = connection.execute(_TABLE, {"schema": table.schema, "name": table.name}).one()
        return TableSize(*map(int, found))

    def of_value(self, column: Expr) -> Expr:
        # For a large value this is the compressed size, and the value itself is not read.
        return func.pg_column_size(column)
