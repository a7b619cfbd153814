import pytest

from tests.support.data import DAY, NOW
from tests.support.stores import EVERYWHERE, STORES


@pytest.mark.parametrize(("url", "kind"), EVERYWHERE, indirect=["url"])
def test_the_command_deletes_the_idle_context_and_no_other(deployment, kind):
    store = STORES[kind](deployment.url).create()
    store.add("idle", NOW - 40 * DAY)
    store.add("live", NOW - DAY)
    deployment.policy('[defaults]\nkeep_contexts = "30d"\n' + store.section())

    done = deployment.command("sweep", "--now", NOW.isoformat(), "--json")

    assert (done.status, "warning" in done.err) == (0, False), done.err
    assert done.json["swept"] == vars(store.size)
    assert store.contexts() == {"live"}
