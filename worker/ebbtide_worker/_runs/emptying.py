"""Empties the trash of the entries whose date has come, in the service and after a foreground sweep."""

import threading
import time
from collections.abc import Callable

from ebbtide_store.engine import Database, trash

from .._logs import log

# The service rests this many times as long as a search took. Held entries make a search long.
_REST_PER_SECOND = 20


def empty_due(database: Database, tenant: str | None, *, actor: str, stopping: threading.Event) -> int:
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

    def __init__(
        self, database: Database, actor: str, stopping: threading.Event, may_delete: Callable[[], object]
    ) -> None:
        """`may_delete` raises `EbbtideError` while all deleting is stopped."""
        self._database, self._actor, self._stopping, self._may_delete = database, actor, stopping, may_delete
        self._resting_until = 0.0

    def empty_trash(self) -> None:
        started = time.monotonic()
        if started < self._resting_until or not trash.any_due(self._database):
            return
        self._may_delete()
        if not empty_due(self._database, None, actor=self._actor, stopping=self._stopping):
            self._resting_until = started + _REST_PER_SECOND * (time.monotonic() - started)
