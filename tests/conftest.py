import functools
import gc
import logging
import os
import shutil
import signal
import uuid
from logging.handlers import BufferingHandler

import pytest
import typer.main
from hypothesis import HealthCheck, settings

from ebbtide_store import Store
from ebbtide_store.db.database import Database
from tests.support.data import Clock
from tests.support.deployment import Deployment
from tests.support.operator import Operator
from tests.support.servers import Postgres, Redis
from tests.tiers import mark_slow_tier

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Building SQL makes many short-lived objects, and collecting them often would take a tenth of the time.
gc.set_threshold(50_000)

# Tests start Python many times, and each start would compile every library again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# A script's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# No test may reach a database or broker that the developer's shell names.
for name in list(os.environ):
    if name.startswith(("EBBTIDE_", "CELERY_", "PG", "CONVERSATION_STORE_URL")):
        del os.environ[name]


# Commands run in this process, and Typer would build its whole tree of options again for each.
typer.main.get_command = functools.cache(typer.main.get_command)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    mark_slow_tier(items)


@pytest.fixture(autouse=True)
def state_home_of_its_own(monkeypatch, tmp_path_factory):
    """For the default journal of a program that a test starts without a `Deployment`."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / f"state-{uuid.uuid4()}"))


@pytest.fixture(autouse=True)
def fast_path_never_gives_way():
    """The plain path would hide a broken fast path from every test."""
    logger, seen = logging.getLogger("ebbtide.fast_path"), BufferingHandler(1000)
    logger.addHandler(seen)
    yield
    logger.removeHandler(seen)
    assert [record.getMessage() for record in seen.buffer] == []


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


def opens_the_store(request):
    """Whether the test's fixtures would make ebbtide's tables at once. Copying them is quicker."""
    names = set(request.fixturenames)
    operated = names & {"site", "pg", "lite"} and "kind" in names
    return bool(names & {"store", "replica"} or (operated and request.getfixturevalue("kind") == "native"))


@pytest.fixture
def pg_url(request, postgres):
    template = request.getfixturevalue("pg_template") if opens_the_store(request) else "template1"
    with postgres.database(template) as url:
        yield url


@pytest.fixture
def sqlite_url(request, tmp_path):
    if opens_the_store(request):
        shutil.copy(request.getfixturevalue("sqlite_template"), tmp_path / "store.db")
    return f"sqlite:///{tmp_path}/store.db"


@pytest.fixture(params=["pg", "sqlite"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def redis():
    with Redis() as server:
        yield server


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def store(url, clock):
    with Store.open(url, clock=clock) as opened:
        yield opened


@pytest.fixture
def deployment(tmp_path, url):
    with Deployment(tmp_path, url) as made:
        yield made


@pytest.fixture(scope="session")
def pg_template(postgres):
    with postgres.database() as url:
        Database(url).close()
        yield url.rpartition("/")[2]


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "store.db"
    Database(f"sqlite:///{path}").close()
    return path


@pytest.fixture
def installed_pg_url(postgres, pg_template):
    with postgres.database(pg_template) as url:
        yield url


@pytest.fixture
def installed_sqlite_url(sqlite_url, sqlite_template):
    shutil.copy(sqlite_template, sqlite_url.removeprefix("sqlite:///"))
    return sqlite_url


@pytest.fixture
def kind():
    return "native"


@pytest.fixture
def site(deployment, kind):
    """On both databases, or on those that a test names with its layouts."""
    return Operator(deployment, kind)


@pytest.fixture
def pg(tmp_path, pg_url, kind):
    with Deployment(tmp_path, pg_url) as deployment:
        yield Operator(deployment, kind)


@pytest.fixture
def lite(tmp_path, sqlite_url, kind):
    """For what the database has no say in."""
    with Deployment(tmp_path, sqlite_url) as deployment:
        yield Operator(deployment, kind)
