import pytest

from tests.schedules.support import App
from tests.service.conftest import replica  # noqa: F401


@pytest.fixture
def app(url, clock, tmp_path):
    return App(url, clock, tmp_path)
