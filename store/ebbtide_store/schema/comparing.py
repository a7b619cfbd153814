"""Compares a name that a person typed with a column, as the application's own query would."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.types import UserDefinedType

from ebbtide_store.db.driver_errors import DriverError
from ebbtide_store.db.values import Expr, as_text, is_text

# The value is not of the column's type, or that type has no `=`.
_NOT_COMPARABLE = ("22", "42883")


class _Untyped(UserDefinedType[str]):
    """A value that the database reads as whatever it is compared with."""

    cache_ok = True


class Comparer:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def same(self, column: Expr, value: str) -> Expr:
        """Equal as text, or by the column's own type and collation: a uuid in capitals, or `citext`."""
        on_postgres = self._connection.dialect.name == "postgresql"
        if on_postgres and is_text(column):
            return column == value
        as_typed = column.op("=", is_comparison=True)(sa.literal(value, _Untyped()))
        as_spelt = sa.cast(column, Text) == value
        return as_typed | as_spelt if not on_postgres or self._can_run(as_typed) else as_spelt

    def _can_run(self, comparison: Expr) -> bool:
        self._connection.exec_driver_sql("SAVEPOINT ebbtide_trial")
        try:
            self._connection.execute(sa.select(comparison).limit(0))
        except DBAPIError as error:
            if not DriverError.of(error).code.startswith(_NOT_COMPARABLE):
                raise
            self._connection.exec_driver_sql("ROLLBACK TO ebbtide_trial")
            return False
        return True


def is_blank(column: Expr) -> Expr:
    return column.is_(None) | (as_text(column) == "")


def any_of(rows: sa.Select[*tuple[Any, ...]]) -> sa.ColumnElement[bool]:
    """Whether a select that has no columns yet finds a row."""
    return rows.add_columns(sa.true()).exists()
