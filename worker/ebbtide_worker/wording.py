"""How a report's values are named and spelt, for a person and for `--json` and the HTTP API."""

import shlex
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime, timedelta
from typing import Any

from pydantic import BaseModel

from ebbtide_schedules.brake.decision import Cut
from ebbtide_schedules.brake.in_force import Origin
from ebbtide_store import Swept
from ebbtide_store.reporting import to_plain
from ebbtide_store.sweep.model import OPTIONAL_WINDOWS
from ebbtide_store.sweep.outcomes import BLOCKED_REASONS
from ebbtide_store.times import LATEST, format_duration, utc

SPACE_IS_REUSED = "The database reuses that space, and `ebbtide compact` gives it back to the disk."


def as_json(value: Any) -> Any:
    """A dataclass gives its fields, unless it has an `as_json` of its own. Times stay `datetime`s."""
    if hasattr(value, "as_json"):
        return value.as_json()
    if isinstance(value, BaseModel):
        return to_plain(value)
    if isinstance(value, Cut | Origin):
        return to_plain(value)
    if is_dataclass(value):
        return fields_as_json(value)
    if isinstance(value, Mapping):
        return {key: as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(each) for each in value]
    return format_duration(value) if isinstance(value, timedelta) else value


def fields_as_json(value: Any, *without: str) -> dict[str, Any]:
    names = (field.name for field in fields(value) if field.name not in without)
    return {name: as_json(getattr(value, name)) for name in names}


def named_counts(counts: Swept, kind: str) -> dict[str, int]:
    """The counts under the names that this kind of layout has for them. JSON and metrics keep ours."""
    theirs = {"messages": "checkpoints"} if kind == "langgraph" else {}
    return {theirs.get(name, name): count for name, count in vars(counts).items()}


def by_reason(counts: Mapping[str, int]) -> dict[str, int]:
    """The units that stay past their window. A reason that needs a setting is left out while it is 0."""
    always = ("unfinished", "undated", "held")
    return {why: counts.get(why, 0) for why in BLOCKED_REASONS if why in always or counts.get(why)}


def format_windows(windows: Mapping[str, timedelta | None]) -> dict[str, str]:
    """The windows as a policy spells them. An optional window is left out until it is set."""
    return {
        name: format_duration(window)
        for name, window in windows.items()
        if window or name not in OPTIONAL_WINDOWS
    }


def later(instant: datetime, by: timedelta) -> datetime:
    """The time plus the duration, or the last date that can be written if that would overflow."""
    return instant + by if by < LATEST - instant else LATEST


def format_time(instant: datetime) -> str:
    return f"{utc(instant):%Y-%m-%d %H:%M:%S}Z"


def printable(text: str) -> str:
    """The text with its control and invisible characters written as escapes, such as `\\x1b`."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def command(name: str, **options: object) -> str:
    """A command line to paste, such as "ebbtide restore --tenant 'eu bank'". Options of None are left out."""
    words = ["ebbtide", name]
    for option, value in options.items():
        if value is not None:
            words.append(f"--{option}{'=' if str(value).startswith('-') else ' '}{shlex.quote(str(value))}")
    return " ".join(words)


def counted(amount: int, noun: str) -> str:
    """Such as "1 row" or "2,000 rows"."""
    return f"1 {noun}" if amount == 1 else f"{amount:,} {noun}s"


def format_bytes(count: float) -> str:
    """Such as "83 kB" or "9.6 MB"."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.5 or unit == "TB":
            break
        count /= 1000
    return f"{count:.1f} {unit}" if unit != "B" and count < 9.95 else f"{count:,.0f} {unit}"
