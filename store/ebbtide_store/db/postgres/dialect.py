"""Connections and locks on PostgreSQL."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy import URL, BigInteger, Connection, Engine, Executable, Select, Table, TableClause, func
from sqlalchemy.dialects import postgresql
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from ebbtide_store.db.dialect import POOL_SIZE, WAIT_SECONDS, Access, Dialect, Insert, Rows
from ebbtide_store.db.folding import folded
from ebbtide_store.db.values import Expr
from ebbtide_store.errors import ReadOnlyStore
from ebbtide_store.times import utc

from . import folding
from .advice import PostgresAdvice
from .blanks import PostgresBlanks
from .changes import PostgresChanges
from .checkpoints import PostgresCheckpoints
from .compaction import PostgresCompaction
from .conversions import PostgresConversions
from .copies import PostgresCopies
from .fulltext import PostgresFullText
from .installation import PostgresInstallation
from .introspection import PostgresIntrospection
from .keys import PostgresKeys
from .privileges import PostgresPrivileges
from .searching import PostgresSearching
from .sizes import PostgresSizes
from .trigger_control import PostgresTriggerControl
from .values import PostgresValues

# The keys of two advisory locks. Every release must use the same ones.
_MIGRATION_LOCK, _HOLDS_LOCK = 0xEBB71DE0, 0xEBB71DE1
# Well under PostgreSQL's deadlock_timeout, so that it is never the application that is made to fail.
_LOCK_WAIT = "50ms"
_CONNECTION_DEFAULTS = {
    "connect_timeout": 5,
    "application_name": "ebbtide",
    "client_encoding": "utf8",
    # These notice a server that vanished without closing the socket.
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
_MAKE_DURABLE = (
    "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
)
# Unlike pg_stat_activity, this needs no privilege.
_NEXT_TRANSACTION_ID = sa.text("SELECT CAST(CAST(pg_snapshot_xmax(pg_current_snapshot()) AS text) AS bigint)")
# `replay_lag` moves only when the replica answers, so the time since its last answer counts too. That time is
# by the replica's own clock, and some logical consumers report one from before they connected.
_REPLICA_LAG = sa.text("""
    SELECT count(*) FILTER (WHERE state IS NULL),
           max(coalesce(replay_lag, '0') + greatest(
               clock_timestamp() - CASE WHEN reply_time >= backend_start THEN reply_time END, '0'))
               FILTER (WHERE replay_lsn < sent_lsn)
    FROM pg_stat_replication
""")
# `setval` would need a privilege that inserting does not.
_SKIP_IDS = sa.text("""
    SELECT count(nextval(name)) FROM pg_get_serial_sequence(:table, 'id') AS name,
    generate_series(coalesce(pg_sequence_last_value(name), 0) + 1, :up_to)
""")
_IS_AURORA = sa.text("SELECT to_regproc('aurora_version') IS NOT NULL")
_HIDDEN_SCHEMAS = sa.text("""
    SELECT CAST(CAST(relnamespace AS regnamespace) AS text) FROM pg_class
    WHERE relname = :name AND NOT pg_table_is_visible(oid) ORDER BY 1
