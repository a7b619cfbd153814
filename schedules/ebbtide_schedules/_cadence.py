"""When a job next runs: a cron line in a time zone, or a fixed interval."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from zoneinfo import ZoneInfo

from croniter import croniter

from ebbtide_store._time import spell

from ._durations import parse_duration

_EXAMPLES = 'write five cron fields, such as "0 3 * * *", or an interval, such as "every 6h"'
_CRON_FIELDS = 5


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
        return f"every {spell(self.interval)}"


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
        wall = croniter(self.line, instant.astimezone(zone).replace(tzinfo=None))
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
        return Every(parse_duration(f"1 {length}" if length.isalpha() else length))
    line = " ".join(words)
    if any(re.match(r"[rh](?![a-z])", item) for item in re.split("[ ,]", line)):
        raise ValueError(f"{text!r} asks for a random or hashed time: give a fixed one")
    shaped = len(words) == _CRON_FIELDS or (len(words) == 1 and line.startswith("@"))
    if not (shaped and croniter.is_valid(line)):
        raise ValueError(f"{text!r} is not a schedule: {_EXAMPLES}")
    if not croniter.is_valid(line, strict=True):
        raise ValueError(f"{text!r} names a date that never comes: {_EXAMPLES}")
    return Cron(line, zone)


@lru_cache(maxsize=4096)
def _longest_gap(line: str) -> timedelta:
    """Looks at the edges of each day that has a run, so that a weekend or a night counts as a gap."""
    start = datetime(2001, 1, 1, tzinfo=UTC)
    runs = croniter(line, start)
    gaps = [b - a for a, b in pairwise(runs.get_next(datetime) for _ in range(60))]
    for _ in range(14):
        following = runs.get_next(datetime, start_time=start)
        gaps.append(following - runs.get_prev(datetime, start_time=following))
        start = following.replace(hour=23, minute=59)
    return max(gaps)
