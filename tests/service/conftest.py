from functools import partial

import pytest

from ebbtide_schedules.policy import watcher as _watcher
from ebbtide_store.sweep import listing as candidates
from ebbtide_worker.sweep import runner
from tests.service import support


@pytest.fixture
def replica(url, clock, tmp_path, monkeypatch):
    """Starts one more replica, with a policy file of its own."""
    monkeypatch.setattr(_watcher, "_SETTLE_SECONDS", 0)
    started = []

    def start(policy=support.HOURLY, **options):
        started.append(
            support.Replica(url, clock, tmp_path / f"replica{len(started)}.toml", policy, **options)
        )
        return started[-1]

    yield start
    for each in started:
        each.database.close()


@pytest.fixture
def seed(url, clock):
    return partial(support.seed, url, clock.now)


@pytest.fixture
def tiny_slices(monkeypatch):
    """Each slice is one context, so that a few make a backlog."""
    monkeypatch.setattr(runner, "SLICE_SECONDS", -1)
    monkeypatch.setattr(candidates, "PAGE_SIZE", 1)
