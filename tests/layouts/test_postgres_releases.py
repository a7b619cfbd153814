"""The rule cases again, on the oldest and the newest PostgreSQL that ebbtide supports."""

import inspect

import pytest

from ebbtide_store.db.database import Database
from tests.layouts import test_presets, test_rules
from tests.support.servers import PostgresRelease

pytestmark = pytest.mark.slow

CASES = [
    *(function for name, function in vars(test_rules).items() if name.startswith("test_")),
    test_presets.test_a_write_to_any_part_keeps_a_context_and_the_trash_gives_back_the_rest,
]


def on_postgres(case):
    """The case on each of its layouts. The plain path runs the same steps, so two layouts suffice for it."""
    (sites,) = (mark.args[1] for mark in case.pytestmark if mark.name == "parametrize")
    return [
        (case, site) for site in sites if site.endswith("/fast") or site in ("native/plain", "custom/plain")
    ]


@pytest.fixture(scope="module", params=[13, 18])
def server(request):
    with PostgresRelease(request.param) as started:
        Database(started.url("template1")).close()
        yield started


@pytest.fixture
def installed_pg_url(server):
    with server.database() as url:
        yield url


@pytest.mark.parametrize(
    ("case", "site"), [each for case in CASES for each in on_postgres(case)], indirect=["site"]
)
def test_on_release(server, site, case, request):
    assert site.store.query("SHOW server_version")[0][0].startswith(f"{server.release}.")
    case(*map(request.getfixturevalue, inspect.signature(case).parameters))
