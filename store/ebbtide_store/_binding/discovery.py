"""Finds the known layouts in a database, by their columns."""

from collections.abc import Collection, Iterator, Mapping
from difflib import SequenceMatcher

import sqlalchemy as sa

from .._database import Database
from .._errors import LayoutMismatch
from .._layouts import KINDS
from .._layouts.native import Native
from .._layouts.options import LayoutOptions
from .._native.tables import contexts, users
from .catalog import Catalog, Shape, columns_by_table

# Each table's columns, by its name.
_Tables = Mapping[str, set[str]]


def discover(database: Database) -> list[LayoutOptions]:
    """Options for each layout found. `native` is found only if it holds data."""
    found: list[LayoutOptions] = []
    with database.read() as connection:
        inspector = sa.inspect(connection)
        if database.installed and any(connection.scalar(sa.exists(t).select()) for t in (contexts, users)):
            found.append(Native())
        for schema in sorted(set(inspector.get_schema_names()) - {"information_schema"}):
            tables = columns_by_table(connection, schema)
            where = {} if schema == inspector.default_schema_name else {"schema": schema}
            for kind, layout in KINDS.items():
                for renamed in _namings(layout, tables):
                    found.append(layout.model_validate({"kind": kind, "tables": renamed, **where}))
    return [options for options in found if _plausible(database, options)]


def unnamed(database: Database, named: Collection[LayoutOptions]) -> list[LayoutOptions]:
    """The layouts that the database holds and the policy does not sweep, or sweeps only some tables of."""
    with database.read() as connection:
        default = sa.inspect(connection).default_schema_name

    def is_swept(found: LayoutOptions) -> bool:
        alike = [
            options
            for options in named
            if options.kind in (found.kind, "custom")
            and (options.schema_name or default) == (found.schema_name or default)
        ]
        if isinstance(found, Native):
            return any(isinstance(options, Native) for options in alike)
        root = next(iter(found.shapes))
        tables = {found.tables.get(root, root), *found.tables.values()}
        return tables <= {name for options in alike for name in options.table_names}

    return [found for found in discover(database) if not is_swept(found)]


def _namings(layout: type[LayoutOptions], tables: _Tables) -> Iterator[dict[str, str]]:
    """One for each table that could be the layout's first, where all the others are there too."""

    def fits(role: str, shape: Shape) -> list[str]:
        names = tables if role in layout.renamable else tables.keys() & {role}
        return sorted(name for name in names if set(shape.columns.split()) <= tables[name])

    candidates = {role: fits(role, shape) for role, shape in layout.shapes.items()}
    if not candidates or not all(candidates[role] or shape.optional for role, shape in layout.shapes.items()):
        return
    root, *others = candidates
    for root_name in candidates[root]:
        chosen = {root: root_name}
        for role in others:
            if candidates[role] and not (root_name == root and role in candidates[role]):
                chosen[role] = max(candidates[role], key=lambda name: _likeness(name, root_name))
        yield {role: name for role, name in chosen.items() if name != role}


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other).ratio()


def _plausible(database: Database, options: LayoutOptions) -> bool:
    """A renamed table is a guess, and counts only if the whole layout holds up."""
    if not options.tables:
        return True
    try:
        with database.read() as connection:
            options.units(
                Catalog(connection, options.kind, options.schema_name, options.shapes, options.tables)
            )
    except LayoutMismatch:
        return False
    return True
