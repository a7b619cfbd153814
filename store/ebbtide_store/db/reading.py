"""A read for answers that must not be "nothing" by accident."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sqlalchemy import Connection

if TYPE_CHECKING:
    from .database import Database

# Whether a table that an ALTER TABLE has rewritten is empty to a snapshot that was taken before.
_REWRITES_HIDE_ROWS = {"postgresql": True, "sqlite": False}


@contextmanager
def read_latest(database: "Database", seconds: int) -> Iterator[Connection]:
    """A read-only transaction in which a statement that waited for a migration sees what that left."""
    with database.read(seconds) as connection:
        if _REWRITES_HIDE_ROWS[database.dialect.name]:
            # Here each statement takes its snapshot after it has waited for its tables.
            connection.exec_driver_sql(f"ROLLBACK; {database.dialect.begin_write(seconds, read_only=True)}")
        yield connection
