"""Sets a `custom` section against real tables, and refuses one that could delete the wrong rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from sqlalchemy import ColumnClause, TableClause, func

from ebbtide_store.db.derived import Derived
from ebbtide_store.db.values import UNREADABLE, UNTIMED, Expr, as_text
from ebbtide_store.files.locations import parse_location
from ebbtide_store.schema import lookups
from ebbtide_store.schema.catalog import Catalog, Shape
from ebbtide_store.sweep.model import FileColumn, Kind, Part, Unit

from . import via
from .columns import Conditions, Times
from .keys import Child, Copies, Files, UserState

if TYPE_CHECKING:
    from .section import Custom


def build(section: "Custom", catalog: Catalog) -> list[Unit]:
    root = _table(catalog, section.table, section.key)
    conditions = Conditions(catalog, [root.c[column] for column in section.key])
    contexts = _Contexts(section, catalog, root, conditions).unit()
    return [contexts, *_user_state(section, catalog, conditions)]


class _Contexts:
    def __init__(
        self, section: "Custom", catalog: Catalog, root: TableClause, conditions: Conditions
    ) -> None:
        self._section, self._catalog, self._root, self._conditions = section, catalog, root, conditions
        self._times = Times(catalog, section.timezone, section.time_unit)
        # Each table's keep rules. A child can add one to its parent's.
        self._keep: dict[str, dict[str, Expr]] = {}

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
            **section.tenancy,
        )

    def _root_parts(self, roles: tuple[str, ...]) -> list[Part]:
        section, catalog, table = self._section, self._catalog, self._root
        named = {role: column for role in ("tenant", "owner") if (column := getattr(section, role))}
        catalog.require(table, named.values())
        key = tuple(table.c[column] for column in section.key)
        # Otherwise the table has a row for each message, say, and those could disagree.
        single = set(catalog.primary_key(table)) == set(section.key)
        root = Part(
            table,
            key,
            id=key,
            anchor=True,
            single=single,
            time=self._times.of(table, section.time),
            attributes={role: table.c[column] for role, column in named.items() if role not in roles},
            **self._rules_on(section.table, table),
            counts={"messages": 1} if section.counts == "messages" else {},
            **self._announcing(table, section.announce, section.shared_by),
            files=_file_column(section, catalog, table, section.files),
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
        # One statement deletes both, and reads each row as it would a copy, so those expressions suit both.
        copy = replace(root, key=(copy_key,), id=(), single=False, where=is_copy, attributes=attributes)
        return [replace(root, where=is_copy.is_not(sa.true())), copy]

    def _remark(self) -> None:
        section, warn = self._section, self._catalog.warn
        columns = [each.column for each in section.time]
        undated_children = not any(child.time for child in section.children)
        # Where each write adds a row, the time at which a row was created is the right one.
        primary_key = self._catalog.primary_key(self._root)
        moves = section.counts == "messages" or set(primary_key) - {
            *section.key,
            section.tenant,
            section.owner,
        }
        if all("creat" in column.lower() for column in columns) and undated_children and not moves:
            warn(
                f"`time` is {columns[0]!r}. If that is not moved by every write, conversations still in use "
                "will be deleted: name a column that is, or give the messages' table a `time`."
            )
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
        table = _table(catalog, name, () if child.path else child.key)
        catalog.require(table, child.key)
        if child.via:
            linked = via.link(catalog, child, table, parent, earlier)
        else:
            _refuse_wrong_link(catalog, table, child.key, parent)
            key = [self._link(table.c[c], child.path, id) for c, id in zip(child.key, parent.id, strict=True)]
            linked = Part(table, tuple(key), parent=None if parent.anchor else parent)
        part = replace(
            linked,
            id=tuple(table.c[column] for column in catalog.primary_key(table)),
            where=self._conditions.where(table, child.where),
            index=(*child.where, *child.key) if child.where and not child.path else (),
            # Even with no time, a row that arrives during the sweep keeps its conversation.
            time=self._times.of(table, child.time or (), UNTIMED),
            **self._rules_on(child.table, table),
            counts={} if child.counts == "nothing" else {child.counts: 1},
            **self._announcing(table, child.announce, child.shared_by),
            files=_file_column(self._section, catalog, table, child.files),
        )
        return via.beneath(catalog, part, child) if part.via_root else part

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
            # Its rows there could not be found, so they could not date it.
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


def _user_state(section: "Custom", catalog: Catalog, conditions: Conditions) -> list[Unit]:
    """Up to two units for each owner: their rows in the tables with a `time`, and in those without."""
    present = [each for each in section.user_state if not each.optional or catalog.has_table(each.table)]
    by_kind: dict[Kind, list[UserState]] = {
        "user_state": [each for each in present if each.time],
        "user_record": [each for each in present if not each.time],
    }
    return [_owned(kind, tables, section, catalog, conditions) for kind, tables in by_kind.items() if tables]


def _owned(
    kind: Kind, states: Sequence[UserState], section: "Custom", catalog: Catalog, conditions: Conditions
) -> Unit:
    """One owner's rows in all these tables, which go together."""
    times, parts = Times(catalog, section.timezone, section.time_unit), list[Part]()
    for state in states:
        columns = [*filter(None, [state.tenant]), state.owner]
        table = _table(catalog, state.table, columns)
        own = [table.c[column] for column in columns]
        first = parts[0].key if parts else own
        key = tuple(_alike(catalog, column, model) for column, model in zip(own, first, strict=True))
        time = times.of(table, state.time, UNREADABLE) if state.time else UNTIMED
        where = conditions.where(table, state.where)
        files = _file_column(section, catalog, table, state.files)
        parts.append(
            Part(table, key, where=where, anchor=True, time=time, counts={"state_keys": 1}, files=files)
        )
    roles = ("tenant", "owner")[-len(parts[0].key) :]
    locks = tuple(part for part in parts if part.files)
    unit = Unit(
        kind, roles, tuple(parts), locks, open_to_inserts=tuple(parts), zone_unknown=times.zone_unknown
    )
    if section.tenant_from == "owner":
        return replace(unit, tenant_role="owner")
    looked_up = section.lookup and section.lookup.tenant
    if "tenant" in roles or looked_up or not (section.tenant or section.tenant_from):
        return unit
    if kind == "user_state":
        catalog.warn(
            "`user_state` names no `tenant`, so it may be any tenant's, and no sweep takes it. "
            'Name that column, or use a `lookup` with by = "owner".'
        )
    return lookups.without_a_name(unit, ["tenant"])


