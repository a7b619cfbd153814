"""Opens the workspace of a one-off command, and lets Ctrl-C end the command cleanly."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from ebbtide_schedules.policy import policy_file
from ebbtide_store.db.database import Database
from ebbtide_worker import logs
from ebbtide_worker.settings import Settings
from ebbtide_worker.sweep.runner import Runner
from ebbtide_worker.workspace import CommandWorkspace, Workspace

from .output import Sentences


def environment() -> Settings:
    settings = Settings.from_environment()
    logs.configure(settings.log_level)
    return settings


@contextmanager
def session(*, write: bool = False, uses_policy: bool = True) -> Iterator[CommandWorkspace]:
    """Without `write`, the database is opened read-only, and not even ebbtide's own tables are created."""
    settings = environment()
    if sys.stderr.isatty():
        logging.basicConfig(handlers=[Sentences()], force=True)
    if uses_policy:
        # An invalid file is refused before the database is touched.
        policy_file.load(settings.policy)
    with closing(Database(settings.database, access="write" if write else "read")) as database:
        runner = Runner(database, settings.actor, journal_url=settings.journal)
        with closing(runner.journal):
            yield CommandWorkspace(settings, runner)


def stop_cleanly_on_signal(workspace: Workspace) -> None:
    """The first signal lets the current batch finish. A second does not wait, in case a query is long."""

    def stop(number: int, _: object) -> None:
        workspace.runner.stopping.set()
        signal.signal(number, signal.default_int_handler)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
