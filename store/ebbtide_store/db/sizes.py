"""How each database tells the space that a table, or one of its rows, takes on disk."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy import BigInteger, Connection, TableClause, func

from .values import Expr


@dataclass(frozen=True)
class TableSize:
    """In bytes, with the space inside the files that deleted rows have left."""

    rows: int
    indexes: int

    @property
    def total(self) -> int:
        return self.rows + self.indexes


class Sizes(ABC):
    # The bytes that each row takes beside its values.
    row_header: int

    @abstractmethod
    def of_table(self, connection: Connection, table: TableClause) -> TableSize | None:
        """From the database's own statistics, or None if it keeps none."""

    @abstractmethod
    def of_value(self, column: Expr) -> Expr:
        """The bytes that a value takes as it is stored, or NULL for NULL."""

    def of_row(self, table: TableClause) -> Expr:
        total: Expr = sa.literal_column(str(self.row_header), BigInteger)
        for column in table.c:
            total += sa.cast(func.coalesce(self.of_value(column), 0), BigInteger)
        return total
