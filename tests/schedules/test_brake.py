from datetime import timedelta

import pytest

from ebbtide_worker.bound_policy import ClockAhead
from tests.support.data import sql
from tests.support.operator import EACH_LAYOUT, ago

TEN = {f"c{n}": n for n in range(1, 11)}


@pytest.fixture
def running(lite):
    """Contexts idle for 1 to 10 days, under a window of 90 that has been applied."""
    lite.add(TEN)
    lite.policy("90d")
    lite.run("sweep")
    return lite


def cuts(result):
    return [(cut["tenant"], cut["applied"], cut["wanted"]) for cut in result["braked"]]


@pytest.mark.parametrize(("url", "kind"), EACH_LAYOUT, indirect=["url"])
def test_a_cut_of_over_a_fifth_is_braked_and_one_of_exactly_a_fifth_is_not(site):
    site.add(TEN)
    site.policy("90d")
    site.run("janitor")

    site.policy("7.5d")
    assert site.json("sweep", status=1)["braked"][0]["share"] == 0.3
    assert site.left() == set(TEN)

    site.policy("8.5d")
    site.run("sweep")
    assert site.left() == set(TEN) - {"c9", "c10"}


def test_the_share_can_be_set_and_raising_it_lets_a_waiting_cut_through(running):
    running.policy("9.5d", '[brake]\nmax_share = "5%"')
    running.run("sweep", status=1)
    running.policy("9.5d", '[brake]\nmax_share = "10%"')
    running.run("sweep")
    assert running.left() == set(TEN) - {"c10"}


def test_the_first_policy_to_set_a_window_is_not_braked_even_after_runs_without_one(lite):
    lite.add(TEN)
    lite.policy()
    lite.run("sweep")
    lite.policy("1.5d")
    lite.run("sweep")
    assert lite.left() == {"c1"}


def test_a_cut_from_forever_is_braked_even_for_a_tenant_that_no_run_has_named(lite):
    lite.add(TEN)
    lite.add({"g": 1}, tenant="globex")
    lite.policy(more='[tenants.globex]\nkeep_contexts = "30d"')
    lite.run("sweep", "--tenant", "globex")

    lite.policy("1.5d")

    assert cuts(lite.json("sweep", status=1)) == [("acme", "forever", "1d12h")]
    assert lite.left() == {*TEN, "g"}


@pytest.mark.parametrize("section", ["", '[tenants.globex]\nkeep_contexts = "90d"'])
def test_a_section_that_vanishes_is_a_cut(lite, section):
    lite.add(TEN)
    lite.policy("2d", '[tenants.acme]\nkeep_contexts = "90d"')
    lite.run("sweep")
    lite.policy("2d", section)
    assert cuts(lite.json("sweep", status=1)) == [("acme", "90d", "2d")]
    assert lite.left() == set(TEN)


def test_a_new_tenant_is_not_braked_and_is_swept_beside_one_that_is(running):
    running.add({"g": 10}, tenant="globex")
    running.policy("2d")
    assert cuts(running.json("sweep", status=1)) == [("acme", "90d", "2d")]
    assert running.left() == set(TEN)


def test_each_window_has_its_own_brake(running):
    running.store.add_user_state("u1", ago(10))
    running.policy("9.5d", user_state="2d", finished_tasks="1h")

    assert [cut["window"] for cut in running.json("sweep", status=1)["braked"]] == ["keep_user_state"]
    assert [cut["window"] for cut in running.json("janitor", status=1)["braked"]] == ["keep_finished_tasks"]

    assert (running.left(), running.store.user_states()) == (set(TEN) - {"c10"}, {"u1"})
    assert sql(running.url, "SELECT count(*) FROM ebbtide_tasks") == [(9,)]


def test_a_lengthened_window_is_what_the_next_cut_is_measured_from(running):
    running.policy("forever")
    running.run("sweep")
    running.policy("2d")
    assert cuts(running.json("sweep", status=1)) == [("acme", "forever", "2d")]