""")


class _LockTable(Executable, sa.ClauseElement):
    inherit_cache = False

    def __init__(self, table: TableClause) -> None:
        self.table = table


@compiles(_LockTable)
def _write_table_lock(lock: _LockTable, compiler: SQLCompiler, **_: Any) -> str:
    return f"LOCK TABLE {compiler.preparer.format_table(lock.table)} IN SHARE ROW EXCLUSIVE MODE"


class Postgres(Dialect):
    product = "PostgreSQL"
    values = PostgresValues()
    compaction = PostgresCompaction()
    copies = PostgresCopies()
    blanks = PostgresBlanks()
    trigger_control = PostgresTriggerControl()
    keys = PostgresKeys()
    installation = PostgresInstallation()
    conversions = PostgresConversions()
    introspection = PostgresIntrospection()
    changes = PostgresChanges()
    fulltext = PostgresFullText()
    advice = PostgresAdvice()
    checkpoints = PostgresCheckpoints()
    privileges = PostgresPrivileges()
    searching = PostgresSearching()
    sizes = PostgresSizes()
    enforces_types = enforces_foreign_keys = has_schemas = has_time_zones = True
    reads_deleted_rows = runs_loops = stores_folded_names = True

    def create_engine(self, url: URL, access: Access) -> Engine:
        defaults = {name: value for name, value in _CONNECTION_DEFAULTS.items() if name not in url.query}
        return sa.create_engine(
            url,
            isolation_level="AUTOCOMMIT",
            pool_size=POOL_SIZE,
            max_overflow=0,
            pool_timeout=WAIT_SECONDS,
            pool_use_lifo=True,
            hide_parameters=True,
            use_native_hstore=False,
            # PgBouncer before 1.21 cannot follow prepared statements.
            connect_args={"prepare_threshold": None} | defaults,
        )

    def begin_read(self, seconds: int) -> str:
        return _begin("REPEATABLE READ READ ONLY", seconds)

    def begin_write(self, seconds: int, *, read_only: bool) -> str:
        return _begin("READ COMMITTED READ ONLY" if read_only else "READ COMMITTED", seconds)

    def see_latest(self, connection: Connection, seconds: int) -> None:
        # A rewritten table looks empty to an older snapshot. Now each statement takes its own, after waiting.
        connection.exec_driver_sql(f"ROLLBACK; {self.begin_write(seconds, read_only=True)}")

    def prefer_indexes(self, connection: Connection) -> None:
        connection.exec_driver_sql("SET LOCAL enable_seqscan = off")

    def read_strictly(self, connection: Connection) -> None:
        connection.exec_driver_sql("SET LOCAL IntervalStyle = iso_8601; SET LOCAL row_security = off")

    def writer_queue(self) -> AbstractContextManager[Any]:
        # The server lets transactions write side by side.
        return nullcontext()

    def giving_way(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def make_durable(self, connection: Connection) -> None:
        connection.exec_driver_sql(_MAKE_DURABLE)

    def insert(self, table: Table) -> Insert:
        return postgresql.insert(table)

    def insert_rows(self, table: Table, rows: Rows) -> tuple[Insert, None]:
        # An array for each column. A statement for each row doubled the first sweep of 1,000 tenants.
        names = list(rows[0])
        arrays = (sa.literal([row[n] for row in rows], postgresql.ARRAY(table.c[n].type)) for n in names)
        return self.insert(table).from_select(names, sa.select(*map(func.unnest, arrays))), None

    def lock_for_migration(self, connection: Connection, table_wait: str) -> None:
        connection.execute(sa.select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        connection.execute(sa.select(func.set_config("lock_timeout", table_wait, sa.true())))

    def prepare_new_database(self, connection: Connection) -> None:
        """PostgreSQL needs none."""

    def install_folding(self, connection: Connection) -> None:
        folding.create_function(connection)

    def fold_without_installing(self, connection: Connection) -> None:
        folding.do_without_function(connection)

    def folded_parts(self, text: Expr, separator: str) -> tuple[sa.FromClause, Expr]:
        # An empty text would give no row, and folding ignores the space.
        parts = func.unnest(func.string_to_array(func.concat(text, sa.literal(" ", sa.Text)), separator))
        table = parts.table_valued("part", joins_implicitly=True).render_derived()
        return table, folded(table.c.part)

    def skip_ids(self, connection: Connection, table: Table, up_to: int) -> None:
        connection.execute(_SKIP_IDS, {"table": table.name, "up_to": up_to})

    def lock_holds(self, connection: Connection) -> None:
        connection.execute(sa.select(func.pg_advisory_xact_lock(_HOLDS_LOCK)))

    def share_holds_lock(self) -> Sequence[Select[Any]]:
        return [sa.select(func.pg_advisory_xact_lock_shared(sa.literal(_HOLDS_LOCK, BigInteger)))]

    def limit_lock_wait(self) -> Sequence[Select[Any]]:
        return [sa.select(func.set_config("lock_timeout", _LOCK_WAIT, sa.true()))]

    def lift_transaction_timeout(self) -> Sequence[Select[Any]]:
        # Before PostgreSQL 17 there is no such setting, and reading it gives NULL.
        is_set = func.current_setting("transaction_timeout", sa.true(), type_=sa.Text) != "0"
        return [sa.select(sa.case((is_set, func.set_config("transaction_timeout", "0", sa.true()))))]

    def lock_rows(self, rows: Select[Any], table: TableClause) -> Sequence[Select[Any]]:
        return [rows.add_columns(sa.true()).with_for_update(nowait=True, of=table)]

    def lock_table(self, table: TableClause) -> Sequence[Executable]:
        return [_LockTable(table)]

    def defer_foreign_keys(self) -> Sequence[Executable]:
        # Keys are checked at the end of each statement, and a circle is deleted by one statement.
        return []

    def server_time(self, connection: Connection) -> datetime:
        return utc(connection.execute(sa.select(func.clock_timestamp())).scalar_one())

    def transactions_so_far(self, connection: Connection) -> int:
        return int(connection.execute(_NEXT_TRANSACTION_ID).scalar_one())

    def replica_lag(self, connection: Connection) -> timedelta | None:
        if connection.scalar(_IS_AURORA):
            raise ReadOnlyStore(
                "max_replica_lag is set, but Aurora's replicas share its storage and are not among those "
                "that PostgreSQL reports: remove it, and use contexts_per_second"
            )
        hidden, lag = connection.execute(_REPLICA_LAG).one()
        if hidden:
            raise ReadOnlyStore(
                "max_replica_lag is set, but this role cannot see the lag: GRANT pg_monitor to it"
            )
        return lag if isinstance(lag, timedelta) else None

    def why_read_only(self, connection: Connection, url: URL) -> str | None:
        read_only = connection.scalar(sa.select(func.current_setting("transaction_read_only"))) == "on"
        return "is a replica or read-only: deleting needs the primary" if read_only else None

    def hidden_schemas_with(self, connection: Connection, table: str) -> list[str]:
        return list(connection.scalars(_HIDDEN_SCHEMAS, {"name": table}))


def _begin(isolation: str, seconds: int) -> str:
    # One round trip, and nothing is left on the session, which PgBouncer may hand to someone else.
    return (
        f"BEGIN ISOLATION LEVEL {isolation}; SET LOCAL jit = off;"
        # The other styles abbreviate a time's zone, and that can be read back as a different one.
        "SET LOCAL DateStyle = ISO;"
        # Otherwise a NULL in an array parameter would be read as that word.
        "SET LOCAL array_nulls = on;"
        f"SET LOCAL statement_timeout = '{seconds}s';"
        f"SET LOCAL idle_in_transaction_session_timeout = '{seconds}s'"
    )
