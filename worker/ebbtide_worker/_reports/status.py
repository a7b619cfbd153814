"""Everything about every tenant, with those that need attention first."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from ebbtide_schedules.interface import brake, failures, timetable
from ebbtide_store import ReadOnlyStore
from ebbtide_store.engine import (
    BLOCKED_REASONS,
    SCAN_SECONDS,
    WINDOWS_OF,
    Pacing,
    candidates,
    cutoff,
    discovery,
    holds,
    pauses,
    spell,
)

from .._runs.bound_policy import BoundPolicy
from .backlog import Backlog, backlogs

# A run this far past its time means that no worker is taking it.
_LATE = timedelta(minutes=5)
# A hold is meant, and needs no attention.
_STUCK = ("undated", "unfinished")
_MOST_NAMED = 10


def status(bound: BoundPolicy, now: datetime, only: str | None, *, scheduled: bool) -> dict[str, Any]:
    """`scheduled` is whether a worker has ever run here. Without one, no run is due, and none is late."""
    database, policy = bound.database, bound.policy
    runs = defaultdict[str, dict[str, Any]](dict)
    for row in timetable.everything(database):
        runs[row.tenant][row.operation] = row
    known = bound.tenants()
    seen = known | brake.enrolled(database)
    tenants = [only] if only else sorted({*known, *runs, *policy.tenants})
    backlog_of = backlogs(bound, tenants, now)
    failed = {row.tenant: row for row in failures.counts(database)}
    held = Counter(hold.tenant for hold in holds.in_force(database))
    paused = pauses.in_force(database)
    approved = defaultdict[str, list[dict[str, Any]]](list)
    for cut in brake.approvals(database, only):
        approved[cut.tenant].append(cut.as_json())
    report: list[dict[str, Any]] = []
    for tenant in tenants:
        backlog, rules = backlog_of.get(tenant) or Backlog(), policy.of(tenant)
        in_force = rules.windows | {cut.window: cut.applied for cut in backlog.braked}
        entry: dict[str, Any] = {
            "tenant": tenant,
            "has_data": tenant in known,
            "policy": {name: spell(window) for name, window in rules.windows.items()},
            "in_force": {name: spell(window) for name, window in in_force.items()},
            **{op: _runs(runs[tenant].get(op), str(rules.cadence(op)), scheduled) for op in WINDOWS_OF},
            "overdue": backlog.overdue,
            "overdue_seconds": round(backlog.overdue_seconds),
            "blocked": {reason: backlog.blocked[reason] for reason in BLOCKED_REASONS},
            "failures": {s: getattr(failed.get(tenant), s, 0) for s in ("retrying", "quarantined")},
            "braked": [cut.as_json() for cut in backlog.braked],
            "approved_ahead": approved[tenant],
            "holds": held[tenant],
            "paused": pauses.stops(paused, tenant),
        }
        entry["attention"] = [f"braked: {cut}; see `ebbtide approve`" for cut in backlog.braked]
        entry["attention"] += _attention(entry, now, paused.get(tenant), rules.cadence("sweep").longest_gap())
        # Where a layout is stopped, its tenants cannot be seen.
        if tenant not in seen and (only or tenant in policy.tenants) and not bound.stopped:
            entry["attention"].append("never seen: the store has had no data of this tenant; check the name")
        if only:
            stuck = sum(backlog.blocked[reason] for reason in _STUCK)
            found = _stuck(bound, tenant, in_force["keep_contexts"], now)
            entry["some_blocked"] = list(islice(found, min(stuck, _MOST_NAMED)))
        report.append(entry)
    report.sort(key=_urgency, reverse=True)
    return {
        "now": now,
        "database": database.name,
        "layouts": [layout.name for layout in bound.layouts],
        "stopped": {name: str(error) for name, error in bound.stopped.items()},
        "not_named": [options.kind for options in discovery.unnamed(database, policy.layouts.values())],
        "pauses": [row._asdict() | {"tenant": row.tenant or None} for row in paused.values()],
        "pacing": _pacing(bound),
        "tenants": report,
    }


def _stuck(
    bound: BoundPolicy, tenant: str, window: timedelta | None, now: datetime
) -> Iterator[dict[str, str]]:
    """The blocked contexts by name, which is what `explain` needs."""
    for layout in bound.layouts:
        rules, after = layout.rules.get("context"), None
        while rules and window:
            with bound.database.read(SCAN_SECONDS) as connection:
                limit = cutoff(now, window)
                limits = candidates.Limits("expiry", now, limit)
                found, after = candidates.page(connection, rules, tenant, limits, after=after)
            for unit in (unit for unit in found if unit.verdict in _STUCK):
                yield {"layout": layout.name, "context": unit.name, "reason": unit.verdict}
            if after is None:
                break


def _urgency(entry: dict[str, Any]) -> tuple[Any, ...]:
    failures = entry["failures"]
    # A tenant with no data is in no danger, and a policy can name hundreds.
    troubles = bool(entry["attention"]), entry["has_data"], len(entry["attention"])
    return bool(entry["braked"]), failures["quarantined"], failures["retrying"], troubles, entry["overdue"]


def _pacing(bound: BoundPolicy) -> dict[str, Any]:
    pacing = Pacing(**vars(bound.policy.pacing))
    try:
        lag = pacing.replica_lag(bound.database)
        waiting = lag and f"a replica lags by {lag.total_seconds():,.1f}s"
    except ReadOnlyStore as hidden:
        waiting = str(hidden)
    return {
        "contexts_per_second": pacing.contexts_per_second,
        "max_replica_lag": pacing.max_replica_lag and spell(pacing.max_replica_lag),
        "waiting": waiting,
    }


def _runs(row: Any, schedule: str, scheduled: bool) -> dict[str, Any]:
    return {
        "schedule": schedule,
        "last_run": row and row.last_run_at,
        "last_success": row and row.last_success_at,
        "last_error": row and row.last_error,
        "next_run": row.due_at if row and scheduled else None,
    }


def _attention(entry: dict[str, Any], now: datetime, pause: Any, between_sweeps: timedelta) -> Iterator[str]:
    """Each is a short label, a colon, and the detail."""
    for state, count in entry["failures"].items():
        if count:
            yield f"{count:,} {state}: see `ebbtide failures list`"
    for operation in WINDOWS_OF:
        error, due = entry[operation]["last_error"], entry[operation]["next_run"]
        if error and not error.startswith("braked") and not any(entry["failures"].values()):
            yield f"{operation} failed: {error}"
        if due and now - due > _LATE and not entry["paused"]:
            yield f"{operation} late: no worker has taken it"
    if pause:
        yield f"paused: by {pause.actor}" + f", because: {pause.reason}" * bool(pause.reason)
    if entry["overdue_seconds"] > 2 * between_sweeps.total_seconds():
        yield "long overdue: the oldest context expired more than two sweeps ago"
    for reason in _STUCK:
        if count := entry["blocked"][reason]:
            yield f"{count:,} {reason}: past the window, and no sweep can delete them; see `ebbtide explain`"
