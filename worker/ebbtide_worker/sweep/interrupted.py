"""Counts what a batch had committed when the database was lost, so that the metrics agree with the audit."""

import time
from collections import deque
from collections.abc import Callable

from ebbtide_store import StoreUnavailable
from ebbtide_store.db.database import Database
from ebbtide_store.sweep.batch import BATCH_SECONDS, Batch
from ebbtide_store.sweep.outcomes import Progress


class InterruptedBatches:
    def __init__(self, database: Database, observer: Callable[[str, str, Progress], None]) -> None:
        self._database, self._observer = database, observer
        self._uncounted: deque[Batch] = deque()

    def count(self, batch: Batch) -> list[Progress]:
        """What the batch deleted. If the database is still unreachable, `count_the_rest` counts it later."""
        # The server may still be finishing the batch.
        time.sleep(2 * BATCH_SECONDS)
        try:
            return self._observe(batch)
        except StoreUnavailable:
            self._uncounted.append(batch)
            return []

    def count_the_rest(self) -> None:
        while self._uncounted:
            self._observe(self._uncounted[0])
            self._uncounted.popleft()

    def _observe(self, batch: Batch) -> list[Progress]:
        swept = batch.swept(self._database).items()
        counted = [
            Progress(tenant, batch.layout, batch.kind, batch.action, [], each) for tenant, each in swept
        ]
        for progress in counted:
            self._observer(progress.tenant, batch.action, progress)
        return counted
