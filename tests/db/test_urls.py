"""The URLs that applications have, as libpq is given them."""

import pytest

from ebbtide_store import InvalidInput
from ebbtide_store.db.urls import display, parse_url


def given_to_libpq(text):
    url = parse_url(text)
    return {k: str(v) for k, v in url.get_dialect()().create_connect_args(url)[1].items()}


@pytest.mark.parametrize(
    ("query", "inherited", "mode"),
    [
        ("ssl=true&sslmode=verify-full", "", "verify-full"),
        ("sslmode=verify-ca&ssl=false", "", "verify-ca"),
        ("ssl=true&sslmode=prefer", "", "require"),
        ("sslmode=verify-full&sslmode=disable", "", "verify-full"),
        ("ssl=True", "verify-full", "verify-full"),
        ("ssl=1", "", "require"),
        ("ssl=false", "", "disable"),
    ],
)
def test_the_strongest_tls_setting_wins(monkeypatch, query, inherited, mode):
    monkeypatch.setenv("PGSSLMODE", inherited)
    assert given_to_libpq(f"postgresql://u@db/x?{query}")["sslmode"] == mode


def test_an_unknown_tls_setting_is_refused():
    with pytest.raises(InvalidInput, match="'strict' is no TLS setting"):
        parse_url("postgresql://u@db/x?ssl=strict")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "postgresql://u:s%40cret@a:5432,b:5433/x",
            {"host": "a,b", "port": "5432,5433", "password": "s@cret"},
        ),
        ("postgres://u@[::1]:1,b:2/x?ssl=true", {"host": "::1,b", "port": "1,2", "sslmode": "require"}),
        ("postgresql://u@%2Fvar%2Frun%2Fpostgresql/x", {"host": "/var/run/postgresql"}),
        ("postgresql+pg8000://u@/x?unix_sock=/run/db/.s.PGSQL.5433", {"host": "/run/db", "port": "5433"}),
        ("postgresql://u@db/x?statement_timeout=5000&pool_max_conns=4&connection_limit=1", {"host": "db"}),
        ("postgresql://u:a,b%25@db/x", {"host": "db", "password": "a,b%"}),
    ],
)
def test_other_drivers_forms_are_understood(text, expected):
    assert given_to_libpq(text) == {"user": "u", "dbname": "x"} | expected
    assert "cret" not in display(parse_url(text))
