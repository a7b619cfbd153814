"""When each tenant's runs are due, and which worker has leased them.

The schedule is in the database, so a message that the broker loses only delays a run. A due row is first
leased to a tick, which checks whether there is anything to delete. If there is, the row gets `progress`,
and is leased to one job after another, for a slice of time each, until the run is over.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import JSON, Column, ColumnElement, Connection, Index, Table, Text, select, update

from ebbtide_schedules.policy.cadence import Cadence
from ebbtide_schedules.policy.model import Policy
from ebbtide_store.db.database import Database, chunks
from ebbtide_store.db.leases import Leases
from ebbtide_store.db.tables import metadata
from ebbtide_store.sweep import pauses
from ebbtide_store.sweep.model import WINDOWS_OF
from ebbtide_store.times import UtcDateTime

# A worker renews its leases three times within this. A worker that has died loses them after it.
LEASE = timedelta(seconds=30)
# A run that failed or met a lock is repeated after this, and not at its next scheduled time.
SOON = timedelta(seconds=30)
# Jobs sent and not yet started. A short queue keeps ticks and newly due tenants near its head.
MOST_QUEUED = 8

schedules = Table(
    "ebbtide_schedules",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("operation", Text, primary_key=True),
    Column("schedule", Text, nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    Column("due_at", UtcDateTime, nullable=False),
    Column("lease", Text),
    Column("leased_until", UtcDateTime),
    Column("started_at", UtcDateTime),
    Column("progress", JSON(none_as_null=True)),
    Column("last_run_at", UtcDateTime),
    Column("last_success_at", UtcDateTime),
    Column("success_due_at", UtcDateTime, nullable=False),
    Column("last_error", Text),
    Column("last_run_failed", sa.Boolean),
    Index("ebbtide_schedules_due", "due_at"),
    Index("ebbtide_schedules_lease", "lease"),
)

_row = schedules.c
_LEASES = Leases(_row.leased_until, _row.lease)
_RELEASED = {"lease": None, "leased_until": None, "started_at": None}


@dataclass(frozen=True)
class Claim:
    """A lease on one tenant's row for one job."""

    tenant: str
    operation: str
    lease: str


class Entry(NamedTuple):
    """One tenant's schedule for one job, and how its last run went."""

    tenant: str
    operation: str
    schedule: str
    created_at: datetime
    due_at: datetime
    started_at: datetime | None
    last_run_at: datetime | None
    last_success_at: datetime | None
    success_due_at: datetime
    last_error: str | None
    last_run_failed: bool | None


class Problem(NamedTuple):
    """Why a run did not deal with all of a tenant's data."""

    message: str
    # False where the data was kept on purpose, as by the brake.
    is_failure: bool = True


@dataclass(frozen=True)
class _Timing:
    """The next times of a schedule: when a run is due, and by when one must have succeeded."""

    schedule: str
    due_at: datetime
    success_due_at: datetime


def everything(database: Database) -> list[Entry]:
    query = select(*_row[Entry._fields]).order_by(_row.created_at, _row.tenant)
    return [Entry._make(row) for row in database.records(query)]


def tenants(database: Database) -> set[str]:
    return {row.tenant for row in database.records(select(_row.tenant).distinct())}


def enrol(database: Database, policy: Policy, tenants: Collection[str], *, reschedule: bool) -> None:
    """Gives each tenant a row for each job. With `reschedule`, existing rows follow a changed schedule."""
    now, rows = database.now(), database.records(select(_row.tenant, _row.operation, _row.schedule))
    known = {(row.tenant, row.operation): row.schedule for row in rows}
    everyone = {*tenants, *(tenant for tenant, _ in known)}
    for (operation, cadence), group in _by_cadence(policy, ((t, op) for t in everyone for op in WINDOWS_OF)):
        schedule, first = str(cadence), cadence.first(now)
        timing = _Timing(schedule, first, cadence.after(first))
        if new := [tenant for tenant in group if (tenant, operation) not in known]:
            _add(database, operation, new, timing)
        changed = [tenant for tenant in group if known.get((tenant, operation), schedule) != schedule]
        if reschedule and changed:
            _reschedule(database, operation, changed, timing)


def forget(connection: Connection, tenants: Collection[str]) -> None:
    for some in chunks(tenants):
        connection.execute(sa.delete(schedules).where(_row.tenant.in_(some)))


def claim_due(database: Database, most: int) -> list[Claim]:
    """Leases due rows for which no run has begun."""
    with database.write() as connection:
        return _claim(connection, database.now(), _row.progress.is_(None), most)


def mark_busy(database: Database, progress: Mapping[Claim, dict[str, Any]]) -> None:
    """Begins these runs, each with its own progress, and leaves them for jobs to claim."""
    held = [_row[name] == sa.bindparam(f"claimed_{name}") for name in ("tenant", "operation", "lease")]
    rows = [
        {f"claimed_{name}": value for name, value in vars(claim).items()} | {"progress": own}
        for claim, own in progress.items()
    ]
    if rows:
        with database.write() as connection:
            connection.execute(update(schedules).where(*held).values(_RELEASED), rows)


def claim_for_jobs(database: Database) -> list[Claim]:
    """Leases runs that have begun, until `MOST_QUEUED` jobs are waiting to start."""
    now, begun = database.now(), _row.progress.is_not(None)
    queued = select(sa.func.count()).where(
        begun, _row.lease > "", _row.leased_until > now, _row.started_at.is_(None)
    )
    with database.write() as connection:
        room = MOST_QUEUED - connection.execute(queued).scalar_one()
        return _claim(connection, now, begun, room) if room > 0 else []


