import gc
import itertools

import pytest

from tests.layouts.support import SweptStore
from tests.support.deployment import Deployment

_ROLES = (f"Sweeper {n}" for n in itertools.count())


def pytest_collection_finish():
    # The frameworks load so many objects that the garbage collector would spend a fifth of the time on them.
    gc.freeze()


@pytest.fixture
def site(request, tmp_path):
    """A database with none of the layout's tables. `support.on` says which layout, database and path.

    It has ebbtide's own already, which saves migrating, unless the module sets `NEVER_SWEPT`.
    """
    kind, mode = request.param.split("/")
    state = "" if getattr(request.module, "NEVER_SWEPT", False) else "installed_"
    url = request.getfixturevalue(f"{state}{'sqlite' if mode == 'sqlite' else 'pg'}_url")
    with Deployment(tmp_path, url) as deployment:
        yield SweptStore(deployment, kind, fast_path=mode != "plain")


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
