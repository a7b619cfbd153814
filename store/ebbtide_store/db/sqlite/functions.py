"""Readers for values that SQLite does not type. Each gives NULL for junk, so one row cannot fail a query."""

import json
import re
import sqlite3
import uuid
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from ebbtide_store import names
from ebbtide_store.db import text
from ebbtide_store.db.values import EARLIEST_NUMBER, EPOCH_SECONDS, GO_SUFFIX, LOCAL_TIME, NUMBER, OFFSET
from ebbtide_store.times import EARLIEST, LATEST

from . import checkpoint_functions

_UUID_EPOCH = datetime(1582, 10, 15, tzinfo=UTC)
_TIME = re.compile(f"(?P<local>{LOCAL_TIME})(?P<zone> ?{OFFSET}| UTC| {OFFSET}{GO_SUFFIX})?")
_NUMBER, _EPOCH_SECONDS = re.compile(NUMBER), re.compile(EPOCH_SECONDS)
_SHAPES = {"array": list, "object": dict}


def _stored(instant: datetime) -> str | None:
    if not EARLIEST <= instant < LATEST:
        return None
    return instant.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "microseconds")


def _time(value: bytes | float, zone: str, *ticks: int) -> str | None:
    if not isinstance(value, bytes):
        return _counted_time(value, ticks)
    if not (found := _TIME.fullmatch(value.decode())):
        number = _number(value)
        return None if number is None else _counted_time(number, ticks)
    offset = found["zone"].split()[0].replace("UTC", "Z") if found["zone"] else ""
    instant = datetime.fromisoformat(found["local"] + offset)
    if instant.tzinfo:
        return _stored(instant)
    # In an hour that the clocks repeat, the later reading keeps the data longer.
    return _stored(max(instant.replace(tzinfo=ZoneInfo(zone), fold=n).astimezone(UTC) for n in (0, 1)))


def _counted_time(number: float, ticks: Sequence[int]) -> str | None:
    for per_second in ticks:
        if EARLIEST_NUMBER.timestamp() <= number / per_second < LATEST.timestamp():
            return _stored(datetime.fromtimestamp(number / per_second, UTC))
    return None


def _epoch(value: bytes) -> str | None:
    return _counted_time(float(value), [1]) if _EPOCH_SECONDS.fullmatch(value.decode()) else None


def _number(value: bytes) -> float | None:
    if not _NUMBER.fullmatch(value.decode()):
        return None
    # SQLite's integers have 64 bits, and a float would round the large ones.
    return int(value) if b"." not in value and abs(int(value)) < 2**63 else float(value)


def _uuid6_time(value: bytes) -> str | None:
    identifier = uuid.UUID(value.decode())
    if identifier.version != 6:
        return None
    ticks = int(identifier.hex[:12] + identifier.hex[13:16], 16)
    return _stored(_UUID_EPOCH + timedelta(microseconds=ticks // 10))


def _json_text(document: bytes, *path: str | int) -> str | None:
    value = json.loads(document)
    for step in path:
        if isinstance(value, str):
            return None
        value = value[step]
    if value is None:
        return None
    return value.encode().decode() if isinstance(value, str) else json.dumps(value)


def _json_size(document: bytes, shape: str) -> int | None:
    value = json.loads(document)
    return len(value) if type(value) is _SHAPES[shape] else None


def _fold(name: bytes) -> str:
    return names.fold(text.decode(name))


def _split(joined: bytes, separator: str) -> str:
    return json.dumps([names.fold(each) for each in text.decode(joined).split(separator)])


def _null_for_junk(read: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(value: Any, *options: Any) -> Any:
        try:
            return read(value, *options)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, OSError, RecursionError):
            return None

    return guarded


def register(connection: sqlite3.Connection) -> None:
    readers = _time, _epoch, _number, _uuid6_time, _json_text, _json_size, _fold, _split
    for read in (*readers, *checkpoint_functions.FUNCTIONS):
        connection.create_function(f"ebbtide{read.__name__}", -1, _null_for_junk(read), deterministic=True)
