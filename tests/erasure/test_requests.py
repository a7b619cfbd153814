"""An erasure is a durable request, and the service carries it on."""

import signal
import sys
from datetime import timedelta

import pytest

from ebbtide_store import Store
from ebbtide_store.db import database as _database
from ebbtide_worker.erasure import erasure
from ebbtide_worker.erasure import requests as erasures
from tests.erasure.support import allow_deleting, carry_on, left, refuse_deleting, request, states, status
from tests.support.data import sql
from tests.support.deployment import Deployment
from tests.support.operator import Gate, Operator, ago
from tests.support.servers import wait_until
from tests.support.stores import STORES

ERASE = "erase", "--tenant", "acme", "--owner", "u1", "--yes"
TRASH = 'keep_deleted = "7d"'


def test_a_request_deletes_nothing_can_be_repeated_and_takes_nothing_that_begins_later(site):
    site.add({"c1": 1})
    site.policy()
    id = request(site)
    site.add({"c2": 0})
    assert request(site) == id
    site.add({"later": 0})
    assert (status(site, id), status(site, "unknown")) == ((id, "pending", None), None)

    assert (carry_on(site), carry_on(site)) == (["complete"], [])

    _, state, receipt = status(site, id)
    assert (state, receipt["run"], receipt["swept"]["contexts"], receipt["later"]) == ("complete", id, 2, 1)
    assert site.left() == {"later"}
    assert request(site) != id


def test_its_stored_receipt_is_the_one_that_the_command_printed(lite):
    lite.add({"c1": 1})
    lite.policy(more='[webhook]\nurl = "http://127.0.0.1:9/"')

    printed = lite.erase("--owner", "u1")

    assert (printed["undelivered_events"], status(lite, printed["run"]).receipt) == (1, printed)
    sql(lite.url, "DELETE FROM ebbtide_events")
    assert "undelivered_events" not in status(lite, printed["run"]).receipt


def test_a_held_erasure_goes_on_when_its_last_hold_ends_and_spares_what_came_back_meanwhile(site):
    site.add({"c1": 1, "c2": 1})
    site.store.add_user_state("u1", ago(1))
    site.policy()
    first, second = site.hold("--context", "c2"), site.hold("--context", "c2")
    id = site.erase("--owner", "u1", status=1)["run"]
    # The person returns, and uses an erased id again.
    site.add({"c1": 0})
    site.store.add_user_state("u1", ago(0))

    assert (carry_on(site, minutes_later=4), states(site)) == ([], ["pending"])
    assert site.json("hold", "release", first["id"])["erasures_still_held"] == [id]
    assert carry_on(site) == ["pending"]
    assert f"That frees erasure {id}" in site.run("hold", "release", second["id"]).out
    assert carry_on(site) == ["complete"]

    assert (site.left(), site.store.user_states()) == ({"c1"}, {"u1"})
    assert status(site, id).receipt["swept"]["contexts"] == 2
    outcomes = [row["reason"] for row in site.json("audit", "--action", "erasure")]
    assert outcomes == ["complete: erasure request", "partial: erasure request"]


def test_a_hold_that_runs_out_frees_it_too(lite):
    lite.add({"c1": 1})
    lite.policy()
    lite.hold("--until", (ago(0) + timedelta(minutes=2)).isoformat())
    lite.erase("--owner", "u1", status=1)

    assert (carry_on(lite, minutes_later=1), carry_on(lite, minutes_later=3)) == ([], ["complete"])


def test_a_covered_id_that_is_now_another_persons_is_not_taken(lite):
    lite.add({"c1": 1})
    lite.policy()
    request(lite)
    for table in "contexts", "tasks", "push_configs":
        sql(lite.url, f"UPDATE ebbtide_{table} SET owner = 'u2'")

    assert (carry_on(lite), lite.left()) == (["complete"], {"c1"})


@pytest.mark.parametrize(("mended", "end"), [(True, "complete"), (False, "partial")])
def test_a_failure_is_tried_again_until_the_attempts_are_used_up(lite, mended, end):
    lite.add({"c1": 1})
    lite.policy(more="[retry]\nattempts = 3")
    refuse_deleting(lite.url, "ebbtide_contexts")
    lite.erase("--owner", "u1", status=1)

    assert (carry_on(lite), carry_on(lite, minutes_later=1)) == ([], ["pending"])
    if mended:
        allow_deleting(lite.url, "ebbtide_contexts")
    assert (carry_on(lite, minutes_later=3), states(lite)) == ([end], [end])
    assert lite.left() == (set() if mended else {"c1"})


def test_a_cancelled_erasure_takes_nothing_more(lite):
    lite.add({"c1": 1})
    lite.policy()
    hold, id = lite.hold(), lite.erase("--owner", "u1", status=1)["run"]
    with lite.runner() as (runner, _):
        assert [each.requests for each in erasures.backlogs(runner.database).values()] == [0, 1, 0]

    lite.run("erasures", "cancel", id)
    assert "frees_erasures" not in lite.json("hold", "release", hold["id"])

    assert (carry_on(lite, minutes_later=4), lite.left(), states(lite)) == ([], {"c1"}, ["cancelled"])
    assert status(lite, id).state == "partial"
    assert "already closed" in lite.run("erasures", "cancel", id, status=2).err
    assert "there is no erasure" in lite.run("erasures", "cancel", "nope", status=2).err
    assert lite.json("erasures", "list", "--state", "pending") == []


