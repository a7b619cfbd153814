"""How holds and erasures use the journal. Unlike a sweep, neither waits for one that cannot be reached."""

from ebbtide_store import StoreUnavailable
from ebbtide_worker.logs import log
from ebbtide_worker.sweep.runner import Runner

from . import journal

_LATER = "A running worker, or the next command that deletes, will journal this"


def note_change(runner: Runner) -> list[str]:
    """Journals a hold or an erasure that was just committed. Returns warnings, and never raises."""
    try:
        if runner.journal is None:
            unset = journal.is_journalled(runner.database)
            return [
                f"this database has a journal, and EBBTIDE_JOURNAL_URL is not set here. {_LATER}."
            ] * unset
        lost = runner.journal.update()
    except journal.OutOfStep as refused:
        return [f"this is not journalled: {refused}"]
    except StoreUnavailable as error:
        log.warning("journal_unreachable", error=str(error), advice=_LATER)
        return [f"this is not journalled yet: {error}. {_LATER}."]
    return [str(lost)] if lost else []


def before_erasing(runner: Runner) -> list[str]:
    """Raises `OutOfStep` if holds are known to be missing. Returns warnings."""
    try:
        if runner.journal:
            runner.journal.require_in_step()
            return []
    except journal.JournalUnreachable as error:
        warnings = [f"this is not journalled yet: {error}. {_LATER}."]
    else:
        warnings = note_change(runner)
    journal.refuse_if_found_behind(runner.database)
    return warnings
