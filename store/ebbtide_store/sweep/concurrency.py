"""Shares a batch among connections: two on a quiet server, and one while anyone else is writing to it."""

import math
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise

from ebbtide_store.db.database import Database

from . import plain_runner, server_runner
from .batch import Batch, Outcomes
from .listing import Page
from .model import BoundUnit
from .outcomes import Candidate

# Fewer units than this do not repay another connection. A piece of history is far more work than a context.
_FEWEST_SHARED, _FEWEST_PIECES_SHARED = 100, 4
# The most transaction ids that the server-side runner uses itself.
_IDS_PER_UNIT, _IDS_PER_SHARE = 2, 3
# ebbtide's own ticks and leases stay under this rate.
_QUIET_WRITES_PER_SECOND = 20
_SHORTEST_SAMPLE_SECONDS = 0.02
# The further connections that all of a process's runs share. The rest of the pool is for jobs and leases.
_SPARE = threading.Semaphore(3)


class Connections:
    """Picks a runner, and how many connections it runs on.

    A second connection nearly doubles a sweep's rate, and takes a core that live writers would wait for.
    Whether there are any shows in how fast the server hands out transaction ids.
    """

    def __init__(
        self, database: Database, bound_unit: BoundUnit, *, fast_path: bool, fixed: int | None
    ) -> None:
        self._database = database
        self._runner = server_runner if fast_path and database.dialect.runs_loops else plain_runner
        # Scans and table locks would only get in each other's way.
        can_share = self._runner is server_runner and bound_unit.indexed and not bound_unit.unit.table_locks
        self._fixed = fixed if can_share else 1
        self._fewest = _FEWEST_PIECES_SHARED if bound_unit.unit.kind == "history" else _FEWEST_SHARED
        self._others_write: bool | None = None
        self._last_sample = (0.0, 0) if self._fixed else self._sample()

    def count(self) -> int:
        if not self._fixed and self._others_write is None:
            time.sleep(max(0, self._last_sample[0] + _SHORTEST_SAMPLE_SECONDS - time.monotonic()))
            self._measure(own=0)
        return self._fixed or (1 if self._others_write else 2)

    def read_ahead(self, pages: Iterator[Page]) -> Iterator[Page]:
        """Yields the pages.

        While a second connection is wanted, each is read as the one before is deleted.
        """
        with ThreadPoolExecutor(1) as pool:
            page = next(pages, None)
            while page:
                coming = pool.submit(next, pages, None) if page.next and self.count() > 1 else None
                yield page
                page = coming.result() if coming else next(pages, None)

    def delete(self, batch: Batch, units: Sequence[Candidate]) -> Outcomes:
        """Has each connection try its share of the units in order, until the batch's time is up."""
        wanted = self.count() if len(units) > self._fewest else 1
        with ExitStack() as borrowed:
            count = 1
            while count < wanted and _SPARE.acquire(blocking=False):
                borrowed.callback(_SPARE.release)
                count += 1
            return self._delete_on(count, batch, units)

    def _delete_on(self, count: int, batch: Batch, units: Sequence[Candidate]) -> Outcomes:
        size = max(self._fewest, math.ceil(len(units) / count))
        # The pieces of one thread must go in order, so no share starts among them.
        starts = [n for n in range(0, len(units), size) if n == 0 or units[n].key != units[n - 1].key]
        first, *others = (dict(enumerate(units[a:b], a)) for a, b in pairwise([*starts, len(units)]))
        with ThreadPoolExecutor() as pool:
            started = [pool.submit(self._runner.delete, self._database, batch, share) for share in others]
            outcomes: Outcomes = self._runner.delete(self._database, batch, first)
        for each in started:
            outcomes |= each.result()
        if self._others_write is not None:
            self._measure(own=len(outcomes) * _IDS_PER_UNIT + count * _IDS_PER_SHARE)
        return outcomes

    def _measure(self, own: int) -> None:
        """Notes whether anyone else has written since the last sample, given how many ids were ours."""
        (then, earlier), (now, later) = self._last_sample, self._sample()
        self._others_write = later - earlier - own > max(1, _QUIET_WRITES_PER_SECOND * (now - then))
        self._last_sample = now, later

    def _sample(self) -> tuple[float, int]:
        with self._database.read() as connection:
            return time.monotonic(), self._database.dialect.transactions_so_far(connection)
