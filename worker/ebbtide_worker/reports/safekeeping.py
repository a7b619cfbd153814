"""Whether holds and erasures would outlive a restore, and which erasures are still open."""

from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta

from ebbtide_store.db.database import Database
from ebbtide_store.findings import Finding, Level
from ebbtide_store.holds import records as holds
from ebbtide_worker.erasure import requests as erasures
from ebbtide_worker.journal.journal import Journal, OutOfStep
from ebbtide_worker.journal.storage import JournalUnreachable
from ebbtide_worker.wording import counted, format_time

# The service starts on a request within seconds.
_LATE = timedelta(hours=1)


def findings(database: Database, journal_url: str | None, *, thorough: bool = False) -> Iterator[Finding]:
    """For `doctor` and `status`. With `thorough`, every hold is compared with the journal's."""
    with closing(Journal(database, journal_url)) as journal:
        level, message = _about_journal(database, journal, thorough)
    yield Finding(level=level, check="journal", code="journal", message=message)
    yield from _about_erasures(database)


def _about_erasures(database: Database) -> Iterator[Finding]:
    backlogs = erasures.backlogs(database)
    working, partial = backlogs["working"], backlogs["partial"]
    if working.since and database.now() - working.since > _LATE:
        late = f"{counted(working.requests, 'erasure')} still open, since {format_time(working.since)}"
        cure = "a running worker carries on; see `ebbtide erasures list`"
        yield Finding(level="warning", check="erasures", message=f"{late}: {cure}")
    if partial.requests:
        (newest,) = erasures.listed(database, needs_attention=True, limit=1)
        left = f"{counted(partial.requests, 'partial erasure')} left data behind"
        cure = (
            f"`ebbtide erasures show {newest.id}` says what{' the newest left' * (partial.requests > 1)}. "
            f"Erase again once that is cured, or run `ebbtide erasures close {newest.id} --reason TEXT`"
        )
        yield Finding(level="warning", check="erasures", code="erasure_partial", message=f"{left}: {cure}")


def _about_journal(database: Database, journal: Journal, thorough: bool) -> tuple[Level, str]:
    try:
        is_new = journal.is_yet_to_be_made()
        if not is_new and (lost := journal.lost(thorough=thorough)):
            return "problem", journal.explain(lost)
        journal.refuse_if_found_behind()
    except OutOfStep as error:
        return "problem", str(error)
    except JournalUnreachable as error:
        return "problem", f"sweeps wait, because {error}"
    if journal.misses_shared_one():
        return "warning", "this database has a shared one, and EBBTIDE_JOURNAL_URL is not set to it here"
    if not journal.is_on:
        return _without_journal(database)
    name = journal.storage.name
    if journal.is_local and journal.local_file.temporary:
        cure = "set XDG_STATE_HOME to a writable folder that lasts, or set EBBTIDE_JOURNAL_URL"
        return "warning", f"{name} is in a temporary folder, so a restart may lose it: {cure}"
    if is_new:
        return "ok", f"{name} is made by the first worker, or command, that deletes or holds"
    return "ok", f"{name} has nothing that the database lacks"


def _without_journal(database: Database) -> tuple[Level, str]:
    held, erased = holds.any_in_force(database), erasures.listed(database, limit=1)
    risk = "restoring a backup, or dropping the ebbtide_* tables, loses holds and undoes erasures, unnoticed"
    return (
        "warning" if held or erased else "ok",
        f"none, so {risk}: unset EBBTIDE_JOURNAL_URL, or name a database",
    )
