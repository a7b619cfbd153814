"""What the trash needs of a database: exact copies of rows, and putting them back.

A copied value is a cell. The rows of one table are packed into pieces, each a row of `ebbtide_trash_pieces`.
"""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select
from sqlalchemy.exc import DBAPIError

from .large_objects import LargeObjects
from .values import Expr

# A table's schema, if one is named, and its name.
TableName = tuple[str | None, str]


class Column(NamedTuple):
    name: str
    # The column's type as the database spells it: in full, and with no limit of length or precision.
    type: str
    unlimited_type: str
    nullable: bool
    has_default: bool
    generated: bool
    points_to_object: bool = False


class Reference(NamedTuple):
    """A foreign key, as the table that has it sees it."""

    table: str
    columns: tuple[str, ...]
    parent: TableName
    referred: tuple[str, ...]
    # Whether every row is known to satisfy it. SQLite never knows, as each connection may ignore its keys.
    validated: bool

    @property
    def label(self) -> str:
        return json.dumps([self.table, *self.columns], separators=(",", ":"))


@dataclass(frozen=True)
class Definition:
    """A table as it is now."""

    schema: str | None
    name: str
    columns: tuple[Column, ...]
    primary_key: tuple[str, ...]
    # A hidden column that gives the order in which rows were inserted, if there is one.
    insertion_order: str | None = None
    # Whether other tables inherit from it, and whether row-level security applies to this role.
    inherited: bool = False
    row_security: bool = False
    references: tuple[Reference, ...] = ()
    # Whether the application has a trigger or rule on it, or on one of its partitions.
    has_triggers: bool = False
    # The name and condition of each check constraint that older rows were never tested against.
    unvalidated_checks: tuple[tuple[str, str], ...] = ()
    # The column whose values the database hands out again once their rows are deleted, if there is one.
    reused_id: str | None = None

    def column(self, name: str) -> Column | None:
        return next((column for column in self.columns if column.name == name), None)


@dataclass(frozen=True)
class Source:
    """Where the rows of a piece came from. Each piece stores this, because the table can change."""

    schema: str | None
    table: str
    # The name and type of each cell of a row.
    columns: tuple[tuple[str, str], ...]
    # For rows that stayed: the columns that the deletion reset, or that a foreign key set to NULL.
    reset: tuple[str, ...] = ()
    cleared: tuple[str, ...] = ()
    # For rows that were redacted: each column, with the text that it was set to, or None for NULL.
    redacted: tuple[tuple[str, str | None], ...] = ()

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.columns]

    def to_json(self) -> str:
        return json.dumps(
            {name: value for name, value in asdict(self).items() if value}, separators=(",", ":")
        )

    @staticmethod
    @lru_cache(maxsize=256)
    def from_json(text: str) -> Source:
        fields = json.loads(text)
        columns = tuple((name, kind) for name, kind in fields["columns"])
        reset, cleared = (tuple(fields.get(name, ())) for name in ("reset", "cleared"))
        redacted = tuple((name, value) for name, value in fields.get("redacted", ()))
        return Source(fields.get("schema"), fields["table"], columns, reset, cleared, redacted)


class Copy(NamedTuple):
    """The rows of one table in an entry, and that table as it is now."""

    part: int
    source: Source
    table: Definition
    # Whether the rows take new values of `table.reused_id`, because other rows have theirs.
    renumbered: bool = False
    # Whether a row that is in the table already stays as it is, as a thread's does that a run saved again.
    merges: bool = False

    @property
    def written(self) -> list[tuple[int, Column]]:
        """The columns that a restore writes, each with the place of its cell in a row."""
        columns = enumerate(map(self.table.column, self.source.names))
        left_out = self.table.reused_id if self.renumbered else None
        return [(place, c) for place, c in columns if c and not c.generated and c.name != left_out]


# An entry's batch and position.
EntryKey = tuple[int, int]


class Group(NamedTuple):
    """Entries of one batch that can be restored together, because their copies have the same columns."""

    batch: int
    positions: list[int]


class Copies(ABC):
    # Whether a restore can put back a row whose foreign key leads nowhere, by `forgive_dangling_keys`.
    restores_dangling_keys: bool

    @abstractmethod
    def define(self, connection: Connection, tables: Collection[TableName]) -> dict[TableName, Definition]:
        """The definitions of those of these tables that exist."""

    @abstractmethod
    def column_count(self, tables: Collection[Definition]) -> Expr:
        """How many columns these tables have in all, at the time that it is evaluated."""

    @abstractmethod
    def fix_formats(self) -> Sequence[Select[Any]]:
        """The statements after which cells are written and read the same way under any session settings."""

    @abstractmethod
    def cells(self, values: Sequence[Expr]) -> Expr:
        """One row's values, in a form from which they come back exactly."""

    @abstractmethod
    def size(self, cells: Expr) -> Expr:
        """The bytes in a row of cells."""

    @abstractmethod
    def pack(self, cells: Expr) -> Expr:
        """An aggregate that makes rows of cells into a piece."""

    @abstractmethod
    def pack_one(self, cells: Expr) -> Expr:
        """A piece of one row."""

    @abstractmethod
    def unpack(self, piece: Any) -> list[list[Any]]:
        """The rows of a stored piece."""

    @abstractmethod
    def without_rows(self, piece: Any, places: Collection[int]) -> tuple[Any, int]:
        """A stored piece less the rows at these places, and how many rows that leaves."""

    @abstractmethod
    def fits(self, connection: Connection, group: Group, copy: Copy, place: int, column: Column) -> bool:
        """Whether the column, as it is now, would hold each of the cells at this place unchanged."""

    @abstractmethod
    def put_back(self, connection: Connection, group: Group, copies: Sequence[Copy]) -> list[int]:
        """Inserts the rows in this order, and counts each table's."""

    @abstractmethod
    def ids_taken(self, connection: Connection, group: Group, copy: Copy) -> bool:
        """Whether newer rows have any of the copied values of `copy.table.reused_id`."""

    @abstractmethod
    def forgive_dangling_keys(self, connection: Connection) -> None:
        """Lets the transaction commit the rows inserted so far, whatever their foreign keys refer to."""

    @abstractmethod
    def dangles(self, connection: Connection, group: Group, copy: Copy, key: Reference) -> bool:
        """Whether a copied row refers by this key to a row that is missing. The others are locked."""

    @abstractmethod
    def large_objects(self, connection: Connection) -> LargeObjects | None:
        """The database's large objects, or None if it has no such feature."""

    @abstractmethod
    def violation(self, error: DBAPIError) -> str | None:
        """The rule of the table's that an insert broke, in words that quote no value."""

    @abstractmethod
    def bytes_used(self, connection: Connection) -> int:
        """The size of the trash."""

    @abstractmethod
    def grants_needed(self, connection: Connection, wanted: Mapping[TableName, Sequence[str]]) -> list[str]:
        """The statements that would give this role those of these privileges that it lacks."""

    @abstractmethod
    def revokes_needed(self, connection: Connection, tables: Collection[Definition]) -> list[str]:
        """The statements that would shut out of the trash each role that cannot read all of these tables."""


def quoted(*names: str | None) -> str:
    """A name, or a schema and a name, as both databases quote them."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names if name)
