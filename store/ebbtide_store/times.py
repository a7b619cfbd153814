"""Instants: always aware, always UTC."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from sqlalchemy import DateTime, Dialect, TypeDecorator

from .errors import InvalidInput

Clock = Callable[[], datetime]

# A stored time outside this span is a placeholder (zero, infinity), not a date.
EARLIEST = datetime(1970, 1, 3, tzinfo=UTC)
LATEST = datetime(9000, 1, 1, tzinfo=UTC)


def system_clock() -> datetime:
    return datetime.now(UTC)


def utc(instant: datetime, name: str = "the time") -> datetime:
    if not isinstance(instant, datetime) or instant.utcoffset() is None:
        raise InvalidInput(f"{name} must be a datetime with a time zone, such as datetime.now(UTC)")
    try:
        return instant.astimezone(UTC)
    except OverflowError:
        raise InvalidInput(f"{name} must fall between the years 1 and 9999 in UTC") from None


def cutoff(now: datetime, window: timedelta) -> datetime:
    """What was last written strictly before this has expired."""
    now = utc(now, "now")
    return now - window if window < now - EARLIEST else EARLIEST


def iso(instant: datetime) -> str:
    return utc(instant).isoformat().replace("+00:00", "Z")


class UtcDateTime(TypeDecorator[datetime]):
    """`timestamptz` on PostgreSQL; on SQLite, UTC text of a fixed width, which sorts in time order."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and utc(value)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


@lru_cache(maxsize=1024)
def format_duration(window: timedelta | None) -> str:
    """A window as the policy file writes it: `30d`, `1h30m`, `forever`."""
    if window is None:
        return "forever"
    hours, rest = divmod(window.seconds, 3600)
    seconds = rest % 60 + window.microseconds / 1e6
    amounts = {"d": window.days, "h": hours, "m": rest // 60, "s": seconds}
    return "".join(f"{amount:.10g}{unit}" for unit, amount in amounts.items() if amount) or "0s"
