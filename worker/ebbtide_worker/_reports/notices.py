"""Troubles that belong to no one tenant. `status` and `doctor` both report them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from ebbtide_schedules.interface import Policy, Published, windows_table
from ebbtide_store.engine import Database, events, trash

from .values import counted, spell_time

# The service deals with each of these within seconds, so an hour means that something is wrong.
_LATE = timedelta(hours=1)
_MOST_LISTED = 5


@dataclass(frozen=True)
class Notice:
    level: Literal["warning", "problem"]
    # What it is about: the name of one of the doctor's checks.
    check: str
    message: str


def every(database: Database, policy: Policy) -> list[Notice]:
    now = database.now()
    return [
        *_about_policy(database, policy),
        *_about_trash(trash.totals(database), now),
        *_about_events(events.backlog(database), policy, now),
    ]


def _about_policy(database: Database, policy: Policy) -> Iterator[Notice]:
    for surprise in policy.surprises[:_MOST_LISTED]:
        yield Notice("warning", "policy", surprise)
    if files := Published(database).differing():
        each = "; ".join(
            f"{', '.join(actors[:_MOST_LISTED])} on {digest}" for digest, actors in files.items()
        )
        effect = "Nothing goes that any of them would keep, until they have one file."
        yield Notice("warning", "policy", f"The workers' policy files differ: {each}. {effect}")
    if error := windows_table.read(database, policy, ()).error:
        yield Notice("problem", "windows", f"{error}. Nothing is deleted for the tenants that depend on it.")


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
