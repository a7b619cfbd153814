import json
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from ebbtide_store import Store
from ebbtide_store.reporting import to_plain
from ebbtide_worker.erasure import attempt as erasure_attempt
from ebbtide_worker.erasure import erasure
from tests.support.data import sql
from tests.support.operator import Gate, ago, before_audit_row
from tests.support.stores import STORES, everywhere
from tests.support.stores.base import SECRET

ERASE = "erase", "--tenant", "acme", "--owner", "u1"


@pytest.mark.parametrize(("url", "kind"), everywhere("has_owner"), indirect=["url"])
def test_an_owner_goes_whatever_the_age_or_state_and_nobody_else_does(site):
    store = site.store
    site.add({"old": 400, "new": 0})
    site.add({"running": 0}, state="working")
    site.add({"another's": 400}, owner="u2")
    site.add({"nobody's": 400}, owner="" if store.kind == "adk" else None)
    for owner in ("u1", "u2") if store.has_user_state else ():
        store.add_user_state(owner, ago(0))
    site.policy()

    receipt = site.erase("--owner", "u1")

    assert site.left() == {"another's", "nobody's"}
    assert not store.has_user_state or store.user_states() == {"u2"}
    expected = {name: 3 * count for name, count in vars(store.size).items()}
    expected["state_keys"] += store.has_user_state
    assert (receipt["swept"], receipt["complete"]) == (expected, True)
    assert set(receipt["remaining"].values()) == {0}


@pytest.mark.parametrize(("url", "kind"), [("pg", "milo"), ("sqlite", "openai-agents")], indirect=["url"])
def test_a_layout_with_no_owner_makes_an_erasure_by_owner_partial_and_is_erased_by_context(site):
    site.add({"c1": 1, "c2": 1})
    site.policy()

    receipt = site.erase("--owner", "u1", status=1)
    assert (receipt["complete"], list(receipt["not_searched"])) == (False, [site.store.kind])
    assert site.left() == {"c1", "c2"}

    site.erase("--context", "c1")
    assert site.left() == {"c2"}


def test_a_context_goes_alone_and_only_if_it_is_the_named_owners(pg):
    pg.add({"c1": 1, "c2": 1})
    pg.store.add_user_state("u1", ago(1))

    pg.erase("--owner", "u2", "--context", "c2")
    pg.erase("--owner", "u1", "--context", "c1")

    assert (pg.left(), pg.store.user_states()) == ({"c2"}, {"u1"})


@pytest.mark.parametrize("kind", ["adk", "a2a-sdk"])
def test_a_context_id_that_several_owners_use_needs_the_owner(lite):
    lite.add({"c1": 1})
    lite.add({"c1": 1}, owner="u2")
    lite.policy()

    refused = lite.run("erase", "--tenant", lite.tenant, "--context", "c1", "--yes", status=2)
    assert "2 owners have a context 'c1' ('u1', 'u2'): add --owner" in refused.err

    lite.erase("--context", "c1", "--owner", "u2")
    assert lite.store.keys() == {(lite.tenant, "u1", "c1")}


@pytest.mark.parametrize("kind", ["langgraph"])
def test_a_thread_shared_with_another_owner_remains_and_does_not_stop_the_rest(lite):
    lite.add({"shared": 2, "own": 2})
    lite.store.run(
        """UPDATE checkpoints SET metadata = '{"user_id": "u2"}' WHERE checkpoint_id =
           (SELECT max(checkpoint_id) FROM checkpoints WHERE thread_id = 'shared') AND thread_id = 'shared'"""
    )
    lite.policy()

    receipt = lite.erase("--owner", "u1", status=1)

    assert lite.left() == {"shared"}
    assert [(each["name"], each["reason"]) for each in receipt["kept"]] == [("shared", "shared")]


def test_an_owners_push_config_goes_from_a_task_that_is_nobodys(site):
    with Store.open(site.url) as store:
        acme = store.tenant("acme")
        acme.tasks.create("t1", context_id="c1")
        for owner in ("u1", "u2"):
            acme.push_configs.set("t1", "hook", {"token": SECRET}, owner=owner)

        site.erase("--owner", "u1")

        assert [config.owner for config in acme.push_configs.list("t1")] == ["u2"]


@pytest.mark.parametrize("answer", ["", "yess\n"])
def test_it_shows_what_would_go_and_anything_but_yes_changes_nothing(lite, answer):
    lite.add({"c1": 1})

    done = lite.run(*ERASE, stdin=answer, status=1)

    assert "native  context  c1" in done.err
    assert "Would delete 1 context, 1 task, 2 messages" in done.err
    assert (lite.left(), lite.json("audit")) == ({"c1"}, [])


def test_with_json_the_question_stays_off_standard_output(lite):
    lite.add({"c1": 1})
    assert lite.json(*ERASE, status=1)["dry_run"]
    assert lite.json(*ERASE, stdin=" Y\r\n")["complete"]
    assert lite.left() == set()


def test_the_receipt_says_what_a_hold_kept_and_the_audit_has_it_all(lite):
    lite.add({"c1": 1, "c2": 1})
    lite.hold("--context", "c2")

    done = lite.run(*ERASE, "--yes", "--reason", "ticket 9", status=1)

    lines = [" ".join(line.split()) for line in done.out.splitlines()]
    assert "Deleted 1 context, 1 task, 2 messages, 1 digest, 1 state key." in lines
    assert "Remaining: 1 context, 1 task, 2 messages, 1 digest, 1 state key." in lines
    assert "native context c2 held 1" in lines
    rows = lite.json("audit", "--run", lines[-1].removeprefix("PARTIAL. Run ").partition(",")[0])
    assert [(row["action"], row["owner"], row["context"], row["reason"]) for row in rows] == [
        ("erasure", "u1", None, "partial: ticket 9"),
        ("erase", "u1", "c1", "ticket 9"),
    ]


