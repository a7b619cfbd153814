"""A read for answers that must not be "nothing" by accident."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sqlalchemy import Connection

if TYPE_CHECKING:
    from .._database import Database

_SETTINGS = {
    # To a snapshot taken before an ALTER TABLE rewrote a table, that table is empty. Under READ COMMITTED
    # a statement takes its snapshot after it has waited for the table.
    "postgresql": ["SET TRANSACTION ISOLATION LEVEL READ COMMITTED"],
    "sqlite": [],
}


@contextmanager
def read_latest(database: "Database", seconds: int) -> Iterator[Connection]:
    """A read-only transaction in which a statement that waited for a migration sees what that left."""
    with database.read(seconds) as connection:
        for statement in _SETTINGS[database.dialect.name]:
            connection.exec_driver_sql(statement)
        yield connection
