"""Runs the reports that read the swept tables in the background, so that no page load waits for a scan."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, TypeVar

from ebbtide_store import EbbtideError, StoreUnavailable
from ebbtide_store.times import system_clock
from ebbtide_worker.logs import log

_T = TypeVar("_T")

# A page waits this long for a report that it has started, so that a small database needs no second load.
_WAIT_SECONDS = 0.25
# A survey is reused for this many times as long as it took, so that an open page cannot keep a core busy.
_REST_FACTOR = 20
_SURVEY_SECONDS = 60
# Long enough for the waiting page's next load to collect the result.
_RESULT_SECONDS = 10
_MOST_KEPT = 32
_MOST_QUEUED = 16


class StillWorking(Exception):
    """The report is not ready. The page says so, and loads itself again."""


@dataclass(frozen=True)
class Dated(Generic[_T]):
    """A report, and when it was made."""

    report: _T
    at: datetime
    # Whether a newer one is being made, and why the last attempt at one failed.
    updating: bool = False
    error: str | None = None


@dataclass
class _Job:
    # The value of `Background._changes` when it was started.
    changes: int
    # The last report that succeeded, which may be an earlier job's, and how long that took.
    last: Dated[Any] | None = None
    seconds: float = 0
    error: EbbtideError | None = None
    finished: float = 0
    done: threading.Event = field(default_factory=threading.Event)


class Background:
    """Makes one report at a time, once for everyone who asks for it, and keeps the latest results."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._jobs: dict[Hashable, _Job] = {}
        self._changes = 0
        self._lock, self._one_at_a_time = threading.Lock(), threading.Lock()

    def expire(self) -> None:
        """Something has changed, so every report is made again when it is next asked for."""
        with self._lock:
            self._changes += 1

    def latest(self, key: Hashable, make: Callable[[], _T]) -> Dated[_T]:
        """The last report, however old. If it is out of date, a new one is started."""
        job = self._job(key, make, lambda job: max(_SURVEY_SECONDS, _REST_FACTOR * job.seconds))
        if job.last is None or job.seconds < _WAIT_SECONDS:
            job.done.wait(_WAIT_SECONDS)
        outdated = not job.done.is_set() or job.changes != self._changes
        if job.last is None:
            raise job.error or StillWorking
        return Dated(job.last.report, job.last.at, outdated, str(job.error) if job.error else None)

    def current(self, key: Hashable, make: Callable[[], _T]) -> Dated[_T]:
        """A report that is seconds old at most, and was started after the last change."""
        job = self._job(key, make, lambda _: _RESULT_SECONDS)
        if not job.done.wait(_WAIT_SECONDS) or job.changes != self._changes:
            raise StillWorking
        if job.error or job.last is None:
            raise job.error or StillWorking
        return job.last

    def _job(self, key: Hashable, make: Callable[[], Any], lifetime: Callable[[_Job], float]) -> _Job:
        with self._lock:
            old = self._jobs.get(key)
            if old and not old.done.is_set():
                return old
            if old and old.changes == self._changes:
                age = self._clock() - old.finished
                if age < (_RESULT_SECONDS if old.error else lifetime(old)):
                    return old
            if sum(not each.done.is_set() for each in self._jobs.values()) >= _MOST_QUEUED:
                raise StoreUnavailable("too many reports are being made: try again shortly")
            self._jobs.pop(key, None)
            job = self._jobs[key] = _Job(self._changes, old.last if old else None, old.seconds if old else 0)
            if len(self._jobs) > _MOST_KEPT:
                del self._jobs[next(name for name, each in self._jobs.items() if each.done.is_set())]
        # A daemon, so that a long scan cannot hold up the worker's shutdown.
        threading.Thread(target=self._run, args=(job, make), name="console_report", daemon=True).start()
        return job

    def _run(self, job: _Job, make: Callable[[], Any]) -> None:
        with self._one_at_a_time:
            started, at = self._clock(), system_clock()
            try:
                job.last = Dated(make(), at)
                job.seconds = self._clock() - started
            except EbbtideError as error:
                job.error = error
            except Exception:
                log.exception("report_failed")
                job.error = EbbtideError("the report could not be made: the worker's log has the cause")
            job.finished = self._clock()
            job.done.set()
