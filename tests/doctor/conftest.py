import pytest

from tests.layouts.conftest import role, site, tables
from tests.support.deployment import Deployment

from .support import Application

__all__ = ["role", "site", "tables"]


def _application(folder, url):
    with Deployment(folder, url) as deployment:
        yield Application(deployment)


@pytest.fixture(params=["pg", "sqlite"])
def app(request, tmp_path):
    yield from _application(tmp_path, request.getfixturevalue(f"installed_{request.param}_url"))


@pytest.fixture
def pg_app(tmp_path, pg_url):
    """Its database has none of ebbtide's tables yet."""
    yield from _application(tmp_path, pg_url)


@pytest.fixture
def lite_app(tmp_path, installed_sqlite_url):
    yield from _application(tmp_path, installed_sqlite_url)
