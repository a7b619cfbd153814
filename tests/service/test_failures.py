"""A failure stays with its context."""

from datetime import timedelta
from unittest.mock import patch

import pytest

from ebbtide_schedules import failures
from ebbtide_schedules.policy.model import Retry
from ebbtide_schedules.timetable import LEASE, SOON
from ebbtide_store import StoreUnavailable
from ebbtide_store.holds import records as holds
from ebbtide_store.sweep import shortlists
from ebbtide_worker.sweep import retries
from tests.service.support import CONTENT, HOURLY, allow_deleting, audited, contexts, parts, refuse_deleting
from tests.support.data import NOW, engine, sql

POLICY = HOURLY + '[retry]\nattempts = 3\nfirst_delay = "1m"\n'
MINUTE = timedelta(minutes=1)
on_postgres = pytest.mark.parametrize("url", ["pg"], indirect=True)


@pytest.fixture
def failed_once(replica, seed, url):
    seed("acme", "a", "bad", "c")
    refuse_deleting(url, "bad")
    worker = replica(POLICY)
    worker.turn()
    return worker


def use_up_attempts(worker, clock):
    while retry_at := worker.failures()["bad"]["retry_at"]:
        clock.now = retry_at
        worker.turn()


def test_a_failed_context_stays_whole_and_the_others_go(failed_once, url):
    assert (contexts(url), parts(url, "bad"), audited(url)) == ({"bad"}, (1, 2), ["a", "c"])
    failure = failed_once.failures()["bad"]
    assert (failure["state"], failure["attempts"]) == ("retrying", 1)
    assert CONTENT not in failure["error"]
    assert failed_once.row("acme").last_error == "1 could not be deleted"
    assert failed_once.row("acme").last_success_at is None
    assert failed_once.series("failures_total")["acme"] == 1
    assert failed_once.series("swept_total", "kind") == {"contexts": 2, "tasks": 2, "messages": 4}


def test_retries_back_off_on_their_own_clock_across_restarts_and_end_in_quarantine(
    failed_once, replica, clock, url
):
    for attempts, wait in (1, MINUTE), (2, 2 * MINUTE):
        restarted = replica(POLICY)
        failure = restarted.failures()["bad"]
        assert failure["attempts"] == attempts
        assert wait <= failure["retry_at"] - clock.now <= 1.2 * wait
        clock.now = failure["retry_at"] - timedelta(seconds=1)
        assert restarted.turn() == []
        clock.advance(seconds=1)
        assert restarted.turn() == ["(retry)"]
    restarted.scrape()
    assert restarted.series("failed_contexts", "state") == {"retrying": 0, "quarantined": 1}
    assert parts(url, "bad") == (1, 2)


def test_a_retry_deletes_it_once_the_fault_is_gone(failed_once, clock, url):
    allow_deleting(url)
    clock.now += 2 * MINUTE
    assert failed_once.turn() == ["(retry)"]
    assert (contexts(url), audited(url), failed_once.failures()) == (set(), ["a", "bad", "c"], {})
    assert failed_once.series("swept_total", kind="contexts") == {"acme": 3}


def test_a_quarantined_context_blocks_no_other_and_waits_to_be_retried(failed_once, seed, clock, url):
    worker = failed_once
    use_up_attempts(worker, clock)
    allow_deleting(url)
    seed("acme", "before", "later")
    clock.advance(days=1)
    assert worker.turn() == ["acme"]
    assert (contexts(url), worker.failures()["bad"]["state"]) == ({"bad"}, "quarantined")

    ready = worker.runner.prepare(worker.watcher.current(), deleting=True)
    assert retries.retry(worker.runner, ready, failures.revive(worker.database)).swept.contexts == 1
    assert (contexts(url), worker.failures()) == (set(), {})


def test_a_quarantined_context_that_someone_else_deletes_is_forgotten(failed_once, clock, url):
    use_up_attempts(failed_once, clock)
    allow_deleting(url)
    for table in ("tasks", "messages", "contexts"):
        sql(url, f"DELETE FROM ebbtide_{table}")
    clock.now += MINUTE
    failed_once.turn()
    assert failed_once.failures() == {}


@pytest.mark.parametrize("since", ["written", "held", "window lengthened"])
def test_a_retry_checks_everything_again(failed_once, store, clock, url, since):
    allow_deleting(url)
    if since == "written":
        store.tenant("acme").conversations.append("bad", {})
    elif since == "held":
        holds.add(failed_once.database, "acme", context="bad", reason="a case", actor="test")
    else:
        failed_once.path.write_text(POLICY.replace("30d", "60d"))
    clock.now += 2 * MINUTE
    assert failed_once.turn() == ["(retry)"]
    assert (contexts(url), failed_once.failures()) == ({"bad"}, {})


def test_a_lost_retry_job_costs_no_attempt_and_a_duplicate_costs_one(failed_once, clock):
    worker = failed_once
    clock.now += 2 * MINUTE
    assert worker.tick() == ["(retry)"]
    clock.now += LEASE
    assert worker.tick() == ["(retry)", "(retry)"]
    worker.queue.extend(list(worker.queue))
    worker.drain()
    assert worker.failures()["bad"]["attempts"] == 2


