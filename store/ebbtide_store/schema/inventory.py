"""The inventory: every table that concerns a conversation or a person, and what accounts for it.

`doctor` shows it, and an erasure searches the tables that nothing accounts for.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from sqlalchemy import ColumnClause

from ebbtide_store.db.copies import TableName
from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.derived import Derived
from ebbtide_store.db.introspection import TableInfo
from ebbtide_store.db.keys import ForeignKey
from ebbtide_store.sweep.copy_plan import name_of
from ebbtide_store.sweep.model import PARTIAL_KINDS, BoundUnit, Kind, Part, Unit
from ebbtide_store.toml_text import toml, toml_key

from .freshness import despite_migrations
from .reach import Reach
from .references import Column, Reference, Role, Target, by_name_and_values, names_for, snake_case

# The first that applies. "may_change" lets a deletion change a table, and does not settle an erasure.
Standing = Literal["layout", "mirror", "leave", "accounts", "lookup", "windows_from", "may_change", "open"]


class BoundLayout(Protocol):
    """What the inventory reads of a `Layout`."""

    @property
    def name(self) -> str: ...
    @property
    def units(self) -> Mapping[Kind, BoundUnit]: ...
    @property
    def reach(self) -> Reach: ...
    @property
    def takes_children(self) -> bool: ...


class Accounts(NamedTuple):
    """The table of people: its column that the layouts call the owner, and others that name a person."""

    table: TableName
    key: str
    find_by: Sequence[str] = ()


@dataclass(frozen=True)
class RelatedTable:
    table: TableName
    # The table's name as a policy spells it.
    label: str
    # The layout that it is in, or else the one whose section would settle it.
    layout: str
    standing: Standing
    # Why a preset leaves it.
    reason: str | None
    references: tuple[Reference, ...]
    # The triggers and foreign keys by which a deletion changes it, and whether the policy allows that.
    changed_by: tuple[str, ...]
    change_allowed: bool
    # Whether this role can read all of its rows.
    readable: bool
    tenant_column: str | None
    # The ways to settle it, by "erase", "leave" and "may_change". Each is text to add to the policy.
    policy_lines: Mapping[str, str]
    # The line that lists it in `leave`, whether or not it needs that.
    leave_line: str

    @property
    def confirmed(self) -> bool:
        """False if only a column's name suggests that it is related."""
        by_name_only = all(each.evidence == "name" for each in self.references)
        return self.standing != "open" or bool(self.changed_by) or not (by_name_only and self.readable)


def take_inventory(
    database: Database,
    layouts: Sequence[BoundLayout],
    *,
    accounts: Accounts | None = None,
    windows_from: TableName | None = None,
    confirm: bool = True,
) -> list[RelatedTable]:
    """Without `accounts`, they are in the table that an owner's column refers to.

    `confirm` reads a sample of each column that matches only by name. An erasure, which searches those
    columns anyway, can do without.
    """
    layouts = [layout for layout in layouts if layout.reach.own]
    if not layouts:
        return []
    return despite_migrations(lambda: _Inventory(database, layouts, accounts, windows_from).take(confirm))


