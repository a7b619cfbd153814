"""On SQLite a connection decides, as it compiles a statement, which writes of its triggers take effect."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import sqlalchemy as sa
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from ebbtide_store.db.copies import Copy, Definition, Group, TableName, quoted
from ebbtide_store.db.trigger_control import TimeColumns, TimeKeeping, TriggerControl

from .copies import SqliteCopies
from .introspection import SqliteIntrospection, virtual_tables

_VIEWS = sa.text("SELECT name FROM sqlite_master WHERE type = 'view'")
_TRIGGERS = sa.text("SELECT name, tbl_name, sql FROM sqlite_master WHERE type = 'trigger' ORDER BY rowid")
_IGNORE = "BEGIN SELECT RAISE(IGNORE); END"


class SqliteTriggerControl(TriggerControl):
    cure = "change the trigger"

    def put_back(
        self, connection: Connection, group: Group, copies: Sequence[Copy], changeable: Collection[TableName]
    ) -> list[int]:
        tables = [copy.table for copy in copies]
        connection.exec_driver_sql("SAVEPOINT ebbtide_restore")
        try:
            with self.confined(connection, tables, changeable):
                return SqliteCopies().put_back(connection, group, copies)
        except DBAPIError as error:
            raised = getattr(error.orig, "sqlite_errorname", "") == "SQLITE_CONSTRAINT_TRIGGER"
            # RAISE(ROLLBACK) has ended the transaction.
            if not (raised and _driver(connection).in_transaction):
                raise
        # A trigger refuses the rows, perhaps because their conversation is closed. They were there before.
        connection.exec_driver_sql("ROLLBACK TO ebbtide_restore")
        with (
            _only_needed_triggers(connection, tables, changeable),
            self.confined(connection, tables, changeable),
        ):
            return SqliteCopies().put_back(connection, group, copies)

    @contextmanager
    def confined(
        self, connection: Connection, written: Collection[Definition], changeable: Collection[TableName]
    ) -> Iterator[None]:
        # A write to a view does only what that view's triggers do, and those are judged in their turn.
        allowed = {name.lower() for _, name in changeable} | {v.lower() for v in connection.scalars(_VIEWS)}

        def authorize(
            action: int, table: str | None, _: object, schema: str | None, trigger: str | None
        ) -> int:
            writes = action in (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE)
            is_stray = writes and trigger and schema == "main" and str(table).lower() not in allowed
            return sqlite3.SQLITE_IGNORE if is_stray else sqlite3.SQLITE_OK

        # An authorizer can skip an INSERT or an UPDATE, but not a DELETE.
        protected = sorted(_deleted_by_triggers(connection) - allowed)
        for number, name in enumerate(protected):
            table = f"main.{quoted(name)}"
            connection.exec_driver_sql(
                f"CREATE TEMP TRIGGER ebbtide_keep_{number} BEFORE DELETE ON {table} {_IGNORE}"
            )
        _driver(connection).set_authorizer(authorize)
        try:
            yield
        finally:
            _driver(connection).set_authorizer(None)
        # After an exception, the rollback drops them.
        for number in range(len(protected)):
            connection.exec_driver_sql(f"DROP TRIGGER temp.ebbtide_keep_{number}")

    def keep_times(self, connection: Connection, times: Sequence[TimeColumns]) -> TimeKeeping:
        before, after = [], []
        for number, each in enumerate(times):
            name, columns = f"ebbtide_keep_time_{number}", ", ".join(map(quoted, each.columns))
            table = f"main.{quoted(each.table.name)}"
            before.append(f"CREATE TEMP TRIGGER {name} BEFORE UPDATE OF {columns} ON {table} {_IGNORE}")
            after.append(f"DROP TRIGGER temp.{name}")
        return TimeKeeping(before=list(map(_verbatim, before)), after=list(map(_verbatim, after)))


def _deleted_by_triggers(connection: Connection) -> set[str]:
    """The ordinary tables from which any trigger deletes, in lower case."""
    tables = {(None, row.tbl_name) for row in connection.execute(_TRIGGERS)}
    writes = (
        write for each in SqliteIntrospection().triggers_on(connection, tables) for write in each.writes()
    )
    names = {write.table[1] for write in writes if write.event == "DELETE"}
    existing = SqliteCopies().define(connection, [(None, name) for name in names])
    return {name.lower() for _, name in existing} - {name.lower() for name in virtual_tables(connection)}


@contextmanager
def _only_needed_triggers(
    connection: Connection, tables: Collection[Definition], changeable: Collection[TableName]
) -> Iterator[None]:
    """Drops the tables' triggers that maintain no `changeable` table. No other connection ever sees that."""
    names, allowed = {table.name.lower() for table in tables}, {name.lower() for _, name in changeable}
    theirs = [row for row in connection.execute(_TRIGGERS).all() if row.tbl_name.lower() in names]
    parsed = SqliteIntrospection().triggers_on(connection, {(None, row.tbl_name) for row in theirs})
    needed = {each.name for each in parsed if any(w.table[1].lower() in allowed for w in each.writes())}
    for row in (row for row in theirs if row.name not in needed):
        connection.exec_driver_sql(f"DROP TRIGGER main.{quoted(row.name)}")
    yield
    # All the triggers are recreated, because they fire in the order of their creation.
    for row in theirs:
        connection.exec_driver_sql(f"DROP TRIGGER IF EXISTS main.{quoted(row.name)}")
        connection.exec_driver_sql(row.sql)


def _driver(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.driver_connection)


def _verbatim(statement: str) -> sa.TextClause:
    return sa.text(statement.replace(":", r"\:"))
