"""Background load, which goes on through outages."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from random import Random

import psycopg
from sqlalchemy.exc import OperationalError

from ebbtide_store import StoreUnavailable

OUTAGE = (StoreUnavailable, OperationalError, psycopg.OperationalError)


class Loops:
    """Repeats each step on a thread. A step is a function of a `Random`, and its rest in seconds."""

    def __init__(self, steps, seed):
        self._steps, self._seed = steps, seed
        self._turns = [threading.Lock() for _ in steps]
        self._stopping = threading.Event()

    def __enter__(self):
        self._pool = ThreadPoolExecutor(len(self._steps))
        self._running = [self._pool.submit(self._repeat, n, *step) for n, step in enumerate(self._steps)]
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._pool.shutdown()
        for loop in self._running:
            loop.result()

    @contextmanager
    def paused(self):
        with ExitStack() as turns:
            for turn in self._turns:
                turns.enter_context(turn)
            yield

    def _repeat(self, number, step, seconds):
        random = Random(f"{self._seed} {number}")
        while not self._stopping.is_set():
            with self._turns[number], suppress(*OUTAGE):
                step(random)
            self._stopping.wait(seconds)
