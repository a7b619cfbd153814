"""Shares a batch among connections: two on a quiet server, and one while anyone else is writing to it."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import BigInteger, Text, cast, func, select

from .._database import Database
from . import fast, plain
from .batch import Batch, Refusals
from .report import Candidate
from .rules import Rules

# Fewer units than this do not repay another connection.
_FEWEST_SHARED = 100
# Every transaction that writes moves this on. Unlike pg_stat_activity, it needs no privilege.
_NEXT_XID = select(cast(cast(func.pg_snapshot_xmax(func.pg_current_snapshot()), Text), BigInteger))
# The most that the fast path takes itself.
_XIDS_PER_UNIT, _XIDS_PER_SHARE = 2, 3
# Ticks and leases stay under this.
_QUIET_WRITES_PER_SECOND = 20
_FIRST_LOOK_SECONDS = 0.02


class Lanes:
    def __init__(self, database: Database, rules: Rules, *, fast_path: bool, connections: int | None) -> None:
        self._database, self._rules = database, rules
        self._path = fast.delete if database.postgres and fast_path else plain.delete
        # Scans and table locks would only get in each other's way.
        apart = self._path is fast.delete and rules.indexed and not rules.unit.table_locks
        self._fixed = connections if apart else 1
        self._others_write: bool | None = None
        self._last_look = (0.0, 0) if self._fixed else self._sample()

    def count(self) -> int:
        if not self._fixed and self._others_write is None:
            time.sleep(max(0, self._last_look[0] + _FIRST_LOOK_SECONDS - time.monotonic()))
            self._look(own=0)
        return self._fixed or (1 if self._others_write else 2)

    def delete(self, batch: Batch, units: Sequence[Candidate]) -> Refusals:
        """Each connection tries its share in order, until the batch's time is up."""
        lanes = self.count() if len(units) > _FEWEST_SHARED else 1
        size = max(_FEWEST_SHARED, math.ceil(len(units) / lanes))
        first, *others = (dict(enumerate(units[n : n + size], n)) for n in range(0, len(units), size))
        with ThreadPoolExecutor() as pool:
            started = [pool.submit(self._path, self._database, self._rules, batch, share) for share in others]
            refusals = self._path(self._database, self._rules, batch, first)
        for each in started:
            refusals |= each.result()
        return refusals

    def note_tried(self, units: int) -> None:
        """Call after each batch, so that its own transactions do not pass for someone else's."""
        if self._others_write is not None:
            self._look(own=units * _XIDS_PER_UNIT + self.count() * _XIDS_PER_SHARE)

    def _look(self, own: int) -> None:
        (then, earlier), (now, xid) = self._last_look, self._sample()
        self._others_write = xid - earlier - own > max(1, _QUIET_WRITES_PER_SECOND * (now - then))
        self._last_look = now, xid

    def _sample(self) -> tuple[float, int]:
        with self._database.read() as connection:
            return time.monotonic(), connection.execute(_NEXT_XID).scalar_one()