def test_many_failures_put_one_retry_job_in_the_queue_at_a_time(replica, seed, clock, url, monkeypatch):
    monkeypatch.setattr(failures, "_MOST_PER_JOB", 1)
    seed("acme", "bad1", "bad2", "bad3")
    refuse_deleting(url, "bad_")
    worker = replica(POLICY)
    worker.turn()
    allow_deleting(url)
    clock.now += 2 * MINUTE
    assert worker.tick() == worker.tick() == ["(retry)"]
    worker.drain()
    assert contexts(url) == set()


def test_a_search_that_fails_is_recorded_and_stops_no_other_operation(replica, seed, clock, url):
    def narrow(database, targets, now, real=shortlists.narrow):
        if any(target.bound_unit.unit.kind == "context" for target in targets):
            raise StoreUnavailable("the scan timed out")
        return real(database, targets, now)

    seed("acme", "old")
    worker = replica(HOURLY + 'keep_finished_tasks = "1h"')
    with patch.object(shortlists, "narrow", narrow):
        worker.turn()
    assert parts(url, "old") == (0, 2)
    assert (worker.row("acme").last_error, worker.row("acme").last_success_at) == ("the scan timed out", None)
    assert worker.series("failures_total", operation="sweep") == {"*": 1}
    clock.now += SOON
    worker.turn()
    assert contexts(url) == set()


def test_a_retry_job_is_bounded_and_leaves_the_rest_their_attempts(replica, seed, url, tiny_slices):
    seed("acme", "bad1")
    seed("globex", "bad2")
    refuse_deleting(url, "bad_")
    worker = replica(POLICY)
    worker.turn()
    ready = worker.runner.prepare(worker.watcher.current(), deleting=True)
    retries.retry(worker.runner, ready, failures.listed(worker.database), seconds=0)
    assert sorted(failure["attempts"] for failure in worker.failures().values()) == [1, 2]


def test_no_run_is_a_success_while_a_context_cannot_be_deleted(replica, seed, clock, url):
    seed("acme", "bad1")
    refuse_deleting(url, "bad_")
    worker = replica(HOURLY + 'keep_finished_tasks = "90d"')
    for _ in range(3):
        worker.turn()
        clock.advance(hours=2)

    assert (worker.row("acme").last_success_at, worker.row("acme").last_error) == (
        None,
        "1 could not be deleted",
    )
    assert worker.row("acme", "janitor").last_success_at


def test_backoff_doubles_with_jitter_up_to_its_limit():
    retry = Retry(attempts=1000, first_delay="30s", max_delay="1h")
    for attempts, seconds in (1, 30), (2, 60), (3, 120), (8, 3600), (999, 3600):
        waits = {failures.backoff(retry, attempts).total_seconds() for _ in range(20)}
        assert seconds <= min(waits) < max(waits) <= 1.2 * seconds
    assert failures.backoff(retry, 1000) is None


@on_postgres
@pytest.mark.parametrize("fast_path", ["true", "false"])
def test_a_connection_lost_in_a_batch_is_one_failure_and_costs_no_attempt(
    replica, seed, clock, url, fast_path
):
    seed("acme", "a", "cut", "z")
    body = "BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(5); END"
    sql(url, f"CREATE FUNCTION cut() RETURNS trigger AS $$ {body} $$ LANGUAGE plpgsql")
    when = "BEFORE DELETE ON ebbtide_contexts FOR EACH ROW WHEN (OLD.id = 'cut')"
    sql(url, f"CREATE TRIGGER refuse {when} EXECUTE FUNCTION cut()")
    worker = replica(f"fast_path = {fast_path}\n{HOURLY}[retry]\nattempts = 1")
    worker.turn()
    assert (contexts(url), parts(url, "cut"), worker.failures()) == ({"cut", "z"}, (1, 2), {})
    assert worker.series("failures_total")["acme"] == 1
    assert worker.series("swept_total", kind="contexts") == {"acme": 1}
    assert (worker.row("acme").last_success_at, worker.row("acme").due_at) == (None, NOW + SOON)

    allow_deleting(url)
    clock.now += SOON
    worker.turn()
    assert audited(url) == ["a", "cut", "z"]
    assert worker.series("swept_total", kind="contexts") == {"acme": 3}


@on_postgres
def test_an_outage_is_counted_and_costs_no_attempt(failed_once, seed, postgres, clock, url):
    worker, name = failed_once, url.rpartition("/")[2]
    seed("acme", "next")
    clock.advance(hours=1)
    assert worker.tick() == ["(retry)", "acme"]
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    postgres.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'")
    while worker.queue:
        with pytest.raises(StoreUnavailable):
            worker.do(worker.queue.popleft())
    assert worker.series("failures_total") == {"acme": 2, "*": 1}

    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    assert worker.failures()["bad"]["attempts"] == 1
    allow_deleting(url)
    clock.now += LEASE
    worker.turn()
    assert (contexts(url), worker.failures()) == (set(), {})


@on_postgres
def test_a_locked_context_is_no_failure_and_does_not_wait_for_the_next_run(replica, seed, clock, url):
    seed("acme", "free", "locked")
    worker = replica()
    with engine(url).begin() as writer:
        writer.exec_driver_sql("SELECT FROM ebbtide_contexts WHERE id = 'locked' FOR UPDATE")
        worker.turn()
    assert (contexts(url), worker.failures(), worker.row("acme").last_error) == ({"locked"}, {}, None)
    clock.now += SOON
    worker.turn()
    assert contexts(url) == set()
