"""The places where a search cannot look, which make an erasure partial, and the lesser doubts."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

import sqlalchemy as sa
from sqlalchemy import Select, select

from ebbtide_schedules.brake import layout_brake
from ebbtide_schedules.brake.records import enrolled
from ebbtide_store import LayoutMismatch, audit
from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.reading import read_latest
from ebbtide_store.layouts import discovery
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.layouts.options import LayoutOptions
from ebbtide_store.schema.comparing import Comparer, any_of, is_blank
from ebbtide_store.schema.grants import CannotRead
from ebbtide_store.sweep.model import BoundUnit, rows_of
from ebbtide_store.sweep.summaries import has_key, summarize
from ebbtide_worker import coverage
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.erasure.listing import in_tenant
from ebbtide_worker.erasure.scope import Scope

from .layout_tables import name_of, owners_in
from .passes import Passes

# The frameworks' tables of long-term memory: the columns by which each is known, and how to reach it.
_MEMORY_TABLES = {
    "store": (
        {"key", "value", "updated_at"},
        "the policy does not say what is in LangGraph's long-term store; "
        "set `memories` in [layouts.langgraph], to [] if none of it is personal",
    ),
    "memory_events": (
        {"app_name", "user_id", "session_id", "content_json"},
        "it is ADK's long-term memory, and no [layouts.adk] reaches it",
    ),
}


def not_searched(passes: Passes, scope: Scope) -> dict[str, str]:
    """The places where the scope's data could be and cannot be looked for, each with the reason."""
    bound = passes.bound
    places = {name: str(error) for name, error in bound.stopped.items()}
    places = passes.once("unnamed layouts", partial(_unnamed_layouts, bound)) | places
    for layout in bound.layouts:
        if why := _why_not(passes, layout, scope):
            places[layout.name] = why
    memory = passes.once("unsearched memory", partial(_unsearched_memory, bound.database, bound.layouts))
    # LangGraph's store is not kept by thread.
    places |= {name: why for name, why in memory.items() if not (scope.context and name.endswith("store"))}
    if not places and passes.once("nowhere to look", partial(_nowhere_to_look, bound)):
        places["the application's tables"] = (
            "no policy names any; set EBBTIDE_POLICY, or run `ebbtide doctor`"
        )
    return places


def warnings(passes: Passes, scope: Scope, *, found_any: bool) -> list[str]:
    """What does not make it partial, and yet may mean that something was missed."""
    bound, found = passes.bound, coverage.under_another_tenant(passes.bound, scope.tenant)
    if not found_any:
        found += passes.once(("unknown tenant", scope.tenant), partial(_if_unknown, bound, scope.tenant))
    for layout in bound.layouts:
        if layout.options.outside:
            found.append(f"{layout.name} also keeps {layout.options.outside}, which ebbtide does not reach")
        if not (contexts := layout.units.get("context")) or not scope.owner:
            continue
        for part in (part for part in contexts.unit.parts if len(part.authors) > 1):
            columns = " or ".join(author.column.name for author in part.authors)
            found.append(f"the author of {part.table.name} could be {columns}: say which with `author`")
        ownerless = partial(_has_ownerless, bound.database, contexts, scope.tenant)
        if not scope.context and passes.once(("ownerless", layout.name, scope.tenant), ownerless):
            found.append(f"{layout.name} has contexts with no owner: they are taken to be nobody's")
    return found


def _if_unknown(bound: BoundPolicy, tenant: str) -> list[str]:
    """Listing every tenant can take a pass over the tables, so the cheaper signs of this one come first."""
    with bound.database.read(SCAN_SECONDS) as connection:
        for bound_unit in (each for layout in bound.layouts for each in layout.units.values()):
            for anchor in bound_unit.unit.anchors:
                rows = rows_of(anchor, in_tenant(Comparer(connection), bound_unit, anchor, tenant))
                if connection.scalar(select(any_of(rows))):
                    return []
    return [] if tenant in enrolled(bound.database) else coverage.if_unknown(bound, tenant)


def _why_not(passes: Passes, layout: Layout, scope: Scope) -> str | None:
    if layout.options.hides_user_state and not scope.context:
        return "under a tenant prefix, its user state has no tenant"
    contexts = layout.units.get("context")
    if not (scope.owner and contexts):
        return None
    if not (layout.records_owner or contexts.unit.has_authors):
        return "it records no owner; erase there with --context alone"
    names_nobody = partial(_names_no_owner, passes.database, layout, contexts)
    if passes.once(("names no owner", layout.name), names_nobody):
        return "none of its rows has an owner; check how the policy reads it, or erase with --context alone"
    return None


