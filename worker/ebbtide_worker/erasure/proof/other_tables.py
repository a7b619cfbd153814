"""Searches the tables that name a person or a conversation and are in no layout.

The inventory says which tables those are, and by which columns. A row in one that the policy has not
accounted for makes an erasure or an export partial. The others are listed, with their counts.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, TableClause, func, select

from ebbtide_store import audit
from ebbtide_store.db.conditions import either, never
from ebbtide_store.db.copies import TableName
from ebbtide_store.db.database import SCAN_SECONDS, chunks
from ebbtide_store.db.reading import read_latest
from ebbtide_store.db.values import Expr, as_text
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.layouts.part_of.units import partners
from ebbtide_store.schema.comparing import Comparer, any_of, is_blank
from ebbtide_store.schema.inventory import RelatedTable
from ebbtide_store.schema.references import Reference
from ebbtide_store.sweep.copy_plan import name_of
from ebbtide_store.sweep.model import rows_of, unit_key
from ebbtide_store.sweep.summaries import roles_of
from ebbtide_worker.erasure.covered import Covered
from ebbtide_worker.erasure.listing import in_tenant
from ebbtide_worker.erasure.reports import Choice, LeftInPlace, Remainder
from ebbtide_worker.erasure.scope import Scope

from .layout_tables import other_spellings
from .passes import Passes

_WHY_LEFT = {
    "accounts": "it is the table of accounts, which the application deletes from",
    "leave": "the policy lists it in `leave`",
    "lookup": "it is a `lookup` table, which ebbtide only reads",
    "windows_from": "it is the table of [windows_from], which ebbtide only reads",
}
_HOLDS_CONTENT = (sa.String, sa.JSON, sa.LargeBinary, sa.types.NullType)


@dataclass
class Outside:
    """What the search found in the tables outside the layouts."""

    searched: list[str] = field(default_factory=list)
    not_searched: dict[str, str] = field(default_factory=dict)
    remainders: list[Remainder] = field(default_factory=list)
    left_in_place: list[LeftInPlace] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)


def read_spellings(passes: Passes) -> None:
    with read_latest(passes.database, SCAN_SECONDS) as connection:
        for related in (each for each in passes.inventory if _is_unsettled(each) and each.readable):
            table = _table(passes, connection, related.table)
            owners = [table.c[each.columns[-1]] for each in related.references if each.role == "owner"]
            tenants = [table.c[related.tenant_column]] if related.tenant_column else []
            if owners or any(scope.everything for scope in passes.scopes):
                passes.spellings.read(connection, table, {"owner": owners, "tenant": tenants})


def search(passes: Passes, scope: Scope, units: Callable[[], Iterable[Sequence[Covered]]]) -> Outside:
    """`units` gives the scope's units, whether erased by now or not, in pages."""
    outside = Outside()
    for related in passes.inventory:
        is_listed = related.standing in _WHY_LEFT or (related.standing == "layout" and related.reason)
        if not (is_listed or _is_unsettled(related)):
            continue
        with read_latest(passes.database, SCAN_SECONDS) as connection:
            searcher = _TableSearch(connection, passes, scope, units, related)
            if _is_unsettled(related):
                _search_unsettled(searcher, related, outside)
            elif searcher.applies and (rows := searcher.count() if related.readable else None) != 0:
                why: Any = "leave" if related.standing == "layout" else related.standing
                reason = related.reason or _WHY_LEFT[why]
                outside.left_in_place.append(
                    LeftInPlace(table=related.label, why=why, reason=reason, rows=rows)
                )
    return outside


def _is_unsettled(related: RelatedTable) -> bool:
    """`may_change` lets a deletion write to a table. It does not say that a person's rows may stay there."""
    return related.standing in ("open", "may_change")


