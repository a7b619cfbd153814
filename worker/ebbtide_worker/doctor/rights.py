"""The grants that a role needs beyond those for deleting, and all grants as one list."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import partial

from ebbtide_store.db.copies import TableName
from ebbtide_store.db.database import Database
from ebbtide_store.findings import Finding
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.layouts.options import LayoutOptions
from ebbtide_store.people import People
from ebbtide_store.sweep.copy_plan import name_of
from ebbtide_worker.erasure.people import accounts_table, grants_to_search

from .drafting.tables import Tables

_GRANT = re.compile(r"GRANT ([A-Z, ]+?) (ON .*)", re.DOTALL)
_finding = partial(Finding, check="privileges")


def for_the_trash(database: Database, layout: Layout) -> Iterator[Finding]:
    """What keeping a copy needs, and then what putting it back does."""
    plans = [bound_unit.copy_plan for bound_unit in layout.units.values()]
    # PostgreSQL lets only a role that may update a row lock it.
    locked = [
        name for plan in plans for name in (*plan.referred_to, *(name_of(e.table) for e in plan.side_effects))
    ]
    if grants := _missing(database, locked, "SELECT", "UPDATE"):
        message = "this role cannot keep copies in the trash. Run:"
        yield _finding(level="problem", layout=layout.name, message=message, sql=grants)
    # A row whose link was set to NULL is still there, and a restore only updates it.
    inserted = [name_of(part.table) for each in layout.units.values() for part in each.unit.parts]
    inserted += [name_of(e.table) for plan in plans for e in plan.side_effects if not e.cleared]
    if grants := _missing(database, inserted, "INSERT"):
        message = "this role cannot restore from the trash. Run:"
        yield _finding(level="warning", layout=layout.name, message=message, sql=grants)


def for_triggers(database: Database, layout: Layout) -> Iterator[Finding]:
    """A trigger runs with this role's privileges, unless its function is SECURITY DEFINER."""
    reach, grants = layout.reach, list[str]()
    for table, event in sorted(reach.made_as_caller):
        if table in reach.changeable or table in reach.own.values():
            grants += _missing(database, [table], *([event] if event == "INSERT" else ["SELECT", event]))
    if grants:
        message = "triggers on these tables write where this role may not, so deleting or restoring can fail."
        yield _finding(level="warning", layout=layout.name, message=f"{message} Run:", sql=tuple(grants))


def for_people(database: Database, people: People) -> Iterator[Finding]:
    schema, privileges = people.schema_name, database.dialect.privileges
    with database.read() as connection:
        grants = schema and privileges.grants_in_closed_schema(connection, schema, {people.table: "SELECT"})
        if not grants:
            accounts_table(connection, people)
            grants = grants_to_search(connection, people)
    if grants:
        message = f"this role cannot read {people.table}, so `--person` and the console can find nobody. Run:"
        yield _finding(level="warning", message=message, sql=grants)


def for_a_closed_schema(database: Database, options: LayoutOptions) -> tuple[str, ...]:
    """Every grant that a layout could need, when the role may not even use the layout's schema."""
    schema, privileges = options.schema_name, database.dialect.privileges
    with database.read() as connection:
        if not (schema and privileges.grants_in_closed_schema(connection, schema, {})):
            return ()
        tables = Tables(connection, schema)
        own = [table for table in tables.names if table in options.table_names]
        keys = [key for table in tables.names for key in tables.keys(table) if tables.parent_of(key) in own]
        wanted = {key.child_root[1]: "SELECT, UPDATE" for key in keys}
        wanted |= {key.child_root[1]: "SELECT, INSERT, UPDATE" for key in keys if key.on_delete == "CASCADE"}
        wanted |= dict.fromkeys(own, "SELECT, INSERT, UPDATE, DELETE")
        return privileges.grants_in_closed_schema(connection, schema, wanted)


def for_reading(database: Database, tables: Collection[TableName], consequence: str) -> Iterator[Finding]:
    if tables:
        names = ", ".join(sorted(table for _, table in tables))
        message = f"this role cannot read all of {names}, so {consequence}."
        grants = _missing(database, tables, "SELECT")
        cure = " Run:" if grants else " Give the role BYPASSRLS, or a policy FOR ALL USING (true)."
        yield _finding(level="warning", message=message + cure, sql=grants)


def _missing(database: Database, tables: Iterable[TableName], *privileges: str) -> tuple[str, ...]:
    with database.read() as connection:
        return tuple(database.dialect.copies.grants_needed(connection, dict.fromkeys(tables, privileges)))


def merged(statements: Iterable[str]) -> list[str]:
    """Merges grants into one statement for each table, schema or sequence."""
    wanted: dict[str, dict[str, None]] = {}
    for statement in statements:
        found = _GRANT.fullmatch(statement)
        privileges, target = (found[1].split(", "), found[2]) if found else ([], statement)
        wanted.setdefault(target, {}).update(dict.fromkeys(privileges))
    return [f"GRANT {', '.join(names)} {target}" if names else target for target, names in wanted.items()]
