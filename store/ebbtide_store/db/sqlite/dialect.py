"""Connections and locks on SQLite. `BEGIN IMMEDIATE` shuts out every other writer, so it is the only lock."""

import os
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, cast

import sqlalchemy as sa
from sqlalchemy import URL, Connection, Engine, Executable, Select, Table, TableClause
from sqlalchemy.dialects import sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from ebbtide_store.db import text
from ebbtide_store.db.dialect import POOL_SIZE, WAIT_SECONDS, Access, Dialect, Insert, Rows
from ebbtide_store.db.folding import folded
from ebbtide_store.db.urls import UnusableUrl
from ebbtide_store.db.values import Expr
from ebbtide_store.times import system_clock

from . import functions
from .advice import SqliteAdvice
from .blanks import SqliteBlanks
from .changes import SqliteChanges
from .checkpoints import SqliteCheckpoints
from .compaction import SqliteCompaction
from .conversions import SqliteConversions
from .copies import SqliteCopies
from .fulltext import SqliteFullText
from .installation import SqliteInstallation
from .introspection import SqliteIntrospection
from .keys import SqliteKeys
from .privileges import SqlitePrivileges
from .searching import SqliteSearching
from .sizes import SqliteSizes
from .trigger_control import SqliteTriggerControl
from .turns import Turns
from .values import SqliteValues

# The first with RETURNING and MATERIALIZED.
_OLDEST = (3, 35)
_SEQUENCES = sa.table("sqlite_sequence", sa.column("name"), sa.column("seq"))


@compiles(folded, "sqlite")
def _write_folded(call: folded, compiler: SQLCompiler, **options: Any) -> str:
    # Passed as bytes, because text that is not UTF-8 would fail the call.
    return f"ebbtide_fold(CAST({compiler.process(call.clauses, **options)} AS BLOB))"


