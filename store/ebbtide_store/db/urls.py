"""Database URLs as people have them, turned into the two drivers that ebbtide ships."""

import os
import re
from pathlib import Path

import psycopg
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from ebbtide_store.errors import InvalidInput, StoreUnavailable

_BACKENDS = ("postgres", "postgresql", "sqlite")
# Other drivers' settings for their own pools, timeouts and prepared statements. ebbtide has its own.
_OTHER_DRIVERS_TUNING = re.compile(
    r"(prepared_)?statement_cache_\w+|prepare_threshold|pgbouncer|pool_\w+|connection_limit"
    r"|(statement|lock|query|command|socket|idle_in_transaction_session)_timeout"
)
# From the weakest to the strongest.
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_SSL_SPELLINGS = {
    "true": "require",
    "1": "require",
    "no-verify": "require",
    "false": "disable",
    "0": "disable",
}
# A list of hosts, or a socket's folder in percent escapes, where the host goes.
_LIBPQ_ONLY = re.compile(r"postgres(ql)?(\+\w+)?://(?P<rest>([^/?]*@)?[^/?@]*[,%][^/?@]*([/?][^@]*)?)")
_FORMS = "write postgresql://USER:PASSWORD@HOST:5432/DATABASE or sqlite:///PATH"


class UnusableUrl(StoreUnavailable, InvalidInput):
    """No retry will make this URL work."""


def parse_url(text: str | URL) -> URL:
    text = text.strip() if isinstance(text, str) else text
    try:
        only_libpq = isinstance(text, str) and _LIBPQ_ONLY.fullmatch(text)
        url = _read_by_libpq(only_libpq["rest"]) if only_libpq else make_url(text)
    except (ArgumentError, ValueError, psycopg.Error):
        raise UnusableUrl(f"the database URL cannot be read: {_FORMS}") from None
    backend = url.get_backend_name()
    if backend not in _BACKENDS:
        raise UnusableUrl(f"ebbtide works on PostgreSQL and SQLite, not {backend!r}: {_FORMS}")
    return _sqlite_url(url) if backend == "sqlite" else _postgres_url(url, str(text))


def is_local(url: URL) -> bool:
    """Whether the database is a file or in memory, and not a server."""
    return url.get_backend_name() == "sqlite"


def _read_by_libpq(after_scheme: str) -> URL:
    address, _, query = after_scheme.partition("?")
    found = {k: str(v) for k, v in psycopg.conninfo.conninfo_to_dict(f"postgresql://{address}").items()}
    user, password, database = (found.pop(name, None) for name in ("user", "password", "dbname"))
    # The query may hold other drivers' options, which libpq would refuse.
    return URL.create("postgresql", user, password, database=database, query=found).update_query_string(query)


def _in_libpq_terms(url: URL) -> dict[str, str | tuple[str, ...]]:
    """The URL's options, with those of other drivers translated or left out."""
    query = {name: value for name, value in url.query.items() if not _OTHER_DRIVERS_TUNING.fullmatch(name)}
    if socket := query.pop("unix_sock", None):
        folder, _, port = str(socket).partition("/.s.PGSQL.")
        query |= {"host": folder, "port": port or "5432"}
    if query.pop("ssl", None) or isinstance(query.get("sslmode"), tuple):
        given = [each.lower() for name in ("ssl", "sslmode") for each in url.normalized_query.get(name, ())]
        inherited = [] if "sslmode" in query else [os.environ.get("PGSSLMODE") or "disable"]
        modes = [_SSL_SPELLINGS.get(each, each) for each in (*given, *inherited)]
        if unknown := set(modes) - set(_SSL_MODES):
            raise UnusableUrl(f"{min(unknown)!r} is no TLS setting: write sslmode={' or '.join(_SSL_MODES)}")
        query["sslmode"] = max(modes, key=_SSL_MODES.index)
    return query


def _postgres_url(url: URL, text: str) -> URL:
    after_user = text.partition("://")[2].partition(":")[2]
    if "@" in (url.host or "") or (url.password is not None and re.search(r"(@|\?\w+=).*@", after_user)):
        # Part of the password has been read as the host, which errors would print.
        raise UnusableUrl("the database URL is ambiguous: in the password, write @ as %40")
    query = _in_libpq_terms(url)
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
