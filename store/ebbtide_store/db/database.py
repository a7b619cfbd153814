"""One database: its connections and transactions, and which of ebbtide's tables it has."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Row, Select, Table, exc, select

from ebbtide_store.errors import ReadOnlyStore, StoreUnavailable
from ebbtide_store.times import Clock, system_clock, utc

from . import migrate, stand_ins
from .dialect import WAIT_SECONDS, Access, Insert
from .dialects import dialect_of
from .driver_errors import DriverError
from .installation import Other
from .urls import display, parse_url

_T = TypeVar("_T")

# How long one statement may run: ordinarily, when it may read a whole table, and in a migration.
STATEMENT_SECONDS = 30
SCAN_SECONDS = 600
_MIGRATION_SECONDS = 3600
_CLOCK_CHECK_SECONDS = 30


class Database:
    def __init__(
        self,
        url: str | URL,
        *,
        clock: Clock | None = None,
        access: Access = "create",
        own_tables: bool = True,
        usable_from: str = migrate.NEWEST,
        only_native: bool = False,
    ) -> None:
        """Connects and, unless `access` is "read", brings ebbtide's own tables up to date.

        A journal's database has none of those, so it says `own_tables=False`. `usable_from` is the oldest
        revision with which the caller can go on if the upgrade fails. A caller that is `only_native`
        touches no table but ebbtide's own, so other schemas may have sets of those too.

        With no `clock`, times go by the server's, so that all replicas agree on leases and audit times.
        """
        self.url = parse_url(url)
        self.name = display(self.url)
        self.dialect = dialect_of(self.url)
        self.read_only = access == "read"
        self._clock = clock
        # How far this machine's clock is ahead of the server's, and when to measure that again.
        self._lead, self._lead_due = timedelta(0), -math.inf
        self._closed = False
        self._writer_queue = self.dialect.writer_queue()
        self._giving_way = self.dialect.giving_way()
        self.engine = self.dialect.create_engine(self.url, access)
        try:
            # False on a database that ebbtide has only ever read.
            self.installed = own_tables and self._open_own_tables(usable_from, only_native)
        except BaseException:
            self.close()
            raise

    def _open_own_tables(self, usable_from: str, only_native: bool) -> bool:
        """Runs the migrations that are due, if this may write. Says whether the tables exist."""
        with self.read() as connection:
            found = migrate.revision(connection)
            if found is None and not (self.read_only or only_native):
                migrate.refuse_second_installation(connection, self.dialect)
            if self.read_only and found not in (None, migrate.NEWEST):
                stand_ins.use_for(connection)
            if self.read_only and found != migrate.NEWEST:
                self.dialect.fold_without_installing(connection)
        if self.read_only or found == migrate.NEWEST:
            return found is not None
        try:
            with self.connect() as connection:
                self.dialect.prepare_new_database(connection)
            with migrate.ONE_AT_A_TIME, self.write(_MIGRATION_SECONDS) as connection:
                migrate.upgrade(connection, self.dialect, self.name)
        except StoreUnavailable:
            if found is None or found < usable_from:
                raise
        return True

    def now(self) -> datetime:
        return utc(self._clock(), "the clock's time") if self._clock else system_clock() - self._lead

    def clock_lead(self) -> timedelta:
        """How far this machine's clock is ahead of the server's. A given clock may name any past time."""
        with self.read() as connection:
            if self._clock:
                return max(self.now() - self.server_time(connection), timedelta(0))
            self._measure_lead(connection)
        return self._lead

    def _measure_lead(self, connection: Connection) -> None:
        before, server, after = system_clock(), self.server_time(connection), system_clock()
        # The server's reading was taken between the two, so anything in that span is no difference.
        self._lead = min(max(server, before), after) - server
        self._lead_due = time.monotonic() + _CLOCK_CHECK_SECONDS

    def server_time(self, connection: Connection) -> datetime:
        return self.dialect.server_time(connection)

    def ping(self) -> None:
        """Raises `StoreUnavailable` unless the database answers."""
        with self.read() as connection:
            connection.execute(select(1))

    def require_writable(self) -> None:
        """Raises `ReadOnlyStore` for a replica, or a file that cannot be written."""
        with self.connect() as connection:
            if why := self.dialect.why_read_only(connection, self.url):
                raise ReadOnlyStore(f"{self.name} {why}")

    def other_installations(self) -> list[Other]:
        with self.read() as connection:
            return self.dialect.installation.others(connection)

    def address(self) -> str:
        """Where ebbtide's tables are. It is the same for every role, and after a restore."""
        with self.read() as connection:
            return self.dialect.installation.address(connection, self.url)

    def close(self) -> None:
        self._closed = True
        self.engine.dispose()

    def insert(self, table: Table) -> Insert:
        return self.dialect.insert(table)

    def records(self, query: Select[*tuple[Any, ...]]) -> Sequence[Row[*tuple[Any, ...]]]:
        """Runs a query of ebbtide's own tables. It finds no rows where those have not been created yet."""
        if not self.installed:
            return []
        with self.read() as connection:
            return connection.execute(query).all()

    def read(self, seconds: int = STATEMENT_SECONDS) -> AbstractContextManager[Connection]:
        """A transaction that sees one snapshot. On PostgreSQL the server refuses any write in it."""
        return self._transaction(self.dialect.begin_read(seconds))

    @contextmanager
    def write(self, seconds: int = STATEMENT_SECONDS) -> Iterator[Connection]:
        """A transaction in which each statement sees all that committed before it."""
        begin = self.dialect.begin_write(seconds, read_only=self.read_only)
        with self._writer_queue, self._transaction(begin) as connection:
            yield connection

    @contextmanager
    def write_in_bulk(self) -> Iterator[Connection]:
        """Opens one of a long series of transactions, between which the application's writers get a turn."""
        begin = self.dialect.begin_write(SCAN_SECONDS, read_only=self.read_only)
        with self._writer_queue, self._giving_way, self._transaction(begin) as connection:
            yield connection

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """A connection outside any transaction. Database errors leave as `StoreUnavailable`."""
        if self._closed:
            raise StoreUnavailable("the store is closed: open it again")
        try:
            with self.engine.connect() as connection:
                yield connection
        except exc.DBAPIError as error:
            # The driver's error is left out of the chain, because it can quote a row.
            raise DriverError.of(error).as_error(self.name) from None
        except exc.NoSuchTableError as error:
            raise StoreUnavailable(f"the table {error} has gone from {self.name}: try again") from None
        except exc.TimeoutError:
            raise StoreUnavailable(f"no connection to {self.name} came free in {WAIT_SECONDS} s") from None

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        with self.connect() as connection:
            try:
                connection.exec_driver_sql(begin)
            except exc.DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                # The pooled connection had died while idle.
                connection.rollback()
                connection.exec_driver_sql(begin)
            if not self._clock and time.monotonic() > self._lead_due:
                self._measure_lead(connection)
            yield connection
            connection.commit()


def chunks(values: Iterable[_T]) -> Iterator[list[_T]]:
    """Splits values into lists that are short enough to be the parameters of one statement."""
    remaining = iter(values)
    return iter(lambda: list(islice(remaining, 2000)), [])
