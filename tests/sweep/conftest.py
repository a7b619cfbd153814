import pytest

from ebbtide_store import Store
from tests.support.servers import PgBouncer
from tests.sweep.support import NativeStore


@pytest.fixture(scope="package")
def shared_pg(postgres):
    with postgres.database() as url:
        Store.open(url).close()
        yield url


@pytest.fixture(scope="package")
def shared_sqlite(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('retention')}/store.db"
    Store.open(url).close()
    return url


@pytest.fixture(scope="package")
def bouncer(postgres):
    with PgBouncer(postgres) as server:
        yield server


@pytest.fixture(params=["sqlite", "fast", "plain", "fast-pgbouncer"])
def site(request, tmp_path):
    """An empty store, by each route that a deletion can take."""
    route = request.param
    url = request.getfixturevalue("shared_sqlite" if route == "sqlite" else "shared_pg")
    through = request.getfixturevalue("bouncer").url(url) if "pgbouncer" in route else url
    with NativeStore(url, through, tmp_path, fast_path="plain" not in route) as made:
        yield made
