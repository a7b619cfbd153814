"""Statements for the operator on PostgreSQL. Indexes are built without blocking the application."""

import sqlalchemy as sa
from sqlalchemy import Connection, TableClause
from sqlalchemy.dialects import postgresql

from ebbtide_store.db.advice import Advice

# With named parameters, SQLAlchemy leaves a % in a name as it is.
_NAMES = postgresql.dialect(paramstyle="named").identifier_preparer  # type: ignore[no-untyped-call]
_IS_VALID = sa.text("""
    SELECT indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE indrelid = CAST(:table AS regclass) AND relname = :name
""")


class PostgresAdvice(Advice):
    indexes_derived_tenants = True

    def create_index(self, table: TableClause, key: str, name: str, *, any_name: bool) -> str:
        # PostgreSQL finds a free name itself, even after a failed build has left an invalid index.
        named = "" if any_name else f" {_NAMES.quote(name)}"
        return f"CREATE INDEX CONCURRENTLY{named} ON {_NAMES.format_table(table)} ({key});"

    def is_valid_index(self, connection: Connection, table: TableClause, name: str) -> bool | None:
        valid: bool | None = connection.scalar(_IS_VALID, {"table": _NAMES.format_table(table), "name": name})
        return valid

    def rebuild_index(self, table: TableClause, name: str) -> str:
        return f"REINDEX INDEX CONCURRENTLY {_NAMES.format_table(sa.table(name, schema=table.schema))};"

    def add_time_column(self, table: TableClause, column: str) -> list[str]:
        definition = f"{_NAMES.quote(column)} timestamptz NOT NULL DEFAULT now()"
        return [f"ALTER TABLE {_NAMES.format_table(table)} ADD COLUMN {definition};"]
