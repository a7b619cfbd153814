"""Compacting on SQLite: VACUUM, which rewrites the whole file."""

import re
import shutil
from collections.abc import Collection
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import URL, Connection
from sqlalchemy.exc import DBAPIError

from ebbtide_store.db.compaction import Compaction, Rewritable
from ebbtide_store.db.copies import TableName
from ebbtide_store.db.driver_errors import DriverError

_FILE = sa.text("""
    SELECT file, page_count * page_size, freelist_count * page_size,
           sqlite_compileoption_used('ENABLE_DBSTAT_VTAB')
    FROM pragma_database_list, pragma_page_count, pragma_page_size, pragma_freelist_count WHERE name = 'main'
""")
# Even a new file leaves part of each page unused, so only the pages that are mostly empty count.
_UNUSED_IN_PAGES = sa.text("""
    SELECT total(unused) FROM dbstat WHERE pagetype = 'leaf' AND unused * 2 > pgsize AND path <> '/'
""")
_VIRTUAL_TABLES = sa.text("SELECT name, sql FROM sqlite_master WHERE type = 'table' AND rootpage = 0")
_INDEXED_TABLE = re.compile(r"""\bcontent\s*=\s*(?:['"`\[]([^'"`\]]+)|(\w+))""", re.IGNORECASE)
# VACUUM keeps the row ids of a table that has a primary key or any index, and renumbers those of the others.
_LOSES_ROW_IDS = sa.text("""
    SELECT count(*) > 0 AND NOT max(pk) AND NOT EXISTS (SELECT 1 FROM pragma_index_list(:name))
    FROM pragma_table_info(:name)
    WHERE EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = :name COLLATE NOCASE)
""")


class SqliteCompaction(Compaction):
    locks = (
        "While the file is rewritten, the application cannot write to it. Unless it is in WAL mode, the "
        "application cannot read it either."
    )

    def survey(
        self, connection: Connection, tables: Collection[TableName], least_bytes: int
    ) -> list[Rewritable]:
        path, size, free, has_statistics = connection.execute(_FILE).one()
        if size < least_bytes or not path:
            return []
        after = (
            size - free - (int(connection.execute(_UNUSED_IN_PAGES).scalar_one()) if has_statistics else 0)
        )
        # VACUUM makes a copy of the file, and then writes that back through the journal.
        return [Rewritable(path, size, after, 2 * after, _index_at_risk(connection))]

    def free_disk(self, url: URL) -> int | None:
        return shutil.disk_usage(Path(url.database).parent).free if url.database else None

    def rewrite(self, connection: Connection, name: str) -> int | None:
        try:
            connection.exec_driver_sql("VACUUM")
        except DBAPIError as error:
            if DriverError.of(error).locked:
                return None
            raise
        # In WAL mode the file shrinks only at a checkpoint. If a reader delays this one, a later one does it.
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()
        return int(connection.execute(_FILE).one()[1])


def _index_at_risk(connection: Connection) -> str | None:
    """A full-text index finds its table's rows by their row ids, and would find the wrong ones."""
    for index, definition in connection.execute(_VIRTUAL_TABLES).all():
        found = _INDEXED_TABLE.search(definition)
        if found and connection.scalar(_LOSES_ROW_IDS, {"name": (table := found[1] or found[2])}):
            return (
                f"VACUUM would renumber the rows of {table}, which {index} refers to: give {table} any index"
            )
    return None
