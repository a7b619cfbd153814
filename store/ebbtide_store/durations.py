"""Lengths of time as people write them. What could mean two things is refused."""

import re
from datetime import timedelta
from itertools import pairwise

_SECONDS = {
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "wk", "wks", "week", "weeks"), 604_800),
}
_CALENDAR = re.compile(r"mo|mos|mon|months?|y|yrs?|years?")
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_TERM = re.compile(rf"({_NUMBER})\s*([A-Za-z]+)(?:\s*,)?(?:\s+and\b)?\s*")
_BARE_M = re.compile(rf"({_NUMBER})\s*m\b[\s,]*(?:and)?")
_ISO = re.compile(rf"P((?:{_NUMBER}[YMWD])*)(?:T((?:{_NUMBER}[HMS])+))?", re.IGNORECASE)
_LONGEST_TEXT = 100
# Longer than any stored time is old, and short enough to add to any date.
_LONGEST = timedelta(days=365_000)
_EXAMPLES = 'such as "30d", "12 hours" or "1h30m"'


def parse_window(value: object, *, m_is_minutes: bool = False) -> timedelta | None:
    """A duration, or None for "forever"."""
    if isinstance(value, str) and value.strip().lower() == "forever":
        return None
    return parse_duration(value, f'{_EXAMPLES}, or "forever"', m_is_minutes=m_is_minutes)


def is_shorter(window: timedelta | None, than: timedelta | None) -> bool:
    return window is not None and (than is None or window < than)


def longest(*windows: timedelta | None) -> timedelta | None:
    return max(windows, key=lambda window: window or timedelta.max)


def parse_unit(text: str, *, m_is_minutes: bool = False) -> str:
    """The shortest name of a unit, such as "d" for "days"."""
    if text.strip() == "m" and not m_is_minutes:
        raise ValueError('m may be minutes or months: write "min" for minutes, or give days in a view')
    seconds = _unit("1", text.strip())
    return next(name for name in _SECONDS if _SECONDS[name] == seconds)


def parse_stored(text: str, unit: str | None, *, m_is_minutes: bool = False) -> timedelta | None:
    """A window as a database spells it: as in a policy, or a number of `unit`s, or an interval."""
    if re.fullmatch(rf"\s*{_NUMBER}([eE][+-]?[0-9]+)?\s*", text) and unit:
        return parse_duration(f"{min(float(text) * _SECONDS[unit], _LONGEST.total_seconds()):f}s")
    if calendar := re.fullmatch(r"P(?:([0-9]+)Y)?(?:([0-9]+)M)?(?:([0-9]+)D)?(T.*)?", text):
        # A year and a month are taken at their longest.
        years, months, days = (int(amount or 0) for amount in calendar.groups()[:3])
        text = f"P{366 * years + 31 * months + days}D{calendar[4] or ''}"
    return parse_window(text, m_is_minutes=m_is_minutes)


def parse_duration(value: object, examples: str = _EXAMPLES, *, m_is_minutes: bool = False) -> timedelta:
    """`m_is_minutes` is for settings that nobody would give in months. Elsewhere "6m" is refused."""
    text = str(value).strip()
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"is longer than {_LONGEST_TEXT} characters: write a duration, {examples}")
    if text.startswith("-") or re.fullmatch(r"0+(\.0+)?", text):
        raise ValueError(f"{text!r} is not above zero: write a duration, {examples}")
    if re.fullmatch(_NUMBER, text):
        raise ValueError(f'{text} has no unit: write "{text}d" for days, or "{text}h" for hours')
    terms = _as_terms(text)
    if not terms or _TERM.sub("", terms):
        raise ValueError(f"{text!r} is not a duration: write a number and a unit, {examples}")
    amounts = [(_number(number), _unit(number, unit)) for number, unit in _TERM.findall(terms)]
    if not m_is_minutes and (bare := _BARE_M.fullmatch(text)):
        raise _minutes_or_months(bare[1], "m")
    # "1m 15d" most likely means a month and a half.
    if any(later >= earlier for (_, earlier), (_, later) in pairwise(amounts)):
        raise ValueError(f"{text!r} is unclear: give each unit once, largest first (m is minutes)")
    duration = timedelta(
        seconds=min(sum(number * unit for number, unit in amounts), _LONGEST.total_seconds())
    )
    if not duration:
        raise ValueError(f"{text!r} is not above zero: write a duration, {examples}")
    return duration


def _as_terms(text: str) -> str:
    """ISO 8601 in the everyday form. There M is months before the T, and minutes after it."""
    iso = _ISO.fullmatch(text)
    return iso[1].lower().replace("m", "mo") + (iso[2] or "").lower() if iso else text


def _number(text: str) -> float:
    if re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}", text):
        raise ValueError(f"{text} may be a fraction or thousands: write a whole number")
    return float(text)


def _minutes_or_months(number: str, unit: str) -> ValueError:
    days = f"{float(number) * 31:g}d"
    return ValueError(
        f'{number}{unit} is ambiguous, as it may be minutes or months: write "{number}min" for minutes, '
        f'or days for months, such as "{days}"'
    )


def _unit(number: str, unit: str) -> float:
    if unit == "M":
        raise _minutes_or_months(number, unit)
    if _CALENDAR.fullmatch(unit.lower()):
        raise ValueError('months and years vary in length: write days, such as "30d" or "365d"')
    if unit.lower() not in _SECONDS:
        raise ValueError(f"{unit!r} is not a unit: use s, m, h, d or w, or their names")
    return _SECONDS[unit.lower()]
