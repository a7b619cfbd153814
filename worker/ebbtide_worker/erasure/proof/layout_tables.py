"""Searches the tables of the layouts.

Deleting starts from a context's root row and follows links. This asks each table directly instead, so it
also finds the rows to which no root or link leads.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy import ColumnClause, Connection, FromClause, TableClause, Text, func, select

from ebbtide_store import audit
from ebbtide_store.db.conditions import either
from ebbtide_store.db.database import SCAN_SECONDS, chunks
from ebbtide_store.db.reading import read_latest
from ebbtide_store.db.text import as_name
from ebbtide_store.db.values import Expr, as_text
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.layouts.custom.layout import Custom
from ebbtide_store.layouts.langgraph.memories import disputed
from ebbtide_store.schema.comparing import Comparer, any_of, is_blank
from ebbtide_store.sweep.model import (
    DEFAULT_TENANT,
    JOINED,
    PARTIAL_KINDS,
    BoundUnit,
    Key,
    Kind,
    Part,
    equal,
    rows_of,
    unit_key,
)
from ebbtide_store.sweep.summaries import among, has_key, labelled
from ebbtide_store.sweep.verdict import tenant_label
from ebbtide_worker.erasure.covered import Covered
from ebbtide_worker.erasure.listing import units_for
from ebbtide_worker.erasure.scope import Scope

from .passes import Passes

# Unless they name the person or the context, only this many groups of rows are read from one table.
_MOST_DOUBTFUL = 1000

# "named": the rows name the owner, the context or an erased id. "other spelling": they nearly do.
# "no parent": the row above them is gone. "no owner": theirs cannot be told. Either may be anyone's.
Clue = Literal["named", "other spelling", "no parent", "no owner"]


@dataclass(frozen=True)
class Found:
    """Some rows of one table that are, or may be, in the scope."""

    layout: str
    kind: Kind
    table: str
    clue: Clue
    # Whether the table says who wrote each row.
    has_authors: bool
    rows: int
    # The key of the rows' unit, if they lead to one, and whether that unit has a root row.
    key: Key | None = None
    rooted: bool = False
    # The names as the rows spell them. `tenant` is set only if its spelling differs from the scope's.
    owner: str | None = None
    context: str | None = None
    # Whether they name the scope's tenant. If not, they name none.
    labelled: bool = False
    tenant: str | None = None
    # True for the one result that represents all the groups past the search's limit.
    stands_for_more: bool = False

    @property
    def unit(self) -> Covered | None:
        return Covered(self.layout, self.kind, self.key) if self.key else None


def tables(layout: Layout, scope: Scope) -> list[str]:
    """The tables that `search` reads."""
    parts = (part for each in units_for(layout, scope) for part in each.unit.parts if holds_data(part))
    return sorted({name_of(part.table) for part in parts})


def read_spellings(passes: Passes) -> None:
    """Reads the columns that name a tenant, a person or a context, in all the layouts."""
    with read_latest(passes.database, SCAN_SECONDS) as connection:
        for layout in passes.bound.layouts:
            for bound_unit in (each for kind, each in layout.units.items() if kind not in PARTIAL_KINDS):
                for part in filter(holds_data, bound_unit.unit.parts):
                    roles = _roles_in(layout, bound_unit, part)
                    columns = {"owner": owners_in(layout, bound_unit, part)}
                    if part.anchor:
                        label = tenant_label(bound_unit, roles)
                        columns["tenant"] = [] if label is None else [label]
                        columns["context"] = [roles["context"]] if "context" in roles else []
                    passes.spellings.read(connection, part.table, columns)
                for part in (part for part in bound_unit.unit.parts if part.authors):
                    _read_tenants_of_guests(connection, passes, layout, bound_unit, part)


def search(passes: Passes, scope: Scope, erased: Collection[Covered], owners: Collection[str]) -> list[Found]:
    """Looks in every table of every layout. `owners` are those of a context that the scope names alone."""
    found = []
    for layout in passes.bound.layouts:
        here: list[Found] = []
        with read_latest(passes.database, SCAN_SECONDS) as connection:
            for bound_unit in units_for(layout, scope):
                keys = [u.key for u in erased if (u.layout, u.kind) == (layout.name, bound_unit.unit.kind)]
                searcher = _Searcher(connection, passes, layout, bound_unit, scope)
                for part in filter(holds_data, bound_unit.unit.parts):
                    named = searcher.by_name(part)
                    here += named
                    here += searcher.by_other_spellings(part, named)
                    here += searcher.by_key(part, keys)
                    here += searcher.without_parent(part, owners)
                    here += searcher.without_owner(part)
        found += _as_the_audit_knows_them(passes, layout, scope, list(dict.fromkeys(here)))
    return found


def other_spellings(passes: Passes, scope: Scope) -> list[Scope]:
    """The scope under each other spelling of its names that the tables have.

    Two spellings that each have a section of the policy are two tenants.
    """
    if scope.exact:
        return []
    sections, spellings = passes.bound.policy.tenants, passes.spellings
    choices = {role: sorted(spellings.of(role, name)) for role, name in scope.names.items() if name}
    if scope.tenant in sections:
        choices["tenant"] = [t for t in choices["tenant"] if t == scope.tenant or t not in sections]
    combinations: Iterator[dict[str, Any]] = (
        dict(zip(choices, names, strict=True)) for names in product(*choices.values()) if all(names)
    )
    return [other for names in combinations if (other := replace(scope, **names)) != scope]


def holds_data(part: Part) -> bool:
    """A row that is reset along with its context holds only counters."""
    return part.reset is None or part.anchor


def name_of(table: TableClause) -> str:
    return f"{table.schema}.{table.name}" if table.schema else table.name


def owners_in(layout: Layout, bound_unit: BoundUnit, part: Part) -> list[Expr]:
    """The columns in which a row itself names a person: its authors, or else its owner."""
    if part.authors:
        return [author.column for author in part.authors]
    roles = _roles_in(layout, bound_unit, part)
    return [roles[role] for role in ("owner", JOINED["owner"]) if role in roles][:1]


def _roles_in(layout: Layout, bound_unit: BoundUnit, part: Part) -> dict[str, Expr]:
    """What a row says about itself. A child may repeat its root's tenant or owner, under the same name."""
    unit, roles = bound_unit.unit, dict[str, Expr]()
    # A custom layout has `author` to say which column names a person.
    repeatable = ("tenant",) if isinstance(layout.options, Custom) else ("tenant", "owner")
    for anchor in unit.anchors if unit.kind == "context" and not part.anchor else ():
        for role, column in _roles_in(layout, bound_unit, anchor).items():
            if role in repeatable and isinstance(column, ColumnClause) and column.name != "id":
                roles |= {role: part.table.c[column.name]} if column.name in part.table.c else {}
    return roles | ({} if part.parent else dict(zip(unit.key, part.key, strict=True))) | dict(part.attributes)


