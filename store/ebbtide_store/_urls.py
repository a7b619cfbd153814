"""Database URLs as people have them, turned into the two drivers that ebbtide ships."""

import re
from pathlib import Path

import psycopg
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from ._errors import InvalidInput, StoreUnavailable

_BACKENDS = ("postgres", "postgresql", "sqlite")
# These keep a driver from preparing statements behind PgBouncer, which ebbtide never does.
_OTHER_DRIVERS_TUNING = (
    "prepared_statement_cache_size",
    "statement_cache_size",
    "prepare_threshold",
    "pgbouncer",
)
_FORMS = "write postgresql://USER:PASSWORD@HOST:5432/DATABASE or sqlite:///PATH"


class UnusableUrl(StoreUnavailable, InvalidInput):
    """No retry will make this URL work."""


def parse_url(text: str | URL) -> URL:
    text = text.strip() if isinstance(text, str) else text
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise UnusableUrl(f"the database URL cannot be read: {_FORMS}") from None
    backend = url.get_backend_name()
    if backend not in _BACKENDS:
        raise UnusableUrl(f"ebbtide works on PostgreSQL and SQLite, not {backend!r}: {_FORMS}")
    return _sqlite_url(url) if backend == "sqlite" else _postgres_url(url, str(text))


def _postgres_url(url: URL, text: str) -> URL:
    after_user = text.partition("://")[2].partition(":")[2]
    if "@" in (url.host or "") or (url.password is not None and re.search(r"(@|\?\w+=).*@", after_user)):
        # Part of the password has been read as the host, which errors would print.
        raise UnusableUrl("the database URL is ambiguous: in the password, write @ as %40")
    query = {name: value for name, value in url.query.items() if name not in _OTHER_DRIVERS_TUNING}
    if ssl := query.pop("ssl", None):
        query["sslmode"] = {"true": "require", "false": "disable"}.get(str(ssl).lower(), ssl)
    known = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
    if unknown := sorted(query.keys() - known):
        raise UnusableUrl(f"PostgreSQL has no connection option {unknown[0]!r}: take it out of the URL")
    url = url.set(drivername="postgresql+psycopg", query=query)
    try:
        options = url.get_dialect()().create_connect_args(url)[1]
        psycopg.conninfo.timeout_from_conninfo(dict(options))
    except (ArgumentError, psycopg.Error, TypeError):
        raise UnusableUrl("the database URL's host, port or connect_timeout cannot be read") from None
    return url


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
