"""The short form of `make chaos`, and proof that each of its checks can fail."""

from datetime import UTC, datetime
from random import Random

import pytest

from chaos.checks import Verdict, about_the_trash
from chaos.faults import FAULTS, SLOW, flush_redis
from chaos.run import run
from chaos.stores import A2aRs, Native
from chaos.traffic import TOKEN, WINDOW, Traffic
from ebbtide_schedules.policy.policy_file import parse
from ebbtide_store.db.database import Database
from ebbtide_worker.sweep.runner import Runner
from tests.support.data import sql

pytestmark = pytest.mark.slow


@pytest.mark.timeout(400)
def test_one_fault_of_each_quick_kind_harms_nothing():
    quick = [kind for kind in FAULTS if kind not in SLOW]
    report = run(len(quick), seed=1, haste=10, kinds=quick, workers=2)
    assert not report.broken, str(report.broken)
    assert len(report.faults) == len(quick)
    assert all(report.figures.values())
    for verdict in report.verdicts.values():
        assert verdict.figures["contexts deleted"] and verdict.figures["  that saved their context"]


def test_without_the_recheck_the_run_reports_lost_writes():
    report = run(1, seed=1, haste=10, recheck=False, kinds=[flush_redis], workers=1)
    assert report.broken.keys() >= {"native: lost writes", "a2a-rs: lost writes"}


@pytest.mark.parametrize("layout", [Native, A2aRs])
def test_each_check_finds_what_it_is_for(pg_url, layout):
    store = layout(pg_url).create()
    traffic = Traffic(store)
    torn, written, twice, miscounted, unrecorded, wrongly = traffic.add(store.tenants[0], ["expired"] * 6)
    traffic.add(store.tenants[0], ["recent", "held", "unfinished"])
    for context in torn, written:
        store.write(context, token := f"{TOKEN}{len(traffic.writes)}", Random(1))
        traffic.writes[token] = context.id
    policy = parse(f'[defaults]\nkeep_contexts = "{WINDOW.days}d"\n{store.section()}', "chaos").policy
    database = Database(pg_url)
    assert Runner(database, "test").run("sweep", lambda: policy).swept.contexts == 4
    database.close()
    assert not any(Verdict(traffic).broken.values())

    def tamper(statement, context):
        sql(pg_url, statement, {"id": context.id, "now": datetime.now(UTC)})

    digests = next(table for table in store.links if table.endswith("digests"))
    tamper(f"DELETE FROM {digests} WHERE context_id = :id AND created_at < :now - interval '1 day'", torn)
    for table in store.links:
        sql(pg_url, f"DELETE FROM {table} t WHERE CAST(t AS text) ~ '{TOKEN}1'")
    tamper("UPDATE ebbtide_audit SET messages = 1 WHERE context = :id", miscounted)
    tamper("DELETE FROM ebbtide_audit WHERE context = :id", unrecorded)
    tamper(
        "INSERT INTO ebbtide_audit SELECT (jsonb_populate_record(a, '{\"batch\": 0}')).* "
        "FROM ebbtide_audit a WHERE context = :id",
        twice,
    )
    tamper(
        "INSERT INTO ebbtide_failures (id, tenant, layout, unit, key, context, error, attempts, failed_at) "
        f"VALUES ('f', 'acme', '{store.kind}', 'context', '[]', :id, 'outage', 1, :now)",
        torn,
    )
    traffic.protected[wrongly.id] = "held"
    traffic.erased.add(written.id)
    tamper(
        "INSERT INTO ebbtide_trash SELECT 0, 0, :now, :now, :now, 'sweep', 'r', 'acme', "
        f"'{store.kind}', 'context', NULL, :id, NULL, '{{}}', NULL, true, false, false, false",
        torn,
    )
    assert about_the_trash(pg_url, [store.tenants[0]]) == {
        "tenants whose trash does not add up": {(store.tenants[0],)},
        "entries without rows, or rows without one": {(0, 0)},
        "entries never destroyed": {(torn.id,)},
    }
    told = enumerate([torn, twice, twice, miscounted, unrecorded])
    events = [("/", id, {"data": {"layout": store.kind, "context": context.id}}) for id, context in told]
    assert Verdict(traffic, events).broken == {
        "torn contexts": {torn.id},
        "lost writes": {f"{TOKEN}1"},
        "unexpired or held, and gone": {wrongly.id},
        "expired, and still there": {written.id},
        "erased, and still there": {written.id},
        "both in its tables and in the trash": {torn.id},
        "gone for good, with no event": {wrongly.id},
        "not gone for good, with an event": {torn.id},
        "with events of several ids": {twice.id},
        "without exactly one true audit row": {twice.id, miscounted.id, unrecorded.id},
        "charged an attempt or quarantined": {torn.id},
    }
