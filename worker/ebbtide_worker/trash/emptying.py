"""Empties the trash of the entries whose date has come, in the service and after a foreground sweep."""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ebbtide_schedules.policy.model import Policy
from ebbtide_store.db.database import Database
from ebbtide_worker.logs import log

from . import entries as trash

if TYPE_CHECKING:
    from ebbtide_worker.sweep.runner import Runner

# The service rests this many times as long as a search took. Held entries make a search long.
_REST_PER_SECOND = 20


def empty_due(database: Database, tenant: str | None, actor: str, stopping: threading.Event) -> int:
    """Destroys the entries that are past their date, unless a hold or a pause keeps them. Counts them."""
    with database.read() as connection:
        # Whichever clock is slower, so that neither can bring a date forward.
        now = min(database.now(), database.server_time(connection))
    destroyed = trash.empty(database, tenant, actor=actor, due_by=now, stopping=stopping)
    if destroyed:
        log.info("trash_emptied", entries=destroyed)
    return destroyed


class Emptier:
    """The service's background step. Every replica runs it, since an entry can be destroyed only once."""

    def __init__(self, runner: "Runner", policy: Callable[[], Policy]) -> None:
        self._runner, self._policy = runner, policy
        self._resting_until = 0.0

    def empty_trash(self) -> None:
        runner, started = self._runner, time.monotonic()
        if started < self._resting_until or not trash.any_due(runner.database):
            return
        # Whatever stops all sweeps, such as a broken policy, raises here and stops this too.
        runner.prepare(self._policy(), deleting=True)
        if not empty_due(runner.database, None, runner.actor, runner.stopping):
            self._resting_until = started + _REST_PER_SECOND * (time.monotonic() - started)
