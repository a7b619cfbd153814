"""SQLite has no roles. The permissions of the file and its folder decide who may write."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from sqlalchemy import URL, Connection

from ebbtide_store.db.privileges import Privileges


class SqlitePrivileges(Privileges):
    def missing_grants(self, connection: Connection, wanted: Iterable[tuple[str, str]]) -> tuple[str, ...]:
        return ()

    def with_hidden_rows(self, connection: Connection, tables: Sequence[str]) -> Sequence[str]:
        return []

    def grants_in_closed_schema(
        self, connection: Connection, schema: str, wanted: Mapping[str, str]
    ) -> tuple[str, ...]:
        return ()

    def grant_to_create_tables(self, connection: Connection) -> None:
        return None

    def statements_to_own_tables(self, connection: Connection) -> Sequence[str]:
        return []

    def grants_for_ids(self, connection: Connection) -> Sequence[str]:
        return []

    def why_no_writing(self, url: URL) -> str | None:
        writable = os.access(Path(url.database or "").parent, os.W_OK)
        return None if writable else "SQLite needs to write to the file's folder, for its journal"
