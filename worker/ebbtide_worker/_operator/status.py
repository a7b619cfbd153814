"""Everything about every tenant, with those that need attention first."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from ebbtide_schedules import _due, _failures
from ebbtide_store._books import holds, pauses
from ebbtide_store._engine.model import WINDOWS_OF
from ebbtide_store._layouts import discovery
from ebbtide_store._time import spell

from .._ready import Ready
from .._survey import BLOCKED_REASONS, Backlog, backlogs

# A run this far past its time means that no worker is taking it.
_LATE = timedelta(minutes=5)


def status(ready: Ready, now: datetime, only: str | None = None) -> dict[str, Any]:
    database, policy = ready.database, ready.policy
    runs = defaultdict[str, dict[str, Any]](dict)
    for row in _due.everything(database):
        runs[row.tenant][row.operation] = row
    known = ready.tenants()
    tenants = [only] if only else sorted({*known, *runs, *policy.tenants})
    backlog_of = backlogs(ready, tenants, now)
    failures = {row.tenant: row for row in _failures.counts(database)}
    held = Counter(hold.tenant for hold in holds.in_force(database))
    paused = pauses.in_force(database)
    report: list[dict[str, Any]] = []
    for tenant in tenants:
        backlog, rules = backlog_of.get(tenant) or Backlog(), policy.of(tenant)
        entry = {
            "tenant": tenant,
            "has_data": tenant in known,
            "policy": {name: spell(window) for name, window in rules.windows.items()},
            **{op: _runs(runs[tenant].get(op), str(rules.cadence(op))) for op in WINDOWS_OF},
            "overdue": backlog.overdue,
            "overdue_seconds": round(backlog.overdue_seconds),
            "blocked": {reason: backlog.blocked[reason] for reason in BLOCKED_REASONS},
            "failures": {s: getattr(failures.get(tenant), s, 0) for s in ("retrying", "quarantined")},
            "braked": [cut.as_json() for cut in backlog.braked],
            "holds": held[tenant],
            "paused": pauses.stops(paused, tenant),
        }
        late = backlog.overdue_seconds > 2 * rules.cadence("sweep").longest_gap().total_seconds()
        entry["attention"] = [*map(str, backlog.braked), *_attention(entry, now, tenant in paused, late)]
        report.append(entry)
    report.sort(key=lambda entry: (not entry["braked"], -len(entry["attention"]), -entry["overdue"]))
    return {
        "now": now,
        "database": database.name,
        "layouts": [layout.name for layout in ready.layouts],
        "stopped": {name: str(error) for name, error in ready.stopped.items()},
        "not_named": [options.kind for options in discovery.unnamed(database, policy.layouts.values())],
        "pauses": [row._asdict() | {"tenant": row.tenant or None} for row in paused.values()],
        "tenants": report,
    }


def _runs(row: Any, schedule: str) -> dict[str, Any]:
    columns = {
        "last_run": "last_run_at",
        "last_success": "last_success_at",
        "last_error": "last_error",
        "next_run": "due_at",
    }
    return {"schedule": schedule} | {name: getattr(row, column, None) for name, column in columns.items()}


def _attention(entry: dict[str, Any], now: datetime, paused: bool, long_overdue: bool) -> Iterator[str]:
    yield from (f"{count} {state}" for state, count in entry["failures"].items() if count)
    for operation in WINDOWS_OF:
        error, due = entry[operation]["last_error"], entry[operation]["next_run"]
        if error and not error.startswith("braked") and not any(entry["failures"].values()):
            yield f"last {operation}: {error}"
        if due and now - due > _LATE and not entry["paused"]:
            yield f"{operation} is late"
    if paused:
        yield "paused"
    if long_overdue:
        yield "long overdue"
    if entry["blocked"]["undated"]:
        yield f"{entry['blocked']['undated']} undated"
