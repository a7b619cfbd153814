import pytest

from tests.files.support import Folder, Uploads
from tests.support.deployment import Deployment


@pytest.fixture(params=["pg", "sqlite"])
def app(request, tmp_path):
    with Deployment(tmp_path, request.getfixturevalue(f"installed_{request.param}_url")) as deployment:
        yield Uploads(deployment, Folder(tmp_path / "uploads"))
