"""Contexts that could not be deleted. Each is retried on a clock of its own, and at last quarantined."""

import hashlib
import json
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from sqlalchemy import JSON, Column, Index, Integer, Row, Table, Text, delete, func, select, update

from ebbtide_schedules.policy.model import Retry
from ebbtide_schedules.timetable import LEASE
from ebbtide_store.db import leases
from ebbtide_store.db.database import Database, chunks
from ebbtide_store.db.leases import Leases
from ebbtide_store.db.tables import metadata
from ebbtide_store.reporting import Report
from ebbtide_store.sweep import pauses, stored_keys
from ebbtide_store.sweep.model import JOB_OF, Key, Kind
from ebbtide_store.sweep.outcomes import Progress
from ebbtide_store.times import UtcDateTime

failures = Table(
    "ebbtide_failures",
    metadata,
    Column("id", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("layout", Text, nullable=False),
    Column("unit", Text, nullable=False),
    Column("key", JSON, nullable=False),
    Column("context", Text),
    Column("owner", Text),
    Column("error", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("failed_at", UtcDateTime, nullable=False),
    Column("retry_at", UtcDateTime),
    Column("lease", Text),
    Index("ebbtide_failures_due", "retry_at"),
)

_row = failures.c
_LEASES = Leases(_row.retry_at, _row.lease)
_MOST_PER_JOB = 200


class Failure(NamedTuple):
    id: str
    tenant: str
    layout: str
    unit: Kind
    key: Key
    context: str | None
    owner: str | None
    error: str
    attempts: int
    failed_at: datetime
    # None once it is quarantined.
    retry_at: datetime | None
    lease: str | None


class Count(NamedTuple):
    tenant: str
    retrying: int
    quarantined: int


class FailureReport(Report):
    """A context, or another unit, that could not be deleted."""

    tenant: str
    layout: str
    context: str | None
    owner: str | None
    error: str
    attempts: int
    failed_at: datetime
    retry_at: datetime | None
    kind: str
    state: Literal["retrying", "quarantined"]


def describe(failure: Failure) -> FailureReport:
    state = "retrying" if failure.retry_at else "quarantined"
    return FailureReport.model_validate(failure._asdict() | {"kind": failure.unit, "state": state})


def backoff(retry: Retry, attempts: int) -> timedelta | None:
    """The wait after this many failed attempts; None once they are used up."""
    return leases.backoff(attempts, retry.first_delay, retry.max_delay) if attempts < retry.attempts else None


def identity(layout: str, kind: str, key: Key) -> str:
    """The id of a unit's failure."""
    return hashlib.sha256(json.dumps([layout, kind, stored_keys.dump(key)]).encode()).hexdigest()[:32]


def record(database: Database, retry: Retry, progress: Progress) -> None:
    """Counts an attempt for each failure, and schedules its retry or quarantines it."""
    now = database.now()
    with database.write() as connection:
        for failure in progress.failures:
            unit = failure.candidate
            row_id = identity(progress.layout, progress.kind, unit.key)
            latest = {"tenant": unit.tenant, "error": failure.error, "failed_at": now, "lease": None}
            what = {
                "layout": progress.layout,
                "unit": progress.kind,
                "context": unit.context,
                "owner": unit.owner,
            }
            new = database.insert(failures).values(
                **latest, **what, id=row_id, key=stored_keys.dump(unit.key), attempts=1
            )
            again = new.on_conflict_do_update(
                index_elements=["id"], set_=latest | {"attempts": _row.attempts + 1}
            )
            wait = backoff(retry, connection.execute(again.returning(_row.attempts)).scalar_one())
            connection.execute(update(failures).filter_by(id=row_id).values(retry_at=wait and now + wait))


def any_for(database: Database, tenant: str) -> bool:
    return bool(database.records(select(_row.id).filter_by(tenant=tenant).limit(1)))


def count_of(database: Database, tenant: str, job: str) -> int:
    """How many of the tenant's units this job has failed to delete, and are still there."""
    kinds = [kind for kind, job_of_kind in JOB_OF.items() if job_of_kind == job]
    query = select(func.count()).where(_row.tenant == tenant, _row.unit.in_(kinds))
    return sum(count for (count,) in database.records(query))


def recorded(database: Database, ids: Collection[str]) -> set[str]:
    """The ids, among these, that have a failure on record."""
    return {
        row.id for some in chunks(ids) for row in database.records(select(_row.id).where(_row.id.in_(some)))
    }


def forget(database: Database, ids: Collection[str]) -> None:
    for some in chunks(ids):
        with database.write() as connection:
            connection.execute(delete(failures).where(_row.id.in_(some)))


def claim(database: Database) -> str | None:
    """Leases some failures that are due, and returns the lease. A lost job costs them no attempt."""
    now = database.now()
    until = now + LEASE
    queued = select(_row.id).where(_row.lease.is_not(None), _row.retry_at > now, _row.retry_at <= until)
    with database.write() as connection:
        # One job in the queue at a time, so that a flood of failures cannot crowd out the scheduled runs.
        if connection.execute(queued.limit(1)).first():
            return None
        due = _row.retry_at <= now, ~pauses.stop(_row.tenant)
        rows = _LEASES.claim(connection, until, *due, most=_MOST_PER_JOB, order_by=[_row.retry_at])
    return str(rows[0].lease) if rows else None


def take(database: Database, lease: str) -> list[Failure]:
    """The failures under this lease. A duplicate of the job gets none."""
    until = database.now() + LEASE
    with database.write() as connection:
        return _typed(_LEASES.renew(connection, until, _row.lease == lease, also={"lease": None}))


def revive(database: Database, **only: str | None) -> list[Failure]:
    """Gives failures a fresh set of attempts. Workers leave them to the caller for the length of a lease."""
    fresh = update(failures).values(attempts=0, lease=None, retry_at=database.now() + LEASE)
    with database.write() as connection:
        return _typed(connection.execute(fresh.filter_by(**_given(only)).returning(failures)))


def listed(database: Database, **only: str | None) -> list[Failure]:
    query = select(failures).filter_by(**_given(only)).order_by(_row.tenant, _row.failed_at)
    return _typed(database.records(query))


def some_quarantined(database: Database) -> list[Failure]:
    query = select(failures).filter_by(retry_at=None).order_by(func.random()).limit(_MOST_PER_JOB)
    return _typed(database.records(query))


def counts(database: Database) -> list[Count]:
    retrying = func.count(_row.retry_at)
    query = select(_row.tenant, retrying, func.count() - retrying).group_by(_row.tenant)
    return [Count._make(row) for row in database.records(query)]


def _typed(rows: Iterable[Row[Any]]) -> list[Failure]:
    return [Failure(**row._asdict())._replace(key=stored_keys.load(row.key)) for row in rows]


def _given(filters: dict[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in filters.items() if value is not None}
