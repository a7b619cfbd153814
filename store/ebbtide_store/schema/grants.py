"""What PostgreSQL lets this role see and do."""

from collections.abc import Iterable, Iterator

import sqlalchemy as sa
from sqlalchemy import Connection, TableClause

from ebbtide_store.audit import audit
from ebbtide_store.errors import ReadOnlyStore
from ebbtide_store.holds.table import holds
from ebbtide_store.sweep.model import BoundUnit, Unit

from .catalog import Catalog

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
_GRANTS = sa.text("""
    SELECT 'GRANT ' || string_agg(privilege, ', ' ORDER BY place) || ' ON ' || name
           || ' TO ' || quote_ident(current_user) || ';'
    FROM unnest(CAST(:names AS text[]), CAST(:privileges AS text[]))
         WITH ORDINALITY AS wanted (name, privilege, place)
    WHERE NOT CASE privilege WHEN 'UPDATE' THEN has_any_column_privilege(name, privilege)
                             ELSE has_table_privilege(name, privilege) END
    GROUP BY name ORDER BY name
""")


class CannotRead(ReadOnlyStore):
    """The role may not even read a layout's tables."""

    def __init__(self, layout: str, grants: tuple[str, ...]) -> None:
        super().__init__(f"this role cannot read [layouts.{layout}]. Run: {' '.join(grants)}")
        self.grants = grants


def check(catalog: Catalog, units: list[Unit], installed: bool) -> tuple[str, ...]:
    """Refuses tables that the role cannot read in full. Returns the grants that it lacks for deleting."""
    if catalog.dialect.name != "postgresql":
        return ()
    wanted = [*((table, "SELECT") for table in (*catalog.versions, *catalog.looked_up)), *_privileges(units)]
    vias = [part.via for unit in units for part in unit.parts if part.via]
    referrers = [referrer.table for via in vias for referrer in via.referrers]
    referrers += [table for table, _ in catalog.referring]
    wanted += [(table, "SELECT") for table in referrers] + [(audit, "INSERT")] * installed
    grants = missing_grants(catalog.connection, ((catalog.quoted(table), p) for table, p in wanted))
    if any(grant.startswith("GRANT SELECT") for grant in grants):
        raise CannotRead(catalog.layout, grants)
    tables = [part.table for unit in units for part in unit.parts] + [holds] * installed
    _refuse_hidden_rows(catalog, tables, "a live context could look idle")
    _refuse_hidden_rows(catalog, list(catalog.looked_up), "a context could seem to be no one's")
    _refuse_hidden_rows(catalog, referrers, "a row that is in use could look unused")
    return grants


def check_reached(catalog: Catalog, bound_units: list[BoundUnit]) -> tuple[str, ...]:
    """As `check`, for what the guards and the self-check read and lock. Only deleting needs those."""
    guards = [guard for each in bound_units for guard in each.unit.guards if not guard.only_for_copies]
    locked = [table for guard in guards for _, table in guard.locks]
    read = [*locked, *(table for guard in guards for table in guard.reads)]
    for bound_unit in bound_units:
        if counting := bound_unit.check_plan.counting:
            locked += [part.table for part in bound_unit.unit.parts]
            read += [*locked, *(links.table for links in counting.cleared)]
    if catalog.dialect.name != "postgresql" or not read:
        return ()
    _refuse_hidden_rows(catalog, read, "a foreign key could take one unseen")
    wanted = [*((table, "SELECT") for table in read), *((table, "UPDATE") for table in locked)]
    return missing_grants(catalog.connection, ((catalog.quoted(table), p) for table, p in wanted))


def _refuse_hidden_rows(catalog: Catalog, tables: list[TableClause], danger: str) -> None:
    names = sorted(set(map(catalog.quoted, tables)))
    if hidden := catalog.connection.scalars(_HIDES_ROWS, {"names": names}).all():
        catalog.refuse(
            f"row-level security hides rows of {', '.join(hidden)} from this role, so {danger}. "
            "Give the role BYPASSRLS, or a policy FOR ALL USING (true)."
        )


def missing_grants(connection: Connection, wanted: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    """Given (quoted table, privilege) pairs, a statement for each table that lacks some."""
    pairs = dict.fromkeys(wanted)
    values = {"names": [name for name, _ in pairs], "privileges": [privilege for _, privilege in pairs]}
    return tuple(connection.scalars(_GRANTS, values))


def _privileges(units: list[Unit]) -> Iterator[tuple[TableClause, str]]:
    for unit in units:
        for part in unit.parts:
            yield part.table, "SELECT"
            # PostgreSQL lets only a role that may update a row lock it.
            if part.reset or part in unit.locks:
                yield part.table, "UPDATE"
            if part.reset is None:
                yield part.table, "DELETE"