def test_neither_a_past_now_nor_a_hold_makes_a_cut_look_small(running):
    hold = running.hold()
    running.policy("2d")
    running.run("sweep", "--now", "2020-01-01", status=1)
    running.run("hold", "release", hold["id"])
    running.run("sweep", status=1)
    assert running.left() == set(TEN)


def test_it_stays_on_when_new_data_dilutes_the_share_and_comes_off_when_the_file_is_restored(running):
    running.policy("7.5d")
    running.run("sweep", status=1)
    running.add({f"new{n}": 0 for n in range(20)})
    running.run("sweep", status=1)

    running.policy("90d")
    running.run("sweep")
    assert running.left() > set(TEN)
    assert running.status()["attention"] == []


def test_plan_dry_run_explain_and_status_go_by_the_window_in_force(running):
    running.policy("2d")

    assert running.json("plan")["swept"] == running.json("sweep", "--dry-run", status=1)["swept"]
    assert running.json("plan")["swept"]["contexts"] == 0
    explained = running.json("explain", "c10", "--tenant", "acme")
    assert (explained["status"], explained["window"]) == ("recent", "90d")
    status = running.status()
    assert (status["policy"]["keep_contexts"], status["in_force"]["keep_contexts"]) == ("2d", "90d")
    assert status["overdue"] == 0


def test_approve_asks_and_can_be_for_one_tenant(running):
    running.add({"g": 10}, tenant="globex")
    running.run("sweep")
    running.policy("1.5d")

    assert running.json("approve", status=1)["approved"] is False
    done = running.run("approve", "--tenant", "globex", stdin="y\n")

    assert done.out.splitlines() == [
        "globex: keep_contexts cut from 90d to 1d12h, newly expiring 100%",
        "Approved. What this expires goes at the next run under this policy.",
    ]
    assert cuts(running.json("sweep", status=1)) == [("acme", "90d", "1d12h")]
    assert running.left() == set(TEN)


def test_an_approval_ahead_of_a_deploy_outlasts_runs_and_is_for_that_window_only(running):
    running.publish()
    running.run("approve", "--yes", "--policy", running.other_file("5.5d"))
    running.run("sweep")
    assert [cut["wanted"] for cut in running.status()["approved_ahead"]] == ["5d12h"]
    for unapproved in ("5d", "6d"):
        running.policy(unapproved)
        running.run("sweep", status=1)

    # A run by hand with the new file, then the workers again with the old one.
    running.policy("5.5d")
    running.run("janitor")
    running.policy("90d")
    running.run("sweep")
    assert running.left() == set(TEN)

    running.policy("5.5d")
    running.publish()
    running.run("sweep")
    assert running.left() == {"c1", "c2", "c3", "c4", "c5"}


def test_an_approval_is_used_once(running):
    running.policy("2d")
    running.run("approve", "--yes")
    running.run("janitor")
    running.policy("90d")
    running.run("janitor")
    running.policy("2d")
    running.run("sweep", status=1)


def test_approving_another_file_withdraws_what_it_does_not_ask_for(running):
    running.run("approve", "--yes", "--policy", running.other_file("2d"))
    assert "withdraws the earlier approval" in running.run("approve").out
    running.policy("2d")
    running.run("sweep", status=1)
    assert running.json("audit", "--action", "approve")[0]["reason"].startswith("withdrawn: ")


def test_approve_needs_a_file_and_never_takes_the_published_one(running):
    running.policy("2d")
    running.publish()
    running.deployment.policy_path.unlink()
    assert "cannot read the policy file" in running.run("approve", "--yes", status=2).err


@pytest.mark.parametrize(("minutes", "left"), [(4.9, set()), (5.9, {"c1"})])
def test_a_clock_over_five_minutes_ahead_of_the_databases_deletes_nothing(pg, minutes, left):
    pg.add({"c1": 40})
    pg.policy("30d")
    with pg.runner(clock=lambda: ago(0) + timedelta(minutes=minutes)) as (runner, policy):
        if left:
            with pytest.raises(ClockAhead, match="ahead of the database's"):
                runner.run("sweep", lambda: policy)
        else:
            runner.run("sweep", lambda: policy)
    assert pg.left() == left
