"""Troubles that belong to no one tenant. `status` and `doctor` both report them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from ebbtide_schedules.interface import Policy
from ebbtide_store.engine import Database, events, trash

from .values import counted, spell_time

# The service deals with each of these within seconds, so an hour means that something is wrong.
_LATE = timedelta(hours=1)


@dataclass(frozen=True)
class Notice:
    level: Literal["warning", "problem"]
    # What it is about: the name of one of the doctor's checks.
    check: str
    message: str


def every(database: Database, policy: Policy) -> list[Notice]:
    now = database.now()
    return [
        *_about_trash(trash.totals(database), now),
        *_about_events(events.backlog(database), policy, now),
    ]


def _about_trash(totals: trash.Totals, now: datetime) -> Iterator[Notice]:
    if totals.overdue_since and now - totals.overdue_since > _LATE:
        late = f"The trash still has data that was to be destroyed at {spell_time(totals.overdue_since)}"
        yield Notice("warning", "trash", f"{late}: a running worker or `ebbtide sweep` empties it.")


def _about_events(backlog: events.Backlog, policy: Policy, now: datetime) -> Iterator[Notice]:
    waiting = f"{counted(backlog.count, 'deletion event')} not yet delivered"
    if backlog.count and not policy.webhook:
        yield Notice("warning", "events", f"{waiting}, and the policy has no [webhook] to send to.")
    elif backlog.oldest and (backlog.error or now - backlog.oldest > _LATE):
        why = backlog.error or "no worker has tried"
        yield Notice("warning", "events", f"{waiting}, the oldest from {spell_time(backlog.oldest)}: {why}")
