import pytest

from .support import shop_in


@pytest.fixture(scope="package")
def shop(tmp_path_factory):
    """One worker for all the tests that can keep to a tenant of their own."""
    with shop_in(tmp_path_factory.mktemp("shop")) as made:
        made.add("first", "first-user", {"first-chat": 1})
        yield made.serve()
