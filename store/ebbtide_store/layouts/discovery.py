"""Finds the known layouts in a database, by their columns."""

from collections.abc import Collection, Iterator, Mapping
from difflib import SequenceMatcher
from typing import Any

import sqlalchemy as sa
from pydantic import ValidationError
from sqlalchemy import Connection

from ebbtide_store.db.database import Database
from ebbtide_store.errors import LayoutMismatch
from ebbtide_store.layouts.custom.layout import Custom
from ebbtide_store.native.tables import contexts, users
from ebbtide_store.schema.catalog import Catalog, NeedsChange, Shape, columns_by_table

from .kinds import KINDS
from .native import Native
from .options import LayoutOptions
from .preset import Preset, PresetFile, preset_files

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
            for kind, variants in preset_files().items():
                for variant, file in variants.items():
                    found += _presets(connection, file, tables, {"kind": kind, "variant": variant, **where})
        return [options for options in found if _plausible(connection, options)]


def unnamed(database: Database, named: Collection[LayoutOptions]) -> list[LayoutOptions]:
    """The layouts that the database holds and the policy does not sweep, or sweeps only some tables of."""
    with database.read() as connection:
        default = sa.inspect(connection).default_schema_name

    def is_swept(found: LayoutOptions) -> bool:
        alike = [
            options
            for options in named
            if (options.kind == found.kind or isinstance(options, Custom))
            and (options.schema_name or default) == (found.schema_name or default)
        ]
        if isinstance(found, Native):
            return any(isinstance(options, Native) for options in alike)
        root = found.table if isinstance(found, Preset) else next(iter(found.shapes))
        tables = {found.tables.get(root, root), *found.tables.values()}
        return tables <= {name for options in alike for name in options.table_names}

    return [found for found in discover(database) if not is_swept(found)]


def _namings(layout: type[LayoutOptions], tables: _Tables) -> Iterator[dict[str, str]]:
    """Yields the layout's table names, once for each candidate first table whose other tables exist too."""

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


def _presets(
    connection: Connection, file: PresetFile, tables: _Tables, keys: dict[str, Any]
) -> Iterator[Preset]:
    """Yields a preset for each table that could be its root, with the names that its other tables seem to
    have.
    """
    about, root = file.about, file.keys["table"]

    def fitting(role: str) -> list[str]:
        columns = set(about.recognised_by[role].split())
        return [name for name in tables if columns <= tables[name] and not name.startswith("ebbtide_")]

    def is_a_root(name: str) -> bool:
        if name in (root, *about.other_names):
            return True
        # Beside a store that there can be only one of, a table like its root is a backup.
        if root in fitting(root) and not about.can_be_several:
            return False
        allowed = set(f"{about.recognised_by[root]} {about.and_at_most}".split())
        links = sa.inspect(connection).get_foreign_keys(name, keys.get("schema"))
        is_a_child = any(link["constrained_columns"] == [file.keys["key"]] for link in links)
        return not is_a_child and (about.and_at_most is None or tables[name] <= allowed)

    def holds_up(renamed: dict[str, str]) -> bool:
        try:
            return _plausible(connection, Preset.model_validate(keys | {"tables": renamed}))
        except ValidationError:
            return False

    for name in filter(is_a_root, fitting(root)):
        renamed = {root: name} if name != root else {}
        guesses = {}
        for role in (each for each in about.recognised_by if each != root):
            usual = (
                name + about.named_after_root[role] if renamed and role in about.named_after_root else role
            )
            others = [each for each in fitting(role) if each not in (name, *file.tables)]
            if usual not in tables and others:
                guesses[role] = max(others, key=lambda other: _likeness(other, name))
        # A guess may be another store's table, so the layout is tried without each in turn, and then all.
        attempts = [guesses, *({r: n for r, n in guesses.items() if r != left} for left in guesses), {}]
        if (best := next((each for each in attempts if holds_up(renamed | each)), None)) is not None:
            yield Preset.model_validate(keys | {"tables": renamed | best})


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other).ratio()


def _plausible(connection: Connection, options: LayoutOptions) -> bool:
    """A renamed table is a guess, and counts only if the whole layout holds up."""
    if not options.tables:
        return True
    try:
        options.units(Catalog(connection, options.kind, options.schema_name, options.shapes, options.tables))
    except NeedsChange:
        return True
    except LayoutMismatch:
        return False
    return True
