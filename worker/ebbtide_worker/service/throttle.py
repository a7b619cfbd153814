"""Keeps background work to a small share of the time, however large the database."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SHARE = 0.0025
_HURRIED_SHARE = 0.05
_LONGEST_SECONDS = 900
# Work that is put off runs after a lull of the first length, and at the latest after the second.
_LULL_SECONDS, _LONGEST_PUT_OFF_SECONDS = 2, 120


class Throttle:
    def __init__(self, at_least_seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._at_least, self._clock = at_least_seconds, clock
        self._last: float | None = None
        # The cheaper of the last two turns counts, so that one slow moment does not cause a long gap.
        self._costs = (0.0, 0.0)
        self._share = _SHARE
        self._put_off_at = -math.inf

    def hurry(self) -> None:
        """Brings the next turn forward, because something is known to have changed."""
        self._share = _HURRIED_SHARE

    def put_off(self) -> None:
        """Delays the next turn, because more is about to change and the work would have to be done again."""
        self._put_off_at = self._clock()

    @property
    def due(self) -> bool:
        gap = max(self._at_least, min(min(self._costs) / self._share, _LONGEST_SECONDS))
        if 0 <= self._clock() - self._put_off_at < _LULL_SECONDS:
            gap = max(gap, _LONGEST_PUT_OFF_SECONDS)
        return self._last is None or not 0 <= self._clock() - self._last < gap

    @contextmanager
    def turn(self) -> Iterator[None]:
        started, self._share = self._clock(), _SHARE
        yield
        self._last = self._clock()
        self._costs = self._costs[1], self._last - started