def test_a_layout_that_is_not_named_or_does_not_match_makes_it_partial_and_the_rest_still_goes(lite):
    lite.add({"c1": 1})
    adk = STORES["adk"](lite.url).create()
    adk.add("c2", ago(1))
    lite.policy(more="[layouts.langgraph]")

    receipt = lite.erase("--owner", "u1", status=1)

    assert receipt["not_searched"].keys() == {"adk", "langgraph"}
    assert (lite.left(), adk.contexts()) == (set(), {"c2"})


@pytest.mark.parametrize("kind", ["a2a-sdk"])
def test_the_receipt_warns_of_a_tenant_under_which_nothing_could_be_found(lite):
    lite.add({"c1": 1})
    lite.policy()

    done = lite.run(*ERASE, "--yes", status=1)

    assert "erase them with --tenant default" in done.out
    assert "Warning: a2a-sdk records no tenant" in done.out
    assert "Warning: acme: the store has no data of this tenant" in done.out


@pytest.mark.parametrize("kind", ["adk"])
def test_with_no_file_of_its_own_it_looks_where_the_published_policy_says(lite):
    lite.add({"c1": 1})
    lite.policy()
    lite.publish()
    lite.deployment.policy_path.unlink()

    assert lite.erase("--owner", "u1")["complete"]
    assert lite.left() == set()


def test_a_context_that_cannot_be_deleted_is_reported_and_the_others_go(pg):
    pg.add({"c1": 1, "c2": 1, "c3": 1})
    before_audit_row(pg.url, f"IF NEW.context = 'c2' THEN RAISE '{SECRET}'; END IF;")

    receipt = pg.erase("--owner", "u1", status=1)

    assert pg.left() == {"c2"}
    assert (
        [each["context"] for each in receipt["failed"]]
        == [each["name"] for each in receipt["kept"]]
        == ["c2"]
    )
    assert SECRET not in json.dumps(receipt)


def test_it_comes_back_for_a_locked_context_and_is_partial_if_the_lock_lasts(pg, monkeypatch):
    pg.add({"c1": 1, "c2": 1})
    pg.policy()
    with psycopg.connect(pg.url) as writer:
        writer.execute("SELECT 1 FROM ebbtide_contexts WHERE id = 'c1' FOR UPDATE")
        monkeypatch.setattr(erasure_attempt, "PATIENCE_SECONDS", 0)
        receipt = pg.erase("--owner", "u1", status=1)
        assert (receipt["skipped"]["locked"], receipt["remaining"]["contexts"]) == (1, 1)

        monkeypatch.setattr(erasure_attempt, "PATIENCE_SECONDS", 60)
        with pg.runner() as (runner, policy):
            runner.observer = lambda _tenant, _action, progress: progress.kept["locked"] and writer.rollback()
            assert _erase(runner, policy).complete
    assert pg.left() == set()


@pytest.mark.parametrize("event", ["a new context", "a signal"])
def test_the_second_look_and_the_audit_tell_of_an_erasure_that_was_overtaken(pg, event):
    pg.add({"c1": 1})
    pg.store.add_user_state("u1", ago(1))
    pg.policy()
    with pg.runner() as (runner, policy), ThreadPoolExecutor() as pool, Gate(pg.url, "c1") as gate:
        run = pool.submit(_erase, runner, policy)
        gate.reached()
        if event == "a signal":
            runner.stopping.set()
        else:
            pg.add({"c0": 0})
        gate.open()
        receipt = to_plain(run.result())

    # A context that begins after the request is neither taken nor counted against it.
    kept, later, outcome = (["u1"], None, "partial") if event == "a signal" else ([], 1, "complete")
    assert (receipt["complete"], pg.left()) == (not kept, {"c0"} if later else set())
    assert ([each["name"] for each in receipt["kept"]], receipt.get("later")) == (kept, later)
    assert sql(pg.url, "SELECT reason FROM ebbtide_audit WHERE action = 'erasure'") == [
        (f"{outcome}: erasure request",)
    ]


def test_with_the_database_gone_the_receipt_does_not_say_that_nothing_remains(lite):
    lite.add({"c1": 1})
    lite.policy()
    with lite.runner() as (runner, policy):
        runner.observer = lambda *_: runner.database.close()
        receipt = to_plain(_erase(runner, policy))
    assert (receipt["complete"], receipt["remaining"], receipt["swept"]["contexts"]) == (False, None, 1)


def _erase(runner, policy):
    return erasure.erase(runner, runner.prepare(policy, deleting=True), erasure.Scope("acme", "u1"), None)


def test_a_push_config_on_a_task_that_another_owner_has_since_claimed_is_erased(lite):
    with Store.open(lite.url) as store:
        acme = store.tenant("acme")
        acme.tasks.create("t1", context_id="c1")
        for owner in "u1", "u2":
            acme.push_configs.set("t1", "hook", {}, owner=owner)
        acme.conversations.append("c1", "mine", owner="u1")

    lite.erase("--owner", "u2")

    assert sql(lite.url, "SELECT owner FROM ebbtide_push_configs") == [("u1",)]


@pytest.mark.parametrize("kind", ["langgraph"])
def test_a_thread_shared_by_two_tenants_makes_the_erasure_partial_for_both(lite):
    for n, org in enumerate(["acme", "globex"]):
        lite.store.insert(lite.store.checkpoint("t1", ago(1), sequence=n, org=org, user_id="u1"))
    lite.policy(layout={"tenant_from": "metadata:org"})

    for org in "acme", "globex":
        assert lite.erase("--owner", "u1", tenant=org, status=1)["kept"][0]["reason"] == "shared"
