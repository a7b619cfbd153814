import itertools

import pytest

from tests.layouts.support import Site
from tests.support.deployment import Deployment

_ROLES = (f"Sweeper {n}" for n in itertools.count())


@pytest.fixture
def site(request, tmp_path):
    """An empty database. `support.on` says which layout, database and path."""
    kind, mode = request.param.split("/")
    url = request.getfixturevalue("sqlite_url" if mode == "sqlite" else "pg_url")
    with Deployment(tmp_path, url) as deployment:
        yield Site(deployment, kind, fast_path=mode != "plain")


@pytest.fixture
def tables(site):
    """The layout's fixture, with its tables made."""
    return site.store.create()


@pytest.fixture
def role(site):
    """Makes commands connect as a new role with no privileges, and gives its quoted name."""
    name = next(_ROLES)
    site.store.run(f'CREATE ROLE "{name}" LOGIN')
    url = site.url.replace("//postgres@", f"//{name.replace(' ', '%20')}@")
    site.deployment.environment["EBBTIDE_DATABASE_URL"] = url
    return f'"{name}"'
