import pytest

from tests.support.operator import ago
from tests.support.stores import STORES

BY_PREFIX = {"tenant_from": "prefix::"}


@pytest.fixture
def kind():
    return "a2a-sdk"


@pytest.fixture
def running(lite):
    lite.policy("30d")
    lite.run("sweep")
    lite.add({"acme:old": 40, "acme:new": 10})
    return lite


@pytest.mark.parametrize("change", [BY_PREFIX, {"timezone": "Asia/Tokyo"}])
def test_a_change_of_meaning_stops_the_layout_until_it_is_approved(running, change):
    running.policy("30d", layout=change)

    assert next(iter(change)) in running.json("sweep", status=1)["stopped"]["a2a-sdk"]
    assert "is stopped until `ebbtide approve`" in running.run("status").out
    assert "a2a-sdk" in running.erase("--owner", "u1", status=1)["not_searched"]
    assert "with no --tenant" in running.run("approve", "--tenant", "default", "--yes").err
    running.run("sweep", status=1)
    assert running.left() == {"acme:old", "acme:new"}

    running.run("approve", "--yes")
    running.run("sweep")
    assert running.left() == {"acme:new"}


def test_a_change_of_schema_stops_that_layout_and_no_other(pg):
    native = STORES["native"](pg.url).create()
    pg.policy("30d", native.section())
    pg.run("sweep")
    pg.store.add("c1", ago(40))
    native.add("n1", ago(40))
    pg.store.run("CREATE SCHEMA nullable", *(f"ALTER TABLE {t} SET SCHEMA nullable" for t in pg.store.links))

    pg.policy("30d", native.section(), layout={"schema": "nullable"})
    result = pg.json("sweep", status=1)

    assert 'changed schema from unset to "nullable"' in result["stopped"]["a2a-sdk"]
    assert (native.contexts(), pg.store.query("SELECT context_id FROM nullable.tasks")) == (set(), [("c1",)])


def test_renaming_the_section_is_no_way_round_and_alone_needs_no_approval(running):
    renamed = running.text("30d").replace("[layouts.a2a-sdk]", '[layouts.agent]\nkind = "a2a-sdk"')

    running.deployment.policy(renamed + 'tenant_from = "owner"')
    running.run("sweep", status=1)
    assert running.json("approve", "--yes")["layouts"] == [
        '[layouts.agent] changed tenant_from from unset to "owner"'
    ]
    running.run("janitor")

    running.deployment.policy(renamed.replace("agent", "bot") + 'tenant_from = "owner"\ntable_lock = true')
    running.run("sweep")
    assert running.left() == {"acme:new"}


def test_approve_lists_the_holds_that_would_stop_matching_and_they_can_be_placed_anew_first(running):
    running.add({"plain": 40})
    lost, _ = running.hold("--context", "acme:old"), running.hold("--context", "plain")
    running.policy("30d", layout=BY_PREFIX)

    asked = running.json("approve", status=1)
    assert [hold["id"] for hold in asked["holds_no_longer_matching"]] == [lost["id"]]
    assert running.hold("--context", "acme:old", tenant="acme")["warnings"] == []

    assert "These holds would no longer match" in running.run("approve", "--yes").out
    running.run("sweep")
    assert running.left() == {"acme:old", "acme:new", "plain"}


def test_an_approval_ahead_of_a_deploy_leaves_the_old_settings_running(running):
    running.run("approve", "--yes", "--policy", running.other_file("30d", layout=BY_PREFIX))
    running.run("sweep")
    running.policy("30d", layout=BY_PREFIX)
    running.run("sweep")
    running.policy("30d")
    running.run("sweep", status=1)


def test_plan_and_approve_count_the_data_of_a_layout_that_waits(running):
    new = running.other_file("5d", layout={"timezone": "Asia/Tokyo"})

    assert "once approved, would delete 2 contexts" in running.run("plan", "--policy", new).out
    assert running.json("approve", "--yes", "--policy", new)["windows"][0]["share"] == 0.5


def test_a_cut_does_not_slip_through_while_its_data_cannot_be_counted(running):
    native = STORES["native"](running.url).create()
    native.add("n1", ago(0), tenant="default")
    running.policy("5d", native.section(), layout={"timezone": "Asia/Tokyo"})
    running.run("sweep", status=1)

    running.policy("5d", native.section())
    running.run("sweep", status=1)
    assert running.left() == {"acme:new"}


@pytest.mark.parametrize("kind", ["custom"])
def test_losing_the_time_of_a_child_table_stops_the_layout(lite):
    turns, files = lite.store.options["children"]
    lite.add({"in use": 40})
    lite.store.run(f"UPDATE chat_turns SET sent_at = '{ago(0).isoformat()}'")
    lite.policy("30d", layout={"children": [turns]})
    lite.run("sweep")
    lite.policy("30d")
    assert "adding chat_files" in lite.run("approve", "--yes").out
    lite.run("sweep")

    lite.policy("30d", layout={"children": [{"table": "chat_turns", "key": "chat_id"}, files]})

    assert 'the time of chat_turns from "sent_at" to unset' in lite.run("sweep", status=1).out
    assert lite.left() == {"in use"}
