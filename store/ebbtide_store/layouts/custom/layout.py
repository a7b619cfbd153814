"""Sets a `custom` section against real tables, and refuses one that could delete the wrong rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnClause, TableClause, func

from ebbtide_store.db.derived import Derived
from ebbtide_store.db.values import UNTIMED, Expr, as_text
from ebbtide_store.schema.catalog import Catalog
from ebbtide_store.sweep.model import Author, Part, Unit

from . import dating, tables, user_state, via
from .authors import bind_authors, likely_authors
from .columns import Conditions, Times
from .keys import Child, Copies
from .section import CustomSection
from .tables import file_column, real_table, refuse_wrong_link


class Custom(CustomSection):
    """The layout of any chat schema."""

    def units(self, catalog: Catalog) -> list[Unit]:
        root = real_table(catalog, self.table, self.key)
        conditions = Conditions(catalog, [root.c[column] for column in self.key])
        contexts = _Contexts(self, catalog, root, conditions).unit()
        units = [contexts, *user_state.units(self, catalog, conditions, contexts)]
        catalog.refuse_undeletable(part.table for unit in units for part in unit.parts)
        return units


class _Contexts:
    def __init__(
        self, section: CustomSection, catalog: Catalog, root: TableClause, conditions: Conditions
    ) -> None:
        self._section, self._catalog, self._root, self._conditions = section, catalog, root, conditions
        self._times = Times(catalog, section.timezone, section.time_unit)
        # Each table's keep rules. A child can add one to its parent's.
        self._keep: dict[str, dict[str, Expr]] = {}
        # With `unless_used_by`: each table's rows that belong to no context of this layout.
        self._excluded: dict[str, Expr] = {}

    def unit(self) -> Unit:
        section = self._section
        named = {
            section.tenant: "tenant",
            section.owner: "owner",
            section.context or section.ids[-1]: "context",
        }
        roles = {column: named.get(column, f"key_{column}") for column in section.key}
        root, *copies = self._root_parts(tuple(roles.values()))
        parts = {section.table: root}
        for child in section.children:
            # A table whose parent is not there yet cannot be either.
            for name in self._tables_of(child) if (child.parent or section.table) in parts else ():
                parts[name] = self._child(child, name, parts)
        children = [part for part in parts.values() if part is not root]
        via.find_referrers(self._catalog, section.children, (*reversed(children), *copies, root))
        parents = {above.table for child in children for above in child.ancestors}
        locked = [c for c in children if c.announce or c.files or c.via_root or c.table in parents]
        return Unit(
            "context",
            tuple(roles.values()),
            (*reversed(children), *copies, root),
            locks=(root, *locked),
            # A `via` row is found through rows that refer to it, so it cannot wait until those have gone.
            circular=any(child.via for child in children),
            open_to_inserts=(root, *copies, *(part for part in children if not part.parent)),
            attributes_vary=not root.single,
            context_roles=("context",) if section.context else tuple(roles[id] for id in section.ids),
            zone_unknown=self._times.zone_unknown,
            when_shared=section.when_shared,
            **section.tenancy,
        )

    def _root_parts(self, roles: tuple[str, ...]) -> list[Part]:
        section, catalog, table = self._section, self._catalog, self._root
        named = {role: column for role in ("tenant", "owner") if (column := getattr(section, role))}
        catalog.require(table, named.values())
        columns = {
            name: tables.with_fallback(catalog, table, name, section.fallback)
            for name in (*section.key, *named.values())
        }
        key = tuple(columns[name] for name in section.key)
        if (in_use := tables.in_use(catalog, table, section.unless_used_by)) is not None:
            self._excluded[table.name] = in_use
        # Otherwise the table has a row for each message, say, and those could disagree.
        single = set(catalog.primary_key(table)) == set(section.key)
        root = Part(
            table,
            key,
            id=key,
            where=None if in_use is None else ~in_use,
            anchor=True,
            single=single,
            time=self._times.of(table, section.time),
            attributes={role: columns[column] for role, column in named.items() if role not in roles},
            **self._rules_on(section.table, table),
            counts={"messages": 1} if section.counts == "messages" else {},
            **self._announcing(table, section.announce, section.shared_by),
            files=file_column(section, catalog, table, section.files),
        )
        self._remark()
        copies = section.copies
        if not copies or (copies.until_there_is and catalog.has_table(copies.until_there_is)):
            return [root]
        return self._with_copies(root, copies)

    def _with_copies(self, root: Part, copies: Copies) -> list[Part]:
        """The root, and the rows of its table that are copies. A copy says nothing of whose it is."""
        self._catalog.require(root.table, [copies.column])
        column, (key,) = root.table.c[copies.column], root.key
        if not (isinstance(column.type, sa.String) and isinstance(key.type, sa.String)):
            self._catalog.refuse("`copies` needs its `column`, and `key`, to be text.")
        prefix, length = self._conditions.text(copies.prefix), len(copies.prefix)
        is_copy = func.substr(column, 1, length) == prefix
        original = sa.case((is_copy, func.substr(column, length + 1, type_=sa.Text)), else_=key)
        attributes = {role: sa.case((is_copy, None), else_=as_text(v)) for role, v in root.attributes.items()}
        copy_key = Derived(original, column, lambda id: column == prefix.concat(id))
        # One statement deletes the root and its copies, so the copies' expressions must suit both.
        copy = replace(root, key=(copy_key,), id=(), single=False, where=is_copy, attributes=attributes)
        return [replace(root, where=is_copy.is_not(sa.true())), copy]

    def _remark(self) -> None:
        section, warn = self._section, self._catalog.warn
        dating.check(section, self._catalog, self._root)
        primary_key = self._catalog.primary_key(self._root)
        if left_out := {section.tenant, section.owner}.intersection(primary_key) - {*section.key}:
            warn(
                f"`key` leaves out {sorted(map(str, left_out))} of the primary key, so conversations that "
                "share an id are taken for one. Add it to each `key`."
            )
        if section.context_left_open:
            warn(f"{section.context_left_open}. Until then, none can be held or erased by its id.")

    def _tables_of(self, child: Child) -> Iterator[str]:
        catalog = self._catalog
        if not child.optional or catalog.has_table(child.table):
            yield child.table
        for name, columns in catalog.columns_by_table().items() if child.every_suffix else ():
            is_its_kind = name.startswith(f"{child.table}_") and {*child.key} <= columns
            if is_its_kind and name not in self._section.table_names:
                yield name

    def _child(self, child: Child, name: str, earlier: Mapping[str, Part]) -> Part:
        catalog, parent = self._catalog, earlier[child.parent or self._section.table]
        table = real_table(catalog, name, () if child.path else child.key)
        catalog.require(table, child.key)
        if child.via:
            linked = via.link(catalog, child, table, parent, earlier)
        else:
            linked = self._by_key(child, table, parent)
        part = replace(
            linked,
            id=tuple(table.c[column] for column in catalog.primary_key(table)),
            where=tables.all_of(linked.where, self._conditions.where(table, child.where)),
            index=(*child.where, *child.key) if child.where and not child.path else (),
            # Even with no time, a row that arrives during the sweep keeps its conversation.
            time=self._times.of(table, child.time or (), UNTIMED),
            **self._rules_on(child.table, table),
            counts={} if child.counts == "nothing" else {child.counts: 1},
            **self._announcing(table, child.announce, child.shared_by),
            files=file_column(self._section, catalog, table, child.files),
            authors=self._authors(child, table),
        )
        return via.beneath(catalog, part, child) if part.via_root else part

    def _by_key(self, child: Child, table: TableClause, parent: Part) -> Part:
        """The part of a table whose `key` refers to its parent, with only its links."""
        is_direct = parent.anchor and not (child.refers_to or child.prefix)
        parent = tables.seen_by_child(self._catalog, parent, child.refers_to, child.prefix)
        if is_direct and self._section.fallback.keys() & {*self._section.key}:
            self._catalog.refuse(f"`key` has a `fallback`, so {table.name!r} needs `refers_to` or `via`.")
        refuse_wrong_link(self._catalog, table, child.key, parent)
        columns = [table.c[column] for column in child.key]
        if child.prefix:
            part = Part(table, tuple(columns), parent, where=tables.has_prefix(columns[0], child.prefix))
        else:
            key = [self._link(column, child.path, id) for column, id in zip(columns, parent.id, strict=True)]
            part = Part(table, tuple(key), parent=None if is_direct else parent)
        if parent.table.name not in self._excluded:
            return part
        self._excluded[table.name] = tables.under_excluded(part, parent, self._excluded[parent.table.name])
        return replace(part, where=tables.all_of(part.where, ~self._excluded[table.name]))

    def _authors(self, child: Child, table: TableClause) -> tuple[Author, ...]:
        section, catalog, said = self._section, self._catalog, child.author
        if said:
            columns = [*filter(None, [said.column])]
            return bind_authors(
                catalog, self._conditions, table, columns, said.except_, inseparable=said.inseparable
            )
        # An owner that is looked up is in other terms than a column of the root's kind.
        if not section.owner or (section.lookup and section.lookup.owner):
            return ()
        likely = likely_authors(catalog, table, self._root, section.owner)
        return bind_authors(catalog, self._conditions, table, [c for c in likely if c not in child.key])

    def _link(self, column: ColumnClause[Any], path: str | None, id: Expr) -> Expr:
        """A child's column as the id that it refers to."""
        assert isinstance(id, ColumnClause) and isinstance(id.table, TableClause)
        assert isinstance(column.table, TableClause)
        if path:
            self._catalog.require_json(column.table, column.name)
        elif self._is_json(column) and not self._is_json(id):
            self._catalog.refuse(f"{column} is JSON: say which of its keys holds the id, with `path`.")
        value = self._catalog.conversions.json_key(column, path) if path else column
        found = self._catalog.convert(value, id)
        if found.loses_key is not None:
            # The context's rows in that table could not be found, so they could not date the context.
            rule = f"{column.table.name}.{column.name} cannot hold its id as it is spelt"
            self._keep[id.table.name][rule] = found.loses_key
        return (
            column if found.value is column else Derived(found.value, column, None if path else found.narrow)
        )

    def _is_json(self, column: ColumnClause[Any]) -> bool:
        assert isinstance(column.table, TableClause)
        return isinstance(self._catalog.declared_type(column.table, column.name), sa.JSON)

    def _rules_on(self, name: str, table: TableClause) -> dict[str, Any]:
        rules = [rule for rule in self._section.keep if (rule.table or self._section.table) == name]
        self._keep[table.name] = self._conditions.keep(table, rules)
        limits = {rule.label: rule.at_most for rule in rules if rule.at_most}
        return {"keep": self._keep[table.name], "keep_at_most": limits}

    def _announcing(
        self, table: TableClause, announce: Sequence[str] | None, shared_by: str | None
    ) -> dict[str, Any]:
        self._catalog.require(table, [*(announce or ()), *filter(None, [shared_by])])
        return {
            "announce": {column: table.c[column] for column in announce or ()},
            "shared_by": table.c[shared_by] if shared_by else None,
        }
