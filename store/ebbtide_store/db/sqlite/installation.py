"""A SQLite file has one set of tables, no roles and no subscribers. Its permissions decide who reads it."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext

from sqlalchemy import URL, Connection

from ebbtide_store.db.installation import Installation, Other


class SqliteInstallation(Installation):
    def address(self, connection: Connection, url: URL) -> str:
        return url.database or ":memory:"

    def others(self, connection: Connection) -> list[Other]:
        return []

    def current_role(self, connection: Connection) -> None:
        return None

    def why_no_new_tables(self, connection: Connection) -> None:
        return None

    def migrating(self, connection: Connection) -> AbstractContextManager[None]:
        return nullcontext()

    def publications_of(self, connection: Connection, table: str) -> list[str]:
        return []

    def why_changes_fail(self, connection: Connection, tables: Mapping[str, str | None]) -> None:
        return None

    def closing_statements(
        self, connection: Connection, swept: Collection[str], *, workers: Collection[str], has_agents: bool
    ) -> list[str]:
        return []

    def open_to_an_api(self, connection: Connection) -> None:
        return None
