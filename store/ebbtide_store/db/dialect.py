"""What ebbtide needs of a database. Nothing has a default, so a new one cannot forget to take a lock."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import URL, Connection, Engine, Executable, FromClause, Select, Table, TableClause
from sqlalchemy.dialects import postgresql, sqlite

from .advice import Advice
from .blanks import Blanks
from .changes import Changes
from .checkpoints import CheckpointReader
from .compaction import Compaction
from .conversions import Conversions
from .copies import Copies
from .fulltext import FullText
from .installation import Installation
from .introspection import Introspection
from .keys import Keys
from .privileges import Privileges
from .searching import Searching
from .sizes import Sizes
from .trigger_control import TriggerControl
from .values import Expr, Values

# "create" may make a SQLite file, "write" may add ebbtide's tables, "read" changes nothing.
Access = Literal["create", "write", "read"]
Insert = postgresql.Insert | sqlite.Insert
Rows = Sequence[Mapping[str, Any]]

POOL_SIZE = 10
# How long to wait for a free connection, or for SQLite's write lock.
WAIT_SECONDS = 10


class Dialect(ABC):
    """The differences between databases: connections, locks, upserts, and what the server can tell."""

    # The name that people know it by.
    product: str
    values: Values
    compaction: Compaction
    copies: Copies
    blanks: Blanks
    trigger_control: TriggerControl
    keys: Keys
    installation: Installation
    conversions: Conversions
    introspection: Introspection
    changes: Changes
    fulltext: FullText
    advice: Advice
    checkpoints: CheckpointReader
    privileges: Privileges
    searching: Searching
    sizes: Sizes
    # Whether a column holds only values of its declared type, and whether all writers obey foreign keys.
    enforces_types: bool
    enforces_foreign_keys: bool
    has_schemas: bool
    # Whether a connection has a time zone, in which the database's own clock is written. Otherwise it is UTC.
    has_time_zones: bool
    # Whether a query can read the rows of a DELETE, and whether the server can run a loop that commits.
    reads_deleted_rows: bool
    runs_loops: bool
    # Whether a stored column can be computed by `folded`. Otherwise ebbtide has to fill it in.
    stores_folded_names: bool

    @abstractmethod
    def create_engine(self, url: URL, access: Access) -> Engine:
        """A pool of connections that start no transaction by themselves."""

    @abstractmethod
    def begin_read(self, seconds: int) -> str:
        """Starts a transaction that sees one snapshot, and whose statements may take this long."""

    @abstractmethod
    def begin_write(self, seconds: int, *, read_only: bool) -> str:
        """Starts a transaction in which each statement sees all that committed before it."""

    @abstractmethod
    def see_latest(self, connection: Connection, seconds: int) -> None:
        """Gives each statement of a read that has just begun a snapshot of its own."""

    @abstractmethod
    def prefer_indexes(self, connection: Connection) -> None:
        """Makes this transaction find rows by an index wherever there is one.

        For one page of keys a scan can be quicker, but a scan for each page grows with the table's square.
        """

    @abstractmethod
    def read_strictly(self, connection: Connection) -> None:
        """Makes this transaction fail on a table that hides rows from it, and spell intervals as ISO 8601."""

    @abstractmethod
    def writer_queue(self) -> AbstractContextManager[Any]:
        """A new lock, which the threads that share a pool hold while they write."""

    @abstractmethod
    def giving_way(self) -> AbstractContextManager[Any]:
        """A wrapper for each of a series of transactions, which keeps them from starving other programs."""

    @abstractmethod
    def make_durable(self, connection: Connection) -> None:
        """Makes this transaction's commit wait for the disk, whatever the server's default."""

    @abstractmethod
    def insert(self, table: Table) -> Insert:
        """An insert that can take `on_conflict_do_update` and `on_conflict_do_nothing`."""

    @abstractmethod
    def insert_rows(self, table: Table, rows: Rows) -> tuple[Insert, Rows | None]:
        """An `insert` of these rows, no two with the same key, and the parameters to execute it with."""

    @abstractmethod
    def lock_for_migration(self, connection: Connection, table_wait: str) -> None:
        """Lets one process migrate at a time, and limits how long it waits for a table."""

    @abstractmethod
    def prepare_new_database(self, connection: Connection) -> None:
        """Makes the settings that are stored in the database, if it has no tables yet."""

    @abstractmethod
    def install_folding(self, connection: Connection) -> None:
        """Stores whatever `folded` needs in the database. It is for a migration."""

    @abstractmethod
    def fold_without_installing(self, connection: Connection) -> None:
        """Makes `folded` work on this connection's engine, though that migration has not run."""

    @abstractmethod
    def folded_parts(self, text: Expr, separator: str) -> tuple[FromClause, Expr]:
        """A table with a row for each part of this text, and the part's `folded` name. It is never empty."""

    @abstractmethod
    def skip_ids(self, connection: Connection, table: Table, up_to: int) -> None:
        """Makes sure that the table's automatic ids go on from beyond this one."""

    @abstractmethod
    def lock_holds(self, connection: Connection) -> None:
        """Waits for every transaction that shares the holds' lock, and keeps new ones out."""

    @abstractmethod
    def share_holds_lock(self) -> Sequence[Select[Any]]:
        """The statements that keep a hold from being placed until this transaction ends."""

    @abstractmethod
    def limit_lock_wait(self) -> Sequence[Select[Any]]:
        """The statements that make this transaction give way to a writer, and not queue behind it."""

    @abstractmethod
    def lift_transaction_timeout(self) -> Sequence[Select[Any]]:
        """The statements that free this transaction from the server's limit on its length."""

    @abstractmethod
    def lock_rows(self, rows: Select[Any], table: TableClause) -> Sequence[Select[Any]]:
        """The statements that lock the table's rows among these, and fail if someone else holds one."""

    @abstractmethod
    def lock_table(self, table: TableClause) -> Sequence[Executable]:
        """The statements that keep every other writer out of the table."""

    @abstractmethod
    def defer_foreign_keys(self) -> Sequence[Executable]:
        """The statements after which a circle of foreign keys can be deleted, or inserted, in any order."""

    @abstractmethod
    def server_time(self, connection: Connection) -> datetime:
        """The time by the database's clock."""

    @abstractmethod
    def transactions_so_far(self, connection: Connection) -> int:
        """A number that rises by one for each transaction that writes, on the whole server."""

    @abstractmethod
    def replica_lag(self, connection: Connection) -> timedelta | None:
        """How far the slowest replica is behind, if any is."""

    @abstractmethod
    def why_read_only(self, connection: Connection, url: URL) -> str | None:
        """The end of a sentence that says why nothing can be deleted here, or None."""

    @abstractmethod
    def hidden_schemas_with(self, connection: Connection, table: str) -> list[str]:
        """The schemas that have a table of this name which this role's queries do not find."""
