"""What a database can say about ebbtide's own tables: where they are, who can reach them, who copies them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from typing import NamedTuple

from sqlalchemy import URL, Connection

VERSION_TABLE = "ebbtide_version"


class Other(NamedTuple):
    """Another set of ebbtide's tables in the same database, as a role with another `search_path` makes."""

    schema: str
    # Whether that schema and ours each have their own copy of an application's table. If they do, each set
    # serves its own data. Otherwise two sets may serve the same data, and neither sees the other's holds.
    has_own_data: bool


class Refusal(NamedTuple):
    """Why something must not be done, and the statements after which it may."""

    reason: str
    sql: tuple[str, ...] = ()

    def __str__(self) -> str:
        return " ".join([self.reason, *self.sql])


class Installation(ABC):
    @abstractmethod
    def address(self, connection: Connection, url: URL) -> str:
        """The server, database and schema of the tables. It has no user, and a restore does not change it."""

    @abstractmethod
    def others(self, connection: Connection) -> list[Other]:
        """The sets of ebbtide's tables that this role's queries do not find."""

    @abstractmethod
    def current_role(self, connection: Connection) -> str | None:
        """The name of the connection's role, or None if the database has no roles."""

    @abstractmethod
    def why_no_new_tables(self, connection: Connection) -> Refusal | None:
        """The reason, if a new table would halt replication by being sent to a subscriber that lacks it."""

    @abstractmethod
    def migrating(self, connection: Connection) -> AbstractContextManager[None]:
        """Surrounds a change to the tables. It refuses one that halts replication, and closes new records."""

    @abstractmethod
    def publications_of(self, connection: Connection, table: str) -> list[str]:
        """The publications that send this table's new rows to subscribers."""

    @abstractmethod
    def why_changes_fail(self, connection: Connection, tables: Mapping[str, str | None]) -> Refusal | None:
        """The reason, if a publication makes the database refuse changes to these tables.

        Each quoted table comes with a quoted column if its rows are updated, or None if they are deleted.
        """

    @abstractmethod
    def closing_statements(
        self, connection: Connection, swept: Collection[str], *, workers: Collection[str], has_agents: bool
    ) -> list[str]:
        """The statements that close ebbtide's records to each role that cannot read all of these tables.

        The current role and the `workers` keep their access. With `has_agents`, a role that writes to the
        task store keeps what the library's `Retention` needs.
        """

    @abstractmethod
    def open_to_an_api(self, connection: Connection) -> Refusal | None:
        """A warning, if a hosted API in front of the database, such as Supabase's, can reach the tables."""
