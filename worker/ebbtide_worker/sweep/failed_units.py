"""Records the units that a run could not delete, and leaves them to their retry."""

from collections.abc import Sequence
from dataclasses import replace

from ebbtide_schedules import failures
from ebbtide_store.db.database import Database
from ebbtide_store.sweep.driver import Run, Target
from ebbtide_store.sweep.model import Key
from ebbtide_store.sweep.outcomes import Candidate, Progress
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.logs import log

# After these outcomes a unit is still expired and still there.
_UNSETTLED = ("failed", "locked")


def record(bound: BoundPolicy, run: Run, progress: Progress, *, has_failures: bool) -> None:
    """Logs and records new failures, and forgets those of units that have gone or need no longer go."""
    for failure in progress.failures:
        where = {"tenant": progress.tenant, "layout": progress.layout, "context": failure.candidate.name}
        log.error("delete_failed", **where, run=run.id, error=failure.error)
    erasing = run.action == "erase"
    # An erasure reports its failures in its receipt. A retry would judge those units by age, and keep them.
    if progress.failures and not erasing:
        failures.record(bound.database, bound.policy.retry, progress)
    if has_failures:
        settled = [each.candidate for each in progress.outcomes if each.result not in _UNSETTLED]
        keys = (unit.key for unit in (progress.deleted if erasing else settled))
        failures.forget(bound.database, [failures.identity(progress.layout, progress.kind, k) for k in keys])


def outstanding(database: Database, tenant: str, operation: str) -> int:
    """How many units wait for a retry or are quarantined. A run that passes them over is no success."""
    return failures.count_of(database, tenant, operation)


def leaving_failures(database: Database, target: Target) -> Target:
    """The target without the units that wait for a retry, or are quarantined."""

    def skip(units: Sequence[Candidate]) -> set[Key]:
        keys = {failures.identity(target.layout, target.bound_unit.unit.kind, u.key): u.key for u in units}
        return {keys[identity] for identity in failures.recorded(database, keys)}

    return replace(target, skip=skip)
