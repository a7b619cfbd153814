"""Tells cheaply whether all that a layout was bound from is still the same.

A worker binds its policy at every tick and for every slice, and reading the tables takes dozens of queries.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Select

# The catalog's version leaves out a few settings, such as privileges on parameters.
_LONGEST_REUSE = timedelta(minutes=1)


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