def start(database: Database, claim: Claim) -> dict[str, Any] | None:
    """Starts a job, and returns the run's progress. None if the job is a duplicate, or has lost its lease."""
    now, unstarted = database.now(), _held_by(database, [claim]) & _row.started_at.is_(None)
    with database.write() as connection:
        started = _LEASES.renew(connection, now + LEASE, unstarted, also={"started_at": now})
    return dict(started[0].progress) if started else None


def renew(database: Database, claims: Sequence[Claim]) -> None:
    until = database.now() + LEASE
    for some in chunks(claims):
        with database.write() as connection:
            _LEASES.renew(connection, until, _held_by(database, some))


def requeue(database: Database, claim: Claim, progress: dict[str, Any]) -> None:
    """Puts an unfinished run behind everything that is already due."""
    values = {"progress": progress, "due_at": database.now(), **_RELEASED}
    with database.write() as connection:
        connection.execute(update(schedules).where(_held_by(database, [claim])).values(values))


def finish(
    database: Database,
    policy: Policy,
    claims: Sequence[Claim],
    *,
    error: Problem | None = None,
    again_soon: bool = False,
) -> None:
    """Ends the runs and schedules the next ones. One run stands for any number that were missed."""
    now, by_row = database.now(), {(claim.tenant, claim.operation): claim for claim in claims}
    with database.write() as connection:
        for (operation, cadence), group in _by_cadence(policy, by_row):
            timing = _after_a_run(cadence, now, again_soon)
            # If another worker changed the schedule during the run, its due time stands.
            unchanged = _row.schedule == timing.schedule
            due_at = sa.case((unchanged, sa.literal(timing.due_at, _row.due_at.type)), else_=_row.due_at)
            next_run = {"schedule": timing.schedule, "due_at": due_at, "progress": None}
            values = _outcome(now, timing, error) | _RELEASED | next_run
            for some in chunks([by_row[tenant, operation] for tenant in group]):
                connection.execute(update(schedules).where(_held_by(database, some)).values(values))


def note_manual_run(
    database: Database, policy: Policy, operation: str, errors: dict[str, Problem | None]
) -> None:
    """Records how a run by hand went for each tenant. It does not move the schedule."""
    enrol(database, policy, errors, reschedule=False)
    now, by_error = database.now(), defaultdict(list)
    for tenant, error in errors.items():
        by_error[error].append((tenant, operation))
    with database.write() as connection:
        for error, rows in by_error.items():
            for (_, cadence), group in _by_cadence(policy, rows):
                outcome = update(schedules).values(_outcome(now, _after_a_run(cadence, now), error))
                for some in chunks(group):
                    connection.execute(outcome.where(_row.operation == operation, _row.tenant.in_(some)))


def _add(database: Database, operation: str, tenants: Collection[str], timing: _Timing) -> None:
    common = vars(timing) | {"operation": operation, "created_at": database.now()}
    new, parameters = database.dialect.insert_rows(schedules, [common | {"tenant": t} for t in tenants])
    with database.write() as connection:
        connection.execute(new.on_conflict_do_nothing(), parameters)


def _reschedule(database: Database, operation: str, tenants: Collection[str], timing: _Timing) -> None:
    with database.write() as connection:
        for some in chunks(tenants):
            rows = update(schedules).where(_row.operation == operation, _row.tenant.in_(some))
            connection.execute(rows.values(schedule=timing.schedule, success_due_at=timing.success_due_at))
            # A run that is already owed stays owed.
            connection.execute(rows.where(_row.due_at > database.now()).values(due_at=timing.due_at))


def _after_a_run(cadence: Cadence, now: datetime, again_soon: bool = False) -> _Timing:
    following = cadence.after(now)
    due = min(following, now + SOON) if again_soon else following
    # One missed run is no emergency; the second is.
    return _Timing(str(cadence), due, success_due_at=cadence.after(following))


def _by_cadence(
    policy: Policy, rows: Iterable[tuple[str, str]]
) -> Iterable[tuple[tuple[str, Cadence], list[str]]]:
    """Groups the tenants that share a schedule. They are sorted, so that locks are taken in one order."""
    groups = defaultdict(list)
    for tenant, operation in sorted(rows):
        groups[operation, policy.of(tenant).cadence(operation)].append(tenant)
    return groups.items()


def _outcome(now: datetime, timing: _Timing, error: Problem | None) -> dict[str, Any]:
    success = {"last_success_at": now, "success_due_at": timing.success_due_at}
    ended = {"last_error": error and error.message, "last_run_failed": bool(error and error.is_failure)}
    return {"last_run_at": now} | ended | ({} if error else success)


def _claim(connection: Connection, now: datetime, stage: ColumnElement[bool], most: int) -> list[Claim]:
    due = _row.due_at <= now, _LEASES.is_free(now), stage, ~pauses.stop(_row.tenant)
    rows = _LEASES.claim(
        connection, now + LEASE, *due, most=most, order_by=[_row.due_at], also={"started_at": None}
    )
    return [Claim(row.tenant, row.operation, row.lease) for row in rows]


def _held_by(database: Database, claims: Sequence[Claim]) -> ColumnElement[bool]:
    groups = defaultdict(list)
    for claim in claims:
        groups[claim.operation, claim.lease].append(claim.tenant)
    is_one_of = database.dialect.values.is_one_of
    return sa.or_(
        *(
            sa.and_(_row.operation == operation, _row.lease == lease, is_one_of(_row.tenant, tenants))
            for (operation, lease), tenants in groups.items()
        )
    )
