"""Troubles that belong to no one tenant. `status` and `doctor` both report them."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from ebbtide_schedules.policy import windows_table
from ebbtide_schedules.policy.model import Policy
from ebbtide_schedules.policy.published import Published
from ebbtide_store.db.database import Database
from ebbtide_store.findings import Finding
from ebbtide_worker.outbox.queue import EVENTS, FILES, Backlog
from ebbtide_worker.trash import entries as trash
from ebbtide_worker.trash import resuming
from ebbtide_worker.wording import counted, format_time

# The service deals with each of these within seconds, so an hour means that something is wrong.
_LATE = timedelta(hours=1)
_MOST_LISTED = 5


def every(database: Database, policy: Policy) -> list[Finding]:
    now = database.now()
    return [
        *_about_policy(database, policy),
        *_about_trash(trash.totals(database), now),
        *resuming.findings(database),
        *_about_events(EVENTS.backlog(database), policy, now),
        *_about_files(FILES.backlog(database, of_items=True), now),
    ]


def _about_policy(database: Database, policy: Policy) -> Iterator[Finding]:
    if files := Published(database).differing():
        each = "; ".join(
            f"{', '.join(actors[:_MOST_LISTED])} on {digest}" for digest, actors in files.items()
        )
        effect = "Nothing goes that any of them would keep, until they have one file."
        yield Finding(
            level="warning", check="policy", message=f"The workers' policy files differ: {each}. {effect}"
        )
    if error := windows_table.read(database, policy, ()).error:
        yield Finding(
            level="problem",
            check="windows",
            message=f"{error}. Nothing is deleted for the tenants that depend on it.",
        )


def _about_trash(totals: trash.Totals, now: datetime) -> Iterator[Finding]:
    if totals.overdue_since and now - totals.overdue_since > _LATE:
        late = f"The trash still has data that was to be destroyed at {format_time(totals.overdue_since)}"
        yield Finding(
            level="warning", check="trash", message=f"{late}: a running worker or `ebbtide sweep` empties it."
        )


def _about_events(backlog: Backlog, policy: Policy, now: datetime) -> Iterator[Finding]:
    waiting = f"{counted(backlog.count, 'deletion event')} not yet delivered"
    if backlog.count and not policy.webhook:
        yield Finding(
            level="warning", check="events", message=f"{waiting}, and the policy has no [webhook] to send to."
        )
    elif backlog.oldest and (backlog.error or now - backlog.oldest > _LATE):
        why = backlog.error or "no worker has tried"
        yield Finding(
            level="warning",
            check="events",
            message=f"{waiting}, the oldest from {format_time(backlog.oldest)}: {why}",
        )


def _about_files(backlog: Backlog, now: datetime) -> Iterator[Finding]:
    if backlog.oldest and (backlog.error or now - backlog.oldest > _LATE):
        waiting = (
            f"{counted(backlog.count, 'file')} not yet deleted, the oldest from {format_time(backlog.oldest)}"
        )
        why = backlog.error or "no worker has tried, so run `ebbtide files delete`"
        yield Finding(level="warning", check="files", message=f"{waiting}: {why}. See `ebbtide files list`.")
