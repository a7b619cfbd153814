import pytest

from tests.outbox.support import Chats, Receiver
from tests.support.deployment import Deployment


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture(params=["pg", "sqlite"])
def chats(request, tmp_path, receiver):
    with Deployment(tmp_path, request.getfixturevalue(f"installed_{request.param}_url")) as deployment:
        yield Chats(deployment, receiver)
