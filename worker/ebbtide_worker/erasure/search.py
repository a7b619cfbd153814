"""The search that proves an erasure complete.

Deleting starts from a context's root row and follows links. This asks each table directly instead, so it
also finds the rows to which no root or link leads. Nothing here writes.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import sqlalchemy as sa
from sqlalchemy import ColumnClause, Connection, FromClause, TableClause, Text, func, select

from ebbtide_store.db.database import SCAN_SECONDS, Database, chunks
from ebbtide_store.db.reading import read_latest
from ebbtide_store.db.text import as_name
from ebbtide_store.db.values import Expr, as_text
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.layouts.langgraph.memories import disputed
from ebbtide_store.schema.comparing import Comparer, any_of, is_blank
from ebbtide_store.sweep.model import DEFAULT_TENANT, BoundUnit, Key, Kind, Part, equal, rows_of, unit_key
from ebbtide_store.sweep.summaries import among, has_key, labelled
from ebbtide_store.sweep.verdict import tenant_label

from .requests import Covered, Scope

# Of the rows that name nobody, only this many groups are read from one table.
_MOST_DOUBTFUL = 1000
# How many rows of one table are read for their spelling.
_MOST_SPELT = 10_000

# "named": the rows name the owner, the context or an erased id.
# "no parent": the row above them is gone. "no owner": theirs cannot be told. Either may be anyone's.
Clue = Literal["named", "no parent", "no owner"]


@dataclass(frozen=True)
class Found:
    """Some rows of one table that are, or may be, in the scope."""

    layout: str
    kind: Kind
    table: str
    clue: Clue
    rows: int
    # Their unit's key, if they lead to one, and whether that unit has a root row.
    key: Key | None = None
    rooted: bool = False
    # As the rows spell them.
    owner: str | None = None
    context: str | None = None
    # Whether they name the scope's tenant. If not, they name none.
    labelled: bool = False

    @property
    def unit(self) -> Covered | None:
        return Covered(self.layout, self.kind, self.key) if self.key else None


def units_for(layout: Layout, scope: Scope) -> list[BoundUnit]:
    """The kinds of unit that can be in the scope. Tasks and history are parts of a context."""
    kinds = ("context", "memory") if scope.context else layout.units.keys() - {"task", "history"}
    possible = (bound_unit for kind, bound_unit in layout.units.items() if kind in kinds)
    return [bound_unit for bound_unit in possible if all(map(bound_unit.unit.records, scope.narrowing))]


def tables(layout: Layout, scope: Scope) -> list[str]:
    """The tables that `search` reads."""
    parts = (
        part for bound_unit in units_for(layout, scope) for part in bound_unit.unit.parts if holds_data(part)
    )
    return sorted({name_of(part.table) for part in parts})


def search(
    database: Database,
    layout: Layout,
    scope: Scope,
    erased: Collection[Covered],
    owners: Collection[str] = (),
) -> list[Found]:
    """Looks in every table of the layout. `owners` are those of a context that the scope names alone."""
    found: list[Found] = []
    with read_latest(database, SCAN_SECONDS) as connection:
        for bound_unit in units_for(layout, scope):
            keys = [
                each.key for each in erased if (each.layout, each.kind) == (layout.name, bound_unit.unit.kind)
            ]
            searcher = _Searcher(connection, layout, bound_unit, scope)
            for part in filter(holds_data, bound_unit.unit.parts):
                found += searcher.by_name(part)
                found += searcher.by_key(part, keys)
                found += searcher.without_parent(part, owners)
                found += searcher.without_owner(part)
    return list(dict.fromkeys(found))


def other_spellings(database: Database, layout: Layout, names: Mapping[str, str]) -> set[tuple[str, str]]:
    """The other ways in which rows that the database matches spell this "tenant", "owner" or "context"."""
    found = set()
    with read_latest(database, SCAN_SECONDS) as connection:
        same = Comparer(connection).same
        for bound_unit in (
            bound_unit for kind, bound_unit in layout.units.items() if kind in ("context", "user_state")
        ):
            for part in bound_unit.unit.anchors:
                roles = roles_in(bound_unit, part)
                every = {**roles, "tenant": tenant_label(bound_unit, roles)}
                columns = {role: column for role in names if (column := every.get(role)) is not None}
                if columns and len(columns) == len(names):
                    rows = rows_of(part, *(same(column, names[role]) for role, column in columns.items()))
                    spelt = rows.add_columns(*map(as_text, columns.values())).limit(_MOST_SPELT)
                    for row in connection.execute(spelt):
                        found |= {*zip(columns, row, strict=True)} - names.items()
    return found


def holds_data(part: Part) -> bool:
    """A row that is reset along with its context holds only counters."""
    return part.reset is None or part.anchor


def name_of(table: TableClause) -> str:
    return f"{table.schema}.{table.name}" if table.schema else table.name


def roles_in(bound_unit: BoundUnit, part: Part) -> dict[str, Expr]:
    """What a row says about itself. A child may repeat its root's owner or tenant, under the same name."""
    unit, roles = bound_unit.unit, dict[str, Expr]()
    for anchor in unit.anchors if unit.kind == "context" and not part.anchor else ():
        for role, column in roles_in(bound_unit, anchor).items():
            repeatable = role in ("tenant", "owner") and isinstance(column, ColumnClause)
            if repeatable and column.name != "id" and column.name in part.table.c:
                roles[role] = part.table.c[column.name]
    return roles | ({} if part.parent else dict(zip(unit.key, part.key, strict=True))) | dict(part.attributes)


