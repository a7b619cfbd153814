"""`ebbtide run`, changed from outside: the product itself has no switch for either change."""

import os

from ebbtide_schedules import timetable
from ebbtide_store.sweep import transaction
from ebbtide_worker.erasure import requests as erasures
from ebbtide_worker.outbox import queue


def hasten(factor):
    """Shorter waits, so that sweeps are under way again when the next fault comes."""
    timetable.LEASE /= factor
    timetable.SOON /= factor
    erasures.LEASE /= factor
    queue.LEASE /= factor
    # Other modules copy these values as they are imported.
    from ebbtide_worker.service import scheduler

    scheduler.TICK_SECONDS /= factor


def remove_recheck():
    """Whatever was expired when it was listed is deleted."""
    transaction._recheck = lambda *_: []


if __name__ == "__main__":
    hasten(float(os.environ["CHAOS_HASTE"]))
    if os.environ["CHAOS_RECHECK"] == "False":
        remove_recheck()
    from ebbtide_worker.cli import main

    main()
