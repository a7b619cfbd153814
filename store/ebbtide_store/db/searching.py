"""What a search for one person needs of a database, so that it is both exact and cheap."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ClauseElement, ColumnClause, Connection, Executable, Select, TableClause
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from .values import Expr


class Searching(ABC):
    # Whether the id of a deleted row is given to a new one.
    reuses_ids: bool

    @abstractmethod
    def equals(self, connection: Connection, column: Expr, name: str) -> Expr:
        """Whether the column has this value, by its own type and collation. Its index can serve this."""

    @abstractmethod
    def can_hold(self, connection: Connection, column: ColumnClause[Any], name: str) -> bool:
        """False if no row could have this value, as a column of numbers cannot have an address."""

    @abstractmethod
    def reads_in_index_order(self, connection: Connection, query: Select[Any]) -> bool:
        """Whether the planner would answer a query with ORDER BY from an index, and sort nothing."""

    @abstractmethod
    def rules_out_orphans(
        self, connection: Connection, child: TableClause, columns: Sequence[str], parent: TableClause
    ) -> bool:
        """Whether a foreign key can stand in for a search of the child for rows that have no parent."""

    @abstractmethod
    def readable(self, column: Expr) -> Expr:
        """The column in a form that Python can read whatever its value, for an export."""


class Explained(Executable, ClauseElement):
    """A query behind the words that ask for its plan."""

    inherit_cache = False

    def __init__(self, words: str, query: Select[Any]) -> None:
        self.words, self.query = words, query


@compiles(Explained)
def _write(explained: Explained, compiler: SQLCompiler, **options: Any) -> str:
    # As a nested query, so that its columns are not taken for those of the result.
    compiler.stack.append({"correlate_froms": set(), "asfrom_froms": set(), "selectable": explained.query})
    try:
        return f"{explained.words} {compiler.process(explained.query, **options)}"
    finally:
        compiler.stack.pop()
