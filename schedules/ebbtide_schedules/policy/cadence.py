"""When a job next runs: a cron line in a time zone, or a fixed interval."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from zoneinfo import ZoneInfo

from croniter import CroniterBadDateError, croniter

from ebbtide_store.durations import parse_duration
from ebbtide_store.times import format_duration

_CRON_EXAMPLE = '"0 3 * * *"'
_EXAMPLES = f'write five cron fields, such as {_CRON_EXAMPLE}, or an interval, such as "every 6h"'
_CRON_FIELDS = 5
# Of the minute and hour fields. Cron starts counting again each hour and day, so "*/90" is hourly.
_LONGEST_STEP = {"m": 60, "h": 24}
_DAY = timedelta(days=1)
_SOME_DAY = datetime(2001, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Every:
    interval: timedelta

    def first(self, now: datetime) -> datetime:
        return now

    def after(self, instant: datetime) -> datetime:
        return instant + self.interval

    def longest_gap(self) -> timedelta:
        return self.interval

    def __str__(self) -> str:
        return f"every {format_duration(self.interval)}"


@dataclass(frozen=True)
class Cron:
    line: str
    zone: str

    def first(self, now: datetime) -> datetime:
        return self.after(now)

    def after(self, instant: datetime) -> datetime:
        zone = ZoneInfo(self.zone)
        if croniter.expand(self.line)[0][1] == ["*"]:
            # Every hour means every real hour, the repeated one too.
            return croniter(self.line, instant.astimezone(zone)).get_next(datetime).astimezone(UTC)
        # Stepping through wall-clock times meets each once. A repeated time runs on its first pass, and
        # a skipped one when it would have come had the clocks not changed.
        # Just after the clocks go forward such a run is still to come, so start by the clock as it was.
        as_it_was = (instant - _DAY).astimezone(zone).replace(tzinfo=None) + _DAY
        wall = croniter(self.line, min(as_it_was, instant.astimezone(zone).replace(tzinfo=None)))
        while (due := wall.get_next(datetime).replace(tzinfo=zone).astimezone(UTC)) <= instant:
            pass
        return due

    def longest_gap(self) -> timedelta:
        return _longest_gap(self.line)

    def __str__(self) -> str:
        return f"{self.line} {self.zone}"


Cadence = Every | Cron


@lru_cache(maxsize=4096)
def cadence(text: str, zone: str = "UTC") -> Cadence:
    words = text.lower().split()
    if words[:1] == ["every"]:
        length = " ".join(text.split()[1:])
        try:
            return Every(parse_duration(f"1 {length}" if length.isalpha() else length, m_is_minutes=True))
        except ValueError as error:
            raise ValueError(f"{error}. For a set day or time, use cron: {_CRON_EXAMPLE}") from None
    # Cron reads the range 3-3 as 3, and croniter as every value.
    line = re.sub(r"\b0*(\w+)-0*\1\b(/[0-9]+)?", r"\1", " ".join(words))
    if any(re.match(r"[rh](?![a-z])", item) for item in re.split("[ ,]", line)):
        raise ValueError(f"{text!r} asks for a random or hashed time: give a fixed one")
    shaped = len(words) == _CRON_FIELDS or (len(words) == 1 and line.startswith("@"))
    if not (shaped and croniter.is_valid(line)):
        raise ValueError(f"{text!r} is not a schedule: {_EXAMPLES}")
    for field, (unit, most) in zip(words, _LONGEST_STEP.items(), strict=False):
        for step in re.findall("/([0-9]+)", field):
            if int(step) > most:
                raise ValueError(f'cron cannot step by more than {most}{unit}: write "every {step}{unit}"')
    try:
        croniter(line, _SOME_DAY).get_next()
    except CroniterBadDateError:
        raise ValueError(f"{text!r} names a date that never comes: {_EXAMPLES}") from None
    return Cron(line, zone)


@lru_cache(maxsize=4096)
def _longest_gap(line: str) -> timedelta:
    """The longest time between two runs. A weekend or a night without runs counts as a gap."""
    start = _SOME_DAY
    runs = croniter(line, start)
    gaps = [b - a for a, b in pairwise(runs.get_next(datetime) for _ in range(60))]
    for _ in range(14):
        following = runs.get_next(datetime, start_time=start)
        gaps.append(following - runs.get_prev(datetime, start_time=following))
        start = following.replace(hour=23, minute=59)
    return max(gaps)
