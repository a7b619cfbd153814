"""Binds the `user_state` of a custom layout: what belongs to a person, and to no conversation."""

from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa
from sqlalchemy import TableClause, Text, func

from ebbtide_store.db.derived import Derived
from ebbtide_store.db.values import UNREADABLE, UNTIMED, Expr, as_text
from ebbtide_store.schema import lookups
from ebbtide_store.schema.catalog import Catalog, Shape
from ebbtide_store.sweep.model import Kind, Part, Unit
from ebbtide_store.sweep.summaries import has_key

from . import tables
from .columns import Conditions, Times
from .keys import TenantLookup, UserState
from .section import CustomSection


def units(section: CustomSection, catalog: Catalog, conditions: Conditions, contexts: Unit) -> list[Unit]:
    """Up to two units for each owner: their rows in the tables with a `time`, and in those without."""
    by_kind: dict[Kind, list[UserState]] = {"user_state": [], "user_record": []}
    kind_of: dict[str, Kind] = {}
    for state in (each for each in section.user_state if _is_there(catalog, each)):
        own_kind: Kind = "user_state" if state.time else "user_record"
        # A table goes with its parent, and cannot be there without it.
        if kind := kind_of.get(state.parent) if state.parent else own_kind:
            kind_of.setdefault(state.table, kind)
            by_kind[kind].append(state)
    return [
        _Owned(kind, states, section, catalog, conditions, contexts).unit()
        for kind, states in by_kind.items()
        if states
    ]


def _is_there(catalog: Catalog, state: UserState) -> bool:
    if not state.optional or not catalog.has_table(state.table):
        return not state.optional
    # Some tables name no owner until a later release of their program.
    return bool(state.time or not state.owner or state.owner in catalog.named(state.table, Shape("")).c)


