"""Statements for the operator on SQLite."""

import sqlalchemy as sa
from sqlalchemy import Connection, TableClause
from sqlalchemy.dialects import sqlite

from ebbtide_store.db.advice import Advice

_quoted = sqlite.dialect().identifier_preparer.quote
_EXISTS = sa.text("SELECT 1 FROM sqlite_master WHERE type = 'index' AND name = :name")


class SqliteAdvice(Advice):
    # Such an expression calls ebbtide's functions, and so would break the file for every other program.
    indexes_derived_tenants = False

    def create_index(self, table: TableClause, key: str, name: str, *, any_name: bool) -> str:
        return f"CREATE INDEX {_quoted(name)} ON {_quoted(table.name)} ({key});"

    def is_valid_index(self, connection: Connection, table: TableClause, name: str) -> bool | None:
        return True if connection.scalar(_EXISTS, {"name": name}) else None

    def rebuild_index(self, table: TableClause, name: str) -> str:
        return f"REINDEX {_quoted(name)};"

    def add_time_column(self, table: TableClause, column: str) -> list[str]:
        # SQLite cannot add a column whose default is the time, so a trigger fills it in.
        target, name, trigger = map(_quoted, (table.name, column, f"{table.name}_{column}"))
        dating = f"UPDATE {target} SET {name} = strftime('%Y-%m-%dT%H:%M:%fZ', 'now') WHERE {name} IS NULL"
        return [
            f"ALTER TABLE {target} ADD COLUMN {name} TEXT;",
            f"CREATE TRIGGER {trigger} AFTER INSERT ON {target} BEGIN {dating} AND rowid = NEW.rowid; END;",
            f"{dating};",
        ]
