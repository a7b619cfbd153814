"""Whether holds and erasures would outlive a restore, and which erasures are still open."""

from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from typing import Literal

from ebbtide_store.db.database import Database
from ebbtide_store.findings import Finding, Level
from ebbtide_store.holds import records as holds
from ebbtide_worker.erasure import requests as erasures
from ebbtide_worker.journal import journal
from ebbtide_worker.wording import counted, format_time

State = Literal["none", "in_step", "behind", "unreachable"]

# The service starts on a request within seconds.
_LATE = timedelta(hours=1)


def journal_state(database: Database, source: journal.Journal | None) -> tuple[State, str]:
    """How the database stands to its journal, and the same in words. Another's journal counts as "behind"."""
    try:
        if source and (lost := source.lost()):
            return "behind", str(lost)
        journal.refuse_if_found_behind(database)
    except journal.OutOfStep as error:
        return "behind", str(error)
    except journal.JournalUnreachable as error:
        return "unreachable", f"sweeps wait, because {error}"
    return ("in_step", f"{source.name} has nothing that the database lacks") if source else ("none", "")


def findings(database: Database, journal_url: str | None) -> Iterator[Finding]:
    """For the doctor."""
    if journal_url is None:
        state, words = journal_state(database, None)
    elif journal.is_yet_to_be_made(database, journal_url):
        state, words = "in_step", "it is made by the first worker, or command, that deletes or holds"
    else:
        with closing(journal.Journal(database, journal_url)) as source:
            state, words = journal_state(database, source)
    if state == "none":
        yield _without_journal(database)
    else:
        yield Finding(level="ok" if state == "in_step" else "problem", check="journal", message=words)
    asked = erasures.open_since(database)["working"]
    if asked and database.now() - min(asked) > _LATE:
        late = f"{counted(len(asked), 'erasure')} still open, since {format_time(min(asked))}"
        cure = "a running worker carries on; see `ebbtide erasures list`"
        yield Finding(level="warning", check="erasures", message=f"{late}: {cure}")


def _without_journal(database: Database) -> Finding:
    if journal.is_journalled(database):
        message = "this database has one, and EBBTIDE_JOURNAL_URL is not set here"
        return Finding(level="warning", check="journal", message=message)
    held, erased = len(holds.in_force(database)), len(erasures.listed(database))
    risk = "restoring a backup, or dropping the ebbtide_* tables, loses holds and undoes erasures, unnoticed"
    at_stake = f" ({counted(held, 'hold')} and {counted(erased, 'erasure')} so far)" * bool(held or erased)
    level: Level = "warning" if at_stake else "ok"
    return Finding(
        level=level, check="journal", message=f"none, so {risk}{at_stake}: set EBBTIDE_JOURNAL_URL"
    )
