"""A key that is worked out from a column: converted to another type, or read out of JSON."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import ColumnClause, TableClause
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql import visitors
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from .values import Expr

# Given a key, a condition on the bare column that every row with that key meets.
Narrowing = Callable[[Expr], Expr]


class Derived(FunctionElement[Any]):
    """Written as `value`. An index on `source` cannot serve that, but it can serve `narrow`."""

    inherit_cache = True

    def __init__(self, value: Expr, source: ColumnClause[Any], narrow: Narrowing | None = None) -> None:
        super().__init__(value)
        self.type = value.type
        self.source, self.name, self.narrow = source, source.name, narrow


@compiles(Derived)
def _write(derived: Derived, compiler: SQLCompiler, **options: Any) -> str:
    return f"({compiler.process(derived.clauses, **options)})"


def same(key: Expr, other: Expr) -> Expr:
    """`key = other`, in a form that can use the index of the column behind `key`."""
    if isinstance(key, Derived) and key.narrow:
        return key.narrow(other) & (key == other)
    return key == other


def columns_read_by(expression: Expr) -> set[tuple[str, str]]:
    """The table and name of each column that the expression reads."""
    columns = (each for each in visitors.iterate(expression) if isinstance(each, ColumnClause))
    return {(each.table.name, each.name) for each in columns if isinstance(each.table, TableClause)}