class _Owned:
    """Builds the unit of one owner's rows in several tables, which go together."""

    def __init__(
        self,
        kind: Kind,
        states: Sequence[UserState],
        section: CustomSection,
        catalog: Catalog,
        conditions: Conditions,
        contexts: Unit,
    ) -> None:
        self._kind, self._states, self._section, self._catalog = kind, states, section, catalog
        self._conditions, self._times = conditions, Times(catalog, section.timezone, section.time_unit)
        self._of_contexts = {part.table.name: part for part in contexts.parts if not part.parent}
        # By table, in the order of each table's last entry, so that children follow all their parents.
        self._parts: dict[str, list[Part]] = {}
        # For each table that has some, the rows that stay because something uses them.
        self._in_use: dict[str, Expr] = {}

    def unit(self) -> Unit:
        for state in self._states:
            part = self._part(state)
            self._parts[state.table] = [*self._parts.pop(state.table, ()), part]
        parts = tuple(part for same_table in reversed(self._parts.values()) for part in same_table)
        parents = {part.parent.table for part in parts if part.parent}
        unit = Unit(
            self._kind,
            ("tenant", "owner")[-len(self._first.key) :],
            parts,
            locks=tuple(part for part in reversed(parts) if part.files or part.table in parents),
            open_to_inserts=tuple(part for part in parts if not part.parent),
            zone_unknown=self._times.zone_unknown,
        )
        return self._with_tenant(unit)

    @property
    def _first(self) -> Part:
        """The first table, whose columns give the unit's key its types."""
        return self._parts[self._states[0].table][0]

    def _part(self, state: UserState) -> Part:
        catalog, table = self._catalog, self._table(state)
        linked = self._by_owner(state, table) if state.owner else self._by_parent(state, table)
        in_use = self._in_use.get(state.table)
        return replace(
            linked,
            id=tuple(table.c[column] for column in catalog.primary_key(table)),
            where=tables.all_of(
                linked.where,
                self._conditions.where(table, state.where),
                None if in_use is None else ~in_use,
                self._in_no_context(state),
            ),
            time=self._times.of(table, state.time, UNREADABLE) if state.time else UNTIMED,
            files=tables.file_column(self._section, catalog, table, state.files),
        )

    def _table(self, state: UserState) -> TableClause:
        columns = [column for column in (state.tenant, state.owner, *state.key) if isinstance(column, str)]
        table = tables.real_table(self._catalog, state.table, columns)
        known = self._parts.get(state.table, [self._of_contexts.get(state.table)])[0]
        return known.table if known else table

    def _by_owner(self, state: UserState, table: TableClause) -> Part:
        assert state.owner
        column, models = table.c[state.owner], self._first.key if self._parts else None
        owner = tables.as_key(self._catalog, column, models[-1] if models else column)
        if prefix := state.prefix:
            unprefixed = func.substr(column, len(prefix) + 1, type_=Text)
            owner = Derived(unprefixed, column, lambda id: column == tables.prefixed(id, prefix))
        key = [*self._tenant(state, table, owner), owner]
        owners = {each.table: each.owner for each in self._states if each.owner and not each.prefix}
        owners |= {self._section.table: self._section.owner} if self._section.owner else {}
        in_use = tables.in_use(self._catalog, table, state.used_by, owner=owner, owner_columns=owners)
        if in_use is not None:
            self._in_use[state.table] = in_use
        return Part(
            table,
            tuple(key),
            where=tables.has_prefix(column, prefix) if prefix else None,
            anchor=not state.parent,
            counts={} if state.parent else {"state_keys": 1},
        )

    def _tenant(self, state: UserState, table: TableClause, owner: Expr) -> list[Expr]:
        """The tenant's part of a row's key, if the unit's key has one."""
        catalog, given = self._catalog, state.tenant
        if given is None:
            return []
        if isinstance(given, TenantLookup):
            other = tables.real_table(catalog, given.table, [given.key, given.column])
            catalog.referring.append((other, (given.key,)))
            catalog.require(table, filter(None, [given.by]))
            value = table.c[given.by] if given.by else owner
            tenant = lookups.name_in_only_row(catalog, other, given.key, value, given.column, "tenant")
            return [func.coalesce(tenant, "", type_=Text)]
        column = table.c[given]
        if any(isinstance(each.tenant, TenantLookup) for each in self._states):
            return [as_text(column)]
        return [tables.as_key(catalog, column, self._first.key[0] if self._parts else column)]

    def _by_parent(self, state: UserState, table: TableClause) -> Part:
        assert state.parent
        catalog, parent = self._catalog, self._parts[state.parent][0]
        tables.refuse_wrong_link(catalog, table, state.key, parent)
        columns = [table.c[column] for column in state.key]
        if state.prefix:
            parent = tables.seen_by_child(catalog, parent, None, state.prefix)
            part = Part(table, tuple(columns), parent, where=tables.has_prefix(columns[0], state.prefix))
        else:
            key = (tables.as_key(catalog, *pair) for pair in zip(columns, parent.id, strict=True))
            part = Part(table, tuple(key), parent)
        if state.parent not in self._in_use:
            return part
        stays = tables.under_excluded(part, parent, self._in_use[state.parent])
        return replace(part, where=tables.all_of(part.where, ~stays))

    def _in_no_context(self, state: UserState) -> Expr | None:
        """A row that names a conversation goes with it, and stays under its holds."""
        child = self._of_contexts.get(state.table)
        if state.time or child is None:
            return None
        return sa.and_(has_key(child.key), sa.true() if child.where is None else child.where).is_not(
            sa.true()
        )

    def _with_tenant(self, unit: Unit) -> Unit:
        section = self._section
        if section.tenant_from == "owner":
            return replace(unit, tenant_role="owner")
        looked_up = section.lookup and section.lookup.tenant
        if "tenant" in unit.key or looked_up or not (section.tenant or section.tenant_from):
            return unit
        if unit.kind == "user_state":
            self._catalog.warn(
                "`user_state` names no `tenant`, so it may be any tenant's, and no sweep takes it. "
                'Name that column, or use a `lookup` with by = "owner".'
            )
        return lookups.without_a_name(unit, ["tenant"])
