"""`ebbtide run`, with the part that the first argument names made to fail."""

import sys
import threading

from celery import beat

from ebbtide_worker.cli import main
from ebbtide_worker.service import health, http


def fail(*_):
    raise RuntimeError("out of order")


def serve_and_stop(*arguments, serve=http.serve):
    server, thread = serve(*arguments)
    server.shutdown()
    return server, thread


part, sys.argv[1] = sys.argv[1], "run"
if part == "beat":
    beat.Scheduler.tick = fail
elif part == "http":
    http.serve = serve_and_stop
elif part == "ticks":
    beat.Scheduler.tick = lambda _: threading.Event().wait()
    health.STUCK_SECONDS = 1
main()
