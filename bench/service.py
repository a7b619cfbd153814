"""The real `ebbtide run`, on Redis: what it costs when idle, and whether a backlog starves a small tenant."""

import contextlib
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from ebbtide_store import Store
from tests.support.deployment import Deployment
from tests.support.servers import Redis, wait_until

from .backlogs import Native, execute, scalar

TENANTS = 10_000
# One whole round of the janitor's default schedule.
IDLE_SECONDS = 300
AS_PROMETHEUS_ASKS = {"Accept": "application/openmetrics-text;version=1.0.0", "Accept-Encoding": "gzip"}


@contextlib.contextmanager
def running(url, policy):
    with (
        Redis() as redis,
        tempfile.TemporaryDirectory() as folder,
        Deployment(Path(folder), url, redis.url) as deployment,
    ):
        deployment.policy(policy)
        yield deployment.start(EBBTIDE_LOG_LEVEL="debug").ready()


def _family(process):
    return [process, *process.children(recursive=True)]


def cpu_seconds(process):
    """Children that have ended count too."""
    return sum(sum(each.cpu_times()[:4]) for each in _family(process))


def _scrape(worker):
    """Its time in milliseconds."""
    asked = time.perf_counter()
    status, body = worker.get("/metrics", AS_PROMETHEUS_ASKS)
    if status != 200 or "ebbtide_swept_total" not in body:
        raise RuntimeError(f"a scrape gave {status}: {body[:200]}")
    return (time.perf_counter() - asked) * 1000


def idle(postgres, report):
    """10,000 tenants that choose their windows, with both jobs on and nothing to delete, for five minutes"""
    policy = """
        [defaults]
        keep_contexts = "30d"
        keep_user_state = "180d"
        keep_finished_tasks = "1d"
        sweep_schedule = "every 5m"
        [windows_from]
        table = "organizations"
        tenant = "id"
        keep_contexts = "days"
        unit = "d"
    """
    with postgres.database() as url:
        Store.open(url).close()
        rows = f"now(), now() FROM generate_series(1, {TENANTS}) t, generate_series(1, 2) n"
        execute(
            url,
            f"INSERT INTO ebbtide_contexts SELECT 'tenant' || t, 'c' || n, 'u1', {rows}",
            "INSERT INTO ebbtide_tasks (tenant, id, context_id, owner, state, data, version, created_at, "
            f"updated_at) SELECT 'tenant' || t, 't' || n, 'c' || n, 'u1', 'completed', '{{}}', 1, {rows}",
            "CREATE TABLE organizations (id text PRIMARY KEY, days integer)",
            "INSERT INTO organizations "
            f"SELECT 'tenant' || t, 30 + t % 90 FROM generate_series(1, {TENANTS}) t",
            "VACUUM ANALYZE",
        )
        with running(url, policy) as worker:
            succeeded = "SELECT count(*) FROM ebbtide_schedules WHERE last_success_at > '{}'"
            busy, scrapes = [], []

            def first_runs_over():
                # A scrape is slowest now, while every tenant is due.
                busy.append(_scrape(worker))
                return scalar(url, succeeded.format("epoch")) == 2 * TENANTS

            wait_until(first_runs_over, "the first runs", 300)
            process, server = psutil.Process(worker.popen.pid), psutil.Process(postgres.process.pid)
            since, start = scalar(url, "SELECT now()"), time.monotonic()
            before = [cpu_seconds(process), cpu_seconds(server)]
            memory = []
            while time.monotonic() - start < IDLE_SECONDS + 10:
                time.sleep(15)
                memory.append(sum(each.memory_full_info().pss for each in _family(process)) / 2**20)
                scrapes.append(_scrape(worker))
            seconds = time.monotonic() - start
            ours, theirs = (
                100 * (cpu_seconds(p) - b) / seconds for p, b in zip((process, server), before, strict=True)
            )
            if (runs := scalar(url, succeeded.format(since))) != 2 * TENANTS:
                raise RuntimeError(f"only {runs} runs succeeded while it was watched")
            jobs = len(worker.events("run_finished"))
    report.note(f"PostgreSQL used {theirs:.1f}% of a core")
    medians = [f"{statistics.median(each):.0f} ms" for each in (scrapes, busy)]
    report.note("the median scrape took {} when idle, and {} during the first runs".format(*medians))
    report.at_most("share of a core, scraped every 15 s", ours, 3, "%", floor=5)
    report.at_most("memory (PSS), at its highest", max(memory), 150, " MiB", floor=165)
    report.at_most("Celery jobs", jobs, 0, "")
    report.at_most("slowest /metrics, idle", max(scrapes), 200, " ms")
    report.at_most("slowest /metrics, during the first runs", max(busy), 200, " ms", floor=400)


def fairness(postgres, report):
    """A small tenant falls due while another's 100,000 contexts are being swept"""
    policy = '[defaults]\nkeep_contexts = "30d"\nsweep_schedule = "every 1h"\n'
    with postgres.database() as url:
        Native.fill(url, 100_000, tenant="big", expired_if="true")
        Native.fill(url, 10, tenant="small", expired_if="false")
        with running(url, policy):
            small = "WHERE tenant = 'small' AND operation = 'sweep'"
            ran = f"SELECT count(last_success_at) FROM ebbtide_schedules {small}"
            wait_until(
                lambda: (
                    scalar(url, ran)
                    and scalar(url, "SELECT EXISTS (SELECT FROM ebbtide_audit WHERE contexts = 1)")
                )
            )
            # Just after a tick, which is the worst moment to fall due.
            execute(
                url,
                "UPDATE ebbtide_contexts SET updated_at = now() - interval '60 days' WHERE tenant = 'small'",
                f"UPDATE ebbtide_schedules SET due_at = now() {small}",
            )
            due = time.monotonic()
            left = "SELECT count(*) FROM ebbtide_contexts WHERE tenant = '{}'"
            wait_until(lambda: not scalar(url, left.format("small")), "the small tenant's sweep")
            waited, behind = time.monotonic() - due, scalar(url, left.format("big"))
    if not behind:
        raise RuntimeError("the backlog was gone first, so this shows nothing")
    report.note(f"the backlog still had {behind:,} contexts")
    report.at_most("from due to swept", waited, 15, " s")
