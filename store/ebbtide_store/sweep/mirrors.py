"""Drops the words of deleted rows from the full-text indexes that mirror them."""

from collections.abc import Iterable

from ebbtide_store.db.database import Database
from ebbtide_store.db.fulltext import Mirror


def purge(database: Database, mirrors: Iterable[Mirror]) -> None:
    """Rewrites each full-text index without the deleted words, in steps that let the application write."""
    for mirror in mirrors:
        first = more = True
        while more:
            with database.write_in_bulk() as connection:
                more = database.dialect.fulltext.purge(connection, mirror, first=first)
            first = False
