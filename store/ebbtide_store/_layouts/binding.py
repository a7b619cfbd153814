"""A layout bound to the tables of one database, once they have been found fit to sweep."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, TableClause

from .. import _schema
from .._books.tables import audit
from .._database import SCAN_SECONDS, Database
from .._engine import census
from .._engine.model import Kind, Part, Unit
from .._engine.rules import Rules
from .._errors import ReadOnlyStore
from .catalog import Catalog
from .native import Native
from .options import LayoutOptions

# Row-level security hides rows unless one policy lets this role do everything and none restricts it.
_HIDES_ROWS = sa.text("""
    SELECT name FROM unnest(CAST(:names AS text[])) AS name
    WHERE row_security_active(name) AND NOT coalesce((
        SELECT bool_or(polcmd = '*' AND pg_get_expr(polqual, polrelid) = 'true') AND bool_and(polpermissive)
        FROM pg_policy
        WHERE polrelid = CAST(name AS regclass)
          AND EXISTS (SELECT FROM unnest(polroles) AS role WHERE role = 0 OR pg_has_role(role, 'USAGE'))
    ), false)
""")
_LACKS = sa.text("""
    SELECT privilege || ' ON ' || name
    FROM unnest(CAST(:names AS text[]), CAST(:privileges AS text[])) AS wanted (name, privilege)
    WHERE NOT CASE privilege WHEN 'DELETE' THEN has_table_privilege(name, privilege)
                             ELSE has_any_column_privilege(name, privilege) END
""")


@dataclass(frozen=True, eq=False)
class Layout:
    name: str
    options: LayoutOptions
    rules: Mapping[Kind, Rules]
    # For each, the statement that creates it.
    missing_indexes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def parts(self) -> list[Part]:
        return [part for rules in self.rules.values() for part in rules.unit.parts]

    @property
    def records_owner(self) -> bool:
        return "context" not in self.rules or self.rules["context"].unit.records("owner")

    def tenants(self, database: Database) -> set[str]:
        with database.read(SCAN_SECONDS) as connection:
            # Every task is in a context, so tasks add no tenant.
            units = [rules for kind, rules in self.rules.items() if kind != "task"]
            return {tenant for rules in units for tenant in census.tenants(connection, rules)}


class Binder:
    """Checks the tables at each call, and reuses the compiled statements while they have not changed."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._bound: dict[str, tuple[Any, Layout]] = {}

    def bind(self, name: str, options: LayoutOptions) -> Layout:
        database = self._database
        with database.read() as connection:
            installed = _schema.revision(connection) is not None
            catalog = Catalog(connection, name, options.schema_name, options.shapes, options.tables)
            native = isinstance(options, Native)
            units = options.units(catalog) if installed or not native else []
            _refuse_hidden_rows(catalog, units)
            missing = () if native else tuple(dict.fromkeys(_missing_indexes(catalog, units)))
        signature = options, catalog.seen, missing, installed
        if name not in self._bound or self._bound[name][0] != signature:
            if options.table_lock:
                units = [replace(unit, table_locks=tuple(_unprotected_tables(unit))) for unit in units]
            rules = {unit.kind: Rules(unit, catalog.sql, installed, indexed=not missing) for unit in units}
            self._bound[name] = signature, Layout(name, options, rules, missing, tuple(catalog.warnings))
        return self._bound[name][1]


def require_can_delete(database: Database, layout: Layout) -> None:
    """Declines up front, so that a store that cannot delete never passes for one with nothing to delete."""
    if not database.postgres:
        path = database.url.database
        if database.url.query.get("mode") == "ro" or (path and not os.access(path, os.W_OK)):
            raise ReadOnlyStore(f"{database.name} is read-only: deleting needs to write to the file")
        return
    locked = {part for rules in layout.rules.values() for part in rules.unit.locks}
    wanted: list[tuple[TableClause, str]] = [(audit, "INSERT")] if database.installed else []
    for part in layout.parts:
        wanted += [(part.table, "SELECT"), (part.table, "UPDATE" if part.reset else "DELETE")]
        # PostgreSQL lets only a role that may update a row lock it.
        wanted += [(part.table, "UPDATE")] * (part in locked)
    with database.connect() as connection:
        if connection.scalar(sa.select(sa.func.current_setting("transaction_read_only"))) == "on":
            raise ReadOnlyStore(f"{database.name} is a replica or read-only: deleting needs the primary")
        names = [quoted(connection, table) for table, _ in wanted]
        lacking = connection.scalars(_LACKS, {"names": names, "privileges": [p for _, p in wanted]}).all()
    if lacking:
        grants = " ".join(f"GRANT {each} TO {database.url.username};" for each in dict.fromkeys(lacking))
        raise ReadOnlyStore(f"this role cannot delete from [layouts.{layout.name}]. Run: {grants}")


def quoted(connection: Connection, table: TableClause) -> str:
    return _undoubled(connection, connection.dialect.identifier_preparer.format_table(table))


def _undoubled(connection: Connection, sql: str) -> str:
    """SQLAlchemy doubles each % in an identifier for psycopg, which is wrong in a value or on a screen."""
    return sql.replace("%%", "%") if connection.dialect.name == "postgresql" else sql


def _refuse_hidden_rows(catalog: Catalog, units: list[Unit]) -> None:
    if not catalog.sql.postgres:
        return
    names = sorted({quoted(catalog.connection, part.table) for unit in units for part in unit.parts})
    if hidden := catalog.connection.scalars(_HIDES_ROWS, {"names": names}).all():
        catalog.refuse(
            f"row-level security hides rows of {', '.join(hidden)} from this role, so a live context could "
            "look idle. Give the role BYPASSRLS, or a policy FOR ALL USING (true)."
        )


def _unprotected_tables(unit: Unit) -> Iterator[TableClause]:
    return iter(dict.fromkeys(part.table for part in unit.last_look))


def _missing_indexes(catalog: Catalog, units: list[Unit]) -> Iterator[str]:
    connection = catalog.connection
    for part in (part for unit in units for part in unit.parts):
        wanted = part.index or [each.name for each in part.key if isinstance(each, sa.ColumnClause)]
        if not any(
            columns[:1] == [wanted[-1]] or set(columns[: len(wanted)]) == set(wanted)
            for columns in catalog.index_columns(part.table)
        ):
            columns = _undoubled(
                connection, ", ".join(map(connection.dialect.identifier_preparer.quote, wanted))
            )
            name = quoted(connection, sa.table(f"{part.table.name}_{wanted[-1]}_idx"))
            how = "CONCURRENTLY " * catalog.sql.postgres
            yield f"CREATE INDEX {how}{name} ON {quoted(connection, part.table)} ({columns});"
