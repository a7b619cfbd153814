"""Compares a name that a person typed with a column, as the application's own query would."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from ebbtide_store.db.dialects import dialect_of
from ebbtide_store.db.values import Expr, as_text


class Comparer:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def same(self, column: Expr, value: str) -> Expr:
        """Equal as text, or by the column's own type and collation: a uuid in capitals, or `citext`."""
        return dialect_of(self._connection).conversions.equals_typed(self._connection, column, value)


def is_blank(column: Expr) -> Expr:
    return column.is_(None) | (as_text(column) == "")


def any_of(rows: sa.Select[*tuple[Any, ...]]) -> sa.ColumnElement[bool]:
    """Whether a select that has no columns yet finds a row."""
    return rows.add_columns(sa.true()).exists()
