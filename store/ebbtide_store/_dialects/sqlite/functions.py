"""Readers for values that SQLite does not type. Each gives NULL for junk, so one row cannot fail a query."""

import json
import re
import sqlite3
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from ..._time import EARLIEST, LATEST
from ..values import EARLIEST_NUMBER, LOCAL_TIME, OFFSET

_UUID_EPOCH = datetime(1582, 10, 15, tzinfo=UTC)
_ISO_TIME = re.compile(f"{LOCAL_TIME}{OFFSET}?".encode())
_SHAPES = {"array": list, "object": dict}


def _stored(instant: datetime, earliest: datetime = EARLIEST) -> str | None:
    if not earliest <= instant < LATEST:
        return None
    return instant.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "microseconds")


def _time(value: bytes | float, zone: str, ticks_per_second: int | None) -> str | None:
    if not isinstance(value, bytes):
        if not ticks_per_second:
            return None
        return _stored(datetime.fromtimestamp(value / ticks_per_second, UTC), EARLIEST_NUMBER)
    if not _ISO_TIME.fullmatch(value):
        return None
    instant = datetime.fromisoformat(value.decode())
    if instant.tzinfo:
        return _stored(instant)
    # In an hour that the clocks repeat, the later reading keeps the data longer.
    return _stored(max(instant.replace(tzinfo=ZoneInfo(zone), fold=n).astimezone(UTC) for n in (0, 1)))


def _uuid6_time(value: bytes) -> str | None:
    identifier = uuid.UUID(value.decode())
    if identifier.version != 6:
        return None
    ticks = int(identifier.hex[:12] + identifier.hex[13:16], 16)
    return _stored(_UUID_EPOCH + timedelta(microseconds=ticks // 10))


def _json_text(document: bytes, key: str) -> str | None:
    value = json.loads(document)[key]
    if value is None:
        return None
    return value.encode().decode() if isinstance(value, str) else json.dumps(value)


def _json_size(document: bytes, shape: str) -> int | None:
    value = json.loads(document)
    return len(value) if type(value) is _SHAPES[shape] else None


def _null_for_junk(read: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(value: Any, *options: Any) -> Any:
        try:
            return read(value, *options)
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError, OSError, RecursionError):
            return None

    return guarded


def register(connection: sqlite3.Connection) -> None:
    for read in (_time, _uuid6_time, _json_text, _json_size):
        connection.create_function(f"ebbtide{read.__name__}", -1, _null_for_junk(read), deterministic=True)
