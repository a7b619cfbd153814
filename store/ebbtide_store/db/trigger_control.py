"""Keeps the application's triggers from spoiling a restore, or from moving a redacted context's last write.

Triggers are left to fire wherever that is possible, because some of them must: those that keep a full-text
index, or a total that `may_change` names. Only what else they do is prevented or undone.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import BindParameter, Connection, Executable, Select, TableClause

from .copies import Copy, Definition, Group, TableName
from .values import Expr


class NotExact(Exception):
    """Triggers keep the rows from coming back as they were. The message says how, and gives the cure."""

    def __init__(self, why: str, changed: Collection[TableName] = ()) -> None:
        super().__init__(why)
        # The tables that they changed and must not.
        self.changed = changed


class TimeColumns(NamedTuple):
    """The columns that date some rows which are about to be updated."""

    table: TableClause
    definition: Definition
    rows: Expr
    columns: tuple[str, ...]
    # A variable that can hold their values meanwhile.
    noted: BindParameter[str]


@dataclass(frozen=True)
class TimeKeeping:
    """The statements around an update that leave some `TimeColumns` as they were."""

    # Whether `repair` needs the tables locked against other writers from the start.
    locks_tables: bool = False
    # Whether there is a way to overrule a trigger that stamps every update.
    overrules: bool = True
    before: Sequence[Executable] = field(default=(), compare=False)
    # Queries for each `TimeColumns.noted`. They come before the update too.
    notes: Sequence[tuple[Select[Any], BindParameter[str]]] = field(default=(), compare=False)
    # Queries that count the rows whose time has moved, where one can, and what to do then.
    moved: Sequence[tuple[TimeColumns, Select[int]]] = field(default=(), compare=False)
    repair: Sequence[Executable] = field(default=(), compare=False)
    after: Sequence[Executable] = field(default=(), compare=False)


class TriggerControl(ABC):
    # What would let this role overrule triggers, for the end of a message.
    cure: str

    @abstractmethod
    def put_back(
        self, connection: Connection, group: Group, copies: Sequence[Copy], changeable: Collection[TableName]
    ) -> list[int]:
        """Inserts the copies exactly, or raises `NotExact`.

        Triggers may change only the `changeable` tables.
        """

    @abstractmethod
    def confined(
        self, connection: Connection, written: Collection[Definition], changeable: Collection[TableName]
    ) -> AbstractContextManager[None]:
        """A block in which the triggers on `written` may change only `changeable` tables, or it raises
        `NotExact`.
        """

    @abstractmethod
    def keep_times(self, connection: Connection, times: Sequence[TimeColumns]) -> TimeKeeping:
        """Plans the statements that keep triggers from moving these times. It writes nothing."""
