"""What `doctor` asks of the database. It reads every table whole, and writes nothing."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection, func, literal, select

from ebbtide_store.db import migrate
from ebbtide_store.db import tables as records
from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.values import UNTIMED, Expr
from ebbtide_store.errors import LayoutMismatch
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.layouts.langgraph import memories as langgraph_memories
from ebbtide_store.layouts.langgraph.threads import LangGraph
from ebbtide_store.schema import indexes
from ebbtide_store.schema.catalog import Catalog
from ebbtide_store.sweep.model import BoundUnit, Part, equal
from ebbtide_store.sweep.summaries import has_key, summarize
from ebbtide_store.times import UtcDateTime

_CANNOT_INSTALL = "ebbtide keeps its audit in tables named ebbtide_*, which this role cannot create. Run:"
_CANNOT_UPGRADE = (
    "this release changes ebbtide's tables, which this role may not do. Start a worker once as the role that "
    "owns them. Or run:"
)


@dataclass(frozen=True)
class RowStatistics:
    units: int
    undated: int
    # Of the undated, those that a task keeps anyway. a2a-sdk gives a new task no time.
    undated_and_unfinished: int
    # Units whose rows disagree about their tenant.
    mixed: int
    # Units that should name a tenant, or an owner, and do not.
    unlabelled: int
    ownerless: int
    future: int
    oldest: datetime | None
    newest: datetime | None
    # A context, or else an owner, to look at.
    an_undated: str | None
    a_mixed: str | None


class MissingRights(NamedTuple):
    reason: str
    # The statements that grant them.
    grants: tuple[str, ...] = ()


def server_version(database: Database) -> str:
    with database.read() as connection:
        version = ".".join(map(str, connection.dialect.server_version_info or ()))
    return f"{database.dialect.product} {version}"


def own_privileges(database: Database) -> MissingRights | None:
    """What this role lacks in order to create or use ebbtide's own tables."""
    privileges = database.dialect.privileges
    if reason := privileges.why_no_writing(database.url):
        return MissingRights(reason)
    with database.read() as connection:
        grant = privileges.grant_to_create_tables(connection)
        to_upgrade = (*filter(None, [grant]), *privileges.statements_to_own_tables(connection))
        if to_upgrade and migrate.revision(connection) != migrate.NEWEST:
            return MissingRights(_CANNOT_UPGRADE if database.installed else _CANNOT_INSTALL, to_upgrade)
        if not database.installed:
            return None
        tables = filter(sa.inspect(connection).has_table, records.metadata.tables)
        wanted = [(table, right) for table in tables for right in ("SELECT", "INSERT", "UPDATE", "DELETE")]
        missing = (*privileges.missing_grants(connection, wanted), *privileges.grants_for_ids(connection))
    return MissingRights("this role cannot use ebbtide's tables. Run:", missing) if missing else None


def helpful_indexes(database: Database, layout: Layout, *, announces: bool) -> tuple[str, ...]:
    """Statements for indexes that a sweep can do without, and that would make a night cheaper."""
    bound_unit, options = layout.units["context"], layout.options
    several_tenants = len(layout.tenants(database)) > 1
    with database.read() as connection:
        catalog = Catalog(connection, layout.name, options.schema_name, options.shapes, options.tables)
        found = [*indexes.by_tenant(catalog, bound_unit)] if several_tenants else []
        found += indexes.of_shared_files(catalog, bound_unit.unit) if announces else ()
    return tuple(each for each in dict.fromkeys(found) if each not in layout.missing_indexes)


def unmatched_namespaces(database: Database, layout: Layout, most: int) -> tuple[int, list[str]]:
    """How many namespaces of LangGraph's store are no one's by the layout's `memories`, and the first."""
    options = layout.options
    if not isinstance(options, LangGraph):
        return 0, []
    with database.read(SCAN_SECONDS) as connection:
        catalog = Catalog(connection, layout.name, options.schema_name, options.shapes, options.tables)
        if not catalog.has("store"):
            return 0, []
        try:
            store = langgraph_memories.store_table(catalog)
        except LayoutMismatch:
            # The application has its own table of that name, or this role may not read the table.
            return 0, []
        return langgraph_memories.unmatched(connection, store, options.memories or (), most)


def statistics(connection: Connection, bound_unit: BoundUnit, future_from: datetime) -> RowStatistics:
    summary = summarize(bound_unit, has_key)
    column = summary.table.c
    name = summary.role("context" if bound_unit.unit.records("context") else "owner")
    undated, mixed = column.oldest < UNTIMED, summary.mixed(bound_unit.unit.tenant_role)
    last_write = sa.case((column.newest > UNTIMED, column.newest))
    query = select(
        func.count(),
        func.count().filter(undated),
        func.count().filter(undated, summary.any_row("unfinished")),
        func.count().filter(mixed),
        func.count().filter(summary.unlabelled),
        func.count().filter(func.coalesce(summary.role("owner"), "") == ""),
        func.count().filter(column.newest > literal(future_from, UtcDateTime)),
        func.min(last_write, type_=UtcDateTime),
        func.max(last_write, type_=UtcDateTime),
        func.min(name).filter(undated),
        func.min(name).filter(mixed),
    )
    # A key with only untimed rows is the remains of a unit, and not a unit.
    query = query.select_from(summary.table).where(undated | (column.newest > UNTIMED))
    return RowStatistics(*connection.execute(query).one())


def rows_in_no_unit(connection: Connection, bound_unit: BoundUnit) -> Counter[str]:
    """For each table, its rows that belong to no unit."""
    found = Counter[str]()
    for table in dict.fromkeys(part.table for part in bound_unit.unit.parts if not (part.reset or part.via)):
        parts = [part for part in bound_unit.unit.parts if part.table is table]
        # Where its only part takes some of a table's rows, the others are not the unit's concern.
        narrowed = [parts[0].where] if len(parts) == 1 and parts[0].where is not None else []
        unreached = [condition for part in parts for condition in _unreached(bound_unit, part)]
        query = select(func.count()).select_from(table).where(*narrowed, *unreached)
        found[table.name] = connection.execute(query).scalar_one()
    return +found


def _unreached(bound_unit: BoundUnit, part: Part) -> list[Expr]:
    if part.anchor:
        return [sa.or_(*(column.is_(None) for column in part.key))]
    above = [(part.parent, part.parent.id)] if part.parent else [(a, a.key) for a in bound_unit.unit.anchors]
    return [
        ~sa.exists()
        .where(equal(key, part.key), sa.true() if owner.where is None else owner.where)
        .correlate(part.table)
        for owner, key in above
    ]
