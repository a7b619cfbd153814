"""SQLite stores whatever bytes it is given, in any column. One such value must not fail a whole query."""

from typing import Any


class NotUtf8(str):
    """Stands for a value that is not UTF-8 text. It can be shown, but it matches nothing in the database."""


def decode(stored: bytes) -> str:
    try:
        return stored.decode()
    except UnicodeDecodeError:
        return NotUtf8(stored.decode(errors="backslashreplace"))


def as_name(value: Any) -> Any:
    """A tenant, owner or id as it was read. A blob equals no text, so no hold could be matched against it."""
    return NotUtf8(value.decode(errors="backslashreplace")) if isinstance(value, bytes) else value
