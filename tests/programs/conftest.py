import pytest

from tests.layouts.support import SweptStore
from tests.support.deployment import Deployment
from tests.support.servers import PostgresRelease


@pytest.fixture(scope="session")
def postgres_with_vectors():
    with PostgresRelease(18) as server:
        yield server


@pytest.fixture
def vectors_url(postgres_with_vectors):
    with postgres_with_vectors.database() as url:
        yield url


@pytest.fixture
def site(request, tmp_path):
    """An empty database. The parameter is "KIND/DATABASE", and DATABASE_url is a fixture."""
    kind, database = request.param.split("/")
    with Deployment(tmp_path, request.getfixturevalue(f"{database}_url")) as deployment:
        yield SweptStore(deployment, kind, fast_path=True)
