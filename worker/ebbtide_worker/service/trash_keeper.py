"""The service's background work on the trash. Every replica does it, since an entry can go only once."""

import time

from ebbtide_worker.trash import emptying, entries, resuming
from ebbtide_worker.workspace import Workspace

# A search that found nothing is followed by a rest this many times as long.
_REST_PER_SECOND = 20


class TrashKeeper:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._next_emptying = self._next_mending = 0.0

    def empty_trash(self) -> None:
        workspace, started = self._workspace, time.monotonic()
        if started < self._next_emptying or not entries.any_due(workspace.database):
            return
        # Whatever stops all sweeps, such as a broken policy, raises here and stops this too.
        bound = workspace.bind(deleting=True)
        if not emptying.empty_due(bound, None, workspace.actor, workspace.stopping):
            self._next_emptying = _after_rest(started)

    def mend_threads(self) -> None:
        """It destroys nothing, so neither a pause nor a broken policy file stops it."""
        workspace, started = self._workspace, time.monotonic()
        if started < self._next_mending or not resuming.any_watched(workspace.database):
            return
        bound = workspace.bind_last_valid()
        # Binding is left out of the search's time, because a resumed run should not wait for its sake.
        searching = time.monotonic()
        if not resuming.mend(bound, workspace.actor):
            self._next_mending = _after_rest(searching)


def _after_rest(started: float) -> float:
    return started + _REST_PER_SECOND * (time.monotonic() - started)
