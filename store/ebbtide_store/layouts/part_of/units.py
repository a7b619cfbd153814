"""A layout's units, as its own section and the policy's other sections make them."""

from collections.abc import Mapping
from dataclasses import replace

from ebbtide_store.layouts.custom.dating import DATED_BY_CREATION
from ebbtide_store.layouts.options import LayoutOptions
from ebbtide_store.schema.catalog import Catalog
from ebbtide_store.sweep.model import Unit

from . import joining
from .link import Link, Side


def parts_of(name: str, layouts: Mapping[str, LayoutOptions]) -> dict[str, LayoutOptions]:
    """The layouts that say that they are part of this one."""
    return {other: each for other, each in layouts.items() if each.part_of and each.part_of.layout == name}


def partners(name: str, layouts: Mapping[str, LayoutOptions]) -> set[str]:
    """The other layouts that hold some of the same conversations. None may be swept without the rest."""
    part_of = layouts[name].part_of
    whole = part_of.layout if part_of else name
    return {whole, *parts_of(whole, layouts)} - {name}


def units_of(catalog: Catalog, options: LayoutOptions, among: Mapping[str, LayoutOptions]) -> list[Unit]:
    units = options.bound_units(catalog)
    own = _side(catalog, options, units)
    if own is None:
        return units
    if options.part_of and options.part_of.layout in among:
        chats = _other_side(catalog, options.part_of.layout, among)
        if chats is None:
            return units
        link = link_of(chats, own, options, options.part_of.column)
        # Binding then checks that this role sees every chat, and that an index leads to each.
        catalog.looked_up |= link.chat_columns
        return joining.beside_chats(units, link)
    contexts = own.unit
    for name, part in parts_of(catalog.layout, among).items():
        assert part.part_of
        if threads := _other_side(catalog, name, among):
            link = link_of(own, threads, part, part.part_of.column)
            contexts = joining.chats_with_threads(contexts, link)
            # The thread's writes date the conversation, so a chat needs no more than its creation time.
            catalog.findings[:] = [each for each in catalog.findings if each.code != DATED_BY_CREATION]
    return [contexts if unit is own.unit else unit for unit in units]


def link_of(chats: Side, threads: Side, options: LayoutOptions, column: str | None) -> Link:
    """`options` are those of the threads."""
    link = Link(chats, threads, column, same_tenants=not options.tenant_is_a_program)
    link.check()
    return link


def _other_side(catalog: Catalog, name: str, among: Mapping[str, LayoutOptions]) -> Side | None:
    options = among[name]
    theirs = catalog.for_layout(name, options.schema_name, options.shapes, options.tables)
    return _side(theirs, options, options.bound_units(theirs))


def _side(catalog: Catalog, options: LayoutOptions, units: list[Unit]) -> Side | None:
    """A layout's side of the link, or None if it has no contexts here, as with only LangGraph's store."""
    unit = next((each for each in units if each.kind == "context"), None)
    if unit and options.table_lock and options.part_of:
        unit = replace(unit, table_locks=tuple(dict.fromkeys(part.table for part in unit.open_to_inserts)))
    return Side(catalog.layout, unit, catalog) if unit else None