class _Inventory:
    def __init__(
        self,
        database: Database,
        layouts: Sequence[BoundLayout],
        accounts: Accounts | None,
        windows_from: TableName | None,
    ) -> None:
        self._database, self._layouts = database, {layout.name: layout for layout in layouts}
        self._swept = {
            layout.reach.own[name_of(part.table)]: part.joined_from or layout.name
            for layout in reversed(layouts)
            for bound_unit in layout.units.values()
            for part in bound_unit.unit.parts
            if part.joined_from in (None, *self._layouts)
        }
        keys = database.dialect.keys
        with database.read(SCAN_SECONDS) as connection:
            self._tables = {each.name: each for each in database.dialect.introspection.tables(connection)}
            roots = keys.roots(connection, [*filter(None, [accounts and accounts.table, windows_from])])
            self._windows_from = windows_from and roots.get(windows_from)
            self._outgoing = keys.declared_on(connection, self._swept)
            self._people = None
            if accounts and self._has((roots.get(accounts.table, accounts.table), accounts.key)):
                self._people = accounts._replace(table=roots[accounts.table])
            self._targets = [target for layout in layouts for target in self._targets_of(layout)]
            self._accounts = {
                table: target
                for target in reversed(self._targets)
                if target.role == "owner" and (table := target.columns[0][0]) not in self._swept
            }
            tenants = {key.parent_root for layout in layouts for key in self._keys_of(layout, "tenant")}
            self._incoming = keys.referring_to(connection, {*self._swept, *self._accounts, *tenants})

    def take(self, confirm: bool) -> list[RelatedTable]:
        found = defaultdict[TableName, list[Reference]](list)
        for key in self._incoming:
            found[key.child_root] += self._by_key(key)
        for table, target in self._accounts.items():
            column = (target.columns[0][1],)
            found[table].insert(0, Reference("owner", column, target.layout, table, column, "foreign key"))
        others = [
            info
            for name, info in self._tables.items()
            if name not in self._swept and name not in self._accounts and not name[1].startswith("ebbtide_")
        ]
        for table, reference in by_name_and_values(
            self._database, self._tables, others, self._targets, confirm=confirm
        ):
            found[table].append(reference)
        related = {table for table, references in found.items() if references} | {*self._swept}
        related |= {*filter(None, [self._windows_from])}
        for reach in (layout.reach for layout in self._layouts.values()):
            related |= {*reach.changed_by, *reach.changeable, *reach.leave, *reach.looked_up}
        return [
            self._describe(self._tables[table], found[table])
            for table in sorted(related & self._tables.keys())
            if table in self._swept or not table[1].startswith("ebbtide_")
        ]

    def _has(self, column: Column) -> bool:
        return column[0] in self._tables and column[1] in self._tables[column[0]].columns

    def _columns_of(self, layout: BoundLayout, role: str) -> list[Column]:
        """The columns of the layout's tables that hold this role's value as it is, the root's first."""
        found = []
        for unit in _units(layout):
            for part in (*unit.anchors, *(part for part in unit.parts if part.parent is None)):
                value = (dict(zip(unit.key, part.key, strict=True)) | dict(part.attributes)).get(role)
                if isinstance(value, ColumnClause | Derived):
                    found.append((layout.reach.own[name_of(part.table)], value.name))
        return [column for column in dict.fromkeys(found) if self._has(column)]

    def _keys_of(self, layout: BoundLayout, role: str) -> list[ForeignKey]:
        columns = self._columns_of(layout, role)
        keys = (key for key in self._outgoing if key.parent_root not in self._swept)
        return [key for key in keys if any((key.child_root, name) in columns for name in key.columns)]

    def _targets_of(self, layout: BoundLayout) -> Iterator[Target]:
        if contexts := self._columns_of(layout, "context"):
            (_, root), key = contexts[0]
            names = names_for(root, key).union(*(_own_name(column) for column in contexts))
            yield Target("context", layout.name, tuple(contexts), frozenset(names))
        owners = self._columns_of(layout, "owner")
        accounts = [(self._people.table, self._people.key)] if self._people else []
        accounts += [
            (key.parent_root, theirs)
            for key in self._keys_of(layout, "owner")
            for ours, theirs in zip(key.columns, key.referred, strict=True)
            if (key.child_root, ours) in owners and self._has((key.parent_root, theirs))
        ]
        # A `lookup` gives owners that no column of the layout's holds.
        looked_up = [column for column in [layout.reach.looked_up_owner] if column and self._has(column)]
        if columns := (*accounts[:1], *looked_up, *owners):
            names = {name for column in (*looked_up, *owners) for name in _own_name(column)}
            names = names.union(*(names_for(table, key) for (_, table), key in accounts[:1]))
            yield Target("owner", layout.name, columns, frozenset(names))
        for part in (part for unit in _units(layout) for part in unit.parts if not part.anchor):
            table = self._tables.get(layout.reach.own[name_of(part.table)])
            if table and len(table.primary_key) == 1 and (table.name, *table.primary_key) not in contexts:
                names = names_for(table.name[1], *table.primary_key)
                yield Target("row", layout.name, ((table.name, table.primary_key[0]),), frozenset(names))
        for column in (
            self._people.find_by if self._people and layout is next(iter(self._layouts.values())) else ()
        ):
            assert self._people
            if self._has((self._people.table, column)):
                yield Target(
                    "row", layout.name, ((self._people.table, column),), frozenset([snake_case(column)])
                )

    def _by_key(self, key: ForeignKey) -> list[Reference]:
        parent = key.parent_root
        if parent not in self._swept and parent not in self._accounts:
            return []
        layout = self._swept.get(parent) or self._accounts[parent].layout
        pairs = list(zip(key.columns, key.referred, strict=True))
        role: Role = "row"
        for target in (each for each in self._targets if each.role != "row" and each.columns[0][0] == parent):
            if role == "row" and target.columns[0][1] in key.referred:
                role, layout = target.role, target.layout
                pairs.sort(key=lambda pair, id=target.columns[0][1]: pair[1] == id)  # type: ignore[misc]
        columns, referred = zip(*pairs, strict=True)
        return [Reference(role, columns, layout, parent, referred, "foreign key")]

    def _describe(self, info: TableInfo, references: list[Reference]) -> RelatedTable:
        table, every = info.name, list(self._layouts.values())
        # The surest and most direct first. Two layouts with the same people would each find the same column.
        references = sorted(references, key=lambda each: (each.evidence == "name", each.role == "owner"))
        owners = {each.columns: each for each in reversed(references) if each.role == "owner"}
        references = [each for each in references if each.role != "owner" or owners[each.columns] is each]
        changing = [layout for layout in every if table in layout.reach.changed_by]
        unallowed = [layout for layout in changing if table not in layout.reach.changeable]
        standing, settled_in = self._standing(table)
        name = settled_in or next((each.name for each in (*unallowed, *changing)), None)
        layout = self._layouts[name or (references[0].layout if references else every[0].name)]
        lines, leave_line = {}, layout.reach.policy_line("leave", [table])
        if standing in ("open", "may_change") and references:
            if erase := self._erase_lines(info, references):
                lines["erase"] = erase
            lines["leave"] = leave_line
        if unallowed:
            lines["may_change"] = unallowed[0].reach.policy_line("may_change", [table])
        return RelatedTable(
            table,
            layout.reach.label(table),
            layout.name,
            standing,
            layout.reach.leave.get(table),
            tuple(references),
            changed_by=tuple(dict.fromkeys(c for each in changing for c in each.reach.changed_by[table])),
            change_allowed=not unallowed,
            readable=info.readable,
            tenant_column=self._tenant_column(info),
            policy_lines=lines,
            leave_line=leave_line,
        )

    def _standing(self, table: TableName) -> tuple[Standing, str | None]:
        """How the policy accounts for a table, and in which layout, if any."""
        reaches = {name: layout.reach for name, layout in self._layouts.items()}
        givers: dict[Standing, list[str | None]] = {
            "layout": [self._swept[table]] if table in self._swept else [],
            "mirror": [name for name, r in reaches.items() if any(m.table == table for m in r.mirrors)],
            "leave": [name for name, reach in reaches.items() if table in reach.leave],
            "lookup": [name for name, reach in reaches.items() if table in reach.looked_up],
            "accounts": [None] * (table in self._accounts),
            "windows_from": [None] * (table == self._windows_from),
            "may_change": [name for name, reach in reaches.items() if table in reach.may_change],
        }
        if self._people and self._people.table == table:
            del givers["lookup"]
        return next(((standing, names[0]) for standing, names in givers.items() if names), ("open", None))

    def _tenant_column(self, info: TableInfo) -> str | None:
        for layout in self._layouts.values():
            tenants = {(key.parent_root, key.referred) for key in self._keys_of(layout, "tenant")}
            for key in self._incoming:
                is_to_tenants = len(key.columns) == 1 and (key.parent_root, key.referred) in tenants
                if is_to_tenants and key.child_root == info.name:
                    return key.columns[0]
            names = {snake_case(name) for _, name in self._columns_of(layout, "tenant")}
            if found := [column for column in info.columns if snake_case(column) in names]:
                return found[0]
        return None

    def _tenant_of_rows(self, info: TableInfo, layout: BoundLayout) -> str | dict[str, str] | None:
        """The `tenant` of a `user_state` entry: the table's own column, or else that of the accounts."""
        if own := self._tenant_column(info):
            return own
        for table, target in self._accounts.items():
            if table[0] == layout.reach.home and (column := self._tenant_column(self._tables[table])):
                return {"table": table[1], "key": target.columns[0][1], "column": column}
        return None

    def _erase_lines(self, info: TableInfo, references: Sequence[Reference]) -> str | None:
        """The section that makes the table part of a layout, if one can."""
        for reference in references:
            layout = self._layouts[reference.layout]
            if not (layout.takes_children and info.writable and info.name[0] == layout.reach.home):
                continue
            keys: dict[str, object] = {"table": info.name[1]}
            if reference.role == "owner":
                section, keys["owner"] = "user_state", reference.columns[-1]
                keys |= {"tenant": tenant} if (tenant := self._tenant_of_rows(info, layout)) else {}
            elif (parent := _part_for(layout, reference.parent)) and (
                key := _child_key(parent, reference, info)
            ):
                section, keys["key"] = "children", key[0] if len(key) == 1 else key
                keys |= {} if parent.anchor else {"parent": parent.table.name}
                keys["counts"] = "nothing"
            else:
                continue
            lines = (f"{key} = {toml(value)}" for key, value in keys.items())
            return "\n".join([f"[[layouts.{toml_key(layout.name)}.{section}]]", *lines])
        return None


def _units(layout: BoundLayout) -> list[Unit]:
    return [bound_unit.unit for kind, bound_unit in layout.units.items() if kind not in PARTIAL_KINDS]


def _own_name(column: Column) -> set[str]:
    return {snake_case(column[1])} - {"id", "uuid", "key", "pk", "name", "slug"}


def _part_for(layout: BoundLayout, table: TableName) -> Part | None:
    parts = layout.units["context"].unit.parts if "context" in layout.units else ()
    return next((part for part in parts if layout.reach.own[name_of(part.table)] == table and part.id), None)


def _child_key(parent: Part, reference: Reference, info: TableInfo) -> list[str] | None:
    """The table's column for each of the parent's id. Any that is not referred to goes by name."""
    given = dict(zip(reference.parent_columns, reference.columns, strict=True))
    wanted = [column.name for column in parent.id if isinstance(column, ColumnClause)]
    if not given.keys() <= {*wanted} or any(
        name not in given and name not in info.columns for name in wanted
    ):
        return None
    return [given.get(name, name) for name in wanted]
