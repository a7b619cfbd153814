"""Any chat schema: a root table, and the tables that hang from it."""

from typing import Annotated, Any, Literal, Self

import sqlalchemy as sa
from pydantic import BeforeValidator, Field, model_validator
from sqlalchemy import TableClause

from .._binding.catalog import Catalog, Shape
from .._deleting.model import Part, Unit
from .._dialects.values import UNTIMED, Expr, is_number
from .options import LayoutOptions, Name, Section, Zone

_Columns = Annotated[
    tuple[Name, ...],
    BeforeValidator(lambda names: [names] if isinstance(names, str) else names),
    Field(min_length=1, max_length=8),
]
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Child(Section):
    table: Name
    # The columns that hold the root's key or, with `parent`, that table's primary key.
    key: _Columns
    parent: Name | None = None
    time: Name | None = None
    counts: Literal["messages", "tasks", "digests", "state_keys", "nothing"] = "messages"


class Custom(LayoutOptions):
    tenant_sources = ("owner", "prefix:SEPARATOR")

    table: Name
    key: _Columns
    time: Name
    tenant: Name | None = None
    owner: Name | None = None
    children: Annotated[tuple[Child, ...], Field(max_length=50)] = ()
    timezone: Zone | None = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        if self.tenant and self.tenant_from:
            raise ValueError("give `tenant` (a column) or `tenant_from`, not both")
        if self.tenant_from == "owner" and not self.owner:
            raise ValueError('tenant_from = "owner" needs `owner`, the column that holds it')
        if set(self.key) <= {self.tenant, self.owner}:
            raise ValueError("`key` must include the conversation's id, not only its tenant or owner")
        earlier = [self.table]
        for child in self.children:
            if child.table in earlier or child.parent not in (None, *earlier):
                raise ValueError(f"list {child.table!r} once, and after its `parent`")
            earlier.append(child.table)
        if any(name.lower().startswith("ebbtide_") for name in earlier):
            raise ValueError("tables named ebbtide_* are ebbtide's own: [layouts.native] sweeps those")
        return self

    @property
    def meaning(self) -> dict[str, Any]:
        # Without its messages' time, a conversation in use can look idle.
        times = {f"the time of {child.table}": child.time for child in self.children if child.time}
        return super().meaning | times

    @property
    def table_names(self) -> set[str]:
        return {self.table, *(child.table for child in self.children)}

    def units(self, catalog: Catalog) -> list[Unit]:
        table = _table(catalog, self.table, self.key)
        named = {
            role: column for role, column in {"tenant": self.tenant, "owner": self.owner}.items() if column
        }
        catalog.require(table, [self.time, *named.values()])
        self._remark(catalog, table)
        role_of = {column: role for role, column in named.items()}
        role_of[next(column for column in reversed(self.key) if column not in role_of)] = "context"
        roles = tuple(role_of.get(column, f"key_{column}") for column in self.key)
        key = tuple(table.c[column] for column in self.key)
        attributes = {role: table.c[column] for role, column in named.items() if role not in roles}
        # Otherwise the table has a row for each message, say, and those could disagree.
        single = set(catalog.primary_key(table)) == set(self.key)
        time = self._time(catalog, table, self.time)
        root = Part(table, key, id=key, anchor=True, single=single, time=time, attributes=attributes)
        parts = {self.table: root}
        for child in self.children:
            parts[child.table] = self._child(catalog, child, parts[child.parent or self.table], root)
        parents = {child.parent for child in self.children}
        return [
            Unit(
                "context",
                roles,
                tuple(reversed(parts.values())),
                locks=tuple(part for name, part in parts.items() if part is root or name in parents),
                open_to_inserts=tuple(part for part in parts.values() if not part.parent),
                attributes_vary=not single,
                **self.tenancy,
            )
        ]

    def _remark(self, catalog: Catalog, table: TableClause) -> None:
        if "creat" in self.time.lower() and not any(child.time for child in self.children):
            catalog.warnings.append(
                f"`time` is {self.time!r}. If that is not moved by every write, conversations still in use "
                "will be deleted: name a column that is, or give the messages' table a `time`."
            )
        if left_out := {self.tenant, self.owner}.intersection(catalog.primary_key(table)) - {*self.key}:
            catalog.warnings.append(
                f"`key` leaves out {sorted(map(str, left_out))} of the primary key, so conversations that "
                "share an id are taken for one. Add it to each `key`."
            )

    def _child(self, catalog: Catalog, child: Child, parent: Part, root: Part) -> Part:
        table = _table(catalog, child.table, child.key)
        catalog.require(table, filter(None, [child.time]))
        _refuse_wrong_link(catalog, table, child.key, parent)
        return Part(
            table,
            tuple(table.c[column] for column in child.key),
            parent=None if parent is root else parent,
            id=tuple(table.c[column] for column in catalog.primary_key(table)),
            # Even with no time, a row that arrives during the sweep keeps its conversation.
            time=self._time(catalog, table, child.time) if child.time else UNTIMED,
            counts={} if child.counts == "nothing" else {child.counts: 1},
        )

    def _time(self, catalog: Catalog, table: TableClause, column: str) -> Expr:
        declared = catalog.declared_type(table, column)
        # SQLite calls any type that it does not know numeric, `timestamptz` among them.
        number = (
            is_number(declared)
            if catalog.dialect.name == "postgresql"
            else isinstance(declared, sa.Integer | sa.Float)
        )
        if number and not self.time_unit:
            catalog.refuse(
                f'{table.name}.{column} is a number: say what it counts, with time_unit = "s" or "ms".'
            )
        if not (
            number or isinstance(declared, sa.DateTime | sa.String) or catalog.dialect.name != "postgresql"
        ):
            catalog.refuse(
                f"{table.name}.{column} is {declared}: `time` must be a timestamp, a number or text."
            )
        # With no zone named, a time with no offset is UTC or the database's own, whichever keeps it longer.
        zones = [self.timezone] if self.timezone else ["UTC", None]
        return catalog.values.time(table.c[column], zones, _TICKS.get(self.time_unit or ""))


def _table(catalog: Catalog, name: str, key: tuple[str, ...]) -> TableClause:
    table = catalog.named(name, Shape(""))
    if catalog.is_view(name):
        catalog.refuse(f"{name!r} is a view, which could hide a recent row. Name the table under it.")
    catalog.require(table, key)
    for column in key:
        declared = catalog.declared_type(table, column)
        if isinstance(
            declared, sa.types.NullType if catalog.dialect.name == "postgresql" else sa.LargeBinary
        ):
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