def _unnamed_layouts(bound: BoundPolicy) -> dict[str, str]:
    places = {}
    for options in discovery.unnamed(bound.database, bound.policy.layouts.values()):
        name = options.kind + f" in the schema {options.schema_name}" * bool(options.schema_name)
        places[name] = "the policy does not name it; `ebbtide doctor` prints the section to add"
    for name in _dropped_layouts(bound):
        places.setdefault(name, "it was swept here before, and this policy does not name it; add its section")
    return places


def _dropped_layouts(bound: BoundPolicy) -> Iterator[str]:
    """The layouts of earlier policies whose tables still have rows, and are in no present layout."""
    sections = bound.policy.layouts.values()
    named = {(options.schema_name, table) for options in sections for table in options.table_names}
    roots = {(options.schema_name, getattr(options, "table", None)) for options in sections}
    for name, options in layout_brake.recorded(bound.database):
        # A table that has only left its layout is in the inventory, and is searched from there.
        still_here = hasattr(options, "table") and (options.schema_name, options.table) in roots
        if still_here or {(options.schema_name, table) for table in options.table_names} <= named:
            continue
        try:
            if _has_rows(bound.database, bound.bind_other(name, options)):
                yield name
        except CannotRead:
            yield name
        except LayoutMismatch:
            if _any_table_exists(bound.database, options, but_not=named):
                yield name


def _unsearched_memory(database: Database, layouts: Collection[Layout]) -> dict[str, str]:
    """The tables of long-term memory that have rows, and that no layout accounts for. Each with the cure."""
    with database.read() as connection:
        inspector = sa.inspect(connection)
        default = inspector.default_schema_name
        known = {(schema or default, name) for layout in layouts for schema, name in _accounted_for(layout)}
        tables = {
            sa.table(name, schema=None if schema == default else schema): advice
            for schema in {default, *(layout.options.schema_name or default for layout in layouts)}
            for name, (columns, advice) in _MEMORY_TABLES.items()
            if (schema, name) not in known
            and inspector.has_table(name, schema)
            and _is_memory(name, columns, {column["name"] for column in inspector.get_columns(name, schema)})
        }
    return {name_of(t): advice for t, advice in tables.items() if _any(database, select().select_from(t))}


def _is_memory(name: str, expected: set[str], columns: set[str]) -> bool:
    # LangGraph for Python and for JavaScript name the namespace's column differently.
    return expected <= columns and (name != "store" or not columns.isdisjoint({"prefix", "namespace_path"}))


def _accounted_for(layout: Layout) -> Iterator[tuple[str | None, str]]:
    for bound_unit in layout.units.values():
        yield from ((part.table.schema, part.table.name) for part in bound_unit.unit.parts)
    yield from layout.reach.leave
    if getattr(layout.options, "memories", None) is not None:
        yield layout.options.schema_name, "store"


def _nowhere_to_look(bound: BoundPolicy) -> bool:
    """Whether the policy names no layout and the task store is unused, so a search proves nothing."""
    if bound.policy.layouts and "layouts" in bound.policy.model_fields_set:
        return False
    if any(_has_rows(bound.database, layout) for layout in bound.layouts):
        return False
    return next(audit.read(bound.database, layout="native"), None) is None


def _has_rows(database: Database, layout: Layout) -> bool:
    return any(_any(database, rows_of(part)) for each in layout.units.values() for part in each.unit.anchors)


def _any_table_exists(
    database: Database, options: LayoutOptions, but_not: Collection[tuple[str | None, str]]
) -> bool:
    with database.read() as connection:
        others = (name for name in options.table_names if (options.schema_name, name) not in but_not)
        return any(sa.inspect(connection).has_table(name, options.schema_name) for name in others)


def _names_no_owner(database: Database, layout: Layout, contexts: BoundUnit) -> bool:
    """Whether there are contexts, and not one row of theirs has an owner where the layout says to look."""
    for part in reversed(contexts.unit.parts):
        if any(
            _any(database, rows_of(part, ~is_blank(owner))) for owner in owners_in(layout, contexts, part)
        ):
            return False
    return any(_any(database, rows_of(part)) for part in contexts.unit.anchors)


def _has_ownerless(database: Database, bound_unit: BoundUnit, tenant: str) -> bool:
    """Whether any of the tenant's contexts names no owner, in a layout where each is meant to."""
    if not bound_unit.unit.owner_expected:
        return False
    # Only these tables say whose a unit is, so the others need not be read.
    roots = replace(bound_unit.unit, parts=tuple(bound_unit.unit.anchors))
    summary = summarize(replace(bound_unit, unit=roots), has_key)
    ownerless = summary.tenant == tenant, is_blank(summary.role("owner"))
    return _any(database, select().select_from(summary.table).where(*ownerless))


def _any(database: Database, rows: Select[()]) -> bool:
    with read_latest(database, SCAN_SECONDS) as connection:
        return bool(connection.scalar(select(any_of(rows))))
