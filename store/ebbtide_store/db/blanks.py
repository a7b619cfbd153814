"""The values that redaction leaves in a column, and putting the old ones back in their place.

A blank is given as text that the column's type can read, or as None for NULL.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from sqlalchemy import Connection

from .copies import Column, Copy, Definition, Group
from .values import Expr


class Blanks(ABC):
    @abstractmethod
    def empty_value(self, connection: Connection, column: Column) -> str | None:
        """The empty value of the column's type, or None if it has none."""

    @abstractmethod
    def fits(self, connection: Connection, column: Column, blank: str) -> bool:
        """Whether the column's type can read this text."""

    @abstractmethod
    def value(self, column: Column, blank: Expr) -> Expr:
        """The text as a value of the column."""

    @abstractmethod
    def differs(self, stored: Expr, value: Expr) -> Expr:
        """Whether a column holds something other than that value. NULL if it is NULL."""

    @abstractmethod
    def grants_needed(self, connection: Connection, table: Definition, columns: Sequence[str]) -> list[str]:
        """The statement that would let this role update these columns, if it may not."""

    @abstractmethod
    def write_back(
        self,
        connection: Connection,
        group: Group,
        copy: Copy,
        blanks: Mapping[str, str | None],
        same: Sequence[str],
    ) -> int:
        """Sets these columns from the copy, in the rows where each is still blank. Counts those rows.

        A row is the copied one if it has the same values in the columns `same`.
        """
