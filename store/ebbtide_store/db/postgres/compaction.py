"""Compacting on PostgreSQL: VACUUM FULL, one table or partition at a time."""

from collections.abc import Collection

import sqlalchemy as sa
from sqlalchemy import URL, Connection

from ebbtide_store.db.compaction import Compaction, Rewritable
from ebbtide_store.db.copies import TableName, quoted

_PAGE_BYTES = 8192
# Each row's header and pointer, and a share for alignment and the headers of pages.
_ROW_BYTES, _PADDING = 28, 1.08

_TABLES = sa.text("""
    WITH RECURSIVE family (id) AS (
        SELECT CAST(to_regclass(name) AS oid) FROM unnest(CAST(:names AS text[])) AS name
        UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = id)
    SELECT CAST(CAST(id AS regclass) AS text) AS name,
           pg_table_size(id) AS row_bytes, pg_indexes_size(id) AS index_bytes,
           CAST(CAST(relowner AS regrole) AS text) AS owner,
           pg_has_role(relowner, 'USAGE')
               OR (SELECT pg_has_role(datdba, 'USAGE') FROM pg_database WHERE datname = current_database())
               OR CASE WHEN CAST(current_setting('server_version_num') AS integer) >= 170000
                       THEN has_table_privilege(id, 'MAINTAIN') ELSE false END AS may_rewrite,
           ARRAY(SELECT CAST(attname AS text) FROM pg_attribute
                 WHERE attrelid = id AND attnum > 0 AND NOT attisdropped) AS columns
    FROM family JOIN pg_class ON pg_class.oid = id
    WHERE relkind = 'r' AND has_table_privilege(id, 'SELECT')
""")
_FILE = sa.text("""
    SELECT pg_relation_filenode(id), pg_total_relation_size(id) FROM CAST(:name AS regclass) AS id
""")
_AS_WRITTEN = {"no_parameters": True}


class PostgresCompaction(Compaction):
    locks = (
        "While a table is rewritten, the application can neither read nor write it. A table "
        "that is in use is "
        "never queued for: it is tried again for a while, and then passed over. The rewrite also "
        "writes as much "
        "write-ahead log as it needs disk."
    )

    def survey(
        self, connection: Connection, tables: Collection[TableName], least_bytes: int
    ) -> list[Rewritable]:
        found = []
        for table in connection.execute(_TABLES, {"names": [quoted(*name) for name in tables]}).all():
            size = table.row_bytes + table.index_bytes
            if size < least_bytes or not table.row_bytes:
                continue
            # For a large value this is its compressed size, and the value itself is not read.
            sums = "".join(f" + coalesce(sum(pg_column_size({quoted(name)})), 0)" for name in table.columns)
            query = f"SELECT count(*) * {_ROW_BYTES}{sums} FROM ONLY {table.name}"
            live = int(connection.exec_driver_sql(query, execution_options=_AS_WRITTEN).scalar_one())
            # The indexes are taken to shrink as the rows do.
            after = min(size, int(size * (live * _PADDING + _PAGE_BYTES) / table.row_bytes))
            obstacle = (
                None if table.may_rewrite else f"only its owner may rewrite it: connect as {table.owner}"
            )
            found.append(Rewritable(table.name, size, after, after, obstacle))
        return found

    def free_disk(self, url: URL) -> int | None:
        return None

    def rewrite(self, connection: Connection, name: str) -> int | None:
        before, _ = connection.execute(_FILE, {"name": name}).one()
        # A lock request that waits would make every later query of the application's wait behind it.
        connection.exec_driver_sql(
            f"VACUUM (FULL, ANALYZE, SKIP_LOCKED) {name}", execution_options=_AS_WRITTEN
        )
        after, size = connection.execute(_FILE, {"name": name}).one()
        return int(size) if after != before else None
