"""Time that a test moves by hand, and plain SQL for looking at what is stored."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache

from sqlalchemy import NullPool, create_engine, text

NOW = datetime(2025, 6, 1, 12, tzinfo=UTC)
DAY = timedelta(days=1)


class Clock:
    def __init__(self, now=NOW):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, **amount):
        self.now += timedelta(**amount)


@lru_cache(maxsize=16)
def engine(url):
    """It keeps no connection. It is cached because a new one asks the server several questions first."""
    return create_engine(url.replace("postgresql://", "postgresql+psycopg://"), poolclass=NullPool)


def sql(url, statement, params=None):
    """Runs and commits one statement, and returns its rows as tuples."""
    with engine(url).begin() as connection:
        result = connection.execute(text(statement), params)
        return [tuple(row) for row in result] if result.returns_rows else []
