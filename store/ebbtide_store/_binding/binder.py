"""A layout bound to the tables of one database, once they have been found fit to sweep."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from .. import _schema
from .._database import SCAN_SECONDS, Database
from .._deleting import counts
from .._deleting.model import Kind, Rules, Unit
from .._errors import ReadOnlyStore
from .._layouts.native import Native
from .._layouts.options import LayoutOptions
from . import copying, foreign_keys, triggers
from . import grants as grant_checks
from .catalog import Catalog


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
            return {tenant for rules in units for tenant in counts.tenants(connection, rules)}


class Binder:
    """Checks the tables at each call, and reuses the compiled statements while they have not changed."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._bound: dict[str, tuple[Any, Layout]] = {}

    def bind(
        self,
        name: str,
        options: LayoutOptions,
        *,
        claimed: bool = False,
        among: Iterable[LayoutOptions] = (),
    ) -> Layout:
        """Sets a layout against the tables as they are now.

        `claimed` is whether the policy gives unlabelled contexts to the default tenant. `among` is the
        policy's layouts, with or without this one: a deletion must not reach into their tables.
        """
        database = self._database
        with database.read() as connection:
            installed = _schema.BASE.revision(connection) is not None
            catalog = Catalog(connection, name, options.schema_name, options.shapes, options.tables)
            native = isinstance(options, Native)
            units = options.units(catalog) if installed or not native else []
            grants = grant_checks.check(catalog, units, installed)
            catalog.refuse_newer_versions()
            keys = foreign_keys.unforeseen(catalog, units)
            missing = () if native else tuple(dict.fromkeys(_missing_indexes(catalog, units)))
            cancelling = [] if native else triggers.cancelling(catalog, units)
            plans = copying.plans(catalog, units)
        catalog.warnings += (
            f"a trigger or rule on {table} can cancel a DELETE: where it does, the context stays, overdue"
            for table in cancelling
        )
        found = missing, grants, keys, tuple(catalog.warnings)
        signature = options, catalog.seen, found, installed, claimed, plans
        if name not in self._bound or self._bound[name][0] != signature:
            if options.table_lock:
                units = list(map(_locking_tables, units))
            if cancelling:
                units = list(map(_looking_last_everywhere, units))
            rules = {
                unit.kind: Rules(unit, catalog.dialect, installed, not missing, claimed, plan)
                for unit, plan in zip(units, plans, strict=True)
            }
            self._bound[name] = signature, Layout(name, options, rules, *found)
        return self._bound[name][1]


def require_can_delete(database: Database, layout: Layout) -> None:
    """Declines up front, so that a store that cannot delete never passes for one with nothing to delete."""
    database.require_writable()
    if layout.missing_grants:
        grants = " ".join(layout.missing_grants)
        raise ReadOnlyStore(f"this role cannot delete from [layouts.{layout.name}]. Run: {grants}")


def _locking_tables(unit: Unit) -> Unit:
    return replace(unit, table_locks=tuple(dict.fromkeys(part.table for part in unit.open_to_inserts)))


def _looking_last_everywhere(unit: Unit) -> Unit:
    """So that a unit with a row that would not go is neither torn nor counted."""
    return replace(unit, open_to_inserts=tuple(part for part in unit.parts if part.reset is None))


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
            how = "CONCURRENTLY" if catalog.dialect.name == "postgresql" else name
            table = (
                catalog.quoted(part.table)
                if catalog.dialect.name == "postgresql"
                else catalog.quoted_name(part.table.name)
            )
            yield f"CREATE INDEX {how} ON {table} ({', '.join(map(catalog.quoted_name, wanted))});"
