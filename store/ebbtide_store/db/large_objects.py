"""Large objects: values that the database stores apart from the rows that point to them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Select

from .values import Expr


@dataclass(frozen=True)
class Pointer:
    """A column that can hold the id of a large object."""

    schema: str
    table: str
    column: str
    # Whether this role sees every row of the table.
    readable: bool


@dataclass(frozen=True)
class LargeObjects(ABC):
    """Statements about some objects. `ids` is always a text value that lists them, or NULL for none."""

    # Every such column in the database, that of `ebbtide_trash_objects` included.
    pointers: tuple[Pointer, ...]

    @abstractmethod
    def listed(self, pointed_to: Sequence[Select[Any]]) -> Select[Any]:
        """The `ids` of the objects that these queries name, and that exist."""

    @abstractmethod
    def existing(self, ids: Expr) -> Select[Any]:
        """A row with the id of each that exists now."""

    @abstractmethod
    def lock(self, ids: Expr) -> Select[Any]:
        """Makes deletions that share an object take turns. Otherwise each would leave it to the other."""

    @abstractmethod
    def content(self, ids: Expr, chunk_bytes: int) -> Select[Any]:
        """The objects in chunks, as rows that `recreate` can take back once they are text."""

    @abstractmethod
    def any_lost(self, ids: Expr) -> Expr:
        """Whether one is gone, although something still points to it."""

    @abstractmethod
    def any_not_owned(self, ids: Expr) -> Expr:
        """Whether this role may not delete one."""

    @abstractmethod
    def unlink_unused(self, ids: Expr) -> Select[Any]:
        """Deletes those to which nothing points."""

    @abstractmethod
    def recreate(self, connection: Connection, chunks: Sequence[Sequence[str]], made: set[str]) -> None:
        """Writes rows of `content` back, except for objects that exist. `made` has those begun so far."""
