"""Reads SQLite's catalog, where a trigger or a virtual table is known only by the text that made it."""

import json
import re
from collections.abc import Collection
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Row
from sqlalchemy.exc import OperationalError

from ebbtide_store.db.copies import TableName
from ebbtide_store.db.introspection import Family, Introspection, TableInfo
from ebbtide_store.db.triggers import EVENTS, IDENTIFIER, Trigger, without_comments

from .conversions import affinity

_COLUMNS = sa.text("""
    SELECT tables.name AS table_name, columns.name, columns.type, columns.pk
    FROM (SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 ORDER BY name) AS tables
    CROSS JOIN pragma_table_xinfo(tables.name) AS columns
""")
_VIRTUAL_COLUMNS = sa.text("SELECT name, type, pk FROM pragma_table_xinfo(:name) WHERE hidden = 0")
_VIRTUAL = sa.text("SELECT name, sql FROM sqlite_master WHERE type = 'table' AND coalesce(rootpage, 0) = 0")
# The tables in which a full-text index stores its data.
_SHADOW = re.compile(r"(.+)_(?:data|idx|content|docsize|config|segments|segdir|stat)")
_TRIGGERS = sa.text("""
    SELECT triggers.name, given.value AS table_name, triggers.sql FROM json_each(:names) AS given
    JOIN sqlite_master AS triggers ON triggers.tbl_name = given.value COLLATE NOCASE
    WHERE triggers.type = 'trigger' ORDER BY table_name, triggers.name
""")
# SQLite stores the text from the trigger's name on, after these two words.
_HEADER = re.compile(
    rf"CREATE\s+TRIGGER\s+{IDENTIFIER}\s*(?:BEFORE|AFTER|INSTEAD\s+OF)?\s*(DELETE|INSERT|UPDATE)",
    re.IGNORECASE,
)
_NOT_LOADED = re.compile("(no such|unknown) (function|collation|module)")


class SqliteIntrospection(Introspection):
    def catalog_version(self, connection: Connection) -> object:
        # `schema_version` would not do, since a file that replaces this one can have the same.
        return hash(tuple(connection.exec_driver_sql("SELECT sql FROM sqlite_master").scalars()))

    def virtual_tables(self, connection: Connection) -> set[str]:
        return set(connection.scalars(_VIRTUAL))

    def tables(self, connection: Connection) -> list[TableInfo]:
        virtual = virtual_tables(connection)
        found = [
            _table(name, list(columns))
            for name, columns in groupby(connection.execute(_COLUMNS), lambda row: row.table_name)
            if not name.startswith("sqlite_") and not ((of := _SHADOW.fullmatch(name)) and of[1] in virtual)
        ]
        for name in virtual:
            try:
                found.append(_table(name, connection.execute(_VIRTUAL_COLUMNS, {"name": name}).all()))
            except OperationalError:
                # The virtual table's extension is not loaded, so not even its columns can be read.
                found.append(TableInfo((None, name), {}, (), in_sight=True, readable=False))
        return found

    def triggers_on(self, connection: Connection, roots: Collection[TableName]) -> list[Trigger]:
        found = []
        for row in connection.execute(_TRIGGERS, {"names": json.dumps([name for _, name in roots])}):
            source = without_comments(row.sql)
            header = _HEADER.match(source)
            events = frozenset(event for event in EVENTS if not header or header[1].upper() == event)
            body = source[header.end() :] if header else source
            found.append(Trigger(row.name, "trigger", (None, row.table_name), events, body))
        return found

    def schemas_of(self, connection: Connection, names: Collection[str]) -> dict[str, str | None]:
        return dict.fromkeys(names)

    def why_undeletable(self, connection: Connection, quoted_table: str) -> str | None:
        # An index or a trigger can need a function or a collation that only the application has loaded.
        try:
            connection.exec_driver_sql(f"EXPLAIN DELETE FROM {quoted_table} WHERE random()").close()
        except OperationalError as error:
            if not _NOT_LOADED.match(str(error.orig)):
                raise
            return str(error.orig)
        return None


def virtual_tables(connection: Connection) -> dict[str, str]:
    """Each virtual table's name, with the statement that made it."""
    return {row.name: row.sql for row in connection.execute(_VIRTUAL)}


def _table(name: str, columns: Collection[Row[*tuple[Any, ...]]]) -> TableInfo:
    families: dict[str, Family] = {column.name: affinity(column.type) or "any" for column in columns}
    key = tuple(column.name for column in sorted(columns, key=lambda column: column.pk) if column.pk)
    return TableInfo((None, name), families, key, in_sight=True, readable=True)