def _read_tenants_of_guests(
    connection: Connection, passes: Passes, layout: Layout, bound_unit: BoundUnit, part: Part
) -> None:
    """Someone who owns no conversation leads to a tenant's spelling only through what they wrote."""
    spellings, same, root = passes.spellings, Comparer(connection).same, bound_unit.unit.anchors[-1]
    label = tenant_label(bound_unit, _roles_in(layout, bound_unit, root))
    people = {scope.owner for scope in passes.scopes if scope.owner}
    people = {name for name in people if not spellings.is_absent(part.table, "owner", name)}
    if label is not None and people:
        names = {spelling for name in people for spelling in spellings.of("owner", name)}
        wrote = sa.or_(*(same(author.column, name) for author in part.authors for name in names))
        keys = rows_of(part, wrote).add_columns(*unit_key(part)).correlate(None)
        roots = rows_of(root, sa.tuple_(*root.key).in_(keys)).add_columns(as_text(label))
        spellings.note("tenant", connection.scalars(roots.distinct()))


def _as_the_audit_knows_them(passes: Passes, layout: Layout, scope: Scope, found: list[Found]) -> list[Found]:
    """The audit says whose a context was when it was deleted, and so whose the rows are that outlived it."""
    orphans = {each.context for each in found if each.context and not each.rooted}
    known, judged = audit.deleted_contexts(passes.database, layout.name, orphans), []
    for each in found:
        record = None if each.rooted or each.owner else known.get(each.context or "")
        if record and record[0] == scope.tenant and scope.owner in (None, record[1]):
            judged.append(replace(each, clue="named", owner=record[1], labelled=True))
        elif not (record and _was_anothers(each, scope, *record)):
            judged.append(each)
    return judged


