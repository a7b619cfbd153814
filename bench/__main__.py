"""Measures ebbtide against its goals and floors, on a durable PostgreSQL server of its own. Linux only."""

import argparse
import os
import statistics
import sys
import timeit
from functools import partial
from pathlib import Path

from tests.support.servers import Postgres

from . import console, contents, costs, history, nights, releases, service, sqlite, sweeps, task_store, undo
from .backlogs import connect
from .report import Report

_PARTS = (
    nights.night,
    nights.growth,
    costs.full_night,
    costs.many_holds,
    costs.many_choices,
    costs.many_tables,
    costs.erasures,
    costs.idle_with_held_work,
    sweeps.rates,
    sweeps.frameworks,
    releases.releases,
    sweeps.scale,
    undo.undo,
    contents.redaction,
    contents.files,
    history.history,
    sweeps.writer,
    sqlite.sqlite_writer,
    service.idle,
    service.fairness,
    console.console,
    task_store.tasks,
)
PARTS = {part.__name__: part for part in _PARTS}


def _machine(postgres):
    """With the time of a commit, on which every ratio to a loop of transactions depends."""
    with postgres.database() as url, connect(url) as connection:
        connection.execute("CREATE TABLE commits ()")
        commit = partial(connection.execute, "INSERT INTO commits DEFAULT VALUES")
        seconds = statistics.median(timeit.repeat(commit, number=1, repeat=1000))
        version = connection.info.server_version // 10_000
    software = f"Python {sys.version.split()[0]}, PostgreSQL {version}"
    return f"{os.cpu_count()} cores, {software}; a commit takes {seconds * 1000:.2f} ms"


def main():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="where to draw the rates")
    arguments = parser.parse_args()
    report = Report()
    with Postgres(durable=True) as postgres:
        print(_machine(postgres))
        for name in arguments.only:
            print(f"{name}: {PARTS[name].__doc__}", flush=True)
            PARTS[name](postgres, report)
    if arguments.chart and report.rates:
        arguments.chart.write_text(report.chart())
    print(f"Goals not yet met: {'; '.join(report.unmet) or 'none'}.")
    print(f"Worse than their floor: {'; '.join(report.worse) or 'none'}.")
    return bool(report.worse)


sys.exit(main())
