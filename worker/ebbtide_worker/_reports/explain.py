"""Why one context is still there, when it will go, or when it went."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from ebbtide_schedules.interface import PolicyFile, brake, failures
from ebbtide_store.engine import (
    EARLIEST,
    SCAN_SECONDS,
    Candidate,
    Layout,
    audit,
    candidates,
    cutoff,
    pauses,
    spell,
)

from .._runs.bound_policy import BoundPolicy

_MOST_SHOWN = 100


def explain(bound: BoundPolicy, file: PolicyFile, tenant: str, context: str, now: datetime) -> dict[str, Any]:
    database = bound.database
    in_force = brake.review(database, bound.policy, bound.layouts, [tenant], "nothing")
    window = in_force.windows[tenant]["keep_contexts"]
    found = [
        _describe(bound, layout, unit, window, in_force.unlabelled["keep_contexts"], now)
        for layout, unit in islice(_named(bound, tenant, context), _MOST_SHOWN)
    ]
    history = audit.read(database, tenant=tenant, context=context)
    deletions = list(islice((row for row in history if row["contexts"]), _MOST_SHOWN))
    return {
        "tenant": tenant,
        "context": context,
        "status": found[0]["status"] if found else "deleted" if deletions else "unknown",
        "window": spell(window),
        "policy_line": file.line(tenant, "keep_contexts"),
        "braked": next((str(cut) for cut in in_force.braked if cut.window == "keep_contexts"), None),
        "paused": pauses.is_paused(database, tenant),
        "stopped": {name: str(error) for name, error in bound.stopped.items()},
        "found": found,
        "deleted": deletions,
    }


def _named(bound: BoundPolicy, tenant: str, context: str) -> Iterator[tuple[Layout, Candidate]]:
    for layout in bound.layouts:
        if rules := layout.rules.get("context"):
            yield from (
                (layout, u) for u in candidates.in_scope(bound.database, rules, tenant, {"context": context})
            )


def _describe(
    bound: BoundPolicy,
    layout: Layout,
    unit: Candidate,
    window: timedelta | None,
    unlabelled: timedelta | None,
    now: datetime,
) -> dict[str, Any]:
    rules = layout.rules["context"]
    with bound.database.read(SCAN_SECONDS) as connection:
        limits = candidates.Limits(
            "expiry", now, *(cutoff(now, w) if w else EARLIEST for w in (window, unlabelled))
        )
        judged = candidates.examine(connection, rules, unit.key, limits) or unit
        blocking = candidates.blocking_tasks(connection, rules, unit.key)
        holds = candidates.holds_on(connection, rules, unit.key, now)
    failure_id = failures.identity(layout.name, "context", unit.key)
    failure = next(iter(failures.listed(bound.database, id=failure_id)), None)
    return {
        "layout": layout.name,
        "owner": unit.owner,
        "status": judged.verdict if window else "forever",
        "last_write": unit.last_write,
        "expires": unit.last_write + window if unit.last_write and window else None,
        "size": vars(unit.size),
        "blocking_tasks": [{"task": task, "state": state} for task, state in blocking],
        "holds": holds,
        "failure": failure and failures.describe(failure),
    }
