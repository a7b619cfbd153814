import pytest

from tests.langgraph.support import Site


@pytest.fixture(params=["fast", "sqlite"])
def site(request, tmp_path):
    """LangGraph's own saver, and ebbtide, on PostgreSQL by its "fast" or "plain" path, or on SQLite."""
    url = request.getfixturevalue(f"installed_{'sqlite' if request.param == 'sqlite' else 'pg'}_url")
    with Site(tmp_path, url, fast_path=request.param != "plain") as made:
        yield made
