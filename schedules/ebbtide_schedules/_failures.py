"""Contexts that could not be deleted: retried on a clock of their own, then quarantined."""

import hashlib
import json
import random
import secrets
from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import Row, delete, func, select, update

from ebbtide_store._records.tables import failures
from ebbtide_store.engine import Database, Key, Progress, chunks, pauses

from ._policy import Retry
from ._timetable import LEASE

_JITTER = 0.2
_MOST_PER_JOB = 200
_row = failures.c


def backoff(retry: Retry, attempts: int) -> timedelta | None:
    """The wait after this many failed attempts; None once they are used up."""
    if attempts >= retry.attempts:
        return None
    doubled = retry.first_delay.total_seconds() * 2.0 ** min(attempts - 1, 64)
    seconds = min(doubled, max(retry.max_delay, retry.first_delay).total_seconds())
    return timedelta(seconds=seconds * random.uniform(1, 1 + _JITTER))


def identity(layout: str, kind: str, key: Key) -> str:
    return hashlib.sha256(json.dumps([layout, kind, list(key)]).encode()).hexdigest()[:32]


def record(database: Database, retry: Retry, progress: Progress) -> None:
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
                **latest, **what, id=row_id, key=list(unit.key), attempts=1
            )
            again = new.on_conflict_do_update(
                index_elements=["id"], set_=latest | {"attempts": _row.attempts + 1}
            )
            wait = backoff(retry, connection.execute(again.returning(_row.attempts)).scalar_one())
            connection.execute(update(failures).filter_by(id=row_id).values(retry_at=wait and now + wait))


def any_for(database: Database, tenant: str) -> bool:
    return bool(database.records(select(_row.id).filter_by(tenant=tenant).limit(1)))


def recorded(database: Database, ids: Collection[str]) -> set[str]:
    return {
        row.id for some in chunks(ids) for row in database.records(select(_row.id).where(_row.id.in_(some)))
    }


def forget(database: Database, ids: Collection[str]) -> None:
    for some in chunks(ids):
        with database.write() as connection:
            connection.execute(delete(failures).where(_row.id.in_(some)))


def claim(database: Database) -> str | None:
    """Leases some failures that are due. If the job is lost they come due again, at no cost in attempts."""
    now, lease = database.now(), secrets.token_hex(8)
    due = select(_row.id).where(_row.retry_at <= now, ~pauses.stop(_row.tenant)).order_by(_row.retry_at)
    chosen = due.limit(_MOST_PER_JOB).with_for_update(skip_locked=True).cte("chosen")
    taken = update(failures).where(_row.id.in_(select(chosen))).values(lease=lease, retry_at=now + LEASE)
    queued = select(_row.id).where(_row.lease.is_not(None), _row.retry_at > now, _row.retry_at <= now + LEASE)
    with database.write() as connection:
        # One job in the queue at a time, so that a flood of failures cannot crowd out the scheduled runs.
        if connection.execute(queued.limit(1)).first():
            return None
        return lease if connection.execute(taken.returning(_row.id)).all() else None


def take(database: Database, lease: str) -> Sequence[Row[Any]]:
    """The leased failures, once only."""
    mine = update(failures).filter_by(lease=lease).values(lease=None, retry_at=database.now() + LEASE)
    with database.write() as connection:
        return connection.execute(mine.returning(failures)).all()


def revive(database: Database, **only: str | None) -> Sequence[Row[Any]]:
    """Gives failures a fresh set of attempts. Workers leave them to the caller for the length of a lease."""
    fresh = update(failures).values(attempts=0, lease=None, retry_at=database.now() + LEASE)
    with database.write() as connection:
        return connection.execute(fresh.filter_by(**_given(only)).returning(failures)).all()


def listed(database: Database, **only: str | None) -> Sequence[Row[Any]]:
    return database.records(select(failures).filter_by(**_given(only)).order_by(_row.tenant, _row.failed_at))


def describe(row: Row[Any]) -> dict[str, Any]:
    shown = ("tenant", "layout", "context", "owner", "error", "attempts", "failed_at", "retry_at")
    state = "retrying" if row.retry_at else "quarantined"
    return {name: getattr(row, name) for name in shown} | {"kind": row.unit, "state": state}


def some_quarantined(database: Database) -> Sequence[Row[Any]]:
    return database.records(
        select(failures).filter_by(retry_at=None).order_by(func.random()).limit(_MOST_PER_JOB)
    )


def counts(database: Database) -> Sequence[Row[Any]]:
    """Rows of tenant, `retrying` and `quarantined`."""
    retrying = func.count(_row.retry_at)
    query = select(_row.tenant, retrying.label("retrying"), (func.count() - retrying).label("quarantined"))
    return database.records(query.group_by(_row.tenant))


def _given(filters: dict[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in filters.items() if value is not None}
