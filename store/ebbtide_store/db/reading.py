"""A read for answers that must not be "nothing" by accident."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sqlalchemy import Connection

if TYPE_CHECKING:
    from .database import Database


@contextmanager
def read_latest(database: "Database", seconds: int) -> Iterator[Connection]:
    """A read in which each statement sees what has committed by then, such as a migration it waited for.

    Unlike `Database.read`, it may stay open around another read.
    """
    with database.read(seconds) as connection:
        database.dialect.see_latest(connection, seconds)
        yield connection
