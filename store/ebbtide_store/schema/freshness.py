"""Tells cheaply whether all that a layout was bound from is still the same.

A worker binds its policy at every tick and for every slice, and reading the tables takes dozens of queries.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeVar

from sqlalchemy import Connection, Select

# The catalog's version leaves out a few settings, such as privileges on parameters.
_LONGEST_REUSE = timedelta(minutes=1)
_ATTEMPTS = 3

_T = TypeVar("_T")


def despite_migrations(read_schema: Callable[[], _T]) -> _T:
    """Reads the schema again if a table went missing halfway through.

    PostgreSQL lists tables from the transaction's snapshot, but looks a name up in the newest catalog. So
    a table that a migration has just dropped is listed, and then not found.
    """
    for _ in range(_ATTEMPTS - 1):
        with suppress(KeyError):
            return read_schema()
    return read_schema()


@dataclass(frozen=True)
class Basis:
    """What a binding was made from."""

    # The catalog's version, and whatever the caller passed in.
    inputs: object
    # As in `Catalog.answers`.
    answers: Sequence[tuple[Select[Any], Sequence[Any]]]
    read_at: datetime

    def still_holds(self, connection: Connection, inputs: object, now: datetime) -> bool:
        return (
            inputs == self.inputs
            and timedelta(0) <= now - self.read_at < _LONGEST_REUSE
            and all(connection.scalars(query).all() == answer for query, answer in self.answers)
        )
