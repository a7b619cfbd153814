"""Arguments that commands and Celery tasks share. An empty one is an error, never "all"."""

from datetime import UTC, date, datetime, time

from ebbtide_store import InvalidInput
from ebbtide_store.times import EARLIEST, LATEST, iso

_LONGEST_TEXT = 2000


def text(value: object, what: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InvalidInput(f"{what} must be text that is not empty; got {value!r:.50}")
    if len(value) > _LONGEST_TEXT or "\0" in value or value != value.encode(errors="replace").decode():
        raise InvalidInput(f"{what} must be valid text of at most {_LONGEST_TEXT} characters, with no NUL")
    return value


def instant(value: object, what: str, *, time_of_day: time = time.min) -> datetime:
    """An ISO 8601 time with its offset, or a date, which is taken in UTC."""
    written = text(value, what).strip().upper()
    try:
        if len(written) <= len("2000-01-01"):
            parsed = datetime.combine(date.fromisoformat(written), time_of_day, UTC)
        else:
            parsed = datetime.fromisoformat(written)
    except ValueError:
        raise InvalidInput(f"{what} must be a time such as 2027-01-05T03:00:00Z; got {value!r:.50}") from None
    if parsed.tzinfo is None:
        raise InvalidInput(f"{what} has no time zone: write {written}Z for UTC, or add an offset")
    if not EARLIEST <= parsed < LATEST:
        raise InvalidInput(f"{what} must be between the years {EARLIEST.year} and {LATEST.year}")
    return parsed.astimezone(UTC)


def refuse_future(now: datetime, clock: datetime) -> None:
    if now > clock:
        raise InvalidInput(f"now is {iso(now)}, in the future, which would delete early: only a dry run may")
