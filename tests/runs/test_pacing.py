"""Pacing, and the read-only commands, against a real standby."""

import contextlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import psutil
import pytest

from ebbtide_store.sweep.pacing import Pacing
from tests.support.data import sql
from tests.support.deployment import Deployment
from tests.support.operator import Operator
from tests.support.servers import Postgres, wait_until

LAG = '[pacing]\nmax_replica_lag = "100ms"'


@pytest.fixture(scope="module")
def pair():
    """A primary of its own, since its standby would pace every other test on a shared one."""
    with Postgres() as primary, Postgres(standby_of=primary) as standby:
        wait_until(lambda: sql(primary.url(), "SELECT 1 FROM pg_stat_replication WHERE state = 'streaming'"))
        yield primary, standby


@pytest.fixture
def replicated(pair, tmp_path):
    with pair[0].database() as url, Deployment(tmp_path, url) as deployment:
        site = Operator(deployment)
        site.add({"old": 40, "new": 1})
        caught_up(*pair)
        yield site


def caught_up(primary, standby):
    [(position,)] = sql(primary.url(), "SELECT CAST(pg_current_wal_flush_lsn() AS text)")
    wait_until(lambda: sql(standby.url(), f"SELECT 1 WHERE pg_last_wal_replay_lsn() >= '{position}'"))


@contextlib.contextmanager
def replay_paused(standby):
    standby.execute("SELECT pg_wal_replay_pause()")
    wait_until(lambda: sql(standby.url(), "SELECT 1 WHERE pg_get_wal_replay_pause_state() = 'paused'"))
    try:
        yield
    finally:
        standby.execute("SELECT pg_wal_replay_resume()")


@contextlib.contextmanager
def not_answering(standby):
    receiver = psutil.Process(sql(standby.url(), "SELECT pid FROM pg_stat_wal_receiver")[0][0])
    receiver.suspend()
    try:
        yield
    finally:
        receiver.resume()


@pytest.mark.parametrize("lagging", [replay_paused, not_answering])
def test_a_sweep_waits_aloud_for_a_lagging_standby_and_erasure_does_not(replicated, pair, lagging):
    site = replicated
    site.policy("30d", LAG)
    with site.runner() as (runner, policy), ThreadPoolExecutor() as pool:
        rounds = []
        runner.observer = lambda *batch: rounds.append(batch)
        with lagging(pair[1]):
            site.add({"to erase": 1})
            wait_until(lambda: site.json("status")["pacing"]["waiting"], "status to show the lag", 20)
            run = pool.submit(runner.run, "sweep", lambda: policy)
            wait_until(lambda: len(rounds) >= 2, "the sweep to ask twice")
            site.erase("--context", "to erase")
            assert site.left() == {"old", "new"}
        assert run.result().ok
    assert site.left() == {"new"}


def test_the_wait_is_logged(replicated, pair, caplog):
    replicated.policy("30d", LAG)
    with replicated.runner() as (runner, policy), replay_paused(pair[1]):
        replicated.add({"another": 1})
        wait_until(lambda: Pacing(**vars(policy.pacing)).replicas_behind(runner.database))
    assert "lags by more than 0.1s" in caplog.text


def test_a_role_that_cannot_see_the_lag_deletes_nothing_and_says_why(replicated, pair):
    site = replicated
    site.policy("30d", LAG)
    sql(site.url, "CREATE ROLE sweeper LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO sweeper")
    site.deployment.environment["EBBTIDE_DATABASE_URL"] = site.url.replace("postgres@", "sweeper@")

    assert "GRANT pg_monitor" in site.json("sweep", status=1)["error"]
    assert site.left() == {"old", "new"}

    sql(site.url, "GRANT pg_monitor TO sweeper")
    site.run("sweep")
    assert site.left() == {"new"}


def test_the_commands_that_look_work_on_a_standby_and_the_others_decline(replicated, pair):
    site, (primary, standby) = replicated, pair
    site.policy("30d", LAG)
    site.hold("--context", "new")
    on_primary = site.json("plan", "--now", "2999-01-01")
    caught_up(primary, standby)
    site.deployment.environment["EBBTIDE_DATABASE_URL"] = standby.url(site.url.rpartition("/")[2])

    assert site.json("plan", "--now", "2999-01-01") == on_primary
    assert site.json("explain", "old", "--tenant", "acme")["status"] == "expired"
    assert (site.status()["overdue"], len(site.json("audit")), len(site.json("hold", "list"))) == (1, 1, 1)
    for command in ("pause", "hold add --tenant acme --reason r", "erase --tenant acme --owner u1 --yes"):
        assert "primary" in site.run(*command.split(), status=1).err


def test_the_rate_holds_for_all_runs_together(pg):
    """A slow machine only widens the gaps, so this cannot fail by load."""
    rate, tenants = 40, ["acme", "globex"]
    for tenant in tenants:
        pg.add({f"{tenant}{n}": 40 for n in range(15)}, tenant=tenant, messages=1)
    pg.policy("30d", f"[pacing]\ncontexts_per_second = {rate}")

    def sweep(tenant):
        with pg.runner() as (runner, policy):
            return runner.run("sweep", lambda: policy, tenant=tenant)

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(sweep, tenants))

    batches = Counter((row["at"], row["tenant"]) for row in pg.json("audit", "--action", "sweep"))
    began, deleted = min(result.run.now for result in results), 0
    for (at, _), size in sorted(batches.items()):
        assert size <= rate / 4
        # One batch from each run may be under way.
        assert deleted - rate / 4 <= rate * (datetime.fromisoformat(at) - began).total_seconds()
        deleted += size
    assert (deleted, pg.left()) == (30, set())


def test_what_one_replica_is_granted_another_must_wait_for(site):
    site.policy()
    pacing = Pacing(contexts_per_second=0.001)
    with site.runner() as (one, _), site.runner() as (other, _):
        assert pacing.admit(one.database, 100) == (1, 0)
        assert pacing.admit(other.database, 100)[0] == 0
