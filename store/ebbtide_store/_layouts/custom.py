"""Any chat schema: a root table, and the tables that hang from it."""

from typing import Annotated, Literal, Self

import sqlalchemy as sa
from pydantic import BeforeValidator, Field, model_validator
from sqlalchemy import TableClause

from .._engine.model import Expr, Part, Unit
from .catalog import Catalog, Shape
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
        return self

    def units(self, catalog: Catalog) -> list[Unit]:
        table = catalog.named(self.table, Shape(""))
        named = {
            role: column for role, column in {"tenant": self.tenant, "owner": self.owner}.items() if column
        }
        catalog.require(table, [*self.key, self.time, *named.values()])
        role_of = {column: role for role, column in named.items()}
        role_of[next(column for column in reversed(self.key) if column not in role_of)] = "context"
        roles = tuple(role_of.get(column, f"key_{column}") for column in self.key)
        key = tuple(table.c[column] for column in self.key)
        attributes = {role: table.c[column] for role, column in named.items() if role not in roles}
        root = Part(
            table, key, id=key, anchor=True, time=self._time(catalog, table, self.time), attributes=attributes
        )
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
                last_look=tuple(part for part in parts.values() if not part.parent),
                attributes_vary=set(catalog.primary_key(table)) != set(self.key),
                **self.tenancy,
            )
        ]

    def _child(self, catalog: Catalog, child: Child, parent: Part, root: Part) -> Part:
        table = catalog.named(child.table, Shape(""))
        catalog.require(table, [*child.key, *filter(None, [child.time])])
        target = [column.name for column in parent.id]
        if len(child.key) != len(target):
            catalog.refuse(
                f"the `key` of {child.table!r} needs one column for each of {target} in its parent."
            )
        links = [
            dict(zip(each["constrained_columns"], each["referred_columns"], strict=True))
            for each in catalog.references(table, parent.table)
        ]
        if links and not any(
            link.items() <= dict(zip(child.key, target, strict=True)).items() for link in links
        ):
            catalog.refuse(
                f"{child.table!r} refers to its parent by {links[0]}, which its `key` does not match."
            )
        return Part(
            table,
            tuple(table.c[column] for column in child.key),
            parent=None if parent is root else parent,
            id=tuple(table.c[column] for column in catalog.primary_key(table)),
            time=self._time(catalog, table, child.time) if child.time else None,
            counts={} if child.counts == "nothing" else {child.counts: 1},
        )

    def _time(self, catalog: Catalog, table: TableClause, column: str) -> Expr:
        declared = catalog.declared_type(table, column)
        number = isinstance(declared, sa.Integer | sa.Float) or (
            catalog.sql.postgres and isinstance(declared, sa.Numeric)
        )
        if number and not self.time_unit:
            catalog.refuse(
                f'{table.name}.{column} is a number: say what it counts, with time_unit = "s" or "ms".'
            )
        if not (number or isinstance(declared, sa.DateTime | sa.String) or not catalog.sql.postgres):
            catalog.refuse(
                f"{table.name}.{column} is {declared}: `time` must be a timestamp, a number or text."
            )
        # With no zone named, a time with no offset is UTC or the database's own, whichever keeps it longer.
        zones = [self.timezone] if self.timezone else ["UTC", None]
        return catalog.sql.time(table.c[column], zones, _TICKS.get(self.time_unit or ""))
