"""Who is due, and who is working on it. The database owns the schedule; the broker only carries nudges.

A due row is first leased to a tick, which looks whether there is anything to delete. If so the row gets
`progress`, and is leased to one job after another, a slice each, until the run is over.
"""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    and_,
    case,
    delete,
    func,
    literal,
    or_,
    select,
    tuple_,
    update,
)

from ebbtide_store._records import pauses, shared
from ebbtide_store._records.tables import schedules, windows
from ebbtide_store.engine import WINDOWS_OF, Database, chunks

from ._cadence import Cadence
from ._policy import Policy

# A worker renews its leases three times within this. One that has died loses them after it.
LEASE = timedelta(seconds=30)
# A run that failed or met a lock is not left until its next scheduled time.
SOON = timedelta(seconds=30)
# Jobs sent and not yet started. A short queue keeps ticks and newly due tenants near its head.
MOST_QUEUED = 8

_row = schedules.c
_ABSENT = "absent_since"
_RELEASED = {"lease": None, "leased_until": None, "started_at": None}


@dataclass(frozen=True)
class Claim:
    tenant: str
    operation: str
    lease: str


def enrol(database: Database, policy: Policy, tenants: Collection[str], *, reschedule: bool) -> None:
    """Gives each tenant its rows. With `reschedule`, rows whose schedule has changed follow the new one."""
    now = database.now()
    known = {
        (row.tenant, row.operation): row.schedule
        for row in database.records(select(*_row["tenant", "operation", "schedule"]))
    }
    everyone = {*tenants, *(tenant for tenant, _ in known)}
    for (operation, cadence), group in _by_cadence(policy, ((t, op) for t in everyone for op in WINDOWS_OF)):
        schedule, first = str(cadence), cadence.first(now)
        timing = {"schedule": schedule, "success_due_at": cadence.after(first)}
        new = [{"tenant": tenant} for tenant in group if (tenant, operation) not in known]
        changed = [
            tenant for tenant in group if reschedule and known.get((tenant, operation), schedule) != schedule
        ]
        if not (new or changed):
            continue
        with database.write() as connection:
            if new:
                rows = database.insert(schedules).values(
                    **timing, operation=operation, created_at=now, due_at=first
                )
                connection.execute(rows.on_conflict_do_nothing(), new)
            for some in chunks(changed):
                theirs = update(schedules).where(_row.operation == operation, _row.tenant.in_(some))
                connection.execute(theirs.values(timing))
                # A run that is already owed stays owed.
                connection.execute(theirs.where(_row.due_at > now).values(due_at=first))


def claim_due(database: Database, most: int) -> list[Claim]:
    with database.write() as connection:
        return _claim(connection, database.now(), _row.progress.is_(None), most)


def mark_busy(database: Database, claims: Sequence[Claim]) -> None:
    with database.write() as connection:
        for some in chunks(claims):
            connection.execute(update(schedules).where(_held_by(some)).values(progress={}, **_RELEASED))


def claim_for_jobs(database: Database) -> list[Claim]:
    now = database.now()
    queued = select(func.count()).where(_row.lease > "", _row.leased_until > now, _row.started_at.is_(None))
    with database.write() as connection:
        room = MOST_QUEUED - connection.execute(queued.where(_row.progress.is_not(None))).scalar_one()
        return _claim(connection, now, _row.progress.is_not(None), room) if room > 0 else []


def start(database: Database, claim: Claim) -> dict[str, Any] | None:
    """The run's progress so far; None if this job is a duplicate, or was given up on and replaced."""
    now = database.now()
    mine = update(schedules).where(_held_by([claim]), _row.started_at.is_(None))
    with database.write() as connection:
        started = connection.execute(
            mine.values(started_at=now, leased_until=now + LEASE).returning(_row.progress)
        ).first()
    return dict(started.progress) if started else None


def renew(database: Database, claims: Sequence[Claim]) -> None:
    renewed = update(schedules).values(leased_until=database.now() + LEASE)
    for some in chunks(claims):
        with database.write() as connection:
            connection.execute(renewed.where(_held_by(some)))


def requeue(database: Database, claim: Claim, progress: dict[str, Any]) -> None:
    """Puts an unfinished run behind everything that is already due."""
    values = {"progress": progress, "due_at": database.now(), **_RELEASED}
    with database.write() as connection:
        connection.execute(update(schedules).where(_held_by([claim])).values(values))


