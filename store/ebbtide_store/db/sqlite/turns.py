"""Lets an application write to a SQLite file while ebbtide is deleting from it at full speed.

SQLite has no queue for its write lock. A writer that finds it taken sleeps and tries again: at most 25 ms
apart for the first 128 ms, then 50 ms apart, then 100 ms. So the lock must now and then stay free for
longer than that sleep.
"""

import time

_TURN_SECONDS = 0.07
_SHORTEST_REST_SECONDS, _LONGEST_REST_SECONDS = 0.028, 0.105


class Turns:
    """Wraps each transaction of a series, and rests before one that would make the turn too long."""

    def __init__(self) -> None:
        self._began = self._ended = time.monotonic()

    def __enter__(self) -> None:
        worked, rested = self._ended - self._began, time.monotonic() - self._ended
        # After a long turn, a waiting writer has reached its longer sleeps.
        long_turn = worked > 0.125
        rest = min(worked / 2, _LONGEST_REST_SECONDS) if long_turn else _SHORTEST_REST_SECONDS
        if worked > _TURN_SECONDS or rested > rest:
            time.sleep(max(0, rest - rested))
            self._began = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self._ended = time.monotonic()
