"""What the database lets this role see and do, and the statements that would let it do more."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence

from sqlalchemy import URL, Connection


class Privileges(ABC):
    @abstractmethod
    def missing_grants(self, connection: Connection, wanted: Iterable[tuple[str, str]]) -> tuple[str, ...]:
        """Given (quoted table, privilege) pairs, a statement for each table that lacks some."""

    @abstractmethod
    def with_hidden_rows(self, connection: Connection, tables: Sequence[str]) -> Sequence[str]:
        """Filters the quoted tables to those in which row-level security may hide rows from this role."""

    @abstractmethod
    def grants_in_closed_schema(
        self, connection: Connection, schema: str, wanted: Mapping[str, str]
    ) -> tuple[str, ...]:
        """If this role may not use the schema: the grant that lets it, and one for each table's privileges.

        No table there can be looked up by name, so `missing_grants` cannot tell which of them are needed.
        """

    @abstractmethod
    def grant_to_create_tables(self, connection: Connection) -> str | None:
        """The statement that lets this role create ebbtide's tables, or None if it already may."""

    @abstractmethod
    def statements_to_own_tables(self, connection: Connection) -> Sequence[str]:
        """The statements that let this role alter ebbtide's tables, and leave their owner its access."""

    @abstractmethod
    def grants_for_ids(self, connection: Connection) -> Sequence[str]:
        """The statements that this role lacks in order to number a new hold."""

    @abstractmethod
    def why_no_writing(self, url: URL) -> str | None:
        """The reason, if something that no grant can mend keeps this process from writing."""
