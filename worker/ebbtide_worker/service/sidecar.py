"""`ebbtide run`: worker, beat and HTTP in one process, which ends if any of them does."""

import atexit
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from celery import beat, signals
from celery.apps.worker import install_worker_term_handler  # type: ignore[attr-defined]

from ebbtide_store import EbbtideError
from ebbtide_worker.exit_status import FAILED
from ebbtide_worker.logs import log
from ebbtide_worker.reports import start_failures
from ebbtide_worker.settings import Settings

from .app import Worker

_START_AGAIN_SECONDS = 5


def run(settings: Settings, *, keep_trying: bool) -> int:
    # Until Celery puts in its own handlers, there is no work to finish.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    worker = _started(settings, keep_trying)
    stopping = worker.service().runner.stopping

    def supervise(part: str, run_part: Callable[[], None]) -> None:
        try:
            run_part()
        except Exception:
            log.exception(f"{part}_failed")
        if not stopping.is_set():
            log.error("part_died", part=part)
            worker.exit_status = FAILED
            os.kill(os.getpid(), signal.SIGTERM)

    def start_parts(sender: Any, **_: Any) -> None:
        # The same handler, without the plain text that it would print among the JSON logs.
        install_worker_term_handler(sender.controller, verbose=False)
        ticker = beat.Service(worker.app, scheduler_cls=beat.Scheduler)
        for part in ("beat", ticker.start), ("http", worker.service().http_thread.join):
            threading.Thread(target=supervise, args=part, name=part[0], daemon=True).start()

    signals.worker_ready.connect(start_parts)
    name = f"{settings.name}-{os.getpid()}@{socket.gethostname()}"
    alone = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True}
    worker.app.Worker(hostname=name, quiet=True, **alone).start()
    log.info("stopped")
    return worker.exit_status if stopping.is_set() else FAILED


def _started(settings: Settings, keep_trying: bool) -> Worker:
    worker = None
    while True:
        try:
            if worker is None:
                worker = Worker(settings)
                # Celery reports no shutdown for a signal that comes before its own handlers are in.
                atexit.register(worker.leave)
            worker.service()
            return worker
        except EbbtideError as error:
            start_failures.record(settings, error)
            if not keep_trying:
                raise
            log.error("start_failed", error=str(error), advice=f"trying again in {_START_AGAIN_SECONDS} s")
        time.sleep(_START_AGAIN_SECONDS)
