"""Chooses the dialect of a URL or a connection."""

from sqlalchemy import URL, Connection

from ebbtide_store.db.postgres.dialect import Postgres
from ebbtide_store.db.sqlite.dialect import Sqlite

from .dialect import Dialect

_BY_BACKEND: dict[str, Dialect] = {"postgresql": Postgres(), "sqlite": Sqlite()}


def dialect_of(source: URL | Connection) -> Dialect:
    return _BY_BACKEND[source.get_backend_name() if isinstance(source, URL) else source.dialect.name]
