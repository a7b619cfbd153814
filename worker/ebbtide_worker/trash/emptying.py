"""Empties the trash: of the entries whose date has come, or early."""

from datetime import datetime
from threading import Event

from ebbtide_store.sweep.trash_tables import trash
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.logs import log
from ebbtide_worker.outbox import file_names

from . import entries, ownership, resuming


def empty_due(bound: BoundPolicy, tenant: str | None, actor: str, stopping: Event) -> int:
    """Destroys the entries that are past their date, unless a hold or a pause keeps them. Counts them."""
    database = bound.database
    with database.read() as connection:
        # Whichever clock is slower, so that neither can bring a date forward.
        now = min(database.now(), database.server_time(connection))
    _take_what_is_needed(bound, actor)
    ownership.refile(bound, trash.c.until <= now)
    destroyed = entries.empty(database, tenant, actor=actor, due_by=now, stopping=stopping)
    if destroyed:
        log.info("trash_emptied", entries=destroyed)
    return destroyed


def empty_early(
    bound: BoundPolicy, tenant: str | None, actor: str, stopping: Event, *, deleted_by: datetime
) -> int:
    """Destroys the entries that were made by this time, whatever their date. Counts them."""
    _take_what_is_needed(bound, actor)
    ownership.refile(bound, trash.c.at <= deleted_by)
    return entries.empty(bound.database, tenant, actor=actor, deleted_by=deleted_by, stopping=stopping)


def _take_what_is_needed(bound: BoundPolicy, actor: str) -> None:
    """An entry may have the only copy of a resumed run's state, or the only record of a file's path."""
    resuming.mend(bound, actor)
    file_names.note_trash(bound.database, bound.as_approved().layouts)
