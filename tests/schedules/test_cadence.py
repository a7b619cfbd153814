from datetime import UTC, datetime, time, timedelta
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbtide_schedules.policy.cadence import cadence
from tests.support.data import DAY, NOW

HOUR = timedelta(hours=1)
# Changes at 02:00 and at midnight, in both hemispheres, by half an hour and by two hours.
ZONES = [
    "Europe/Oslo",
    "America/New_York",
    "America/Santiago",
    "America/Havana",
    "Australia/Lord_Howe",
    "Pacific/Chatham",
    "Antarctica/Troll",
]


@cache
def clock_changes(name):
    """For each of 2025's changes, an instant in the hour after it."""
    hours = [datetime(2025, 1, 1, tzinfo=UTC) + n * HOUR for n in range(365 * 24)]
    offsets = [(each, each.astimezone(ZoneInfo(name)).utcoffset()) for each in hours]
    spring, autumn = (at for (_, before), (at, after) in pairwise(offsets) if before != after)
    return spring, autumn


def runs(schedule, start, end):
    found = [schedule.after(start)]
    while found[-1] < end:
        found.append(schedule.after(found[-1]))
        assert found[-1] > found[-2]
    return found[:-1]


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("2025-03-29", ["03-29 02:30 +0100", "03-30 03:30 +0200", "03-31 02:30 +0200"]),
        ("2025-10-25", ["10-25 02:30 +0200", "10-26 02:30 +0200", "10-27 02:30 +0100"]),
    ],
)
def test_a_skipped_time_runs_late_and_a_repeated_one_on_its_first_pass(start, expected):
    start = datetime.fromisoformat(f"{start}T00:00Z")
    found = runs(cadence("30 2 * * *", "Europe/Oslo"), start, start + 3 * DAY)
    assert [f"{each.astimezone(ZoneInfo('Europe/Oslo')):%m-%d %H:%M %z}" for each in found] == expected


@pytest.mark.parametrize("name", ZONES)
@settings(max_examples=60)
@given(
    change=st.integers(0, 1),
    hour=st.sampled_from([23, 0, 1, 2, 3, 4]),
    minute=st.sampled_from([0, 15, 30, 45, 59]),
    asked=st.integers(-180, 180),
)
def test_a_daily_time_fires_once_a_day_across_a_clock_change(name, change, hour, minute, asked):
    zone, at = ZoneInfo(name), clock_changes(name)[change]
    schedule, start, end = cadence(f"{minute} {hour} * * *", name), at - 3 * DAY, at + 3 * DAY
    each_day = (datetime.combine(at.date() + n * DAY, time(hour, minute), zone) for n in range(-5, 6))
    expected = [due.astimezone(UTC) for due in each_day if start < due < end]
    assert runs(schedule, start, end) == expected
    # A worker may ask at any moment, such as when a long run ends inside the repeated hour.
    moment = at + timedelta(minutes=asked, microseconds=1)
    assert schedule.after(moment) == min(due for due in expected if due > moment)


@pytest.mark.parametrize("name", ZONES)
@pytest.mark.parametrize(("line", "step"), [("*/15 * * * *", HOUR / 4), ("*/30 0-23 * * *", HOUR / 2)])
def test_a_schedule_for_every_hour_keeps_its_rhythm_across_a_clock_change(name, line, step):
    for at in clock_changes(name):
        found = runs(cadence(line, name), at - 5 * HOUR, at + 5 * HOUR)
        assert {later - earlier for earlier, later in pairwise(found)} == {step}


def test_an_hourly_schedule_bridges_a_change_of_half_an_hour():
    for at in clock_changes("Australia/Lord_Howe"):
        found = runs(cadence("0 * * * *", "Australia/Lord_Howe"), at - 5 * HOUR, at + 5 * HOUR)
        assert all(HOUR / 2 <= later - earlier <= 1.5 * HOUR for earlier, later in pairwise(found))


def test_cron_waits_for_its_time_and_an_interval_runs_at_the_start():
    assert cadence("0 3 * * *").first(NOW) == NOW + 15 * HOUR
    assert cadence("every 6h").first(NOW) == NOW
    assert cadence("every 6h", "Europe/Oslo").after(NOW) == NOW + 6 * HOUR


@pytest.mark.parametrize(
    ("text", "following", "longest_gap"),
    [
        ("Every Hour", "2025-06-01T13:00Z", HOUR),
        ("every 2 days", "2025-06-03T12:00Z", 2 * DAY),
        ("@daily", "2025-06-02T00:00Z", DAY),
        (" 0  3\t* * THU ", "2025-06-05T03:00Z", 7 * DAY),
        ("0 3-3 * * *", "2025-06-02T03:00Z", DAY),
        ("0 3 1-11 * *", "2025-06-02T03:00Z", 21 * DAY),
        ("0 3 * * sun-sun", "2025-06-08T03:00Z", 7 * DAY),
        ("* 9-16 * * mon-fri", "2025-06-02T09:00Z", 64 * HOUR + HOUR / 60),
        ("0 3 L * *", "2025-06-30T03:00Z", 31 * DAY),
    ],
)
def test_schedules_as_people_write_them(text, following, longest_gap):
    assert cadence(text).after(NOW) == datetime.fromisoformat(following)
    assert cadence(text).longest_gap() == longest_gap


REFUSED = {
    "five cron fields": ["", "daily", "@reboot", "0 3 * *", "0 0 3 * * *", "0 24 * * *", "*/0 * * * *"],
    "never comes": ["0 0 30 2 *", "0 0 31 4,6 *", "0 3 1 1 1#2"],
    "give a fixed one": ["R 3 * * *", "H H * * *", "0 3 * * h(1-2)"],
    'write "every 90m"': ["*/90 * * * *"],
    'write "every 48h"': ["0 */48 * * *"],
    "use cron": ["every", "every Monday", "every day at 3", "every month", "every 0s", "every 5"],
}


@pytest.mark.parametrize("advice", REFUSED)
def test_a_schedule_that_would_not_do_what_it_says_is_refused(advice):
    for text in REFUSED[advice]:
        with pytest.raises(ValueError, match=advice):
            cadence(text)
