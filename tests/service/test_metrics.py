"""What a scrape shows."""

import re
from pathlib import Path

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from ebbtide_store.holds import records as holds
from ebbtide_store.sweep import pauses
from ebbtide_worker.service.gauges import _GAUGES
from ebbtide_worker.service.health import STUCK_SECONDS, Health
from ebbtide_worker.service.metrics import Metrics
from ebbtide_worker.service.throttle import Throttle
from tests.service.support import HOURLY, NIGHTLY
from tests.support.data import DAY, NOW
from tests.support.stores import STORES

KINDS = ("contexts", "tasks", "messages", "digests", "state_keys")


def test_counters_start_at_zero_and_gauges_follow_the_sweep(replica, seed, clock):
    seed("acme", "a1", "a2", days=33)
    seed("acme", "held", days=50)
    seed("acme", "working", days=50, state="working")
    seed("acme", "recent", days=1)
    worker = replica(NIGHTLY)
    holds.add(worker.database, "acme", context="held", reason="a case", actor="test")
    worker.turn()
    worker.scrape()
    assert worker.series("swept_total", "kind", operation="sweep", layout="native") == dict.fromkeys(KINDS, 0)
    assert worker.series("failures_total", operation="sweep") == {"acme": 0, "*": 0}
    assert worker.series("overdue_contexts") == {"acme": 2}
    assert worker.series("overdue_seconds") == {"acme": 3 * DAY.total_seconds()}
    assert worker.series("blocked_contexts", "reason") == {"unfinished": 1, "undated": 0, "held": 1}
    assert worker.series("last_success_timestamp_seconds", "operation") == {"janitor": NOW.timestamp()}

    clock.advance(hours=15)
    worker.turn()
    assert worker.series("swept_total", "kind") == dict(zip(KINDS, (2, 2, 4, 0, 0), strict=True))
    other = replica(NIGHTLY)
    other.scrape()
    assert other.series("swept_total") == other.series("overdue_contexts") == {"acme": 0}
    assert other.series("last_success_timestamp_seconds", operation="sweep") == {
        "acme": clock.now.timestamp()
    }
    assert other.series("success_due_timestamp_seconds", operation="sweep") == {
        "acme": (clock.now + 2 * DAY).timestamp()
    }


def test_tenants_past_the_cap_fold_into_their_sum_or_their_worst(replica, seed, clock):
    for tenant, days in {"a": 31, "b": 32, "c": 35, "named": 33}.items():
        seed(tenant, tenant, days=days)
    worker = replica(NIGHTLY + "[tenants.named]", most_labels=2)
    worker.turn()
    worker.scrape()
    day = DAY.total_seconds()
    assert worker.series("overdue_contexts") == {"named": 1, "a": 1, "__other__": 2}
    assert worker.series("overdue_seconds") == {"named": 3 * day, "a": day, "__other__": 5 * day}

    pauses.pause(worker.database, "b", actor="test")
    clock.advance(hours=15)
    worker.turn()
    worker.scrape()
    assert worker.series("swept_total", kind="contexts") == {"named": 1, "a": 1, "__other__": 1}
    last = worker.series("last_success_timestamp_seconds", operation="janitor")
    assert last == {"named": clock.now.timestamp(), "a": clock.now.timestamp(), "__other__": NOW.timestamp()}


def test_a_tenants_name_stays_text_and_cannot_pass_for_everyone(replica, seed):
    odd = 'a "b"\\\n} 1 ø'
    for tenant in (odd, "*"):
        seed(tenant, "old")
    worker = replica(HOURLY)
    pauses.pause(worker.database, "*", actor="test")
    worker.turn()
    worker.scrape()
    assert worker.series("paused_since_timestamp_seconds") == {"__other__": NOW.timestamp()}
    families = text_string_to_metric_families(generate_latest(worker.metrics.registry).decode())
    swept = next(family for family in families if family.name == "ebbtide_swept")
    assert {sample.labels["tenant"] for sample in swept.samples if sample.value} == {odd}

    pauses.pause(worker.database, None, actor="test")
    worker.scrape()
    assert worker.series("paused_since_timestamp_seconds").keys() == {"__other__", "*"}


def test_the_page_lists_exactly_the_metrics_that_exist():
    counted = {
        family.name + "_total" * (family.type == "counter")
        for family in Metrics(1).registry.collect()
        if family.name.startswith("ebbtide_")
    }
    page = (Path(__file__).parents[2] / "docs/metrics.md").read_text()
    assert set(re.findall(r"^\| `(ebbtide_\w+)`", page, re.MULTILINE)) == counted | {
        f"ebbtide_{n}" for n in _GAUGES
    }


def test_health_fails_only_when_ticks_stop_while_the_broker_is_up():
    health = Health(last_tick=1000)
    health.saw_broker(1000, up=True)
    assert health.problem(1000 + STUCK_SECONDS) is None
    assert "no tick for" in health.problem(1001 + STUCK_SECONDS)
    health.saw_broker(2000, up=False)
    assert health.problem(3000) is None
    health.saw_broker(3000, up=True)
    health.saw_broker(3005, up=True)
    assert health.problem(3000 + STUCK_SECONDS) is None
    assert health.problem(3001 + STUCK_SECONDS)


def test_costly_background_work_is_done_less_often():
    now = [0]
    throttle = Throttle(2, lambda: now[0])

    def gap_after(*costs, hurried=False):
        for cost in costs:
            with throttle.turn():
                now[0] += cost
        if hurried:
            throttle.hurry()
        ended = now[0]
        while not throttle.due:
            now[0] += 1
        return now[0] - ended

    assert [gap_after(0, 1), gap_after(1), gap_after(1, hurried=True), gap_after(60, 60)] == [2, 400, 20, 900]


def test_work_that_is_put_off_waits_for_a_lull_but_not_for_ever():
    now = [0]
    throttle = Throttle(1, lambda: now[0])

    def gap(busy_for):
        with throttle.turn():
            ended = now[0]
        while not throttle.due:
            now[0] += 1
            if now[0] - ended <= busy_for:
                throttle.put_off()
        return now[0] - ended

    assert [gap(0), gap(30), gap(1000)] == [1, 32, 120]


def test_gauges_show_unlabelled_contexts_unusable_windows_the_trash_and_files_that_differ(
    replica, url, clock
):
    chats = STORES["custom"](url).create()
    for id, tenant in {"old": "acme", "nobody's": "", "junk": "globex"}.items():
        chats.add(id, NOW - 40 * DAY, tenant=tenant)
    chats.run("CREATE TABLE plans (org text, days integer)", "INSERT INTO plans VALUES ('globex', 0)")
    chosen = '[windows_from]\ntable = "plans"\ntenant = "org"\nkeep_contexts = "days"\nunit = "d"\n'
    worker = replica(f'{HOURLY}keep_deleted = "1d"\n{chosen}{chats.section()}')

    def gauge(name):
        return worker.metrics.registry.get_sample_value(f"ebbtide_{name}")

    worker.turn()
    clock.advance(days=3)
    worker.watcher.check()
    worker.scrape()
    assert worker.series("unlabelled_contexts", "layout") == {"custom": 1}
    assert worker.series("window_unusable") == {"acme": 0, "default": 0, "globex": 1}
    assert (gauge("trash_entries"), gauge("trash_overdue_seconds")) == (1, 2 * DAY.total_seconds())
    assert gauge("policy_files_differ") == 0
    replica(NIGHTLY)
    worker.scrape()
    assert gauge("policy_files_differ") == 1
