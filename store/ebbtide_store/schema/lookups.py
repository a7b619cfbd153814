"""Gives a layout's units the tenant and owner that a table of the application's records for them."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Protocol

import sqlalchemy as sa
from sqlalchemy import TableClause, func

from ebbtide_store.db.copies import TableName
from ebbtide_store.db.values import Expr, as_text
from ebbtide_store.sweep.copy_plan import name_of
from ebbtide_store.sweep.model import Part, Unit
from ebbtide_store.sweep.rewriting import with_keep_rule, with_roles

from .catalog import Catalog, Shape

# The name of the keep rule on units that nothing can be looked up for.
NOT_LOOKED_UP = "whose it is cannot be told"


class Lookup(Protocol):
    """What a layout's `lookup` says. `layouts/options.py` describes each key."""

    by: str
    table: str
    schema_name: str | None
    key: str

    @property
    def columns(self) -> dict[str, str]: ...


def apply(catalog: Catalog, lookup: Lookup, units: list[Unit]) -> list[Unit]:
    """A unit with no matching row, or several, has a tenant and owner that cannot be read."""
    table = _table(catalog, lookup)
    contexts = next(unit for unit in units if unit.kind == "context")
    for part in contexts.parts:
        if not part.anchor and catalog.is_same_table(part.table, table):
            catalog.refuse(
                f"`lookup` reads {table.name!r}, whose rows go before their conversation is judged. "
                "Make it the layout's `table`, or look up in another."
            )
    looker = _Looker(catalog, lookup, table, contexts)
    if not looker.can_match(contexts):
        choices = ["context", *["owner"] * contexts.records("owner"), *contexts.anchors[0].table.c.keys()]
        catalog.refuse(f"`lookup` cannot go by {lookup.by!r}: choose from {', '.join(choices)}.")
    return [looker.unit(unit) for unit in units]


def name_in_only_row(
    catalog: Catalog, table: TableClause, key: str, value: Expr, column: str, role: str
) -> Expr:
    """The tenant or owner in the one row whose `key` is `value`. NULL if there is no such row, or several."""
    # The alias lets a layout look up in its own root table.
    rows = table.alias("ebbtide_lookup")
    name = as_text(rows.c[column])
    if role == "tenant" and not catalog.compares_exactly(table.c[column]):
        name = catalog.values.exact(name)
    matches = rows.c[key] == catalog.convert(value, table.c[key]).value
    only = sa.case((func.count() == 1, func.max(name)))
    return sa.select(only).where(matches).correlate_except(rows).scalar_subquery()


def without_a_name(unit: Unit, roles: list[str]) -> Unit:
    """Turns a unit whose tenant or owner cannot be told into one that is never swept."""
    unknown = dict.fromkeys(roles, sa.cast(sa.null(), sa.Text))
    named = _with_attributes(unit, roles, dict.fromkeys(unit.anchors, unknown))
    return with_keep_rule(named, NOT_LOOKED_UP, lambda _: sa.true())


def refuse_claim(catalog: Catalog, swept: Collection[str]) -> None:
    """Refuses a policy that claims unlabelled contexts while it sweeps the lookup, which would make more."""
    for table in catalog.looked_up:
        sources = _sources(catalog.in_schema(table.schema), table.name)
        if shared := sorted(name for name in swept if name.lower() in map(str.lower, sources)):
            catalog.refuse(
                f"`lookup` depends on {shared[0]!r}, which the policy sweeps too. A context that outlived "
                "its row there would go by the windows of [tenants.default], and not its own tenant's. "
                "Remove that section: [defaults] can set its windows."
            )


def tables_read(catalog: Catalog) -> list[TableName]:
    """The table or view of each `lookup`, and then the tables that a view is made from."""
    names = [name_of(table) for table in catalog.looked_up]
    for table in catalog.looked_up:
        words = sorted(_sources(catalog.in_schema(table.schema), table.name))
        names += [(schema, word) for word in words for schema in dict.fromkeys([table.schema, None])]
    roots = catalog.dialect.keys.roots(catalog.connection, names) if names else {}
    return list(dict.fromkeys(roots[name] for name in names if name in roots))


def _sources(catalog: Catalog, name: str) -> set[str]:
    """The name, and if it is a view's, each word in that view and in the views that it names."""
    found, new = set(), {name}
    while new:
        found |= new
        definitions = " ".join(catalog.view_definition(each) or "" for each in new)
        new = {*re.findall(r"\w+", definitions), *re.findall(r'"([^"]+)"', definitions)} - found
    return found


def _table(catalog: Catalog, lookup: Lookup) -> TableClause:
    schemas = [lookup.schema_name] if lookup.schema_name else dict.fromkeys([catalog.schema, None])
    holding = [schema for schema in schemas if catalog.in_schema(schema).has_table(lookup.table)]
    found = [catalog.in_schema(schema).named(lookup.table, Shape("")) for schema in holding or list(schemas)]
    if not catalog.is_same_table(found[0], found[-1]):
        catalog.refuse(f"two schemas have a table {lookup.table!r}: give `lookup` its own `schema`.")
    catalog.require(found[0], [lookup.key, *lookup.columns.values()])
    catalog.looked_up[found[0]] = lookup.key
    return found[0]


class _Looker:
    def __init__(self, catalog: Catalog, lookup: Lookup, table: TableClause, contexts: Unit) -> None:
        self._catalog, self._lookup, self._table, self._contexts = catalog, lookup, table, contexts

    def can_match(self, unit: Unit) -> bool:
        return any(self._matched_by(unit, part) is not None for part in unit.anchors)

    def unit(self, unit: Unit) -> Unit:
        roles = list(self._lookup.columns)
        if self.can_match(unit):
            given = {part: self._matched_by(unit, part) for part in unit.anchors}
            found = {part: self._attributes(unit, by) for part, by in given.items() if by is not None}
            return _with_attributes(unit, roles, found)
        # A role that contexts lack, and this unit has, is already in the application's own terms.
        unknown = [role for role in roles if self._contexts.records(role) or not unit.records(role)]
        if unknown:
            self._catalog.warn(
                f"`lookup` goes by {self._lookup.by!r}, which {unit.kind.replace('_', ' ')} rows do not "
                f"have. Their {' and '.join(unknown)} cannot be told, so no sweep takes them."
            )
        return without_a_name(unit, unknown) if unknown else unit

    def _matched_by(self, unit: Unit, part: Part) -> Expr | None:
        by = self._lookup.by
        if by in ("context", "owner"):
            return (dict(zip(unit.key, part.key, strict=True)) | dict(part.attributes)).get(by)
        on_root = any(self._catalog.is_same_table(part.table, each.table) for each in self._contexts.anchors)
        return part.table.c.get(by) if on_root else None

    def _attributes(self, unit: Unit, by: Expr) -> dict[str, Expr]:
        found: dict[str, Expr] = {}
        for role, column in self._lookup.columns.items():
            found[role] = name_in_only_row(self._catalog, self._table, self._lookup.key, by, column, role)
            if unit.attributes_vary:
                # A NULL says nothing, and would let a row that has a match speak for one that has none.
                found[role] = sa.case((by.is_not(None), func.coalesce(found[role], "")))
        return found


def _with_attributes(unit: Unit, roles: list[str], found: Mapping[Part, Mapping[str, Expr]]) -> Unit:
    unit = with_roles(unit, roles, found)
    return replace(unit, owner_expected=True) if "owner" in roles else unit