class _Searcher:
    """The searches of one kind of unit, for one scope."""

    def __init__(self, connection: Connection, layout: Layout, bound_unit: BoundUnit, scope: Scope) -> None:
        self._connection, self._layout, self._bound_unit, self._scope = connection, layout, bound_unit, scope
        self._same = Comparer(connection).same
        self._lookup = layout.options.lookup

    def by_name(self, part: Part) -> list[Found]:
        """The rows that name the scope's context or, if it has none, its owner."""
        role, value = (
            ("context", self._scope.context) if self._scope.context else ("owner", self._scope.owner)
        )
        column = roles_in(self._bound_unit, part).get(role)
        if column is None or value is None:
            return []
        found = self._look(part, "named", self._same(column, value))
        return [each for each in found if each.key or not self._has_units_of_its_own(part)]

    def by_key(self, part: Part, keys: Sequence[Key]) -> Iterator[Found]:
        """The rows of the units that were just erased."""
        columns = self._bound_unit.unit.anchors[0].key
        for some in chunks(keys if part.parent is None else ()):
            typed = self._bound_unit.dialect.values.key_table(some, columns)
            yield from self._look(part, "named", among(typed)(part.key))

    def without_parent(self, part: Part, owners: Collection[str]) -> list[Found]:
        """The rows whose parent is gone, unless they say that they are someone else's."""
        unit, scope = self._bound_unit.unit, self._scope
        # A `via` row that nothing points at has lost no parent: it may never have been in a conversation.
        if part.anchor or part.via or self._has_units_of_its_own(part) or (scope.context and not part.parent):
            return []
        parent = replace(part.parent, parent=None) if part.parent and part.via_root else part.parent
        above = [(parent, parent.id)] if parent else [(each, each.key) for each in unit.anchors]
        conditions = [has_key(part.key)]
        conditions += (~any_of(rows_of(up, equal(key, part.key))).correlate(part.table) for up, key in above)
        # Another part may reach the same rows directly.
        direct = (each for each in unit.parts if each.table is part.table and part.parent and not each.parent)
        conditions += (~has_key(each.key) for each in direct)
        if (owner := roles_in(self._bound_unit, part).get("owner")) is not None:
            conditions.append(sa.or_(is_blank(owner), *(self._same(owner, each) for each in owners)))
        return self._look(part, "no parent", sa.and_(*conditions))

    def without_owner(self, part: Part) -> list[Found]:
        """The units whose owner should be known: a lookup has no row for them, or their label is damaged."""
        owner, wanted = roles_in(self._bound_unit, part).get("owner"), self._scope.owner
        if owner is None or wanted is None or self._scope.context or not part.anchor:
            return []
        if self._bound_unit.unit.kind == "user_state" and (
            patterns := getattr(self._layout.options, "memories", ())
        ):
            return self._look(
                part, "no owner", disputed(self._bound_unit.dialect, part.table, patterns, wanted)
            )
        if self._lookup and self._lookup.owner:
            return self._look(part, "no owner", is_blank(owner))
        if self._layout.options.kind == "langgraph" and "metadata" in part.table.c:
            values, document = self._bound_unit.dialect.values, part.table.c.metadata
            suspect = values.json_is_opaque(document) | values.mentions(document, f'"{wanted}"')
            return self._look(part, "no owner", is_blank(owner) & suspect)
        return []

    def _has_units_of_its_own(self, part: Part) -> bool:
        """Whether a row of this child table may stand alone, and is then searched for as a unit."""
        others = (
            bound_unit.unit
            for bound_unit in self._layout.units.values()
            if bound_unit is not self._bound_unit
        )
        roots = (each.table for unit in others if unit.kind != "task" for each in unit.anchors)
        return part.parent is not None and any(table is part.table for table in roots)

    def _look(self, part: Part, clue: Clue, condition: Expr) -> list[Found]:
        """The matching rows, by unit, less those that are plainly another tenant's or another owner's."""
        bound_unit, scope, width = self._bound_unit, self._scope, len(self._bound_unit.unit.key)
        groups = self._groups(part, condition)
        key = list(groups.c)[:width]
        tenant_named, tenant_matches = self._asked_of_unit(key, "tenant", scope.tenant)
        owner_named, owner_matches = self._asked_of_unit(key, "owner", scope.owner or "")
        matches = groups.c.matches | tenant_matches
        query = select(
            *map(bound_unit.dialect.values.key_out, key),
            self._any_root(key, lambda _: sa.true()).label("rooted"),
            matches.label("matches"),
            *groups.c["owner", "context", "rows"],
        ).where(matches | (groups.c.unlabelled & ~tenant_named))
        if clue == "no owner":
            query = query.where(~owner_named)
        elif scope.owner and scope.context:
            nobodys = is_blank(groups.c.owner) & ~owner_named
            query = query.where(groups.c.theirs | owner_matches | nobodys)
        rows = self._connection.execute(query if clue == "named" else query.limit(_MOST_DOUBTFUL)).all()
        here = partial(Found, self._layout.name, bound_unit.unit.kind, name_of(part.table), clue)
        found = []
        for row in rows:
            its_key = None if None in row[:width] else tuple(row[:width])
            has_tenant = bool(row.matches) or scope.tenant == DEFAULT_TENANT
            owner, context = as_name(row.owner), as_name(row.context)
            found.append(here(row.rows, its_key, bool(row.rooted), owner, context, has_tenant))
        if clue != "named" and len(rows) == _MOST_DOUBTFUL:
            found.append(replace(found[-1], key=None, context=None))
        return [each for each in found if not self._is_claimed(each)]

    def _groups(self, part: Part, condition: Expr) -> sa.Subquery:
        """The matching rows, counted by their unit's key and by what they say about themselves."""
        scope, roles = self._scope, roles_in(self._bound_unit, part)
        source: FromClause = part.table
        child = part
        while child.parent:
            source = source.outerjoin(child.parent.table, equal(child.key, child.parent.id))
            child = child.parent
        nothing = sa.cast(sa.null(), Text)
        label, owner = tenant_label(self._bound_unit, roles), roles.get("owner", nothing)
        matches = sa.false() if label is None else self._same(label, scope.tenant)
        unlabelled = sa.true() if label is None else is_blank(label)
        said = {
            "matches": func.coalesce(matches, sa.false(), type_=sa.Boolean),
            "unlabelled": unlabelled,
            "theirs": self._same(owner, scope.owner) if scope.owner else sa.false(),
            "owner": as_text(owner),
            "context": as_text(roles.get("context", nothing)),
        }
        columns = (*labelled(unit_key(part)), *(value.label(name) for name, value in said.items()))
        rows = select(*columns).select_from(source).where(condition, _has_content(part))
        if label is not None and not self._bound_unit.unit.attributes_vary:
            # This lets an index on the tenant serve.
            rows = rows.where(matches if self._bound_unit.unit.tenant_never_blank else matches | unlabelled)
        each = rows.subquery()
        return select(*each.c, func.count().label("rows")).group_by(*each.c).subquery()

    def _asked_of_unit(self, key: Sequence[Expr], role: str, value: str) -> tuple[Expr, Expr]:
        """Whether any root row of the unit names a tenant, or an owner; and whether any names this one."""

        def said(root: Part) -> Expr | None:
            roles = roles_in(self._bound_unit, root)
            return tenant_label(self._bound_unit, roles) if role == "tenant" else roles.get(role)

        return (
            self._any_root(key, lambda root: None if (it := said(root)) is None else ~is_blank(it)),
            self._any_root(key, lambda root: None if (it := said(root)) is None else self._same(it, value)),
        )

    def _any_root(self, key: Sequence[Expr], test: Callable[[Part], Expr | None]) -> Expr:
        tests = ((root, test(root)) for root in self._bound_unit.unit.anchors)
        roots = (rows_of(root, equal(root.key, key), each) for root, each in tests if each is not None)
        return sa.or_(sa.false(), *map(any_of, roots))

    def _is_claimed(self, found: Found) -> bool:
        """Whether the policy has said that it is the default tenant's, which is not the scope's."""
        claims = self._bound_unit.claimed and self._bound_unit.unit.may_be_unlabelled and not self._lookup
        return claims and found.rooted and not found.labelled


def _has_content(part: Part) -> Expr:
    """A row that deleting only resets is found unless it is reset, even where its value cannot be read."""
    if part.reset is not None:
        return sa.or_(*(as_text(part.table.c[name]) != value for name, value in part.reset.items()))
    return sa.true() if part.where is None else part.where
