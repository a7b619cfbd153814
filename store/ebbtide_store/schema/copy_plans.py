"""Whether a layout's rows can be copied to the trash exactly, and who may then read them."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ebbtide_store.db.copies import Definition, TableName, quoted
from ebbtide_store.db.database import Database
from ebbtide_store.db.large_objects import LargeObjects
from ebbtide_store.errors import LayoutMismatch, ReadOnlyStore
from ebbtide_store.sweep.copy_plan import CopyPlan, SideEffect, name_of
from ebbtide_store.sweep.model import Unit
from ebbtide_store.sweep.trash_tables import objects, pieces, trash

from . import publications
from .catalog import Catalog
from .guards import CascadedRows


def plans(catalog: Catalog, units: Sequence[Unit], reached: Sequence[CascadedRows]) -> list[CopyPlan]:
    """A copy plan for each unit."""
    effects = [tuple(each.side_effects()) for each in reached]
    names = [
        [name_of(each.table) for each in unit.parts] + [name_of(each.table) for each in its_effects]
        for unit, its_effects in zip(units, effects, strict=True)
    ]
    defined = catalog.dialect.copies.define(catalog.connection, {name for its in names for name in its})
    published = publications.why_trash_is_not_private(catalog)
    found = []
    for unit, rows, its_effects, its_names in zip(units, reached, effects, names, strict=True):
        tables = {name: defined[name] for name in its_names}
        referred_to = frozenset(map(name_of, rows.referred_to() if its_effects else ()))
        obstacle = next(_obstacles(unit, its_effects, tables), published)
        pointers = _large_objects(catalog, tables)
        found.append(CopyPlan(tables, its_effects, referred_to, obstacle, _dating(catalog, unit), pointers))
    return found


def _dating(catalog: Catalog, unit: Unit) -> str:
    read = (
        each for part in unit.parts for each in (part.time, *part.keep.values(), *part.attributes.values())
    )
    compiled = (each.compile(catalog.connection) for each in read if each is not None)
    return hashlib.sha256(repr([(str(each), each.params) for each in compiled]).encode()).hexdigest()[:16]


def _large_objects(catalog: Catalog, tables: Mapping[TableName, Definition]) -> LargeObjects | None:
    if not any(column.points_to_object for table in tables.values() for column in table.columns):
        return None
    found = catalog.dialect.copies.large_objects(catalog.connection)
    if hidden := sorted(
        {quoted(p.schema, p.table) for p in found.pointers if not p.readable} if found else ()
    ):
        catalog.refuse(
            f"its rows can point to large objects, and so can those of {', '.join(hidden)}, which this role "
            "cannot read in full. GRANT SELECT on them, so that no object goes while it is in use."
        )
    return found


def why_not(layout: str, plans: Iterable[CopyPlan]) -> str | None:
    """Why the layout is refused while `keep_deleted` is set, if it is."""
    obstacle = next((plan.obstacle for plan in plans if plan.obstacle), None)
    return obstacle and f"[layouts.{layout}]: with keep_deleted set, {obstacle}, or remove keep_deleted."


def require_can_copy(database: Database, layout: str, plans: Sequence[CopyPlan]) -> list[str]:
    """Refuses a layout that cannot be copied, and shuts out of the trash the roles that cannot read it.

    Returns the statements by which it shut any out.
    """
    if reason := why_not(layout, plans):
        raise LayoutMismatch(reason)
    copies = database.dialect.copies
    tables = {table for plan in plans for table in plan.tables.values()}
    wanted: dict[TableName, Sequence[str]] = {
        name_of(own): ("SELECT", "INSERT", "DELETE") for own in (trash, pieces, objects)
    }
    # PostgreSQL lets only a role that may update a row lock it.
    locked = [
        name for plan in plans for name in (*plan.referred_to, *(name_of(e.table) for e in plan.side_effects))
    ]
    with database.read() as connection:
        grants = copies.grants_needed(connection, wanted | dict.fromkeys(locked, ("SELECT", "UPDATE")))
        revokes = copies.revokes_needed(connection, tables)
    if grants:
        raise ReadOnlyStore(f"this role cannot keep a copy of [layouts.{layout}]. Run: {' '.join(grants)}")
    if not revokes:
        return []
    with database.write() as connection:
        for statement in revokes:
            connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
        # Unless this role made the grant or owns the table, PostgreSQL only warns and revokes nothing.
        remaining = " ".join(copies.revokes_needed(connection, tables))
    if remaining:
        raise ReadOnlyStore(
            f"a role that cannot read [layouts.{layout}] could read its copies in the trash. "
            f"As the owner of {pieces.name}, run: {remaining}"
        )
    return revokes


def _obstacles(
    unit: Unit, effects: Sequence[SideEffect], tables: Mapping[TableName, Definition]
) -> Iterator[str]:
    """Yields each reason that the rows could not be restored, with its cure."""
    for table in tables.values():
        if table.inherited:
            yield (
                f"rows of the tables that inherit from {table.name} could not be put back where they were. "
                "Name those tables in the policy instead"
            )
    for part in unit.parts:
        if part.reset and not tables[name_of(part.table)].primary_key:
            yield f"a row that is reset in {part.table.name} could not be found again. Give it a primary key"
    own = {name_of(part.table) for part in unit.parts}
    for effect in effects:
        table = tables[name_of(effect.table)]
        if table.row_security and name_of(effect.table) not in own:
            yield (
                f"row-level security could hide rows of {table.name} that a foreign key deletes or changes. "
                "Give the role BYPASSRLS"
            )
        if effect.cleared and (not table.primary_key or {*table.primary_key} & {*effect.cleared}):
            yield (
                f"a row of {table.name} whose {effect.cleared[0]} is set to NULL could not be found again. "
                "Give the table a primary key"
            )
