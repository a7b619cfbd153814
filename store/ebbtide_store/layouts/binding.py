"""A layout bound to the tables of one database, once they have been found fit to sweep."""

import logging
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from typing import NamedTuple

import sqlalchemy as sa

from ebbtide_store.db import migrate
from ebbtide_store.db.copies import TableName
from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.text import NotUtf8, as_name
from ebbtide_store.errors import ReadOnlyStore
from ebbtide_store.findings import Finding
from ebbtide_store.schema import check_plans, copy_plans, indexes, lookups, publications
from ebbtide_store.schema import grants as grant_checks
from ebbtide_store.schema.catalog import Catalog
from ebbtide_store.schema.foreign_keys import Cascade, Link, Schema
from ebbtide_store.schema.freshness import Basis, despite_migrations
from ebbtide_store.schema.guards import CascadedRows
from ebbtide_store.schema.reach import Reach, survey
from ebbtide_store.sweep import counts, redacting
from ebbtide_store.sweep.copy_plan import CopyPlan
from ebbtide_store.sweep.model import DEFAULT_TENANT, BoundUnit, Kind, Unit

from . import orphans, redaction
from .native import Native
from .options import LayoutOptions
from .part_of.units import partners, units_of

_log = logging.getLogger("ebbtide")


@dataclass(frozen=True, eq=False)
class Layout:
    name: str
    options: LayoutOptions
    units: Mapping[Kind, BoundUnit]
    # The statements that create the missing indexes.
    missing_indexes: tuple[str, ...]
    # What the role lacks in order to delete, as statements too.
    missing_grants: tuple[str, ...]
    # The keys by which deleting reaches, or is stopped by, rows that the layout does not describe.
    foreign_keys: tuple[Link, ...]
    # What is amiss with its tables. A problem among these stops the layout.
    findings: tuple[Finding, ...]
    # The other tables that its deletions change, and what its section says about other tables.
    reach: Reach

    @property
    def takes_children(self) -> bool:
        """Whether a policy can add tables to it."""
        return "children" in type(self.options).model_fields

    @property
    def copy_plans(self) -> list[CopyPlan]:
        return [bound_unit.copy_plan for bound_unit in self.units.values()]

    @property
    def records_owner(self) -> bool:
        return "context" not in self.units or self.units["context"].unit.records("owner")

    def tenants(self, database: Database) -> set[str]:
        """The tenants that have data, less any whose name is not UTF-8."""
        found = self.stored_tenants(database)
        for tenant in (each for each in found if isinstance(each, NotUtf8)):
            _warn_unreadable(self.name, tenant[:100], database.now().date())
        return {tenant for tenant in found if not isinstance(tenant, NotUtf8)}

    def stored_tenants(self, database: Database) -> list[str]:
        """Every tenant's name as it is stored. In a set, a blob could take the place of the same text."""
        with database.read(SCAN_SECONDS) as connection:
            # Every task and all text is in a context, so those add no tenant.
            others = ("task", "redaction", "orphan")
            units = [bound_unit for kind, bound_unit in self.units.items() if kind not in others]
            found = {tenant for bound_unit in units for tenant in counts.tenants(connection, bound_unit)}
        # Orphans are listed under the default tenant. Asking whether there are any would take a scan.
        return [as_name(each) for each in (found | {DEFAULT_TENANT} if "orphan" in self.units else found)]


class Variant(NamedTuple):
    """Another unit to bind in place of a layout's own, derived from its unit of this kind."""

    kind: Kind
    derive: Callable[[sa.Connection, BoundUnit], Unit]


class _Bound(NamedTuple):
    layout: Layout
    # All that was read about the layout's tables. If that is the same, the `Layout` is reused.
    signature: object
    basis: Basis


