"""Checks that this role may see and change all that a layout needs."""

from collections.abc import Iterable, Iterator

from sqlalchemy import Connection, TableClause

from ebbtide_store.audit import audit
from ebbtide_store.db.dialects import dialect_of
from ebbtide_store.errors import ReadOnlyStore
from ebbtide_store.holds.table import holds
from ebbtide_store.sweep.model import BoundUnit, Unit

from .catalog import Catalog


class CannotRead(ReadOnlyStore):
    """The role may not even read a layout's tables."""

    def __init__(self, layout: str, grants: tuple[str, ...]) -> None:
        super().__init__(f"this role cannot read [layouts.{layout}]. Run: {' '.join(grants)}")
        self.grants = grants


def check(catalog: Catalog, units: list[Unit], installed: bool, *, must_read: bool) -> tuple[str, ...]:
    """Returns the grants that the role lacks for deleting.

    It refuses tables in which some rows are hidden and, with `must_read`, those that cannot be read at all.
    """
    wanted = [*((table, "SELECT") for table in (*catalog.versions, *catalog.looked_up)), *_privileges(units)]
    vias = [part.via for unit in units for part in unit.parts if part.via]
    referrers = [referrer.table for via in vias for referrer in via.referrers]
    referrers += [table for table, _ in catalog.referring]
    wanted += [(table, "SELECT") for table in referrers] + [(audit, "INSERT")] * installed
    grants = missing_grants(catalog.connection, ((catalog.quoted(table), p) for table, p in wanted))
    if must_read and any(grant.startswith("GRANT SELECT") for grant in grants):
        raise CannotRead(catalog.layout, grants)
    tables = [part.table for unit in units for part in unit.parts] + [holds] * installed
    _refuse_hidden_rows(catalog, tables, "a live context could look idle")
    _refuse_hidden_rows(catalog, list(catalog.looked_up), "a context could seem to be no one's")
    _refuse_hidden_rows(catalog, referrers, "a row that is in use could look unused")
    return grants


def check_reached(catalog: Catalog, bound_units: list[BoundUnit]) -> tuple[str, ...]:
    """Checks the grants on the tables that the guards and the self-check read and lock."""
    guards = [guard for each in bound_units for guard in each.unit.guards if not guard.only_for_copies]
    locked = [table for guard in guards for _, table in guard.locks]
    read = [*locked, *(table for guard in guards for table in guard.reads)]
    for bound_unit in bound_units:
        if counting := bound_unit.check_plan.counting:
            locked += [part.table for part in bound_unit.unit.parts]
            read += [*locked, *(links.table for links in counting.cleared)]
    if not read:
        return ()
    _refuse_hidden_rows(catalog, read, "a foreign key could take one unseen")
    wanted = [*((table, "SELECT") for table in read), *((table, "UPDATE") for table in locked)]
    return missing_grants(catalog.connection, ((catalog.quoted(table), p) for table, p in wanted))


def _refuse_hidden_rows(catalog: Catalog, tables: list[TableClause], danger: str) -> None:
    names = sorted(set(map(catalog.quoted, tables)))
    if hidden := catalog.dialect.privileges.with_hidden_rows(catalog.connection, names):
        catalog.refuse(
            f"row-level security hides rows of {', '.join(hidden)} from this role, so {danger}. "
            "Give the role BYPASSRLS, or a policy FOR ALL USING (true)."
        )


def missing_grants(connection: Connection, wanted: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    """Given (quoted table, privilege) pairs, a statement for each table that lacks some."""
    return dialect_of(connection).privileges.missing_grants(connection, wanted)


def _privileges(units: list[Unit]) -> Iterator[tuple[TableClause, str]]:
    for unit in units:
        for part in unit.parts:
            yield part.table, "SELECT"
            # PostgreSQL lets only a role that may update a row lock it.
            if part.reset or part in unit.locks:
                yield part.table, "UPDATE"
            if part.reset is None:
                yield part.table, "DELETE"
