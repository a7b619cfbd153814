"""On PostgreSQL a full-text index is usually an index. Some applications keep a table of tsvectors too."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa
from sqlalchemy import Connection

from ebbtide_store.db.copies import TableName
from ebbtide_store.db.fulltext import FullText, Mirror
from ebbtide_store.db.triggers import Trigger

from .introspection import FAMILIES, as_json

# A table that has a tsvector, and otherwise only its primary key and one foreign key that cascades.
_MIRRORS = sa.text(f"""{FAMILIES}
    SELECT DISTINCT nspname, relname FROM family
    JOIN pg_constraint AS link ON confrelid = member AND contype = 'f' AND confdeltype = 'c'
    JOIN pg_class ON pg_class.oid = link.conrelid
    JOIN pg_namespace ON pg_namespace.oid = relnamespace
    LEFT JOIN pg_constraint AS own ON own.conrelid = link.conrelid AND own.contype = 'p'
    WHERE (SELECT bool_and(atttypid = CAST('tsvector' AS regtype)) FROM pg_attribute
           WHERE attrelid = link.conrelid AND attnum > 0 AND NOT attisdropped
             AND attnum <> ALL (link.conkey || own.conkey))
    ORDER BY nspname, relname
""")


class PostgresFullText(FullText):
    def mirrors(
        self, connection: Connection, tables: Collection[TableName], triggers: Sequence[Trigger]
    ) -> list[Mirror]:
        rows = connection.execute(_MIRRORS, {"ebbtide_tables": as_json(tables)})
        return [Mirror((schema, name)) for schema, name in rows]

    def purge(self, connection: Connection, mirror: Mirror, *, first: bool) -> bool:
        # On PostgreSQL a mirror's rows are deleted like any others, so nothing is left to purge.
        return False
