import pytest
from sqlalchemy.ext.asyncio import create_async_engine

from tests.layouts.libraries.support import Loop, async_url


@pytest.fixture
def run():
    with Loop() as loop:
        yield loop


@pytest.fixture
def async_engine(site, run):
    engine = create_async_engine(async_url(site.url))
    yield engine
    run(engine.dispose())


@pytest.fixture
def other_pg_url(postgres):
    with postgres.database() as url:
        yield url


@pytest.fixture
def ids():
    return [f"c{n:02}" for n in range(20)]
