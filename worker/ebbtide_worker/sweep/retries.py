"""Units that could not be deleted: recording them, leaving them to their retry, and retrying them."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ebbtide_schedules.brake import review as brake
from ebbtide_schedules.failures import records as stored_failures
from ebbtide_schedules.failures import retrying as failures
from ebbtide_store.db.database import Database
from ebbtide_store.sweep.driver import Run, Target
from ebbtide_store.sweep.model import JOB_OF, Key
from ebbtide_store.sweep.outcomes import Candidate, Progress
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.logs import log

from .result import Result

if TYPE_CHECKING:
    from .runner import Runner

# After these outcomes a unit is still expired and still there.
_UNSETTLED = ("failed", "locked")


def record(bound: BoundPolicy, run: Run, progress: Progress, *, has_failures: bool) -> None:
    """Logs and records new failures, and forgets those of units that have gone or need no longer go."""
    for failure in progress.failures:
        where = {"tenant": progress.tenant, "layout": progress.layout, "context": failure.candidate.name}
        log.error("delete_failed", **where, run=run.id, error=failure.error)
    erasing = run.action == "erase"
    # An erasure reports its failures in its receipt. A retry would judge them by age, and let them be.
    if progress.failures and not erasing:
        failures.record(bound.database, bound.policy.retry, progress)
    if has_failures:
        settled = [each.candidate for each in progress.outcomes if each.result not in _UNSETTLED]
        keys = (unit.key for unit in (progress.deleted if erasing else settled))
        failures.forget(bound.database, [failures.identity(progress.layout, progress.kind, k) for k in keys])


def retry(runner: "Runner", bound: BoundPolicy, rows: Sequence[Any], *, seconds: float = math.inf) -> Result:
    """Tries failed units again, judging each anew. Those not reached in `seconds` come due again."""
    deadline, result = time.monotonic() + seconds, runner.begin(bound, "sweep")
    runner.delete(bound, result, _targets(runner, bound, rows), lambda _: time.monotonic() < deadline)
    return result


def _targets(runner: "Runner", bound: BoundPolicy, rows: Sequence[Any]) -> list[Target]:
    """What to retry. A failure that no window applies to any more is forgotten."""
    groups = defaultdict(list)
    for failure in rows:
        if failure.layout not in bound.stopped:
            groups[failure.tenant, failure.layout, failure.unit].append(failure)
    found = []
    for (tenant, layout, kind), group in groups.items():
        in_force = brake.review(bound.database, bound.policy, bound.layouts, [tenant], "nothing")
        due = {(t.layout, t.bound_unit.unit.kind): t for t in runner.targets(bound, JOB_OF[kind], in_force)}
        if target := due.get((layout, kind)):
            found.append(replace(target, keys=[failure.key for failure in group]))
        else:
            failures.forget(bound.database, [failure.id for failure in group])
    return found


def outstanding(database: Database, tenant: str, operation: str) -> int:
    """How many units wait for a retry or are quarantined. A run that passes them over is no success."""
    return stored_failures.count_of(database, tenant, operation)


def leaving_failures(database: Database, target: Target) -> Target:
    """The target without the units that wait for a retry, or are quarantined."""

    def skip(units: Sequence[Candidate]) -> set[Key]:
        keys = {failures.identity(target.layout, target.bound_unit.unit.kind, u.key): u.key for u in units}
        return {keys[identity] for identity in failures.recorded(database, keys)}

    return replace(target, skip=skip)
