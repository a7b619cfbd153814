"""Giving the space that deleted rows have left back to the disk, which each database does in its own way."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import URL, Connection

from .copies import TableName


@dataclass(frozen=True)
class Rewritable:
    """What is rewritten in one go: a table with its indexes, or a whole SQLite file."""

    name: str
    bytes: int
    # An estimate of its size once it is rewritten, and of the free disk space that the rewrite takes
    # meanwhile.
    bytes_after: int
    bytes_needed: int
    # Why it must not or cannot be rewritten, with the cure.
    obstacle: str | None = None


class Compaction(ABC):
    # What a rewrite locks, as a sentence for the operator.
    locks: str

    @abstractmethod
    def survey(
        self, connection: Connection, tables: Collection[TableName], least_bytes: int
    ) -> list[Rewritable]:
        """What holds these tables. It reads their rows, so it passes over whatever is under `least_bytes`."""

    @abstractmethod
    def free_disk(self, url: URL) -> int | None:
        """The free bytes where the database keeps its files, if that can be told from here."""

    @abstractmethod
    def rewrite(self, connection: Connection, name: str) -> int | None:
        """Rewrites it, outside any transaction. Returns its new size, or None if it is in use."""
