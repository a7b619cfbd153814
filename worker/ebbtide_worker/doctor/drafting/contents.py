"""Finds the columns of a table that hold what was said, and those that name a stored file."""

from collections.abc import Container

from . import hints
from .tables import Tables


def file_columns(tables: Tables, table: str) -> list[str]:
    """The likeliest first. A column of web addresses is left out: `files` cannot delete by those."""
    texts = [each.name for each in tables.columns(table).values() if each.kind == "text"]
    return [column for column in hints.file_columns(table, texts) if not _holds_links(tables, table, column)]


def _holds_links(tables: Tables, table: str, column: str) -> bool:
    values = tables.sample(table, column)
    return bool(values) and all(value.startswith(("http://", "https://", "data:")) for value in values)


def text_columns(tables: Tables, table: str, identifying: Container[str | None]) -> list[str]:
    """The columns that redaction could empty. `identifying` has those by which a layout knows a row."""
    needed = {*tables.primary_key(table), *file_columns(tables, table)}
    needed |= {column for key in tables.keys(table) for column in key.columns}
    texts = (each.name for each in tables.columns(table).values() if each.kind in ("text", "json"))
    return [
        name for name in texts if hints.holds_words(name) and name not in needed and name not in identifying
    ]