def test_cancelling_stops_an_attempt_that_is_under_way(lite):
    lite.add({"c1": 1})
    lite.store.add_user_state("u1", ago(1))
    lite.policy()
    id = request(lite)
    with lite.runner() as (runner, policy):
        runner.observer = lambda *_: erasure.cancel(runner, id)
        (receipt,) = erasure.Eraser(runner, lambda: policy).carry_on_erasures()

    assert (receipt.state, receipt.complete, lite.store.user_states()) == ("cancelled", False, {"u1"})


def test_it_destroys_the_persons_trash_makes_no_copy_and_leaves_what_is_held_or_later(site):
    site.add({"swept": 40, "held": 40, "live": 1})
    site.add({"another's": 40}, owner="u2")
    site.policy("30d", TRASH)
    site.run("sweep")
    hold = site.hold("--context", "held")

    receipt = site.erase("--owner", "u1", status=1)
    assert (receipt["trash_emptied"], left(receipt)) == (1, [("held", "held")])
    site.add({"later": 40})
    site.run("sweep")
    site.run("hold", "release", hold["id"])

    assert carry_on(site) == ["complete"]
    assert {entry["context"] for entry in site.json("trash", "list")} == {"another's", "later"}


def test_what_is_swept_or_restored_while_the_request_waits_is_still_taken(lite):
    lite.add({"restored": 40})
    lite.policy("30d", TRASH)
    lite.run("sweep")
    lite.add({"swept": 50})
    request(lite)
    lite.policy("45d", TRASH)
    lite.run("sweep")
    lite.run("restore", "--tenant", "acme", "--context", "restored", "--yes")

    assert (carry_on(lite), lite.left(), lite.json("trash", "list")) == (["complete"], set(), [])


def test_its_audit_rows_go_by_the_databases_clock(pg, monkeypatch):
    pg.add({"c1": 1})
    monkeypatch.setattr(_database, "system_clock", lambda: ago(400))

    pg.erase("--owner", "u1")

    assert [at > ago(1) for (at,) in sql(pg.url, "SELECT at FROM ebbtide_audit")] == [True, True]


@pytest.mark.parametrize(("how", "state"), [(signal.SIGINT, "cancelled"), (signal.SIGTERM, "pending")])
def test_ctrl_c_cancels_what_is_left_and_being_terminated_does_not(pg, how, state):
    pg.add({"c1": 1})
    pg.store.add_user_state("u1", ago(1))
    with Gate(pg.url, "c1") as gate:
        command = pg.deployment.start("ebbtide_worker", *ERASE)
        gate.reached()
        command.popen.send_signal(how)
    assert command.popen.wait(60) == 1, command.log

    assert (states(pg), pg.left(), pg.store.user_states()) == ([state], set(), {"u1"})


@pytest.mark.slow
def test_a_worker_that_is_killed_in_mid_erasure_is_followed_by_another(tmp_path, pg_url):
    with Deployment(tmp_path, pg_url) as deployment:
        site = Operator(deployment)
        site.add({"c1": 1, "c2": 1, "c3": 1})
        site.add({"another's": 1}, owner="u2")
        site.policy()
        id = request(site)
        with Gate(pg_url, "c2") as gate:
            first = deployment.start()
            gate.reached()
            first.stop(signal.SIGKILL)
        site.add({"later": 0})
        assert (states(site), "c2" in site.left(), carry_on(site)) == (["pending"], True, [])

        # As if its lease had run out.
        sql(pg_url, "UPDATE ebbtide_erasures SET due_at = now()")
        deployment.start()
        wait_until(lambda: status(site, id).state == "complete", "the second worker to finish it")

        assert (site.left(), status(site, id).receipt["swept"]["contexts"]) == ({"another's", "later"}, 3)


def test_a_layout_that_joins_while_the_request_waits_loses_what_was_there_at_the_request(lite):
    lite.add({"c1": 1})
    lite.policy()
    hold = lite.hold("--context", "c1")
    id = lite.erase("--owner", "u1", status=1)["run"]
    chats = STORES["custom"](lite.url).create()
    chats.add("old", ago(9))
    chats.add("new", ago(-1))
    lite.deployment.policy(lite.text() + chats.section())
    lite.run("hold", "release", hold["id"])

    assert (carry_on(lite), status(lite, id).receipt["later"]) == (["complete"], 1)
    assert (lite.left(), chats.contexts()) == (set(), {"new"})


def test_an_attempt_that_dies_after_the_context_has_gone_leaves_none_of_its_ownerless_tasks(lite):
    with Store.open(lite.url, clock=lambda: ago(2)) as store:
        store.tenant("acme").tasks.create("t1", context_id="c1", state="completed")
    lite.policy(finished_tasks="1h", deleted="7d")
    lite.run("janitor")
    with Store.open(lite.url) as store:
        store.tenant("acme").conversations.append("c1", "hello", owner="u1")
    id = request(lite)

    with lite.runner() as (runner, policy):
        delete = runner.delete
        runner.delete = lambda *arguments: delete(*arguments) or sys.exit()
        with pytest.raises(SystemExit):
            erasure.carry_on(runner, erasure.prepare(runner, policy), [id])

    assert (carry_on(lite, minutes_later=1), lite.json("trash", "list")) == (["complete"], [])
