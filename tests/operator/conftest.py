import pytest

from tests.operator.support import Site
from tests.support.deployment import Deployment


@pytest.fixture
def kind():
    return "native"


@pytest.fixture
def site(deployment, kind):
    """On both databases, or on those that a test names with its layouts."""
    return Site(deployment, kind)


@pytest.fixture
def pg(tmp_path, pg_url, kind):
    with Deployment(tmp_path, pg_url) as deployment:
        yield Site(deployment, kind)


@pytest.fixture
def lite(tmp_path, sqlite_url, kind):
    """For what the database has no say in."""
    with Deployment(tmp_path, sqlite_url) as deployment:
        yield Site(deployment, kind)