def _was_anothers(found: Found, scope: Scope, tenant: str, owner: str | None) -> bool:
    """Whether the audit's record of a context with this id shows that its remains are not in the scope."""
    if found.labelled and tenant != scope.tenant:
        # The record is of another tenant's context with the same id.
        return False
    return tenant not in (scope.tenant, DEFAULT_TENANT) or bool(owner and scope.owner not in (None, owner))


class _Searcher:
    """The searches of one kind of unit, for one scope."""

    def __init__(
        self, connection: Connection, passes: Passes, layout: Layout, bound_unit: BoundUnit, scope: Scope
    ) -> None:
        self._connection, self._passes, self._scope = connection, passes, scope
        self._layout, self._bound_unit, self._lookup = layout, bound_unit, layout.options.lookup
        self._same = Comparer(connection).same

    def by_name(self, part: Part) -> list[Found]:
        """The rows that name the scope's context or, if it has none, its owner, or else its tenant."""
        scope, roles = self._scope, self._roles(part)
        if scope.everything:
            has_label = tenant_label(self._bound_unit, roles) is not None
            return self._matching(part, "named", sa.true()) if part.anchor or has_label else []
        role, name = ("context", scope.context) if scope.context else ("owner", scope.owner)
        assert name
        if self._passes.spellings.is_absent(part.table, role, name):
            return []
        if role == "owner":
            conditions = self._name_the_owner(part, name)
        else:
            conditions = [self._same(roles[role], name)] if role in roles else []
        found = self._matching(part, "named", sa.or_(*conditions)) if conditions else []
        return [each for each in found if each.key or not self._has_units_of_its_own(part)]

    def by_other_spellings(self, part: Part, named: Collection[Found]) -> Iterator[Found]:
        """The rows that only another spelling finds. The database may match several to the same rows."""
        seen = {(each.key, each.owner) for each in named}
        for other in other_spellings(self._passes, self._scope):
            searcher = self._for(other)
            tenant = other.tenant if other.tenant != self._scope.tenant else None
            found = (
                searcher.by_name(part)
                if not other.everything
                else searcher.roots_of_tenant(part, self._scope)
            )
            for each in found:
                if (each.key, each.owner) not in seen and (each.labelled or not tenant):
                    seen.add((each.key, each.owner))
                    yield replace(each, clue="other spelling", tenant=tenant)

    def roots_of_tenant(self, part: Part, but_not: Scope) -> list[Found]:
        """The root rows of this scope's tenant, unless the database takes it for the other scope's too."""
        label = tenant_label(self._bound_unit, self._roles(part))
        if label is None or not part.anchor:
            return []
        return self._matching(part, "other spelling", ~self._same(label, but_not.tenant))

    def by_key(self, part: Part, keys: Sequence[Key]) -> Iterator[Found]:
        """The rows of the units that were just erased."""
        columns = self._bound_unit.unit.anchors[0].key
        for some in chunks(keys if part.parent is None else ()):
            typed = self._bound_unit.dialect.values.key_table(some, columns)
            yield from self._matching(part, "named", among(typed)(part.key))

    def without_parent(self, part: Part, owners: Collection[str]) -> list[Found]:
        """The rows whose parent is gone, unless they say that they are someone else's."""
        scope = self._scope
        # A `via` row may never have been in a conversation, and a joined thread may have no chat.
        stands_alone = part.anchor or part.via or part.joined_from or self._has_units_of_its_own(part)
        if stands_alone or (scope.context and not part.parent):
            return []
        parent = replace(part.parent, parent=None) if part.parent and part.via_root else part.parent
        above = (
            [(parent, parent.id)] if parent else [(each, each.key) for each in self._bound_unit.unit.anchors]
        )
        conditions = [has_key(part.key)]
        conditions += (~any_of(rows_of(up, equal(key, part.key))).correlate(part.table) for up, key in above)
        # Another part may reach the same rows directly.
        parts = self._bound_unit.unit.parts
        direct = (each for each in parts if each.table is part.table and part.parent and not each.parent)
        orphaned = sa.and_(*conditions, *(~has_key(each.key) for each in direct))
        if not self._passes.once(("has orphans", part), partial(self._has_orphans, part, above, orphaned)):
            return []
        if scope.everything:
            return self._matching(part, "no parent", orphaned)
        people = [author.name for author in part.authors] or self._owners(part)
        nobodys = sa.and_(orphaned, *map(is_blank, people))
        whole_tenant = self._for(Scope(scope.tenant, everything=True))
        question = "orphans", part, scope.tenant
        found = self._passes.once(question, partial(whole_tenant._matching, part, "no parent", nobodys))
        # Rows that name the owner have already been found by name, unless the scope names a context.
        theirs = [each for owner in owners if scope.context for each in self._name_the_owner(part, owner)]
        return found + (self._matching(part, "no parent", orphaned & sa.or_(*theirs)) if theirs else [])

    def without_owner(self, part: Part) -> list[Found]:
        """The units whose owner should be known: a lookup has no row for them, or their label is damaged."""
        owner, wanted = self._roles(part).get("owner"), self._scope.owner
        if owner is None or wanted is None or self._scope.context or not part.anchor:
            return []
        memories = getattr(self._layout.options, "memories", None)
        is_thread = self._layout.options.kind == "langgraph" and "metadata" in part.table.c
        if not (memories or is_thread or (self._lookup and self._lookup.owner)):
            return []
        blank = select(any_of(select().select_from(part.table).where(is_blank(owner))))
        if not self._passes.once(("has no owner", part), partial(self._connection.scalar, blank)):
            return []
        if self._bound_unit.unit.kind == "user_state" and memories:
            return self._matching(
                part, "no owner", disputed(self._bound_unit.dialect, part.table, memories, wanted)
            )
        if self._lookup and self._lookup.owner:
            question = "no owner", part, self._scope.tenant
            return self._passes.once(question, partial(self._matching, part, "no owner", is_blank(owner)))
        if not is_thread:
            return []
        values, document = self._bound_unit.dialect.values, part.table.c.metadata
        suspect = values.json_is_opaque(document) | values.mentions(document, f'"{wanted}"')
        return self._matching(part, "no owner", is_blank(owner) & suspect)

    def _for(self, scope: Scope) -> "_Searcher":
        return _Searcher(self._connection, self._passes, self._layout, self._bound_unit, scope)

    def _roles(self, part: Part) -> dict[str, Expr]:
        return _roles_in(self._layout, self._bound_unit, part)

    def _owners(self, part: Part) -> list[Expr]:
        return owners_in(self._layout, self._bound_unit, part)

    def _name_the_owner(self, part: Part, name: str) -> list[Expr]:
        """Conditions on a row, any of which says that it names this person."""
        if part.authors:
            return [self._same(each.column, name) & each.name.is_not(None) for each in part.authors]
        return [self._same(column, name) for column in self._owners(part)]

    def _has_orphans(self, part: Part, above: Sequence[tuple[Part, Sequence[Expr]]], orphaned: Expr) -> bool:
        """A foreign key that the database enforces answers this without a pass over the table."""
        searching, (parent, _) = self._bound_unit.dialect.searching, above[0]
        columns = [column.name for column in part.key if isinstance(column, ColumnClause)]
        if searching.rules_out_orphans(self._connection, part.table, columns, parent.table):
            return False
        rows = select().select_from(part.table).where(orphaned, _has_content(part))
        # A count, because PostgreSQL plans an EXISTS for an early match, and then probes row by row.
        return bool(self._connection.scalar(rows.add_columns(func.count())))

    def _has_units_of_its_own(self, part: Part) -> bool:
        """Whether a row of this child table may stand alone, and is then searched for as a unit."""
        others = (each.unit for each in self._layout.units.values() if each is not self._bound_unit)
        roots = (each.table for unit in others if unit.kind not in PARTIAL_KINDS for each in unit.anchors)
        return part.parent is not None and name_of(part.table) in map(name_of, roots)

    def _matching(self, part: Part, clue: Clue, condition: Expr) -> list[Found]:
        """The matching rows, by unit, less those that are plainly another tenant's or another owner's."""
        bound_unit, scope, width = self._bound_unit, self._scope, len(self._bound_unit.unit.key)
        groups = self._groups(part, condition)
        key = list(groups.c)[:width]
        tenant_named, tenant_matches = self._asked_of_unit(key, "tenant", scope.tenant)
        matches = groups.c.matches | tenant_matches
        query = select(
            *map(bound_unit.dialect.values.key_out, key),
            self._any_root(key, lambda _: sa.true()).label("rooted"),
            matches.label("matches"),
            *groups.c["owner", "context", "rows"],
        ).where(matches | (groups.c.unlabelled & ~tenant_named))
        if clue == "no owner":
            query = query.where(~self._asked_of_unit(key, "owner", "")[0])
        elif scope.owner and scope.context:
            owner_named, owner_matches = self._asked_of_unit(key, "owner", scope.owner)
            query = query.where(groups.c.theirs | owner_matches | (is_blank(groups.c.owner) & ~owner_named))
        limited = scope.everything or clue != "named"
        rows = self._connection.execute(query.limit(_MOST_DOUBTFUL) if limited else query).all()
        where = self._layout.name, bound_unit.unit.kind, name_of(part.table)
        here = partial(Found, *where, clue, bool(part.authors or part.joined_from))
        found = []
        for row in rows:
            its_key = None if None in row[:width] else tuple(row[:width])
            has_tenant = bool(row.matches) or scope.tenant == DEFAULT_TENANT
            owner, context = as_name(row.owner), as_name(row.context)
            found.append(here(row.rows, its_key, bool(row.rooted), owner, context, has_tenant))
        if limited and len(rows) == _MOST_DOUBTFUL:
            # One extra result represents the unread groups, so the erasure cannot be called complete.
            found.append(replace(found[-1], key=None, context=None, stands_for_more=True))
        return [each for each in found if not self._is_claimed(each)]

    def _groups(self, part: Part, condition: Expr) -> sa.Subquery:
        """The matching rows, counted by their unit's key and by what they say about themselves."""
        scope, roles = self._scope, self._roles(part)
        source: FromClause = part.table
        child = part
        while child.parent:
            source = source.outerjoin(child.parent.table, equal(child.key, child.parent.id))
            child = child.parent
        nothing = sa.cast(sa.null(), Text)
        label = tenant_label(self._bound_unit, roles)
        owner = next(iter([author.name for author in part.authors] or self._owners(part)), nothing)
        matches = sa.false() if label is None else self._same(label, scope.tenant)
        unlabelled = sa.true() if label is None else is_blank(label)
        said = {
            "matches": func.coalesce(matches, sa.false(), type_=sa.Boolean),
            "unlabelled": unlabelled,
            "theirs": either(*(self._name_the_owner(part, scope.owner) if scope.owner else ())),
            "owner": as_text(owner),
            "context": as_text(roles.get("context", nothing)),
        }
        columns = (*labelled(unit_key(part)), *(value.label(name) for name, value in said.items()))
        rows = select(*columns).select_from(source).where(condition, _has_content(part))
        if label is not None and not self._bound_unit.unit.attributes_vary:
            # This condition lets the database use an index on the tenant.
            rows = rows.where(matches if self._bound_unit.unit.tenant_never_blank else matches | unlabelled)
        each = rows.subquery()
        return select(*each.c, func.count().label("rows")).group_by(*each.c).subquery()

    def _asked_of_unit(self, key: Sequence[Expr], role: str, value: str) -> tuple[Expr, Expr]:
        """Whether any root row of the unit names a tenant, or an owner; and whether any names this one."""

        def said(root: Part) -> Expr | None:
            roles = self._roles(root)
            return tenant_label(self._bound_unit, roles) if role == "tenant" else roles.get(role)

        return (
            self._any_root(key, lambda root: None if (it := said(root)) is None else ~is_blank(it)),
            self._any_root(key, lambda root: None if (it := said(root)) is None else self._same(it, value)),
        )

    def _any_root(self, key: Sequence[Expr], test: Callable[[Part], Expr | None]) -> Expr:
        tests = ((root, test(root)) for root in self._bound_unit.unit.anchors)
        roots = (rows_of(root, equal(root.key, key), each) for root, each in tests if each is not None)
        return either(*map(_one_lookup, roots))

    def _is_claimed(self, found: Found) -> bool:
        """Whether the policy has said that it is the default tenant's, which is not the scope's."""
        claims = self._bound_unit.claimed and self._bound_unit.unit.may_be_unlabelled and not self._lookup
        return claims and found.rooted and not found.labelled


def _one_lookup(rows: sa.Select[Any]) -> Expr:
    """Whether there is such a row. PostgreSQL could answer an EXISTS by hashing the whole table."""
    return rows.add_columns(sa.literal_column("1")).limit(1).scalar_subquery().is_not(None)


def _has_content(part: Part) -> Expr:
    """A row that deleting only resets is found unless it is reset, even where its value cannot be read."""
    if part.reset is not None:
        return sa.or_(*(as_text(part.table.c[name]) != value for name, value in part.reset.items()))
    # The rows of a thread that belongs to a chat are searched for as the chat's.
    return sa.and_(
        sa.true(),
        *([] if part.where is None else [part.where]),
        *([] if part.unless is None else [~part.unless]),
    )