def _file_column(
    section: "Custom", catalog: Catalog, table: TableClause, files: Files | None
) -> FileColumn | None:
    if files is None or not (at := files.at or section.files_at):
        return None
    catalog.require(table, [files.column])
    if not isinstance(catalog.declared_type(table, files.column), sa.String | sa.Uuid | sa.types.NullType):
        catalog.refuse(f"{table.name}.{files.column} is not text, so it cannot be the `column` of `files`.")
    return FileColumn(table.c[files.column], parse_location(at), files.prefix)


def _alike(catalog: Catalog, column: ColumnClause[Any], first: Any) -> Expr:
    """The column as a value of the first table's, which gives the unit's key its type."""
    found = catalog.convert(column, first)
    return column if found.value is column else Derived(found.value, column, found.narrow)


def _table(catalog: Catalog, name: str, key: Sequence[str]) -> TableClause:
    table = catalog.named(name, Shape(""))
    if catalog.is_view(table):
        catalog.refuse(f"{name!r} is a view, which could hide a recent row. Name the table under it.")
    catalog.require(table, key)
    unusable = sa.types.NullType if catalog.dialect.name == "postgresql" else sa.LargeBinary
    for column in key:
        if isinstance(catalog.declared_type(table, column), unusable):
            catalog.refuse(f"{name}.{column} cannot be a `key`: use text, a number or a uuid column.")
    return table


def _refuse_wrong_link(catalog: Catalog, table: TableClause, key: tuple[str, ...], parent: Part) -> None:
    """A wrong `key` would delete the rows of other conversations."""
    target, above = [column.name for column in parent.id], parent.table.name
    if not target:
        catalog.refuse(f"{above!r} has no primary key, so it cannot be the `parent` of {table.name!r}.")
    if len(key) != len(target):
        catalog.refuse(f"the `key` of {table.name!r} needs one column for each of {target} in {above!r}.")
    links = [
        dict(zip(each["constrained_columns"], each["referred_columns"], strict=True))
        for each in catalog.references(table, parent.table)
    ]
    if any(link.items() <= dict(zip(key, target, strict=True)).items() for link in links):
        return
    if links:
        catalog.refuse(f"{table.name!r} refers to {above!r} by {links[0]}, which its `key` does not match.")
    for other in catalog.references(table, None):
        if set(other["constrained_columns"]) == set(key):
            catalog.refuse(
                f"the `key` of {table.name!r} refers to {other['referred_table']!r}, not to {above!r}. "
                "Check its `key` and `parent`."
            )
    if list(key) == catalog.primary_key(table) == ["id"]:
        catalog.refuse(
            f"the `key` of {table.name!r} is its own id: name the column that refers to {above!r}."
        )
