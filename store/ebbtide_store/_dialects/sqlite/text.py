"""SQLite stores whatever bytes it is given as text. One such value must not fail a whole query."""


class NotUtf8(str):
    """Stands for text that could not be decoded. It can be shown, but it matches nothing in the database."""


def decode(stored: bytes) -> str:
    try:
        return stored.decode()
    except UnicodeDecodeError:
        return NotUtf8(stored.decode(errors="backslashreplace"))
