"""A layout bound to the tables of one database, once they have been found fit to sweep."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from .. import _schema
from .._database import SCAN_SECONDS, Database
from .._engine import census
from .._engine.model import Kind, Unit
from .._engine.rules import Rules
from .._errors import ReadOnlyStore
from . import access, foreign_keys, triggers
from .catalog import Catalog
from .native import Native
from .options import LayoutOptions


@dataclass(frozen=True, eq=False)
class Layout:
    name: str
    options: LayoutOptions
    rules: Mapping[Kind, Rules]
    # For each, the statement that creates it.
    missing_indexes: tuple[str, ...]
    # What the role lacks in order to delete, as statements too.
    missing_grants: tuple[str, ...]
    # Those by which deleting reaches, or is stopped by, rows that the layout does not describe.
    foreign_keys: tuple[foreign_keys.ForeignKey, ...]
    remarks: tuple[str, ...]

    @property
    def warnings(self) -> tuple[str, ...]:
        return (*self.remarks, *map(str, self.foreign_keys))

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
            grants = access.check(catalog, units, installed)
            catalog.refuse_newer_versions()
            keys = foreign_keys.unforeseen(catalog, units)
            missing = () if native else tuple(dict.fromkeys(_missing_indexes(catalog, units)))
            cancelling = [] if native else triggers.cancelling(catalog, units)
        catalog.warnings += (
            f"a trigger or rule on {table} can cancel a DELETE: where it does, the context stays, overdue"
            for table in cancelling
        )
        found = missing, grants, keys, tuple(catalog.warnings)
        signature = options, catalog.seen, found, installed
        if name not in self._bound or self._bound[name][0] != signature:
            if options.table_lock:
                units = list(map(_locking_tables, units))
            if cancelling:
                units = list(map(_looking_last_everywhere, units))
            rules = {unit.kind: Rules(unit, catalog.sql, installed, indexed=not missing) for unit in units}
            self._bound[name] = signature, Layout(name, options, rules, *found)
        return self._bound[name][1]


def require_can_delete(database: Database, layout: Layout) -> None:
    """Declines up front, so that a store that cannot delete never passes for one with nothing to delete."""
    if not database.postgres:
        path = database.url.database
        if database.url.query.get("mode") == "ro" or (path and not os.access(path, os.W_OK)):
            raise ReadOnlyStore(f"{database.name} is read-only: deleting needs to write to the file")
        return
    with database.connect() as connection:
        if connection.scalar(sa.select(sa.func.current_setting("transaction_read_only"))) == "on":
            raise ReadOnlyStore(f"{database.name} is a replica or read-only: deleting needs the primary")
    if layout.missing_grants:
        grants = " ".join(layout.missing_grants)
        raise ReadOnlyStore(f"this role cannot delete from [layouts.{layout.name}]. Run: {grants}")


def _locking_tables(unit: Unit) -> Unit:
    return replace(unit, table_locks=tuple(dict.fromkeys(part.table for part in unit.last_look)))


def _looking_last_everywhere(unit: Unit) -> Unit:
    """So that a unit with a row that would not go is neither torn nor counted."""
    return replace(unit, last_look=tuple(part for part in unit.parts if part.reset is None))


def _missing_indexes(catalog: Catalog, units: list[Unit]) -> Iterator[str]:
    for unit, part in ((each, part) for each in units for part in each.parts):
        wanted = part.index or [each.name for each in part.key if isinstance(each, sa.ColumnClause)]
        # A context's id narrows the search enough by itself. Its tenant or owner does not.
        alone = (
            part.key[unit.key.index("context")].name if "context" in unit.key and not part.parent else None
        )
        if not any(
            columns[:1] == [alone or wanted[-1]] or set(columns[: len(wanted)]) == set(wanted)
            for columns in catalog.index_columns(part.table)
        ):
            # PostgreSQL finds a free name itself, even after a failed build has left an invalid index.
            name = catalog.quoted_name(f"{part.table.name}_{wanted[-1]}_idx")
            how = "CONCURRENTLY" if catalog.sql.postgres else name
            table = (
                catalog.quoted(part.table) if catalog.sql.postgres else catalog.quoted_name(part.table.name)
            )
            yield f"CREATE INDEX {how} ON {table} ({', '.join(map(catalog.quoted_name, wanted))});"
