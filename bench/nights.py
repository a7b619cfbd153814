"""An ordinary night: a few contexts of each of many tenants have expired."""

import statistics
import tempfile
from pathlib import Path

from ebbtide_store.db.database import Database
from tests.support.deployment import Deployment
from tests.support.servers import wait_until

from .backlogs import Custom, copy_of, scalar
from .one_sweep import sweep
from .service import running

CONTEXTS = 40_000
ONE_IN = 20
TENANTS = (1, 100, 1000)
ROUNDS = 3
_OTHERS = """SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'"""
_ROWS_READ = """
SELECT seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relid = t.relid)
    FROM pg_stat_user_tables AS t WHERE relname = '{}'"""


def _layouts():
    from .frameworks import Adk, LangGraph

    return LangGraph, Adk, Custom


def _fill(layout, url, contexts, tenants):
    layout.fill(url, contexts, expired_if=f"n % {ONE_IN} = 0", tenants=tenants)
    Database(url).close()


def _policy(layout):
    defaults = 'keep_contexts = "30d"\nsweep_schedule = "every 1h"'
    return f"[defaults]\n{defaults}\n[layouts.{layout.name}]\n{layout.tenancy}"


def _sweep(layout, url, contexts=CONTEXTS):
    run = sweep(url, layout.name, options=layout.tenancy)
    if run.contexts != contexts // ONE_IN:
        raise RuntimeError(f"one context in {ONE_IN} should have gone: {run}")
    return run


def _plan(layout, url):
    with tempfile.TemporaryDirectory() as folder, Deployment(Path(folder), url) as deployment:
        deployment.policy(_policy(layout))
        if (done := deployment.spawn("ebbtide_worker", "plan")).status:
            raise RuntimeError(done.err)


def _serve(layout, url):
    """From the worker's start until all have gone, and its gauges say so."""
    swept = "SELECT count(*) FROM ebbtide_audit WHERE contexts = 1"
    with running(url, _policy(layout)) as worker:
        wait_until(lambda: scalar(url, swept) == CONTEXTS // ONE_IN, "the night's sweeps", 600)
        wait_until(lambda: worker.metric("ebbtide_overdue_contexts") == 0, "the gauges", 600)


def _reads(postgres, original, layout, work):
    """How many times over the work reads the main table of a fresh copy, and what the work returns."""
    rows = scalar(original, f"SELECT count(*) FROM {layout.tables[0]}")
    with copy_of(postgres, original) as url:
        result = work(layout, url)
        # A connection reports its counts as it ends.
        wait_until(lambda: not scalar(url, _OTHERS), "the connections to end")
        return float(scalar(url, _ROWS_READ.format(layout.tables[0]))) / rows, result


def night(postgres, report):
    """40,000 contexts in 1, 100 and 1,000 tenants; one in twenty has expired"""
    for layout in _layouts():
        reads, seconds = {_sweep: [], _plan: [], _serve: []}, []
        for tenants in TENANTS:
            with postgres.database() as url:
                _fill(layout, url, CONTEXTS, tenants)
                sweeps = [_reads(postgres, url, layout, _sweep) for _ in range(ROUNDS)]
                seconds.append(statistics.median(run.seconds for _, run in sweeps))
                reads[_sweep].append(max(count for count, _ in sweeps))
                for work in (_plan, _serve):
                    reads[work].append(_reads(postgres, url, layout, work)[0])
        report.note(f"{layout.name}, a sweep: " + ", ".join(f"{each:.2f} s" for each in seconds))
        report.at_most(f"{layout.name}: most reads by a sweep", max(reads[_sweep]), 6, "")
        report.at_most(f"{layout.name}: most reads by the service", max(reads[_serve]), 12, "")
        report.at_most(f"{layout.name}: most reads by a plan", max(reads[_plan]), 3, "")
        report.at_most(
            f"{layout.name}: time with 1,000 tenants / with one", seconds[-1] / seconds[0], 2, floor=2.5
        )


def growth(postgres, report):
    """A night of 100 tenants, with 40,000 contexts and with ten times as many"""
    for layout in _layouts():
        runs = []
        for contexts in (CONTEXTS, 10 * CONTEXTS):
            with postgres.database() as original:
                _fill(layout, original, contexts, 100)
                rounds = []
                for _ in range(ROUNDS):
                    with copy_of(postgres, original) as url:
                        rounds.append(_sweep(layout, url, contexts))
            runs.append(sorted(rounds)[ROUNDS // 2])
        small, large = runs
        report.at_most(f"{layout.name}: time", large.seconds / small.seconds, 12, floor=15)
        report.at_most(f"{layout.name}: peak memory", large.peak_mib / small.peak_mib, 1.15, floor=1.25)
