"""Contexts that could not be deleted: retried on a clock of their own, then quarantined."""

import random
from datetime import datetime, timedelta
from typing import Literal

from ebbtide_schedules.policy.model import Retry
from ebbtide_schedules.timetable.timetable import LEASE
from ebbtide_store.db.database import Database
from ebbtide_store.reporting import Report
from ebbtide_store.sweep.outcomes import Progress

from . import records as failures

_JITTER = 0.2
_MOST_PER_JOB = 200

Failure = failures.Failure
any_for = failures.any_for
counts = failures.counts
forget = failures.forget
identity = failures.identity
listed = failures.listed
recorded = failures.recorded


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


def backoff(retry: Retry, attempts: int) -> timedelta | None:
    """The wait after this many failed attempts; None once they are used up."""
    if attempts >= retry.attempts:
        return None
    doubled = retry.first_delay.total_seconds() * 2.0 ** min(attempts - 1, 64)
    seconds = min(doubled, max(retry.max_delay, retry.first_delay).total_seconds())
    return timedelta(seconds=seconds * random.uniform(1, 1 + _JITTER))


def record(database: Database, retry: Retry, progress: Progress) -> None:
    failures.record(database, progress, lambda attempts: backoff(retry, attempts))


def claim(database: Database) -> str | None:
    """Leases some failures that are due. If the job is lost they come due again, at no cost in attempts."""
    return failures.claim(database, _MOST_PER_JOB, LEASE)


def take(database: Database, lease: str) -> list[Failure]:
    """The leased failures, once only."""
    return failures.take(database, lease, LEASE)


def revive(database: Database, **only: str | None) -> list[Failure]:
    """Gives failures a fresh set of attempts. Workers leave them to the caller for the length of a lease."""
    return failures.revive(database, LEASE, **only)


def some_quarantined(database: Database) -> list[Failure]:
    return failures.some_quarantined(database, _MOST_PER_JOB)


def describe(failure: Failure) -> FailureReport:
    state = "retrying" if failure.retry_at else "quarantined"
    return FailureReport.model_validate(failure._asdict() | {"kind": failure.unit, "state": state})
