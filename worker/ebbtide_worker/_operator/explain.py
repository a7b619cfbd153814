"""Why one context is still there, when it will go, or when it went."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from ebbtide_schedules import _brake, _failures
from ebbtide_schedules._policy_file import PolicyFile
from ebbtide_store._books import audit, pauses
from ebbtide_store._database import SCAN_SECONDS
from ebbtide_store._engine import listing
from ebbtide_store._engine.report import Candidate
from ebbtide_store._layouts.binding import Layout
from ebbtide_store._time import EARLIEST, cutoff, spell

from .._ready import Ready

_MOST_SHOWN = 100


def explain(ready: Ready, file: PolicyFile, tenant: str, context: str, now: datetime) -> dict[str, Any]:
    database = ready.database
    in_force = _brake.review(database, ready.policy, ready.layouts, [tenant], "nothing")
    window = in_force.windows[tenant]["keep_contexts"]
    found = [
        _describe(ready, layout, unit, window, now)
        for layout, unit in islice(_named(ready, tenant, context), _MOST_SHOWN)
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
        "stopped": {name: str(error) for name, error in ready.stopped.items()},
        "found": found,
        "deleted": deletions,
    }


def _named(ready: Ready, tenant: str, context: str) -> Iterator[tuple[Layout, Candidate]]:
    for layout in ready.layouts:
        if rules := layout.rules.get("context"):
            yield from (
                (layout, u) for u in listing.in_scope(ready.database, rules, tenant, {"context": context})
            )


def _describe(
    ready: Ready, layout: Layout, unit: Candidate, window: timedelta | None, now: datetime
) -> dict[str, Any]:
    rules = layout.rules["context"]
    with ready.database.read(SCAN_SECONDS) as connection:
        limit = cutoff(now, window) if window else EARLIEST
        judged = listing.examine(connection, rules, unit.key, cutoff=limit, holds_at=now) or unit
        blocking = listing.blocking_tasks(connection, rules, unit.key)
        holds = listing.holds_on(connection, rules, unit.key, now)
    failure_id = _failures.identity(layout.name, "context", unit.key)
    failure = next(iter(_failures.listed(ready.database, id=failure_id)), None)
    return {
        "layout": layout.name,
        "owner": unit.owner,
        "status": judged.verdict if window else "forever",
        "last_write": unit.last_write,
        "expires": unit.last_write + window if unit.last_write and window else None,
        "size": vars(unit.size),
        "blocking_tasks": [{"task": task, "state": state} for task, state in blocking],
        "holds": holds,
        "failure": failure and _failures.describe(failure),
    }
