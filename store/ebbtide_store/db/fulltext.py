"""Full-text indexes that only mirror a table. Their entries belong to the rows that they index."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from .copies import TableName
from .triggers import Trigger


class Mirror(NamedTuple):
    table: TableName
    # Whether a trigger or a foreign key takes a row's entry out when the row is deleted.
    follows_deletes: bool = True
    # Whether it can be compacted in small steps.
    incremental: bool = True


class FullText(ABC):
    @abstractmethod
    def mirrors(
        self, connection: Connection, tables: Collection[TableName], triggers: Sequence[Trigger]
    ) -> list[Mirror]:
        """The indexes of these tables. `triggers` are those that deleting from them fires."""

    @abstractmethod
    def purge(self, connection: Connection, mirror: Mirror, *, first: bool) -> bool:
        """Takes one step in dropping the words of deleted rows. Says whether another is needed."""
