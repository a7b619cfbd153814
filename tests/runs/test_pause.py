from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from ebbtide_store import Retention, RetentionPolicy, Store
from tests.support.data import DAY, sql
from tests.support.operator import Gate, ago
from tests.support.servers import wait_until


def test_a_pause_binds_sweep_janitor_and_library_for_that_tenant_and_not_erasure(lite):
    lite.add({"a1": 40, "a2": 40})
    lite.add({"g": 40}, tenant="globex")
    lite.policy("30d", finished_tasks="1h")
    lite.run("pause", "--tenant", "acme", "--reason", "incident 4")
    assert "A sweep now, once resumed, would delete 3 contexts" in lite.run("plan").out

    assert lite.json("janitor")["swept"]["tasks"] == 1
    assert lite.json("sweep")["paused"] == ["acme"]
    with Store.open(lite.url) as store:
        assert Retention(store).sweep(RetentionPolicy(DAY), ago(0)).contexts == 0
    lite.erase("--context", "a1")

    assert lite.left() == {"a2"}
    assert any(line.endswith("because: incident 4") for line in lite.status()["attention"])
    lite.run("resume", "--tenant", "acme")
    lite.run("sweep")
    assert lite.left() == set()


def test_a_tenants_pause_and_everyones_are_lifted_apart(lite):
    lite.add({"a": 40})
    lite.add({"g": 40}, tenant="globex")
    lite.policy("30d")
    assert [lite.json("pause")["changed"] for _ in range(2)] == [True, False]
    assert "all tenants are paused together" in lite.run("resume", "--tenant", "acme", status=2).err
    lite.run("pause", "--tenant", "acme")
    assert "All tenants paused since" in lite.run("status").out

    assert lite.json("resume")["still_paused"] == ["acme"]
    lite.run("sweep")
    assert lite.left() == {"a"}


def test_pausing_a_misspelt_tenant_warns(lite):
    lite.add({"a": 40})
    assert "did you mean 'acme'?" in lite.run("pause", "--tenant", "acmee").err
    lite.run("pause", "--tenant", "", status=2)


@pytest.mark.parametrize("fast_path", ["true", "false"])
def test_a_run_in_progress_ends_with_the_batch_in_hand(pg, fast_path):
    pg.add({"c1": 40, "c2": 40, "c3": 40})
    pg.policy("30d", top=f"fast_path = {fast_path}")
    with pg.runner() as (runner, policy), ThreadPoolExecutor() as pool, Gate(pg.url, "c1") as gate:
        run = pool.submit(runner.run, "sweep", lambda: policy)
        gate.reached()
        pg.run("pause")
        # The promise is a second: a batch that old takes no other context.
        sql(pg.url, "SELECT pg_sleep(0.5)")
        gate.open()
        assert run.result().paused == ["acme"]
    assert pg.left() == {"c2", "c3"}


@pytest.mark.slow
def test_a_pause_stops_two_replicas_and_outlasts_their_restart(pg, redis):
    deployment, tenants = pg.deployment, ["acme", *(f"t{n}" for n in range(5))]
    deployment.environment["EBBTIDE_BROKER_URL"] = redis.url
    for tenant in tenants:
        pg.add({f"{tenant}-{n}": 40 for n in range(150)}, tenant=tenant, messages=1)
    pg.policy("30d", 'sweep_schedule = "every 1s"\n[pacing]\ncontexts_per_second = 12')

    def swept(since, what="tenant, batch"):
        query = f"SELECT DISTINCT {what} FROM ebbtide_audit WHERE action = 'sweep' AND at > :since"
        return sql(pg.url, query, {"since": since})

    replicas = [deployment.start(EBBTIDE_ACTOR=name) for name in "ab"]
    wait_until(lambda: len(swept(ago(1), "actor")) == 2, "both replicas to delete")
    pg.run("pause")
    paused_at = datetime.now(UTC)
    wait_until(
        lambda: not sql(pg.url, "SELECT 1 FROM ebbtide_schedules WHERE lease IS NOT NULL"), "jobs to end"
    )
    left = pg.left()
    # A job that had just been admitted may still start that one batch.
    assert len(swept(paused_at)) == len(swept(paused_at, "tenant"))

    for replica in replicas:
        replica.popen.terminate()
    assert [replica.popen.wait(60) for replica in replicas] == [0, 0]
    restarted = deployment.start().ready()
    wait_until(lambda: restarted.metric("ebbtide_last_tick_timestamp_seconds"), "a tick")
    assert restarted.metric("ebbtide_paused_since_timestamp_seconds", tenant="*")
    pg.run("pause", "--tenant", "acme")
    assert pg.left() == left

    resumed_at = datetime.now(UTC)
    pg.run("resume")
    wait_until(lambda: len(swept(resumed_at, "tenant")) >= 2, "deleting to go on")
    assert {id for id in left if id.startswith("acme")} <= pg.left() < left
