"""Counts a transaction's changes on SQLite, with TEMP triggers. Those alter nothing in the file.

They stay on the connection for the next transaction, and count only while `ebbtide_changes` has their row.
"""

import hashlib
import json
from collections.abc import Collection, Iterator, Sequence

import sqlalchemy as sa
from sqlalchemy import BindParameter, Connection, Executable, Subquery, TableClause, Text, func

from ebbtide_store.db.changes import Changes, SchemaCheck
from ebbtide_store.db.copies import Definition, TableName, quoted
from ebbtide_store.db.values import Expr

from .copies import SqliteCopies
from .introspection import virtual_tables

_COUNTERS = sa.table("ebbtide_changes", *map(sa.column, ("table_name", "inserted", "updated", "deleted")))
# The rows that the transaction has inserted or updated, and that are still there.
_WRITTEN = sa.table("ebbtide_written", sa.column("table_name"), sa.column("row"))
_TEMP_TABLES = (
    "CREATE TEMP TABLE IF NOT EXISTS ebbtide_changes "
    "(table_name PRIMARY KEY, inserted DEFAULT 0, updated DEFAULT 0, deleted DEFAULT 0)",
    "CREATE TEMP TABLE IF NOT EXISTS ebbtide_written (table_name, row)",
    "CREATE INDEX IF NOT EXISTS temp.ebbtide_written_rows ON ebbtide_written (table_name, row)",
)
_VIEWS = sa.text("SELECT name FROM sqlite_master WHERE type = 'view'")
_VERSION = "SELECT schema_version FROM pragma_schema_version"
_FINGERPRINT = """
    SELECT coalesce(group_concat(definition, ';'), '') FROM (
        SELECT sql AS definition FROM sqlite_master
        WHERE type = 'trigger'
            AND tbl_name COLLATE NOCASE IN (SELECT value FROM json_each(:ebbtide_known_tables))
        UNION ALL
        SELECT json_array(child.name, keys."table", keys."from", keys."to", keys.on_delete, keys.on_update)
        FROM (SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0) AS child
        CROSS JOIN pragma_foreign_key_list(child.name) AS keys
        WHERE keys."table" COLLATE NOCASE IN (SELECT value FROM json_each(:ebbtide_known_tables))
        ORDER BY definition)
"""


class SqliteChanges(Changes):
    def why_blind(self, connection: Connection) -> str | None:
        return None

    def unwatchable(self, connection: Connection, tables: Collection[TableName]) -> set[TableName]:
        # A virtual table can have no trigger.
        virtual = virtual_tables(connection)
        return {table for table in tables if table[1] in virtual}

    def start(self, connection: Connection, tables: Collection[TableName]) -> Sequence[str]:
        skipped = {*virtual_tables(connection), *connection.scalars(_VIEWS)}
        defined = SqliteCopies().define(connection, sorted(t for t in tables if t[1] not in skipped))
        rows = ", ".join(f"({_literal(name)})" for _, name in defined)
        return [
            *_TEMP_TABLES,
            *(statement for table in defined.values() for statement in _counting_triggers(table)),
            f"INSERT INTO ebbtide_changes (table_name) VALUES {rows}",
        ]

    def baseline(self, tables: Collection[TableName]) -> None:
        return None

    def fire_deferred_triggers(self) -> Sequence[Executable]:
        # SQLite has none.
        return []

    def since(self, baseline: BindParameter[str]) -> Subquery:
        return sa.select(sa.null().label("schema_name"), _COUNTERS).subquery("changes")

    def rows_written(self, table: TableName) -> Expr:
        return sa.select(func.count()).where(_WRITTEN.c.table_name == table[1]).scalar_subquery()

    def is_written(self, table: TableClause, definition: Definition) -> Expr:
        row = sa.literal_column(_row_id(definition, quoted(table.name)), Text)
        return row.in_(sa.select(_WRITTEN.c.row).where(_WRITTEN.c.table_name == definition.name))

    def stop(self) -> Sequence[Executable]:
        return [sa.text(f"DELETE FROM {table.name}") for table in (_COUNTERS, _WRITTEN)]

    def schema_check(
        self, connection: Connection, own: Collection[TableName], reached: Collection[TableName]
    ) -> SchemaCheck:
        names = json.dumps(sorted({name for _, name in (*own, *reached)}))
        queries = (
            sa.text(_VERSION),
            sa.text(_FINGERPRINT).bindparams(sa.bindparam("ebbtide_known_tables", names, type_=Text)),
        )
        version, fingerprint = (query.columns(sa.column("value")).scalar_subquery() for query in queries)
        known_version, known = connection.execute(sa.select(version, fingerprint)).one()
        # The version moves with any DDL. While it stands still, the catalog need not be read.
        moved = version != sa.bindparam("ebbtide_known_version", known_version, type_=sa.Integer)
        differs = fingerprint != sa.bindparam("ebbtide_known_fingerprint", known, type_=Text)
        return SchemaCheck(f"{known_version} {known}", sa.case((moved, differs), else_=sa.false()))


def _counting_triggers(table: Definition) -> Iterator[str]:
    name, old, new = _literal(table.name), _row_id(table, "OLD"), _row_id(table, "NEW")
    forget = f"DELETE FROM ebbtide_written WHERE table_name = {name} AND row = {old};"
    counting = f"FROM ebbtide_changes WHERE table_name = {name}"
    note = f"INSERT INTO ebbtide_written SELECT table_name, {new} {counting};"
    digest = hashlib.sha256(repr((table.name, new)).encode()).hexdigest()[:12]
    for event, counter, rows in (
        ("INSERT", "inserted", note),
        ("UPDATE", "updated", f"{forget} {note}"),
        ("DELETE", "deleted", forget),
    ):
        yield (
            f"CREATE TEMP TRIGGER IF NOT EXISTS ebbtide_{counter}_{digest} "
            f"AFTER {event} ON main.{quoted(table.name)} BEGIN "
            f"UPDATE ebbtide_changes SET {counter} = {counter} + 1 WHERE table_name = {name}; {rows} END"
        )


def _row_id(table: Definition, row: str) -> str:
    key = [table.insertion_order] if table.insertion_order else table.primary_key
    return " || ',' || ".join(f"quote({row}.{quoted(column)})" for column in key)


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
