"""`ebbtide run` from its start to its end."""

import time
from datetime import UTC, datetime
from pathlib import Path

import psycopg
import pytest

from tests.service.support import HOURLY, audited, contexts, seed
from tests.support.data import DAY, sql
from tests.support.deployment import Deployment
from tests.support.servers import wait_until
from tests.support.stores import Context, Native

ROOT = str(Path(__file__).parents[2])
on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


@pytest.mark.slow
def test_sigterm_in_a_backlog_exits_0_and_tears_nothing_and_the_next_worker_goes_on(tmp_path, pg_url, redis):
    store, names = Native(pg_url).create(), {f"c{n:03}" for n in range(600)}
    store.add_many(Context(name, datetime.now(UTC) - 40 * DAY) for name in names)
    body = "BEGIN PERFORM pg_sleep(0.2); RETURN NULL; END"
    store.run(
        f"CREATE FUNCTION slow() RETURNS trigger AS '{body}' LANGUAGE plpgsql",
        "CREATE TRIGGER slow AFTER DELETE ON ebbtide_messages EXECUTE FUNCTION slow()",
    )
    with Deployment(tmp_path, pg_url, redis.url) as deployment:
        deployment.policy(HOURLY)
        worker = deployment.start()
        wait_until(lambda: audited(pg_url), "the sweep to begin")
        told = time.monotonic()
        assert worker.stop() == 0
        assert time.monotonic() - told < 10
        # Only an orderly stop logs this; the deadline that backs it up does not.
        assert worker.events("stopped")

        left = contexts(pg_url)
        assert left and left == store.contexts() == names - {*audited(pg_url)}
        assert {len(rows) for rows in store.dump().values()} == {len(left), 2 * len(left)}
        store.run("DROP TRIGGER slow ON ebbtide_messages")
        successor = deployment.start()
        (run,) = wait_until(lambda: successor.events("run_finished"), "the run to be finished")
        assert (run["contexts"], audited(pg_url)) == (len(names), sorted(names))


@pytest.mark.parametrize("url", ["pg"], indirect=True)
@pytest.mark.slow
def test_an_outage_and_a_broken_policy_show_and_pass(deployment, postgres, url):
    name = url.rpartition("/")[2]
    deployment.policy(HOURLY.replace("1h", "1s"))
    worker = deployment.start().ready()

    def shows(**gauges):
        wait_until(lambda: all(worker.metric(f"ebbtide_{n}") == v for n, v in gauges.items()), str(gauges))

    shows(database_up=1, policy_valid=1)
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    postgres.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'")
    assert (worker.get("/readyz")[0], worker.get("/healthz")[0]) == (503, 200)
    shows(database_up=0, policy_valid=1)
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    worker.ready()

    deployment.policy(HOURLY.replace("30d", "30"))
    shows(database_up=1, policy_valid=0)
    seed(url, datetime.now(UTC), "acme", "old")
    wait_until(lambda: any("paused" in each["error"] for each in worker.events("tick_failed")), "a tick")
    assert contexts(url) == {"old"}
    assert ["keep_contexts" in each["error"] for each in worker.events("policy_invalid")] == [True]
    deployment.policy(HOURLY)
    shows(policy_valid=1)
    wait_until(lambda: not contexts(url), "the sweep")
    assert len(worker.events("policy_reloaded")) == 1


@on_sqlite
@pytest.mark.slow
def test_healthz_fails_when_ticks_stop_though_the_broker_is_up(deployment):
    worker = deployment.start("tests.service.impaired", "ticks", PYTHONPATH=ROOT).ready()
    wait_until(lambda: worker.get("/healthz")[0] == 503, "/healthz to fail")
    assert (worker.get("/readyz")[0], worker.metric("ebbtide_last_tick_timestamp_seconds")) == (200, 0)
    assert worker.events("no_policy")


@on_sqlite
@pytest.mark.slow
def test_a_worker_that_is_stopped_as_it_starts_goes_off_the_record(deployment):
    deployment.policy(HOURLY)
    worker = deployment.start()
    wait_until(lambda: worker.events("started"), "the start")

    assert worker.stop() == 0
    assert sql(deployment.url, "SELECT stopped FROM ebbtide_workers") == [(True,)]


@on_sqlite
@pytest.mark.parametrize("part", ["beat", "http"])
@pytest.mark.slow
def test_it_exits_1_when_a_part_dies(deployment, part):
    worker = deployment.start("tests.service.impaired", part, PYTHONPATH=ROOT)
    assert worker.popen.wait(60) == 1
    assert [each["part"] for each in worker.events("part_died")] == [part]


@on_sqlite
@pytest.mark.slow
def test_a_start_that_fails_publishes_nothing_and_may_keep_trying(deployment, url):
    deployment.policy(HOURLY)
    first = deployment.start().ready()
    editions = "SELECT DISTINCT edition FROM ebbtide_workers"
    published = sql(url, editions)
    (deployment.folder / "next.toml").write_text(HOURLY.replace("30d", "60d"))
    clash = {"EBBTIDE_LISTEN": f"127.0.0.1:{first.port}", "EBBTIDE_POLICY": "next.toml"}
    patient = deployment.start("ebbtide_worker", "run", "--keep-trying", **clash)
    plain = deployment.start("celery", "-A", "ebbtide_worker", "worker", **clash)
    assert plain.popen.wait(60) == 2
    for process in plain, patient:
        assert "change EBBTIDE_LISTEN" in wait_until(lambda p=process: p.events("start_failed"))[0]["error"]
    assert sql(url, editions) == published

    first.stop()
    wait_until(lambda: patient.events("started"), "the second try")
    assert sql(url, editions) != published


def test_a_worker_is_not_ready_until_it_has_started(tmp_path, installed_pg_url):
    with Deployment(tmp_path, installed_pg_url) as deployment, psycopg.connect(installed_pg_url) as blocker:
        deployment.policy('[tenants.acme]\nkeep_contexts = "30d"')
        blocker.execute("LOCK TABLE ebbtide_schedules IN EXCLUSIVE MODE")
        worker = deployment.start()
        wait_until(lambda: worker.get("/healthz")[0], "the port to open")
        assert worker.get("/readyz") == (503, "the worker is still starting\n")
        blocker.rollback()
        worker.ready()
