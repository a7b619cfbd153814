"""A unit's key as JSON, for the cursors, failures and erasures that must find the same unit later."""

from collections.abc import Iterable
from typing import Any

from ebbtide_store.db.text import NotUtf8

from .model import Key


def dump(key: Key) -> list[Any]:
    return [_dump(value) for value in key]


def load(stored: Iterable[Any]) -> Key:
    return tuple(_load(value) for value in stored)


def _dump(value: Any) -> Any:
    # SQLite lets any column hold bytes, or text that cannot be decoded.
    if isinstance(value, bytes):
        return {"hex": value.hex()}
    return {"not_utf8": str(value)} if isinstance(value, NotUtf8) else value


def _load(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return bytes.fromhex(value["hex"]) if "hex" in value else NotUtf8(value["not_utf8"])
