"""Replicas, leases and slices."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from ebbtide_schedules import timetable
from ebbtide_schedules.timetable import LEASE, MOST_QUEUED, Claim
from tests.service.support import audited, contexts
from tests.support.data import sql

ALMOST = LEASE - timedelta(seconds=1)


def test_replicas_that_tick_together_do_each_run_once(replica, seed, url):
    tenants = [f"t{n:02}" for n in range(12)]
    for tenant in tenants:
        seed(tenant, tenant)
    workers, together = [replica() for _ in range(3)], threading.Barrier(3)

    def turn(worker):
        together.wait()
        worker.scheduler.tick()
        jobs = []
        while worker.queue:
            jobs.append(worker.queue[0][1]["tenant"])
            worker.do(worker.queue.popleft())
        return jobs

    with ThreadPoolExecutor(3) as pool:
        done = [tenant for jobs in pool.map(turn, workers) for tenant in jobs]
    assert sorted(done) == audited(url) == tenants


def test_a_job_delivered_twice_runs_once(replica, seed, url, tiny_slices):
    seed("acme", "a1", "a2", "a3")
    one, other = replica(), replica()
    one.tick()
    job = one.queue.popleft()
    one.runner.observer = lambda *_: other.do(job)
    one.do(job)
    other.do(job)
    assert contexts(url) == {"a2", "a3"}


def test_a_lost_job_is_sent_again_and_its_late_copy_does_nothing(replica, seed, clock, url):
    seed("acme", "old")
    one, other = replica(), replica()
    assert one.tick() == ["acme"]
    clock.now += ALMOST
    assert other.tick() == []
    clock.advance(seconds=1)
    assert other.tick() == ["acme"]
    one.drain()
    assert contexts(url) == {"old"}
    other.drain()
    assert contexts(url) == set()


def test_a_dead_workers_run_is_taken_over_where_it_was(replica, seed, clock, url, tiny_slices):
    seed("acme", "a1", "a2", "a3")
    dead, other = replica(), replica()
    dead.tick()
    dead.do(dead.queue.popleft())
    claim = Claim(**dead.queue.popleft()[1])
    assert timetable.start(dead.database, claim)
    assert other.turn() == []
    clock.now += LEASE
    assert other.tick() == ["acme"]

    # Were it only slow, it could no longer end the run.
    timetable.finish(dead.database, dead.watcher.current(), [claim])
    assert other.row("acme").last_success_at is None
    other.drain()
    assert audited(url) == ["a1", "a2", "a3"]
    assert len(sql(url, "SELECT DISTINCT run FROM ebbtide_audit WHERE contexts > 0")) == 1
    assert other.row("acme").last_success_at == clock.now


def test_a_slow_worker_renews_its_own_lease_and_no_other(replica, seed, clock):
    seed("slow", "s")
    seed("lost", "l")
    one, other = replica(), replica()
    one.tick()

    def take_long(*_):
        for _ in range(2):
            clock.now += ALMOST
            one.scheduler.renew_leases()
            other.tick()

    one.runner.observer = take_long
    one.do(next(job for job in one.queue if job[1]["tenant"] == "slow"))
    assert other.tick() == ["lost"]


def test_a_small_tenant_gets_past_a_backlog(replica, seed, clock, url, tiny_slices):
    seed("big", *(f"b{n}" for n in range(6)))
    worker = replica()
    worker.tick()
    worker.do(worker.queue.popleft())
    seed("small", "s")
    clock.advance(seconds=5)
    worker.tick()
    while "s" in contexts(url):
        worker.do(worker.queue.popleft())
    assert len(contexts(url)) >= 4
    worker.drain()
    assert contexts(url) == set()


def test_the_queue_stays_short_and_backlogs_take_turns(replica, seed, clock, url, tiny_slices):
    tenants = [f"t{n:02}" for n in range(MOST_QUEUED + 2)]
    for tenant in tenants:
        seed(tenant, f"{tenant}-1", f"{tenant}-2")
    worker = replica()
    worker.tick()
    for _ in tenants:
        assert len(worker.queue) == MOST_QUEUED
        clock.advance(seconds=1)
        worker.do(worker.queue.popleft())
    assert contexts(url) == {f"{tenant}-2" for tenant in tenants}


def test_a_worker_told_to_stop_hands_its_run_over_at_once(replica, seed, url):
    seed("acme", "old")
    leaving, other = replica(), replica()
    leaving.tick()
    leaving.runner.stopping.set()
    leaving.drain()
    assert other.turn() == ["acme"]
    assert contexts(url) == set()
    assert other.row("acme").last_success_at
