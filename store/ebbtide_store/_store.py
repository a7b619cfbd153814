"""The store: one database, and a view of it for each tenant."""

from typing import Self

from sqlalchemy import select

from ._database import Database
from ._time import Clock, system_clock


class Store:
    def __init__(self, database: Database, max_tasks: int | None) -> None:
        self._database = database
        self._max_tasks = max_tasks

    @classmethod
    def open(cls, url: str, *, clock: Clock = system_clock, max_tasks: int | None = 10_000) -> Self:
        """Connects and migrates, or raises `StoreUnavailable`."""
        return cls(Database(url, clock=clock), max_tasks)

    def ping(self) -> None:
        """Raises `StoreUnavailable` unless the database answers."""
        with self._database.read() as connection:
            connection.execute(select(1))

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