class Binder:
    """Checks the tables at each call, and reuses the compiled statements while they have not changed."""

    def __init__(self, database: Database, *, must_read: bool = True) -> None:
        """Without `must_read`, layouts are bound from the catalog alone, to learn what grants they need."""
        self._database, self._must_read = database, must_read
        self._bound: dict[str, _Bound] = {}
        self._reading = threading.Lock()

    def bind(
        self,
        name: str,
        options: LayoutOptions,
        *,
        claimed: bool = False,
        among: Mapping[str, LayoutOptions] = {},
        variant: Variant | None = None,
    ) -> Layout:
        """Sets a layout against the tables as they are now.

        `claimed` is whether the policy gives unlabelled contexts to the default tenant. `among` is the
        policy's layouts, with or without this one: a deletion must not reach into their tables. With
        a `variant`, the layout has only that unit, with the guards and checks that it calls for.
        """
        # Threads that ask together would each read the tables, when one reading serves them all.
        with self._reading:
            return despite_migrations(lambda: self._bind(name, options, claimed, among, variant))

    def _bind(
        self,
        name: str,
        options: LayoutOptions,
        claimed: bool,
        among: Mapping[str, LayoutOptions],
        variant: Variant | None,
    ) -> Layout:
        database, last, now = self._database, self._bound.get(name), self._database.now()
        with database.read() as connection:
            installed = migrate.revision(connection) is not None
            version = database.dialect.introspection.catalog_version(connection)
            inputs = version, installed, options, claimed, dict(among), variant
            if last and last.basis.still_holds(connection, inputs, now):
                return last.layout
            catalog = Catalog(connection, name, options.schema_name, options.shapes, options.tables)
            native = isinstance(options, Native)
            units = units_of(catalog, options, among)
            # Without ebbtide's own tables, nothing has been redacted yet.
            units = [redaction.with_last_writes(catalog, options, u) if installed else u for u in units]
            missing = indexes.missing(catalog, [] if native else units)
            units += redaction.units_of(catalog, options, units, indexed=not missing)
            if options.sweep_orphans and not native:
                units += orphans.units_of(catalog, units, claimed=claimed, installed=installed)
            grants = grant_checks.check(catalog, units, installed, must_read=self._must_read)
            if self._must_read:
                catalog.refuse_newer_versions()
            publications.refuse_without_identity(catalog, units)
            by_index = [
                (native and unit.key[0] == "tenant") or _tenant_is_indexed(catalog, unit) for unit in units
            ]
            declared = [
                BoundUnit(unit, catalog.dialect, installed, not missing, claimed, tenant_indexed=indexed)
                for unit, indexed in zip(units, by_index, strict=True)
            ]
            others = [(each.schema_name, table) for each in among.values() for table in each.table_names]
            schema = Schema(catalog, units, others)
            reach = survey(
                catalog,
                schema,
                units,
                may_change=options.may_change,
                leave={table: options.why_left(table) for table in options.leave},
                lookup_owner=options.lookup.owner if options.lookup else None,
            )
            if variant:
                original = next(each for each in declared if each.unit.kind == variant.kind)
                declared = [replace(original, unit=variant.derive(connection, original))]
            guarded, links = _guarded(catalog, schema, reach, declared)
            if claimed and options.looks_up_tenant:
                lookups.refuse_claim(catalog, _swept_apart(schema, options, others))
            grants += grant_checks.check_reached(catalog, guarded)
        notable = _notable([link for its_links in links for link in its_links], reach)
        found = missing, grants, notable, tuple(catalog.findings), reach
        plans = [
            (each.copy_plan, each.check_plan, each.time_keeping, each.unit.has_recorded_last_write)
            for each in guarded
        ]
        linked = [among.get(other) for other in sorted(partners(name, {**among, name: options}))]
        signature = options, linked, catalog.seen, found, installed, claimed, plans, links, by_index, variant
        if last and last.signature == signature:
            layout = last.layout
        else:
            if options.table_lock:
                guarded = [replace(each, unit=_locking_tables(each.unit)) for each in guarded]
            layout = Layout(name, options, {each.unit.kind: each for each in guarded}, *found)
        self._bound[name] = _Bound(layout, signature, Basis(inputs, catalog.answers, now))
        return layout


def require_can_delete(database: Database, layout: Layout) -> None:
    """Declines up front, so that a store that cannot delete never passes for one with nothing to delete."""
    database.require_writable()
    if layout.missing_grants:
        grants = " ".join(layout.missing_grants)
        raise ReadOnlyStore(f"this role cannot delete from [layouts.{layout.name}]. Run: {grants}")


@lru_cache(maxsize=64)
def _warn_unreadable(layout: str, tenant: str, _once_on: date) -> None:
    _log.warning(
        "a tenant of %s is not UTF-8 text, so its data is not swept: correct %r in the table", layout, tenant
    )


def _notable(links: list[Link], reach: Reach) -> tuple[Link, ...]:
    """The keys to tell an operator about, less those that clear a link in a table that the policy names."""
    named = {*reach.leave, *reach.may_change}
    settled = {link for link in links if link.action == "SET" and link.key.child_root in named}
    return tuple(dict.fromkeys(link for link in links if link.is_notable and link not in settled))


def _tenant_is_indexed(catalog: Catalog, unit: Unit) -> bool:
    """Whether an index of each anchor starts with the tenant, and tells its spellings apart."""
    is_read_from_the_key = unit.key[0] == "tenant" and "tenant" not in unit.attributes
    return is_read_from_the_key and all(
        isinstance(column := part.key[0], sa.ColumnClause)
        and isinstance(column.type, sa.String)
        and any(index[:1] == [column.name] for index in catalog.index_columns(part.table))
        for part in unit.anchors
    )


def _locking_tables(unit: Unit) -> Unit:
    own = (part.table for part in unit.open_to_inserts)
    return replace(unit, table_locks=tuple(dict.fromkeys([*own, *unit.table_locks])))


def _swept_apart(schema: Schema, options: LayoutOptions, others: list[TableName]) -> set[str]:
    """The tables in which a sweep can take a context's row of the lookup, and leave the context."""
    own = {(options.schema_name, table) for table in options.table_names}
    goes_with_it = options.lookup and options.lookup.by == "context"
    return {name for _, name in schema.changed_with({*others} - own if goes_with_it else {*others} | own)}


def _guarded(
    catalog: Catalog, schema: Schema, reach: Reach, declared: list[BoundUnit]
) -> tuple[list[BoundUnit], list[list[Link]]]:
    """Adds the guards, copies and checks that foreign keys and triggers call for. Returns those keys too."""
    units = [bound_unit.unit for bound_unit in declared]
    cascades = [Cascade(catalog, schema, unit) for unit in units]
    reached = list(map(CascadedRows, declared, cascades))
    guarded = []
    for bound_unit, cascade, rows, plan in zip(
        declared, cascades, reached, copy_plans.plans(catalog, units, reached), strict=True
    ):
        guards = (*bound_unit.unit.guards, *rows.guards())
        unit = replace(bound_unit.unit, guards=guards, circular=bound_unit.unit.circular or cascade.circular)
        check_plan = check_plans.plan(catalog, schema, reach, unit, rows)
        planned = replace(bound_unit, unit=unit, copy_plan=plan, check_plan=check_plan)
        guarded.append(redacting.with_time_keeping(catalog.connection, planned))
    return guarded, [cascade.links for cascade in cascades]