class Sqlite(Dialect):
    product = "SQLite"
    values = SqliteValues()
    compaction = SqliteCompaction()
    copies = SqliteCopies()
    blanks = SqliteBlanks()
    trigger_control = SqliteTriggerControl()
    keys = SqliteKeys()
    installation = SqliteInstallation()
    conversions = SqliteConversions()
    introspection = SqliteIntrospection()
    changes = SqliteChanges()
    fulltext = SqliteFullText()
    advice = SqliteAdvice()
    checkpoints = SqliteCheckpoints()
    privileges = SqlitePrivileges()
    searching = SqliteSearching()
    sizes = SqliteSizes()
    enforces_types = enforces_foreign_keys = has_schemas = has_time_zones = False
    reads_deleted_rows = runs_loops = False
    # A column or an index that called ebbtide's function would break the file for every other program.
    stores_folded_names = False

    def create_engine(self, url: URL, access: Access) -> Engine:
        if sqlite3.sqlite_version_info < _OLDEST:
            raise UnusableUrl(
                f"this Python has SQLite {sqlite3.sqlite_version}, and ebbtide needs "
                f"{'.'.join(map(str, _OLDEST))} or later: use a newer Python build, or ebbtide's image"
            )
        target, log = ":memory:", None
        if url.database:
            path = Path(url.database)
            if access != "create" and not path.exists():
                cure = "set EBBTIDE_DATABASE_URL to your database"
                raise UnusableUrl(f"there is no SQLite file at {path}: {cure}")
            target = f"{path.as_uri()}?mode={url.query.get('mode', 'rwc')}"
            log = _log_of_others(path)

        def connect() -> sqlite3.Connection:
            # With no WAL file, nobody is writing. Opening as usual would create one that the owner cannot
            # use.
            uri = f"{target}&immutable=1" if log and not log.exists() else target
            connection = sqlite3.connect(
                uri, WAIT_SECONDS, uri=True, isolation_level=None, check_same_thread=False
            )
            connection.text_factory = text.decode
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute(f"PRAGMA query_only = {int(access == 'read')}")
            functions.register(connection)
            return connection

        return sa.create_engine(
            "sqlite://",
            creator=connect,
            poolclass=sa.QueuePool,
            # A database in memory lives in its one connection, so threads take turns on that.
            pool_size=POOL_SIZE if url.database else 1,
            max_overflow=0,
            pool_timeout=WAIT_SECONDS,
            hide_parameters=True,
        )

    def begin_read(self, seconds: int) -> str:
        return "BEGIN"

    def begin_write(self, seconds: int, *, read_only: bool) -> str:
        return "BEGIN IMMEDIATE"

    def see_latest(self, connection: Connection, seconds: int) -> None:
        # Outside WAL mode, a writer waits for an open transaction, and new readers wait for that writer.
        # So a search that read on a second connection would block itself, and the application too.
        connection.exec_driver_sql("ROLLBACK")

    def prefer_indexes(self, connection: Connection) -> None:
        """SQLite already does."""

    def read_strictly(self, connection: Connection) -> None:
        """SQLite hides no rows, and has no intervals."""

    def writer_queue(self) -> AbstractContextManager[Any]:
        # SQLite waits for its lock by sleeping and trying again, which lets one thread starve the others.
        return threading.Lock()

    def giving_way(self) -> AbstractContextManager[Any]:
        return Turns()

    def make_durable(self, connection: Connection) -> None:
        """Every commit already waits for the disk."""

    def insert(self, table: Table) -> Insert:
        return sqlite.insert(table)

    def insert_rows(self, table: Table, rows: Rows) -> tuple[Insert, Rows]:
        return self.insert(table), rows

    def lock_for_migration(self, connection: Connection, table_wait: str) -> None:
        """The transaction already holds the write lock."""

    def prepare_new_database(self, connection: Connection) -> None:
        # The journal mode is stored in the file, so another program's file keeps its own.
        if not sa.inspect(connection).get_table_names():
            # If the file is busy, a process that started beside this one is making the same change.
            with suppress(sqlite3.OperationalError):
                cast(sqlite3.Connection, connection.connection).execute("PRAGMA journal_mode = WAL").close()

    def install_folding(self, connection: Connection) -> None:
        """Does nothing: each connection is given the function when it opens."""

    def fold_without_installing(self, connection: Connection) -> None:
        """Does nothing: each connection is given the function when it opens."""

    def folded_parts(self, text: Expr, separator: str) -> tuple[sa.FromClause, Expr]:
        parts = sa.func.json_each(sa.func.ebbtide_split(sa.cast(text, sa.LargeBinary), separator))
        table = parts.table_valued(sa.column("value", sa.Text), joins_implicitly=True)
        return table, table.c.value

    def skip_ids(self, connection: Connection, table: Table, up_to: int) -> None:
        last = connection.scalar(sa.select(_SEQUENCES.c.seq).filter_by(name=table.name)) or 0
        if last < up_to:
            connection.execute(_SEQUENCES.delete().filter_by(name=table.name))
            connection.execute(_SEQUENCES.insert().values(name=table.name, seq=up_to))

    def lock_holds(self, connection: Connection) -> None:
        """The transaction already holds the write lock, which every deletion needs too."""

    def share_holds_lock(self) -> Sequence[Select[Any]]:
        return []

    def limit_lock_wait(self) -> Sequence[Select[Any]]:
        return []

    def lift_transaction_timeout(self) -> Sequence[Select[Any]]:
        return []

    def lock_rows(self, rows: Select[Any], table: TableClause) -> Sequence[Select[Any]]:
        return []

    def lock_table(self, table: TableClause) -> Sequence[Executable]:
        return []

    def defer_foreign_keys(self) -> Sequence[Executable]:
        return [sa.text("PRAGMA defer_foreign_keys = ON")]

    def server_time(self, connection: Connection) -> datetime:
        # There is no server, so this machine's clock is the database's.
        return system_clock()

    def transactions_so_far(self, connection: Connection) -> int:
        raise NotImplementedError("SQLite has one writer at a time, so a run never asks who else writes")

    def replica_lag(self, connection: Connection) -> timedelta | None:
        return None

    def why_read_only(self, connection: Connection, url: URL) -> str | None:
        read_only = url.query.get("mode") == "ro" or (url.database and not os.access(url.database, os.W_OK))
        return "is read-only: deleting needs to write to the file" if read_only else None

    def hidden_schemas_with(self, connection: Connection, table: str) -> list[str]:
        return []


def _log_of_others(path: Path) -> Path | None:
    """Where the write-ahead log goes, if the file uses one and this user may only read it."""
    if not path.is_file() or os.access(path, os.W_OK) or not os.access(path, os.R_OK):
        return None
    with path.open("rb") as file:
        # Bytes 18 and 19 of the header are 2 in WAL mode.
        uses_log = file.read(20)[18:] == b"\x02\x02"
    return path.with_name(f"{path.name}-wal") if uses_log else None
