"""What an erasure must know about the tables, beside what its search finds."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy import Connection, Select, func, literal, select

from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.reading import read_latest
from ebbtide_store.db.values import UNTIMED
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.layouts.options import LayoutOptions
from ebbtide_store.schema.comparing import any_of, is_blank
from ebbtide_store.sweep.listing import Limits, key_values, page
from ebbtide_store.sweep.model import BoundUnit, Key, rows_in, rows_of
from ebbtide_store.sweep.outcomes import Candidate
from ebbtide_store.sweep.summaries import has_key, summarize
from ebbtide_store.times import UtcDateTime

from .search import name_of, roles_in

# The frameworks' tables of long-term memory: the columns by which each is known, and how to reach it.
_MEMORY_TABLES = {
    "store": (
        {"prefix", "key", "value", "updated_at"},
        "the policy does not say what is in LangGraph's long-term store; "
        "set `memories` in [layouts.langgraph], to [] if none of it is personal",
    ),
    "memory_events": (
        {"app_name", "user_id", "session_id", "content_json"},
        "it is ADK's long-term memory, and no [layouts.adk] reaches it",
    ),
}
_CREATION_COLUMNS = ("created_at", "create_time")


def unsearched_memory(database: Database, layouts: Collection[Layout], *, of_owner: bool) -> dict[str, str]:
    """The tables of long-term memory that have rows, and that no layout accounts for. Each with the cure."""
    found = {}
    with read_latest(database, SCAN_SECONDS) as connection:
        inspector = sa.inspect(connection)
        default = inspector.default_schema_name
        known = {(schema or default, name) for layout in layouts for schema, name in _accounted_for(layout)}
        for schema in {default, *(layout.options.schema_name or default for layout in layouts)}:
            for name, (columns, advice) in _MEMORY_TABLES.items():
                # The store is not kept by thread.
                if (schema, name) in known or (name == "store" and not of_owner):
                    continue
                table = sa.table(name, schema=None if schema == default else schema)
                if (
                    inspector.has_table(name, schema)
                    and columns <= {column["name"] for column in inspector.get_columns(name, schema)}
                    and _any(connection, select().select_from(table))
                ):
                    found[name_of(table)] = advice
    return found


def units_in_scope(
    database: Database, bound_unit: BoundUnit, tenant: str, scope: Mapping[str, str]
) -> list[Candidate]:
    """As `candidates.in_scope`, but a table that is being rewritten cannot pass for an empty one."""
    limits, units, after = Limits.of_erasure(scope, database.now()), list[Candidate](), None
    while True:
        with read_latest(database, SCAN_SECONDS) as connection:
            found = page(connection, bound_unit, tenant, limits, after=after, scope=scope, counted=True)
        units += found.units
        if (after := found.next) is None:
            return units


def has_rows(database: Database, layout: Layout) -> bool:
    with read_latest(database, SCAN_SECONDS) as connection:
        roots = (part for bound_unit in layout.units.values() for part in bound_unit.unit.anchors)
        return any(_any(connection, rows_of(part)) for part in roots)


def any_exists(
    database: Database, options: LayoutOptions, but_not: Collection[tuple[str | None, str]]
) -> bool:
    """Whether any other of the layout's tables is still there."""
    with database.read() as connection:
        others = (name for name in options.table_names if (options.schema_name, name) not in but_not)
        return any(sa.inspect(connection).has_table(name, options.schema_name) for name in others)


def names_no_owner(database: Database, bound_unit: BoundUnit) -> bool:
    """Whether there are contexts, and not one row of theirs has an owner where the layout says to look."""
    owners = ((part, roles_in(bound_unit, part).get("owner")) for part in reversed(bound_unit.unit.parts))
    with read_latest(database, SCAN_SECONDS) as connection:
        owned = (rows_of(part, ~is_blank(owner)) for part, owner in owners if owner is not None)
        if any(_any(connection, rows) for rows in owned):
            return False
        return any(_any(connection, rows_of(part)) for part in bound_unit.unit.anchors)


def has_ownerless(database: Database, bound_unit: BoundUnit, tenant: str) -> bool:
    """Whether any of the tenant's contexts names no owner, in a layout where each is meant to."""
    if not bound_unit.unit.owner_expected:
        return False
    # Only these tables say whose a unit is, so the others need not be read.
    parts = tuple(part for part in bound_unit.unit.parts if part.anchor)
    summary = summarize(replace(bound_unit, unit=replace(bound_unit.unit, parts=parts)), has_key)
    ownerless = (
        select().select_from(summary.table).where(summary.tenant == tenant, is_blank(summary.role("owner")))
    )
    with read_latest(database, SCAN_SECONDS) as connection:
        return _any(connection, ownerless)


def began_by(database: Database, bound_unit: BoundUnit, key: Key, instant: datetime) -> bool:
    """Whether the unit's rows show that it already existed then."""
    zones = [None] if bound_unit.unit.zone_unknown else ["UTC"]
    with read_latest(database, SCAN_SECONDS) as connection:
        for part in bound_unit.unit.parts:
            created = (part.table.c[name] for name in _CREATION_COLUMNS if name in part.table.c)
            times = [part.time, *(bound_unit.dialect.values.time(each, zones, 1, 1000) for each in created)]
            for time in (each for each in times if each is not None):
                early = rows_in(part, bound_unit.key).where(
                    time > UNTIMED, time <= literal(instant, UtcDateTime)
                )
                if connection.scalar(select(any_of(early)), key_values(key)):
                    return True
    return False


def purge_word_index(database: Database, bound_unit: BoundUnit) -> None:
    """SQLite's full-text index keeps the words of deleted rows until it is merged. ADK's memory has one."""
    if database.dialect.enforces_types:
        return
    with database.write(SCAN_SECONDS) as connection:
        for name in {f"{part.table.name}_fts" for part in bound_unit.unit.parts}:
            definition = _DEFINITION.where(sa.column("name") == name)
            if "fts5" in (connection.scalar(definition) or ""):
                connection.execute(sa.table(name, sa.column(name)).insert().values({name: "optimize"}))


_DEFINITION = select(func.lower(sa.column("sql"))).select_from(sa.table("sqlite_master"))


def _accounted_for(layout: Layout) -> Iterator[tuple[str | None, str]]:
    for bound_unit in layout.units.values():
        yield from ((part.table.schema, part.table.name) for part in bound_unit.unit.parts)
    if getattr(layout.options, "memories", None) is not None:
        yield layout.options.schema_name, "store"


def _any(connection: Connection, rows: Select[()]) -> bool:
    return bool(connection.scalar(select(any_of(rows))))
