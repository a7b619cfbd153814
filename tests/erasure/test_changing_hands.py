"""A conversation can become someone else's after a copy of it went to the trash."""

import pytest

from tests.erasure.support import left
from tests.support.operator import ago

LOOKUP = '[layouts.langgraph.lookup]\nby = "context"\ntable = "owners"\nkey = "id"\nowner = "user_id"'


@pytest.fixture
def kind():
    return "langgraph"


@pytest.fixture
def adopted(site):
    """The thread `t1` was swept as a guest's, and its row of the lookup has since passed to u2."""
    site.store.run(
        "CREATE TABLE owners (id text PRIMARY KEY, user_id text)",
        "INSERT INTO owners VALUES ('t1', 'guest'), ('t2', 'u3'), ('live', 'u3')",
    )
    for id, age in {"t1": 40, "t2": 40, "live": 1}.items():
        site.store.add(id, ago(age), owner=None)
    site.deployment.policy(site.text("30d", 'keep_deleted = "7d"') + LOOKUP)
    site.run("sweep")
    site.store.run("UPDATE owners SET user_id = 'u2' WHERE id = 't1'")
    return site


def in_trash(site):
    return {each["context"] for each in site.json("trash", "list")}


def test_the_copy_is_erased_with_its_new_owner_and_not_with_the_old(adopted):
    assert (adopted.erase("--owner", "guest")["complete"], in_trash(adopted)) == (True, {"t1", "t2"})
    assert (adopted.erase("--owner", "u2")["complete"], in_trash(adopted)) == (True, {"t2"})


@pytest.mark.parametrize("command", [("trash", "empty", "--yes"), ("sweep",)])
def test_a_hold_on_the_new_owner_keeps_the_copy(adopted, command):
    adopted.hold("--owner", "u2")
    adopted.store.run("UPDATE ebbtide_trash SET until = at")

    adopted.run(*command)

    assert adopted.store.query("SELECT context, owner FROM ebbtide_trash") == [("t1", "u2")]


def test_an_erasure_names_the_hold_that_keeps_the_copy_and_its_release_frees_it(adopted):
    hold = adopted.hold("--context", "T1")

    receipt = adopted.erase("--owner", "u2", status=1)

    assert (left(receipt), receipt["kept"][0]["holds"]) == ([("t1", "held")], [hold["id"]])
    assert adopted.json("hold", "release", hold["id"])["frees_erasures"] == [receipt["run"]]
