"""When each tenant's runs are due, and who has leased them.

A due row is first leased to a tick, which checks whether there is anything to delete. If so the row gets
`progress`, and is leased to one job after another, a slice each, until the run is over.
"""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import (
    JSON,
    Column,
    ColumnElement,
    Connection,
    Index,
    Table,
    Text,
    select,
    update,
)

from ebbtide_store.db.database import Database, chunks
from ebbtide_store.db.tables import metadata
from ebbtide_store.sweep import pauses
from ebbtide_store.times import UtcDateTime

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
_RELEASED = {"lease": None, "leased_until": None, "started_at": None}


@dataclass(frozen=True)
class Claim:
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
class Timing:
    """The next times of a schedule: when a run is due, and by when one must have succeeded."""

    schedule: str
    due_at: datetime
    success_due_at: datetime


def everything(database: Database) -> list[Entry]:
    query = select(*_row[Entry._fields]).order_by(_row.created_at, _row.tenant)
    return [Entry._make(row) for row in database.records(query)]


def schedules_by_row(database: Database) -> dict[tuple[str, str], str]:
    """The schedule of each tenant and operation."""
    rows = database.records(select(_row.tenant, _row.operation, _row.schedule))
    return {(row.tenant, row.operation): row.schedule for row in rows}


def tenants(database: Database) -> set[str]:
    return {row.tenant for row in database.records(select(_row.tenant).distinct())}


def add(database: Database, operation: str, tenants: Collection[str], timing: Timing) -> None:
    common = vars(timing) | {"operation": operation, "created_at": database.now()}
    new, parameters = database.dialect.insert_rows(schedules, [common | {"tenant": t} for t in tenants])
    with database.write() as connection:
        connection.execute(new.on_conflict_do_nothing(), parameters)


def reschedule(database: Database, operation: str, tenants: Collection[str], timing: Timing) -> None:
    with database.write() as connection:
        for some in chunks(tenants):
            theirs = update(schedules).where(_row.operation == operation, _row.tenant.in_(some))
            connection.execute(theirs.values(schedule=timing.schedule, success_due_at=timing.success_due_at))
            # A run that is already owed stays owed.
            connection.execute(theirs.where(_row.due_at > database.now()).values(due_at=timing.due_at))


def claim_due(database: Database, most: int, lease: timedelta) -> list[Claim]:
    """Leases due rows for which no run has begun."""
    with database.write() as connection:
        return _claim(connection, database.now(), _row.progress.is_(None), most, lease)


def mark_busy(database: Database, progress: Mapping[Claim, dict[str, Any]]) -> None:
    """Begins these runs, each with its own progress, and leaves them for jobs to claim."""
    mine = [_row[name] == sa.bindparam(f"its_{name}") for name in ("tenant", "operation", "lease")]
    rows = [
        {f"its_{name}": value for name, value in vars(claim).items()} | {"progress": own}
        for claim, own in progress.items()
    ]
    if rows:
        with database.write() as connection:
            connection.execute(update(schedules).where(*mine).values(_RELEASED), rows)


def claim_for_jobs(database: Database, most_queued: int, lease: timedelta) -> list[Claim]:
    """Leases runs that have begun, until `most_queued` jobs are waiting to start."""
    now, begun = database.now(), _row.progress.is_not(None)
    queued = select(sa.func.count()).where(
        begun, _row.lease > "", _row.leased_until > now, _row.started_at.is_(None)
    )
    with database.write() as connection:
        room = most_queued - connection.execute(queued).scalar_one()
        return _claim(connection, now, begun, room, lease) if room > 0 else []


def start(database: Database, claim: Claim, lease: timedelta) -> dict[str, Any] | None:
    now = database.now()
    mine = update(schedules).where(_held_by(database, [claim]), _row.started_at.is_(None))
    with database.write() as connection:
        started = connection.execute(
            mine.values(started_at=now, leased_until=now + lease).returning(_row.progress)
        ).first()
    return dict(started.progress) if started else None


def renew(database: Database, claims: Sequence[Claim], lease: timedelta) -> None:
    renewed = update(schedules).values(leased_until=database.now() + lease)
    for some in chunks(claims):
        with database.write() as connection:
            connection.execute(renewed.where(_held_by(database, some)))


def requeue(database: Database, claim: Claim, progress: dict[str, Any]) -> None:
    """Puts an unfinished run behind everything that is already due."""
    values = {"progress": progress, "due_at": database.now(), **_RELEASED}
    with database.write() as connection:
        connection.execute(update(schedules).where(_held_by(database, [claim])).values(values))


def finish(
    database: Database, groups: Iterable[tuple[Sequence[Claim], Timing]], error: Problem | None
) -> None:
    """Ends the runs, and gives each group of them its next times."""
    now = database.now()
    with database.write() as connection:
        for claims, timing in groups:
            # If the schedule changed during the run, the time may be by the old one: leave it to a tick.
            unchanged = _row.schedule == timing.schedule
            due_at = sa.case((unchanged, sa.literal(timing.due_at, _row.due_at.type)), else_=_row.due_at)
            next_run = {"schedule": timing.schedule, "due_at": due_at, "progress": None}
            values = _outcome(now, timing, error) | _RELEASED | next_run
            for some in chunks(claims):
                connection.execute(update(schedules).where(_held_by(database, some)).values(values))


def note_outcomes(
    database: Database, operation: str, groups: Iterable[tuple[Sequence[str], Timing, Problem | None]]
) -> None:
    """Records how a run went for each group of tenants, without moving their schedule."""
    now = database.now()
    with database.write() as connection:
        for tenants, timing, error in groups:
            for some in chunks(tenants):
                theirs = update(schedules).where(_row.operation == operation, _row.tenant.in_(some))
                connection.execute(theirs.values(_outcome(now, timing, error)))


def forget(connection: Connection, tenants: Collection[str]) -> None:
    for some in chunks(tenants):
        connection.execute(sa.delete(schedules).where(_row.tenant.in_(some)))


def _outcome(now: datetime, timing: Timing, error: Problem | None) -> dict[str, Any]:
    success = {"last_success_at": now, "success_due_at": timing.success_due_at}
    ended = {"last_error": error and error.message, "last_run_failed": bool(error and error.is_failure)}
    return {"last_run_at": now} | ended | ({} if error else success)


def _claim(
    connection: Connection, now: datetime, stage: ColumnElement[bool], most: int, length: timedelta
) -> list[Claim]:
    lease = secrets.token_hex(8)
    free = sa.or_(_row.lease.is_(None), _row.leased_until <= now)
    due = select(*schedules.primary_key).where(_row.due_at <= now, free, stage, ~pauses.stop(_row.tenant))
    chosen = due.order_by(_row.due_at).limit(most).with_for_update(skip_locked=True).cte("chosen")
    taken = update(schedules).where(sa.tuple_(*schedules.primary_key).in_(select(chosen)))
    values = {"lease": lease, "leased_until": now + length, "started_at": None}
    rows = connection.execute(taken.values(values).returning(*schedules.primary_key))
    return [Claim(row.tenant, row.operation, lease) for row in rows]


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
