"""A database's foreign keys, and which rows it takes to refer to which."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa
from sqlalchemy import CTE, Connection, TableClause

from .copies import TableName
from .values import Expr

Action = Literal["CASCADE", "SET NULL", "SET DEFAULT", "RESTRICT", "NO ACTION"]


@dataclass(frozen=True)
class ForeignKey:
    # SQLite does not tell a key's name.
    name: str | None
    child: TableName
    columns: tuple[str, ...]
    # The table referred to, and the child again, each as the top of its tree of partitions.
    parent_root: TableName
    child_root: TableName
    referred: tuple[str, ...]
    on_delete: Action
    on_update: Action
    # The columns that SET NULL or SET DEFAULT changes.
    cleared: tuple[str, ...]
    # Whether both sides have the same types and collations, so that a plain `=` relates the same rows.
    alike: bool
    # For each column, the type and collation in which PostgreSQL compares it, where they are not its own.
    compared_as: tuple[tuple[str | None, str | None], ...] = ()

    def __str__(self) -> str:
        return f"{self.child[1]} ({', '.join(self.columns)}) has a foreign key to {self.parent_root[1]}"

    @property
    def title(self) -> str:
        """Names it in the reason for which a context is kept."""
        columns = f"{self.child[1]} ({', '.join(self.columns)})"
        return f"the foreign key {self.name} of {columns}" if self.name else f"the foreign key of {columns}"


class Keys(ABC):
    @abstractmethod
    def roots(self, connection: Connection, tables: Collection[TableName]) -> dict[TableName, TableName]:
        """Maps each existing table to the root of its partition tree, or to itself."""

    @abstractmethod
    def referring_to(self, connection: Connection, roots: Collection[TableName]) -> list[ForeignKey]:
        """The keys that refer to these tables, or to any partition of them."""

    @abstractmethod
    def declared_on(self, connection: Connection, roots: Collection[TableName]) -> list[ForeignKey]:
        """The keys by which these tables refer to others."""

    @abstractmethod
    def refers(self, key: ForeignKey, child: TableClause, parents: CTE) -> Expr:
        """Whether a row of `child` refers to one of these rows, by the database's own comparison."""


def column_of(table: TableClause, name: str) -> Expr:
    """A column, whether or not the table's description declares it."""
    return sa.column(name, _selectable=table)
