"""The audit shows that retention ran, and keeps what proves an erasure or a hold."""

from datetime import timedelta

from ebbtide_store import audit
from ebbtide_store.holds import records as holds
from ebbtide_store.sweep import pauses
from ebbtide_worker.erasure import erasure
from tests.service.support import HOURLY, refuse_deleting


def ran(worker, **only):
    rows = audit.read(worker.database, action="ran", **only)
    return sorted((row["at"].day, row["tenant"] or "", row["reason"]) for row in rows)


def test_each_day_has_one_row_for_the_ordinary_tenants_and_one_for_each_that_differs(
    replica, seed, clock, url
):
    for tenant in "a", "b", "bank", "paused":
        seed(tenant, f"new-{tenant}", days=1)
    seed("broken", "bad")
    refuse_deleting(url, "bad")
    policy = HOURLY + '[tenants.bank]\nkeep_contexts = "900d"\n'
    first, second = replica(policy), replica(policy)
    pauses.pause(first.database, "paused", actor="test")

    for hours in 0, 2, 2, 24:
        clock.advance(hours=hours)
        first.turn()
        first, second = second, first

    ordinary = "sweep finished: keep_contexts = 30d"
    each_day = [
        ("", ordinary),
        ("bank", "sweep finished: keep_contexts = 900d"),
        ("broken", "sweep did not finish: keep_contexts = 30d"),
        ("paused", "sweep was paused"),
    ]
    assert ran(first) == [(day, *row) for day in (1, 2) for row in each_day]
    assert ran(first, tenant="a") == [(1, "", ordinary), (2, "", ordinary)]
    assert {reason for _, _, reason in ran(first, tenant="paused")} == {"sweep was paused"}


def test_a_run_by_hand_for_one_tenant_speaks_for_no_other_and_a_dry_run_for_none(lite):
    for tenant in "acme", "globex":
        lite.add({tenant: 1}, tenant=tenant)
    lite.policy("30d")

    lite.run("sweep", "--dry-run")
    lite.run("sweep", "--tenant", "acme")

    assert [row["tenant"] for row in lite.json("audit", "--action", "ran")] == ["acme"]
    assert lite.json("audit", "--action", "ran", "--tenant", "globex") == []


def test_evidence_outlives_keep_audit_by_years_and_a_holds_record_outlives_the_hold(replica, seed, clock):
    clock.now -= timedelta(days=3000)
    seed("acme", "swept", days=3100)
    seed("acme", "erased", owner="u2")
    worker = replica('keep_audit = "10d"\n' + HOURLY)
    bound = erasure.prepare(worker.runner, worker.watcher.current())
    erasure.erase(worker.runner, bound, erasure.Scope("acme", "u2"), None)
    holds.add(worker.database, "globex", reason="a case", actor="test")
    worker.turn()
    until = clock.now + timedelta(seconds=1)

    def actions_after(days):
        clock.advance(days=days)
        worker.turn()
        return {row["action"] for row in audit.read(worker.database, until=until)}

    evidence = {"erase", "erasure", "hold", "publish", "ran"}
    assert actions_after(9) == evidence | {"sweep"}
    assert actions_after(2) == actions_after(2500) == evidence
    assert actions_after(100) == {"hold"}


def test_audit_takes_the_name_of_every_action(lite):
    for action in "restore", "empty_trash", "ran", "recover", "window":
        assert lite.json("audit", "--action", action) == []
