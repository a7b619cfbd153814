import pytest


@pytest.fixture(params=["pg", "sqlite"])
def url(request):
    """With ebbtide's tables already there, which saves each test their migrations."""
    return request.getfixturevalue(f"installed_{request.param}_url")
