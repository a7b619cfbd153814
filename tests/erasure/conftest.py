import pytest

from tests.erasure.chat_app import ChatApp
from tests.support.deployment import Deployment


@pytest.fixture
def app(request, tmp_path, database):
    """On both databases, unless a test gives `database` one value."""
    with Deployment(tmp_path, request.getfixturevalue(f"installed_{database}_url")) as deployment:
        yield ChatApp(deployment, getattr(request, "param", ""))


@pytest.fixture(params=["pg", "sqlite"])
def database(request):
    return request.param
