"""How a transaction finds out what it really changed, with all that triggers, rules and foreign keys did."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from sqlalchemy import BindParameter, Connection, Executable, Subquery, TableClause

from .copies import Definition, TableName
from .values import Expr


@dataclass(frozen=True)
class SchemaCheck:
    """A test that no trigger, rule or foreign key has come or gone on some tables."""

    # What was read, so that two checks can be compared.
    fingerprint: str
    changed: Expr = field(compare=False)


class Changes(ABC):
    # Whether `rows_written` reads the whole table.
    scans_for_written_rows = False

    @abstractmethod
    def why_blind(self, connection: Connection) -> str | None:
        """Why changes cannot be counted on this database now, and the cure. None if they can."""

    @abstractmethod
    def unwatchable(self, connection: Connection, tables: Collection[TableName]) -> set[TableName]:
        """Filters `tables` to those whose changes `since` cannot count."""

    @abstractmethod
    def start(self, connection: Connection, tables: Collection[TableName]) -> Sequence[str]:
        """The statements that start counting. `tables` are those that the transaction may change."""

    @abstractmethod
    def baseline(self, tables: Collection[TableName]) -> Expr | None:
        """Text to read after `start` and give to `since`, if the counters do not start at zero."""

    @abstractmethod
    def fire_deferred_triggers(self) -> Sequence[Executable]:
        """The statements after which no trigger waits for the commit."""

    @abstractmethod
    def since(self, baseline: BindParameter[str]) -> Subquery:
        """A row for each table that may have changed, given the variable `ebbtide_baseline`.

        The columns are `schema_name`, `table_name`, `inserted`, `updated` and `deleted`. A change of unknown
        size, such as a TRUNCATE, counts as a very large deletion.
        """

    @abstractmethod
    def rows_written(self, table: TableName) -> Expr:
        """How many rows that this transaction inserted or updated are still there. It may scan the table."""

    @abstractmethod
    def is_written(self, table: TableClause, definition: Definition) -> Expr:
        """Whether a row is one of those, in a query of that table alone."""

    @abstractmethod
    def stop(self) -> Sequence[Executable]:
        """The statements that end the counting."""

    @abstractmethod
    def schema_check(
        self, connection: Connection, own: Collection[TableName], reached: Collection[TableName]
    ) -> SchemaCheck:
        """Builds the check that no trigger, rule or key has changed on the tables that a deletion reaches.

        The check is exact once the transaction has deleted from the tables, since its locks keep DDL out.
        """
