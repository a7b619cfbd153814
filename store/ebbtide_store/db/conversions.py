"""Reads a value as a key of another column, whose type or collation may differ.

The value is always converted to the key's type, as a foreign key does it, so no row has two parents.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple

from sqlalchemy import ColumnClause, Connection

from .derived import Narrowing
from .values import Expr


class Unrelated(Exception):
    """The two cannot be compared. The message ends a sentence that names them."""


class Conversion(NamedTuple):
    value: Expr
    narrow: Narrowing | None = None
    # A condition on the parent: its key would not be spelt the same once it is stored in the child.
    loses_key: Expr | None = None


class Conversions(ABC):
    @abstractmethod
    def describe(self, connection: Connection, column: ColumnClause[Any]) -> Hashable:
        """What `convert` must know of a column, beside its declared type."""

    @abstractmethod
    def convert(self, value: Expr, own: Any, key: ColumnClause[Any], theirs: Any) -> Conversion:
        """`value` as a value of `key`. `own` describes it, or is None for text that is no column."""

    @abstractmethod
    def compares_exactly(self, connection: Connection, column: ColumnClause[Any]) -> bool:
        """Whether two of its values are equal only if they are the same text. In `citext` they are not."""

    @abstractmethod
    def json_key(self, document: Expr, name: str) -> Expr:
        """A key of a JSON column as text, in a form that the application's database can index."""
