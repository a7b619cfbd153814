"""When each tenant's next run is. The database owns the schedule; the broker only carries nudges."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any

from ebbtide_schedules.policy.cadence import Cadence
from ebbtide_schedules.policy.model import Policy
from ebbtide_store.db.database import Database
from ebbtide_store.sweep.model import WINDOWS_OF

from . import records as timetable

# A worker renews its leases three times within this. One that has died loses them after it.
LEASE = timedelta(seconds=30)
# A run that failed or met a lock is not left until its next scheduled time.
SOON = timedelta(seconds=30)
# Jobs sent and not yet started. A short queue keeps ticks and newly due tenants near its head.
MOST_QUEUED = 8

Claim = timetable.Claim
Entry = timetable.Entry
everything = timetable.everything
mark_busy = timetable.mark_busy
requeue = timetable.requeue


def enrol(database: Database, policy: Policy, tenants: Collection[str], *, reschedule: bool) -> None:
    """Gives each tenant its rows. With `reschedule`, rows whose schedule has changed follow the new one."""
    now, known = database.now(), timetable.schedules_by_row(database)
    everyone = {*tenants, *(tenant for tenant, _ in known)}
    for (operation, cadence), group in _by_cadence(policy, ((t, op) for t in everyone for op in WINDOWS_OF)):
        schedule, first = str(cadence), cadence.first(now)
        timing = timetable.Timing(schedule, first, cadence.after(first))
        if new := [tenant for tenant in group if (tenant, operation) not in known]:
            timetable.add(database, operation, new, timing)
        changed = [tenant for tenant in group if known.get((tenant, operation), schedule) != schedule]
        if reschedule and changed:
            timetable.reschedule(database, operation, changed, timing)


def claim_due(database: Database, most: int) -> list[Claim]:
    return timetable.claim_due(database, most, LEASE)


def claim_for_jobs(database: Database) -> list[Claim]:
    return timetable.claim_for_jobs(database, MOST_QUEUED, LEASE)


def start(database: Database, claim: Claim) -> dict[str, Any] | None:
    """The run's progress so far; None if this job is a duplicate, or was given up on and replaced."""
    return timetable.start(database, claim, LEASE)


def renew(database: Database, claims: Sequence[Claim]) -> None:
    timetable.renew(database, claims, LEASE)


def finish(
    database: Database,
    policy: Policy,
    claims: Sequence[Claim],
    *,
    error: timetable.Problem | None = None,
    again_soon: bool = False,
) -> None:
    """Ends the runs and schedules the next. However many were missed, this one stands for them all."""
    now = database.now()
    by_row = {(claim.tenant, claim.operation): claim for claim in claims}
    groups = [
        ([by_row[tenant, operation] for tenant in tenants], _after_a_run(cadence, now, again_soon))
        for (operation, cadence), tenants in _by_cadence(policy, by_row)
    ]
    timetable.finish(database, groups, error)


def note_manual_run(
    database: Database, policy: Policy, operation: str, errors: dict[str, timetable.Problem | None]
) -> None:
    """Records how a run by hand went for each tenant. It does not move the schedule."""
    enrol(database, policy, errors, reschedule=False)
    now, by_error = database.now(), defaultdict(list)
    for tenant, error in errors.items():
        by_error[error].append((tenant, operation))
    groups = [
        (tenants, _after_a_run(cadence, now), error)
        for error, rows in by_error.items()
        for (_, cadence), tenants in _by_cadence(policy, rows)
    ]
    timetable.note_outcomes(database, operation, groups)


def _after_a_run(cadence: Cadence, now: datetime, again_soon: bool = False) -> timetable.Timing:
    following = cadence.after(now)
    due = min(following, now + SOON) if again_soon else following
    # One missed run is no emergency; the second is.
    return timetable.Timing(str(cadence), due, success_due_at=cadence.after(following))


def _by_cadence(
    policy: Policy, rows: Iterable[tuple[str, str]]
) -> Iterable[tuple[tuple[str, Cadence], list[str]]]:
    """Tenants that share a schedule go in one statement. Sorted, so that locks are taken in one order."""
    groups = defaultdict(list)
    for tenant, operation in sorted(rows):
        groups[operation, policy.of(tenant).cadence(operation)].append(tenant)
    return groups.items()
