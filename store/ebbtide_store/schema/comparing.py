"""Compares a name that a person typed with a column, as the application's own query would."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from ebbtide_store.db.conditions import either
from ebbtide_store.db.database import chunks
from ebbtide_store.db.dialects import dialect_of
from ebbtide_store.db.values import Expr, as_text


class Comparer:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._dialect = connection, dialect_of(connection)

    def same(self, column: Expr, value: str) -> Expr:
        """Equal by the column's own type and collation: a uuid in capitals, or `citext`."""
        return self._dialect.searching.equals(self._connection, column, value)

    def among(self, column: Expr, values: Collection[str]) -> Expr:
        """Equal to any of these values, which are spelt as the database spells them."""
        return either(*(self._dialect.values.is_spelt(column, some) for some in chunks(values)))


def is_blank(column: Expr) -> Expr:
    return column.is_(None) | (as_text(column) == "")


def any_of(rows: sa.Select[*tuple[Any, ...]]) -> sa.ColumnElement[bool]:
    """Whether a select that has no columns yet finds a row."""
    return rows.add_columns(sa.true()).exists()
