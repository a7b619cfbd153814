import shutil

import pytest

from tests.cli.support import POLICY, fill
from tests.support.deployment import Deployment


@pytest.fixture(scope="package")
def sample_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("sample") / "store.db"
    fill(f"sqlite:///{path}")
    return path


@pytest.fixture
def cli(request, tmp_path, sample_file):
    """A deployment with the sample data and policy. On SQLite, unless the test asks for `both`."""
    if getattr(request, "param", "sqlite") == "sqlite":
        url = f"sqlite:///{shutil.copy(sample_file, tmp_path)}"
    else:
        fill(url := request.getfixturevalue("pg_url"))
    with Deployment(tmp_path, url) as made:
        made.policy(POLICY)
        yield made
