import pytest

from ebbtide_store import Store
from tests.native.support import empty


@pytest.fixture(scope="package", params=["pg", "sqlite"])
def migrated(request, tmp_path_factory):
    """One database of each kind for the whole package, since creating one costs more than most tests."""
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path_factory.mktemp('store')}/store.db"
        Store.open(url).close()
        yield url
    else:
        with request.getfixturevalue("postgres").database() as url:
            Store.open(url).close()
            yield url


@pytest.fixture
def store(migrated, clock):
    empty(migrated)
    with Store.open(migrated, clock=clock) as opened:
        yield opened


@pytest.fixture
def acme(store):
    return store.tenant("acme")