def _search_unsettled(searcher: "_TableSearch", related: RelatedTable, outside: Outside) -> None:
    label, before = related.label, (len(outside.remainders), len(outside.not_searched))
    if not searcher.applies:
        if searcher.may_hold_copies():
            why = "a deletion writes to it, and none of its columns says whose a row is"
            outside.not_searched[label] = f"{why}; stop it from keeping copies, or list it in `leave`"
    elif not related.readable:
        cure = f"{searcher.how_to_read} or list the table in `leave`"
        outside.not_searched[label] = f"this role cannot read all its rows: {cure}"
    elif table := searcher.unreadable_parent:
        outside.not_searched[label] = (
            f"it refers to {table}, which this role cannot read; grant that, or `leave` it"
        )
    else:
        outside.searched.append(label)
        outside.remainders += searcher.remainders()
    if (len(outside.remainders), len(outside.not_searched)) != before:
        outside.choices.append(searcher.choice())


class _TableSearch:
    """The search of one table for one scope."""

    def __init__(
        self,
        connection: Connection,
        passes: Passes,
        scope: Scope,
        units: Callable[[], Iterable[Sequence[Covered]]],
        related: RelatedTable,
    ) -> None:
        self._connection, self._passes, self._scope, self._related = connection, passes, scope, related
        self._units, self._comparer = units, Comparer(connection)
        self._layouts = {layout.name: layout for layout in passes.bound.as_approved().layouts}
        # By column, the owners of a whole tenant whose rows are counted. One owner can be on many pages.
        self._counted_owners = defaultdict[tuple[str, ...], set[str]](set)
        # An erasure of one context is not about all that its owner has.
        self._references = [
            each
            for each in related.references
            if not (scope.context and (each.role == "owner" or self._accounts_of(each)))
        ]

    @property
    def applies(self) -> bool:
        return bool(self._references or (self._scope.everything and self._related.tenant_column))

    @property
    def how_to_read(self) -> str:
        copies = self._passes.database.dialect.copies
        grants = copies.grants_needed(self._connection, {self._related.table: ("SELECT",)})
        return f"run {' '.join(grants)}" if grants else "give the role BYPASSRLS,"

    @property
    def unreadable_parent(self) -> str | None:
        """The table of accounts, if only that can say which rows are the person's, as by their address."""
        parents = filter(None, map(self._accounts_of, self._references))
        by_id = any(each.role == "owner" for each in self._references)
        return next((each.label for each in parents if not (each.readable or by_id)), None)

    def choice(self) -> Choice:
        related = self._related
        leave = f"[layouts.{related.layout}]\n{related.leave_line}"
        return Choice(about=related.label, erase=related.policy_lines.get("erase"), leave=leave)

    def remainders(self) -> Iterator[Remainder]:
        scope, related = self._scope, self._related
        name = scope.context or scope.owner or scope.tenant
        where = partial(Remainder, layout=related.layout, kind="rows", table=related.label)
        if rows := self.count():
            yield where(name=name, owner=scope.owner, reason="not in the policy", rows=rows)
        elif rows := self._count_cut_loose():
            yield where(name="", owner=None, reason="not in the policy", rows=rows)
        for other in other_spellings(self._passes, scope):
            spelt, ours = self._by_name(other), self._by_name(scope)
            if rows := self._count(spelt & ours.is_not(sa.true())):
                tenant = other.tenant if other.tenant != scope.tenant else None
                name = other.owner or other.tenant
                yield where(name=name, owner=other.owner, tenant=tenant, reason="other spelling", rows=rows)

    def count(self) -> int:
        """The rows that name the person, one of their contexts, or a row of one."""
        scope, named = self._scope, self._by_name(self._scope)
        if scope.everything and self._related.tenant_column:
            return self._count(named)
        found, in_scope = self._count(named), self._in_tenant(scope)
        self._counted_owners.clear()
        for page in self._pages:
            linked = either(*(self._leads_to(each, page) for each in self._references))
            found += self._count(linked & in_scope & named.is_not(sa.true()))
        return found

    def may_hold_copies(self) -> bool:
        """Whether a trigger could have archived the scope's rows here. A table of counters has only keys."""
        related = self._related
        if related.references or not (related.changed_by and self._had_contexts):
            return False
        if not related.readable:
            return True
        inspector, (schema, name) = sa.inspect(self._connection), related.table
        keys = {*inspector.get_pk_constraint(name, schema)["constrained_columns"], related.tenant_column}
        content = (c for c in self._rows.c if c.name not in keys and isinstance(c.type, _HOLDS_CONTENT))
        filled = either(*(column.is_not(None) for column in content))
        return bool(self._connection.scalar(select(any_of(select().select_from(self._rows).where(filled)))))

    @property
    def _rows(self) -> TableClause:
        return _table(self._passes, self._connection, self._related.table)

    @property
    def _pages(self) -> Iterator[Sequence[Covered]]:
        """The scope's units, and then the contexts deleted earlier, which may have left rows here."""
        if not any(each.role == "context" for each in self._references):
            yield from self._units()
            return
        # An erased unit is in the audit too, and must not be counted twice.
        for page in self._units():
            recorded = self._recorded_as_deleted(page)
            yield [each for each in page if each not in recorded]
        yield from _deleted_earlier(self._passes, self._scope)

    @property
    def _had_contexts(self) -> bool:
        earlier = _deleted_earlier(self._passes, self._scope)
        return any(map(len, islice(self._units(), 1))) or any(map(len, earlier))

    def _recorded_as_deleted(self, units: Sequence[Covered]) -> set[Covered]:
        """The units that the audit records as deleted, which `_deleted_earlier` will therefore yield too."""
        scope, found = self._scope, set[Covered]()
        for layout in () if scope.context else self._layouts.values():
            ids = {each: self._context_ids(layout, [each]) for each in units if each.layout == layout.name}
            known = audit.deleted_contexts(
                self._passes.database, layout.name, set[str]().union(*ids.values())
            )
            theirs = {
                id
                for id, (tenant, owner) in known.items()
                if tenant == scope.tenant and scope.owner in (None, owner)
            }
            found |= {each for each, its_ids in ids.items() if its_ids & theirs}
        return found

    def _count(self, condition: Expr) -> int:
        if never(condition):
            return 0
        return self._connection.scalar(select(func.count()).select_from(self._rows).where(condition)) or 0

    def _by_name(self, scope: Scope) -> Expr:
        """The rows that name the scope themselves, or through its account."""
        table, same = self._rows, self._comparer.same
        if scope.everything and self._related.tenant_column:
            return same(table.c[self._related.tenant_column], scope.tenant)
        ways = []
        for reference in self._references:
            column = table.c[reference.columns[-1]]
            if reference.role == "context" and scope.context and not self._is_anothers(reference, scope):
                ways.append(same(column, scope.context))
            elif reference.role == "owner" and scope.owner:
                if not self._passes.spellings.is_absent(table, "owner", scope.owner):
                    ways.append(same(column, scope.owner))
            elif (accounts := self._accounts_for(reference, scope)) is not None:
                ways.append(accounts)
        return either(*ways) & self._in_tenant(scope) if ways else sa.false()

    def _in_tenant(self, scope: Scope) -> Expr:
        """A row that names no tenant may be any tenant's. So may every row, if its layout records none."""
        layout = self._layouts.get(self._related.layout)
        units = [each.unit for each in layout.units.values()] if layout else []
        if not (self._related.tenant_column and any(unit.records(unit.tenant_role) for unit in units)):
            return sa.true()
        column = self._rows.c[self._related.tenant_column]
        return self._comparer.same(column, scope.tenant) | is_blank(column)

    def _accounts_of(self, reference: Reference) -> RelatedTable | None:
        found = (each for each in self._passes.inventory if each.table == reference.parent)
        return next((each for each in found if each.standing != "layout"), None)

    def _accounts_for(self, reference: Reference, scope: Scope) -> Expr | None:
        """The rows that refer to the scope's accounts by any column, such as an address."""
        related = self._accounts_of(reference)
        if not (related and related.readable) or reference.role == "context":
            return None
        accounts, same = _table(self._passes, self._connection, related.table).alias(), self._comparer.same
        ids = [each.columns[-1] for each in related.references if each.role == "owner"]
        if scope.owner and ids:
            theirs = same(accounts.c[ids[0]], scope.owner)
        elif scope.everything and related.tenant_column:
            theirs = same(accounts.c[related.tenant_column], scope.tenant)
        else:
            return None
        ours, values = self._link(reference, accounts, caseless=reference.role == "row")
        return sa.tuple_(*ours).in_(select(*values).where(theirs))

    def _leads_to(self, reference: Reference, units: Sequence[Covered]) -> Expr:
        """Whether a row refers to one of these units, or to one of their rows."""
        column = self._rows.c[reference.columns[-1]]
        if reference.role == "owner":
            counted = self._counted_owners[reference.columns]
            owners = {each.owner for each in units if each.owner and self._scope.everything} - counted
            counted |= owners
            return self._comparer.among(column, owners)
        layout = self._layouts.get(reference.layout)
        if layout is None or self._accounts_of(reference):
            return sa.false()
        if reference.role == "context":
            ids = self._context_ids(layout, units) - {self._scope.context}
            return self._comparer.among(column, ids - self._now_anothers(layout, ids, self._scope))
        ways = []
        for kind, bound_unit in layout.units.items():
            keys = [
                each.key for each in units if (each.layout, each.kind) == (layout.name, kind) and each.key
            ]
            for part in bound_unit.unit.parts if keys else ():
                if layout.reach.own[name_of(part.table)] == reference.parent:
                    typed = bound_unit.dialect.values.key_table(keys, bound_unit.unit.anchors[0].key)
                    ours, values = self._link(reference, part.table)
                    rows = rows_of(part, sa.tuple_(*unit_key(part)).in_(select(typed.alias())))
                    found = self._connection.execute(rows.add_columns(*map(as_text, values)).distinct()).all()
                    ways += [self._is_one_of(ours, some) for some in chunks(found)]
        return either(*ways)

    def _is_one_of(self, columns: Sequence[Expr], rows: Sequence[Sequence[Any]]) -> Expr:
        if len(columns) == 1:
            return self._comparer.among(columns[0], [value for (value,) in rows if value is not None])
        return sa.tuple_(*map(as_text, columns)).in_([tuple(row) for row in rows])

    def _count_cut_loose(self) -> int:
        """The rows whose link a deletion has broken, or may have. They could be anyone's, the scope's too."""
        table, related, ways = self._rows, self._related, list[Expr]()
        keys = self._passes.database.dialect.keys.declared_on(self._connection, [related.table])
        for reference in self._references:
            cleared = (
                key.cleared
                for key in keys
                if key.on_delete == "SET NULL" and key.columns == reference.columns
            )
            columns = next(cleared, None)
            if columns and (
                related.change_allowed and related.changed_by
                if reference.role != "owner"
                else self._account_is_gone(reference)
            ):
                ways.append(table.c[columns[-1]].is_(None))
            elif (
                reference.role == "row"
                and reference.evidence == "values"
                and not self._accounts_of(reference)
            ):
                parent = _table(self._passes, self._connection, reference.parent).alias()
                ours, theirs = self._link(reference, parent)
                has_parent = sa.exists().where(*(a == b for a, b in zip(ours, theirs, strict=True)))
                ways.append(ours[-1].is_not(None) & ~has_parent)
        if not (ways and self._had_contexts):
            return 0
        owners = (table.c[each.columns[-1]] for each in related.references if each.role == "owner")
        return self._count(sa.and_(sa.or_(*ways), self._in_tenant(self._scope), *map(is_blank, owners)))

    def _account_is_gone(self, reference: Reference) -> bool:
        accounts = self._accounts_of(reference)
        if not (accounts and accounts.readable and self._scope.owner):
            return False
        table = _table(self._passes, self._connection, accounts.table)
        theirs = self._comparer.same(table.c[reference.parent_columns[-1]], self._scope.owner)
        return not self._connection.scalar(select(any_of(select().select_from(table).where(theirs))))

    def _link(
        self, reference: Reference, parent: sa.FromClause, *, caseless: bool = False
    ) -> tuple[list[Expr], list[Expr]]:
        """The two sides of a reference, in a form in which they can be compared."""
        ours: list[Expr] = [self._rows.c[name] for name in reference.columns]
        theirs: list[Expr] = [parent.c[name] for name in reference.parent_columns]
        if reference.evidence == "foreign key":
            return ours, theirs
        plain = (lambda column: func.lower(as_text(column))) if caseless else as_text
        return [*map(plain, ours)], [*map(plain, theirs)]

    def _context_ids(self, layout: Layout, units: Sequence[Covered]) -> set[str]:
        """The layout's ids for these contexts. A chat and the thread that is part of it share one."""
        names, ids = {layout.name, *partners(layout.name, self._passes.bound.policy.layouts)}, set[str]()
        for unit in (each for each in units if each.layout in names and each.layout in self._layouts):
            contexts = self._layouts[unit.layout].units.get("context")
            if unit.kind == "deleted context":
                ids.add(unit.key[0])
            elif unit.kind == "context" and contexts and "context" in contexts.unit.key:
                ids.update(map(str, unit.key[contexts.unit.key.index("context") :][:1]))
        return ids

    def _is_anothers(self, reference: Reference, scope: Scope) -> bool:
        layout = self._layouts.get(reference.layout)
        return bool(layout and scope.context and self._now_anothers(layout, {scope.context}, scope))

    def _now_anothers(self, layout: Layout, ids: Collection[str], scope: Scope) -> set[str]:
        """The ids whose live context is outside the scope, as when an id was used again."""
        contexts, anothers = layout.units.get("context"), set[str]()
        # Where ids repeat across tenants or owners, a namesake says nothing about the scope's own.
        if contexts is None or not ids or contexts.unit.key != ("context",):
            return anothers
        for anchor in contexts.unit.anchors:
            roles = roles_of(contexts, anchor)
            others = [~in_tenant(self._comparer, contexts, anchor, scope.tenant)]
            if scope.owner and "owner" in roles:
                others.append(~self._comparer.same(roles["owner"], scope.owner))
            live = rows_of(anchor, self._comparer.among(roles["context"], ids), sa.or_(*others))
            anothers.update(self._connection.scalars(live.add_columns(as_text(roles["context"])).distinct()))
        return anothers


def _deleted_earlier(passes: Passes, scope: Scope) -> Iterator[Sequence[Covered]]:
    """The contexts of the scope that earlier runs deleted, as far back as the audit goes."""
    if scope.context:
        return
    owners = frozenset(each.owner for each in passes.scopes if each.owner)
    if scope.owner:
        read = partial(audit.contexts_deleted_of, passes.database, owner=owners)
        found: Iterable[Any] = passes.once("deleted earlier", lambda: list(read()))
    else:
        found = audit.contexts_deleted_of(passes.database, tenant=[scope.tenant])
    theirs = (row for row in found if row["tenant"] == scope.tenant and scope.owner in (None, row["owner"]))
    for some in chunks(theirs):
        yield [
            Covered(row["layout"], "deleted context", (row["context"],), owner=row["owner"]) for row in some
        ]


def _table(passes: Passes, connection: Connection, name: TableName) -> TableClause:
    def reflect() -> TableClause:
        columns = sa.inspect(connection).get_columns(name[1], name[0])
        return sa.table(name[1], *(sa.column(each["name"], each["type"]) for each in columns), schema=name[0])

    return passes.once(("table", name), reflect)
