"""What a database's own catalog says about the application's tables."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection

from .copies import TableName
from .triggers import Trigger

# What a column can hold, as far as ids go. "any" is a column of SQLite's that has no declared type.
Family = Literal["text", "number", "uuid", "any", "other"]


@dataclass(frozen=True)
class TableInfo:
    name: TableName
    columns: Mapping[str, Family]
    primary_key: tuple[str, ...]
    # Whether the role may use its schema, and whether it may read every row.
    in_sight: bool
    readable: bool
    # False for a materialized view, from which nothing can be deleted.
    writable: bool = True


class Introspection(ABC):
    @abstractmethod
    def catalog_version(self, connection: Connection) -> object:
        """A value that changes with any table, key, trigger, index or privilege. It takes one query."""

    @abstractmethod
    def tables(self, connection: Connection) -> list[TableInfo]:
        """Every table that stores rows, in any schema. Partitions count as their parent."""

    @abstractmethod
    def triggers_on(self, connection: Connection, roots: Collection[TableName]) -> list[Trigger]:
        """The enabled triggers and rules on these tables and their partitions, but no foreign key's."""

    @abstractmethod
    def schemas_of(self, connection: Connection, names: Collection[str]) -> dict[str, str | None]:
        """For each of these tables that exists, the schema in which its bare name is found."""

    @abstractmethod
    def why_undeletable(self, connection: Connection, quoted_table: str) -> str | None:
        """The database's error, if ebbtide's connection cannot even prepare a DELETE from this table."""

    @abstractmethod
    def virtual_tables(self, connection: Connection) -> set[str]:
        """The tables that an extension serves. They cannot be read unless that extension is loaded."""
