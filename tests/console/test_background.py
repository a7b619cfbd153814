"""Reports that are made in the background."""

import itertools
import threading

import pytest

from ebbtide_store import StoreUnavailable
from ebbtide_worker.console.background import Background, StillWorking
from tests.support.servers import wait_until


def ready(ask):
    def tried():
        try:
            return ask()
        except StillWorking:
            return None

    return wait_until(tried, "the report")


def test_a_slow_report_is_made_once_for_everyone_and_no_page_waits_for_it():
    background, may_finish, started = Background(), threading.Event(), []

    def slow():
        started.append(True)
        return may_finish.wait()

    for _ in range(3):
        with pytest.raises(StillWorking):
            background.latest("survey", slow)
    may_finish.set()
    assert (ready(lambda: background.latest("survey", slow)).report, started) == (True, [True])


def test_a_survey_that_fails_leaves_the_last_one_on_show_with_the_reason():
    def failing():
        raise StoreUnavailable("the database is away")

    background = Background()
    ready(lambda: background.latest("survey", lambda: "figures"))
    background.expire()
    wait_until(lambda: background.latest("survey", failing).error)
    shown = background.latest("survey", failing)
    assert (shown.report, shown.error) == ("figures", "the database is away")


def test_a_look_up_is_never_from_before_an_action_nor_more_than_seconds_old():
    now, versions = 0, itertools.count(1)
    background = Background(lambda: now)

    def look_up():
        return ready(lambda: background.current("person", versions.__next__)).report

    assert [look_up(), look_up()] == [1, 1]
    background.expire()
    assert look_up() == 2
    now = 11
    assert look_up() == 3
