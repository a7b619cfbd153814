"""Database URLs as people have them, turned into the two drivers that ebbtide ships."""

from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from ._errors import InvalidInput, StoreUnavailable

_DRIVERS = {"postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg", "sqlite": "sqlite"}
_FORMS = "write postgresql://USER:PASSWORD@HOST:5432/DATABASE or sqlite:///PATH"


class UnusableUrl(StoreUnavailable, InvalidInput):
    """No retry will make this URL work."""


def parse_url(text: str | URL) -> URL:
    try:
        url = make_url(text.strip() if isinstance(text, str) else text)
    except (ArgumentError, ValueError):
        raise UnusableUrl(f"the database URL cannot be read: {_FORMS}") from None
    backend = url.get_backend_name()
    if backend not in _DRIVERS:
        raise UnusableUrl(f"ebbtide works on PostgreSQL and SQLite, not {backend!r}: {_FORMS}")
    if "@" in (url.host or "") or (url.host and "@" in (url.database or "")):
        # Part of the password has been read as the host, which errors would print.
        raise UnusableUrl("the database URL is ambiguous: in the password, write @ as %40 and / as %2F")
    if backend == "sqlite":
        return _sqlite_url(url)
    query = dict(url.query)
    if url.drivername.endswith("+asyncpg"):
        query.pop("prepared_statement_cache_size", None)
        if "ssl" in query:
            query["sslmode"] = query.pop("ssl")
    return url.set(drivername=_DRIVERS[backend], query=query)


def _sqlite_url(url: URL) -> URL:
    if url.host:
        raise UnusableUrl("a SQLite URL has no host: write sqlite:///relative.db or sqlite:////absolute.db")
    path = (url.database or "").removeprefix("file:")
    if path in ("", ":memory:") or url.query.get("mode") == "memory":
        return URL.create("sqlite")
    read_only = {"mode": "ro"} if url.query.get("mode") == "ro" else {}
    return URL.create("sqlite", database=str(Path(path).resolve()), query=read_only)


def display(url: URL) -> str:
    """The URL without anything that could be a secret."""
    where = {name: url.query[name] for name in ("host", "port") if name in url.query}
    safe = URL.create(url.get_backend_name(), url.username, None, url.host, url.port, url.database, where)
    return safe.render_as_string()
