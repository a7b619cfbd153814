"""One database, one policy, read when a job runs."""

from unittest.mock import patch

import pytest

from ebbtide_schedules.policy.policy_file import PolicyInvalid
from ebbtide_schedules.timetable import LEASE
from ebbtide_store import StoreUnavailable
from ebbtide_store.sweep import listing as candidates
from ebbtide_worker.bound_policy import ClockAhead
from tests.service.support import HOURLY, contexts

LONGER = HOURLY.replace("30d", "60d")
BROKEN = HOURLY.replace("keep_contexts", "keep_context")


def test_in_a_rolling_deploy_the_old_replica_deletes_by_the_new_file(replica, seed, url):
    seed("acme", "40 days")
    seed("acme", "70 days", days=70)
    old = replica(HOURLY)
    assert old.tick() == ["acme"]
    replica(LONGER)
    old.drain()
    old.runner.run("sweep", old.watcher.current)
    assert contexts(url) == {"40 days"}


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_run_under_way_follows_a_new_policy(replica, seed, url, tiny_slices, by_hand):
    seed("acme", "a1", "a2", "a3")
    worker = replica()
    worker.runner.observer = lambda *_: worker.path.write_text(LONGER)
    if by_hand:
        worker.runner.run("sweep", worker.watcher.current)
    else:
        worker.turn()
    assert contexts(url) == {"a2", "a3"}


def test_a_run_by_hand_lists_each_page_once(replica, seed, url, tiny_slices, monkeypatch):
    seed("acme", "a1", "a2", "a3")
    listed, page = [], candidates.page

    def noted(*given, **named):
        found = page(*given, **named)
        listed.extend(unit.name for unit in found.units)
        return found

    monkeypatch.setattr(candidates, "page", noted)
    worker = replica()
    assert worker.runner.run("sweep", worker.watcher.current).ok
    assert (listed, contexts(url)) == (["a1", "a2", "a3"], set())


@pytest.mark.parametrize("fault", ["misspelt", "removed"])
def test_a_broken_file_pauses_every_replica_until_it_is_mended(replica, seed, clock, url, fault):
    seed("acme", "old")
    one, other = replica(), replica()
    other.tick()
    if fault == "misspelt":
        one.path.write_text(BROKEN)
    else:
        one.path.unlink()
    for paused in one.tick, other.tick, other.drain, lambda: other.runner.run("sweep", other.watcher.current):
        with pytest.raises(PolicyInvalid, match=r"paused until the policy is mended.*replica0\.toml"):
            paused()
    assert contexts(url) == {"old"}
    assert other.series("failures_total") == {"*": 0}

    one.path.write_text(HOURLY)
    one.watcher.check()
    clock.now += LEASE
    other.turn()
    assert contexts(url) == set()
    assert [error is None for error in one.changes] == [False, True]


def test_a_new_replica_lifts_the_pause_for_all_but_the_broken_one(replica, seed, url):
    seed("acme", "old")
    broken = replica()
    broken.path.write_text(BROKEN)
    broken.watcher.check()
    assert replica().turn() == ["acme"]
    with pytest.raises(PolicyInvalid):
        broken.tick()


def test_a_file_broken_and_mended_during_an_outage_leaves_no_pause(replica, seed):
    seed("acme", "old")
    worker = replica()
    worker.path.write_text(BROKEN)
    with (
        patch.object(worker.database, "write", side_effect=StoreUnavailable),
        pytest.raises(StoreUnavailable),
    ):
        worker.watcher.check()
    worker.path.write_text(HOURLY)
    assert worker.turn() == ["acme"]


def test_a_clock_far_ahead_of_the_database_deletes_nothing(replica, seed, clock, url):
    seed("acme", "old")
    worker = replica()
    clock.advance(days=365 * 200)
    with pytest.raises(ClockAhead):
        worker.turn()
    assert contexts(url) == {"old"}
    assert worker.series("failures_total") == {"*": 1}
