"""Where a layout's space is, so that an operator can choose the window that frees it."""

from datetime import timedelta

from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.sweep import counts
from ebbtide_store.sweep.model import UNLABELLED
from ebbtide_store.times import cutoff, format_duration
from ebbtide_worker.reports import sizes
from ebbtide_worker.wording import counted, format_bytes

from .report import Report

_IDLE_AGES = [timedelta(days=days) for days in (30, 90, 365)]
_MOST_TABLES_NAMED = 3


def check(report: Report, database: Database, layout: Layout) -> None:
    tables = sizes.of_tables(database, layout)
    if tables:
        report.sizes[layout.name] = tables
        largest = [f"{name} {format_bytes(size)}" for name, size in tables.items()][:_MOST_TABLES_NAMED]
        rest = ", ..." if len(tables) > _MOST_TABLES_NAMED else ""
        total = format_bytes(sum(tables.values()))
        report.add("ok", "space", f"takes {total}: {', '.join(largest)}{rest}", layout.name)
    if idle := _idle_bytes(database, layout):
        amounts = ", ".join(f"over {format_duration(age)} {format_bytes(size)}" for age, size in idle.items())
        report.add("ok", "space", f"in contexts idle for {amounts}", layout.name)
    if "history" in layout.units:
        _check_history(report, database, layout)


def _check_history(report: Report, database: Database, layout: Layout) -> None:
    """How much is superseded checkpoints, which is the most that any `keep_history` could free."""
    now = database.now()
    everything = counts.Moment(now, dict.fromkeys([*layout.tenants(database), UNLABELLED], now))
    with database.read(SCAN_SECONDS) as connection:
        groups = counts.of_history(connection, layout.units["history"], [everything])
    if old := [group for group in groups if group.verdicts[0] in ("expired", "held")]:
        size, checkpoints = sum(group.bytes for group in old), sum(group.units for group in old)
        message = f"{format_bytes(size)} is history, in {counted(checkpoints, 'superseded checkpoint')}"
        report.add("ok", "space", f"{message}: keep_history removes those", layout.name)
    if unknown := sum(group.units for group in groups if group.verdicts[0] == "unknown_format"):
        message = f"threads with {counted(unknown, 'checkpoint')} are in a format that is not understood"
        report.add("warning", "history", f"{message}: keep_history leaves those threads alone", layout.name)


def _idle_bytes(database: Database, layout: Layout) -> dict[timedelta, int]:
    """For each age that any context has passed, an estimate of the space that those contexts take."""
    if "context" not in layout.units:
        return {}
    edges = [cutoff(database.now(), age) for age in _IDLE_AGES]
    with database.read(SCAN_SECONDS) as connection:
        groups = counts.groups(connection, layout.units["context"], [], edges, weighed=True)
    idle = {
        age: sum(group.bytes for group in groups if group.band is not None and group.band > band)
        for band, age in enumerate(_IDLE_AGES)
    }
    return {age: size for age, size in idle.items() if size}