def finish(
    database: Database,
    policy: Policy,
    claims: Sequence[Claim],
    *,
    error: str | None = None,
    again_soon: bool = False,
) -> None:
    """Ends the runs and schedules the next. However many were missed, this one stands for them all."""
    now = database.now()
    by_row = {(claim.tenant, claim.operation): claim for claim in claims}
    with database.write() as connection:
        for (operation, cadence), tenants in _by_cadence(policy, by_row):
            due = min(cadence.after(now), now + SOON) if again_soon else cadence.after(now)
            # If the schedule changed during the run, `due` may be by the old one: leave it to the next tick.
            due_at = case((_row.schedule == str(cadence), literal(due, _row.due_at.type)), else_=_row.due_at)
            timing = {"schedule": str(cadence), "due_at": due_at}
            values = {**_outcome(cadence, now, error), **_RELEASED, **timing, "progress": None}
            for some in chunks([by_row[tenant, operation] for tenant in tenants]):
                connection.execute(update(schedules).where(_held_by(some)).values(values))


def note_manual_run(
    database: Database, policy: Policy, operation: str, errors: dict[str, str | None]
) -> None:
    """Records how a run by hand went for each tenant. It does not move the schedule."""
    enrol(database, policy, errors, reschedule=False)
    now = database.now()
    with database.write() as connection:
        for error in set(errors.values()):
            rows = ((tenant, operation) for tenant in errors if errors[tenant] == error)
            for (_, cadence), tenants in _by_cadence(policy, rows):
                for some in chunks(tenants):
                    theirs = update(schedules).where(_row.operation == operation, _row.tenant.in_(some))
                    connection.execute(theirs.values(_outcome(cadence, now, error)))


def forget_absent(database: Database, present: Collection[str], since_before: datetime) -> None:
    """Only after a long absence: a layout left out of the policy for an hour must not reset the brake."""
    absent = {row.tenant for row in database.records(select(_row.tenant).distinct())}.difference(present)
    before, now = shared.get(database, _ABSENT) or {}, database.now().timestamp()
    since = {tenant: before.get(tenant, now) for tenant in absent}
    gone = sorted(tenant for tenant in absent if since[tenant] < since_before.timestamp())
    if since == before and not gone:
        return
    with database.write() as connection:
        shared.put(database, connection, _ABSENT, since)
        for some in chunks(gone):
            for table in (schedules, windows):
                connection.execute(delete(table).where(table.c.tenant.in_(some)))


def everything(database: Database) -> Sequence[Row[Any]]:
    columns = (column for column in schedules.c if column.name not in ("progress", "lease", "leased_until"))
    return database.records(select(*columns).order_by(_row.created_at, _row.tenant))


def _outcome(cadence: Cadence, now: datetime, error: str | None) -> dict[str, Any]:
    # One missed run is no emergency; the second is.
    success = {"last_success_at": now, "success_due_at": cadence.after(cadence.after(now))}
    return {"last_run_at": now, "last_error": error} | ({} if error else success)


def _claim(connection: Connection, now: datetime, stage: ColumnElement[bool], most: int) -> list[Claim]:
    lease = secrets.token_hex(8)
    free = or_(_row.lease.is_(None), _row.leased_until <= now)
    due = select(*schedules.primary_key).where(_row.due_at <= now, free, stage, ~pauses.stop(_row.tenant))
    chosen = due.order_by(_row.due_at).limit(most).with_for_update(skip_locked=True).cte("chosen")
    taken = update(schedules).where(tuple_(*schedules.primary_key).in_(select(chosen)))
    values = {"lease": lease, "leased_until": now + LEASE, "started_at": None}
    rows = connection.execute(taken.values(values).returning(*schedules.primary_key))
    return [Claim(row.tenant, row.operation, lease) for row in rows]


def _held_by(claims: Sequence[Claim]) -> ColumnElement[bool]:
    groups = defaultdict(list)
    for claim in claims:
        groups[claim.operation, claim.lease].append(claim.tenant)
    return or_(
        *(
            and_(_row.operation == operation, _row.lease == lease, _row.tenant.in_(tenants))
            for (operation, lease), tenants in groups.items()
        )
    )


def _by_cadence(
    policy: Policy, rows: Iterable[tuple[str, str]]
) -> Iterable[tuple[tuple[str, Cadence], list[str]]]:
    """Tenants that share a schedule go in one statement. Sorted, so that locks are taken in one order."""
    groups = defaultdict(list)
    for tenant, operation in sorted(rows):
        groups[operation, policy.of(tenant).cadence(operation)].append(tenant)
    return groups.items()
