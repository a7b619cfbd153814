"""Lists the units in a scope, as the deleting code sees them: from their root rows, by the database's `=`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import ColumnClause, Connection, literal, select

from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.derived import Derived
from ebbtide_store.db.reading import read_latest
from ebbtide_store.db.values import UNTIMED, Expr, as_text
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.schema.comparing import Comparer, any_of, is_blank
from ebbtide_store.sweep import listing as candidates
from ebbtide_store.sweep.listing import Limits, key_values
from ebbtide_store.sweep.model import (
    DEFAULT_TENANT,
    PARTIAL_KINDS,
    BoundUnit,
    Key,
    Part,
    equal,
    rows_in,
    rows_of,
    unit_key,
)
from ebbtide_store.sweep.outcomes import Candidate
from ebbtide_store.sweep.summaries import anchor_keys, labelled, roles_of
from ebbtide_store.sweep.verdict import tenant_label
from ebbtide_store.times import UtcDateTime

from .covered import Covered
from .reports import Item
from .scope import Scope

_CREATION_COLUMNS = ("created_at", "createdAt", "create_time", "created")


class Listed(NamedTuple):
    """A unit, with the verdict that an erasure gives it now."""

    layout: str
    bound_unit: BoundUnit
    candidate: Candidate

    @property
    def unit(self) -> Covered:
        it = self.candidate
        return Covered(self.layout, self.bound_unit.unit.kind, it.key, it.last_write, it.tenant, it.owner)

    @property
    def item(self) -> Item:
        it = self.candidate
        return Item(layout=self.layout, kind=self.bound_unit.unit.kind, name=it.name, owner=it.owner)


def units_for(layout: Layout, scope: Scope) -> list[BoundUnit]:
    """The kinds of unit that can be in the scope. Tasks, history and redactions are parts of a context."""
    kinds = ("context", "memory") if scope.context else layout.units.keys() - {*PARTIAL_KINDS}

    def can_name(bound_unit: BoundUnit, role: str) -> bool:
        return bound_unit.unit.records(role) or (role == "owner" and bound_unit.unit.has_authors)

    possible = (bound_unit for kind, bound_unit in layout.units.items() if kind in kinds)
    return [each for each in possible if all(can_name(each, role) for role in scope.narrowing)]


def judged_as(scope: Scope, bound_unit: BoundUnit) -> dict[str, str]:
    """What the verdict is told. Naming a context takes it though its rows name several owners.

    Where authors are known, an erasure that names a person too still spares the others' rows.
    """
    return (
        {"context": scope.context} if scope.context and not bound_unit.unit.has_authors else scope.narrowing
    )


def pages(database: Database, layouts: Iterable[Layout], scope: Scope) -> Iterator[list[Covered]]:
    """Lists what the scope covers now: the person's units, and their rows in other people's contexts."""
    for layout in layouts:
        for bound_unit in units_for(layout, scope):
            if scope.everything:
                yield from _of_tenant(database, layout, bound_unit, scope.tenant)
                continue
            with read_latest(database, SCAN_SECONDS) as connection:
                found = _of_person_or_context(connection, layout, bound_unit, scope, database.now())
            if found:
                yield found


def began_by(database: Database, bound_unit: BoundUnit, key: Key, instant: datetime) -> bool:
    """Whether the unit's rows show that it already existed then."""
    zones = [None] if bound_unit.unit.zone_unknown else ["UTC"]
    with read_latest(database, SCAN_SECONDS) as connection:
        for part in bound_unit.unit.parts:
            created = (part.table.c[name] for name in _CREATION_COLUMNS if name in part.table.c)
            times = [part.time, *(bound_unit.dialect.values.time(each, zones, 1, 1000) for each in created)]
            # A `via` row, such as an upload, can be older than every context that refers to it.
            for time in (each for each in times if each is not None and not part.via_root):
                in_time = time > UNTIMED, time <= literal(instant, UtcDateTime)
                early = rows_in(part, bound_unit.key).where(*in_time)
                if connection.scalar(select(any_of(early)), key_values(key)):
                    return True
    return False


def shows_beginning(bound_unit: BoundUnit) -> bool:
    """Whether `began_by` can be believed when it says no: the unit has a creation time, or dated messages."""
    parts = [part for part in bound_unit.unit.parts if not part.via_root]
    dated = (part for part in parts if part.time is not None and part.time is not UNTIMED)
    has_creation = any(name in part.table.c for part in parts for name in _CREATION_COLUMNS)
    return has_creation or not all(part.single for part in dated)


def in_tenant(comparer: Comparer, bound_unit: BoundUnit, anchor: Part, tenant: str) -> Expr:
    """Whether a root row is listed under this tenant. One that names none is listed under the default."""
    label = tenant_label(bound_unit, roles_of(bound_unit, anchor))
    if label is None:
        return sa.true() if tenant == DEFAULT_TENANT else sa.false()
    named = comparer.same(label, tenant)
    return named | is_blank(label) if tenant == DEFAULT_TENANT else named


def _of_tenant(
    database: Database, layout: Layout, bound_unit: BoundUnit, tenant: str
) -> Iterator[list[Covered]]:
    """A unit that names no tenant may be anyone's, so it is taken only if the policy has claimed it."""
    limits, after = Limits.of_erasure({}, database.now()), None
    while True:
        with read_latest(database, SCAN_SECONDS) as connection:
            found = candidates.page(connection, bound_unit, tenant, limits, after=after, counted=True)
        theirs = (each for each in found.units if bound_unit.claimed or not each.unlabelled)
        if page := [Listed(layout.name, bound_unit, each).unit for each in theirs]:
            yield page
        if (after := found.next) is None:
            return


def _of_person_or_context(
    connection: Connection, layout: Layout, bound_unit: BoundUnit, scope: Scope, now: datetime
) -> list[Covered]:
    comparer, unit = Comparer(connection), bound_unit.unit

    def named_in(anchor: Part, names: dict[str, str]) -> list[Expr]:
        roles = roles_of(bound_unit, anchor)
        named = (
            comparer.same(roles[role], name) if role in roles else sa.false() for role, name in names.items()
        )
        return [in_tenant(comparer, bound_unit, anchor, scope.tenant), *named]

    keys = [anchor_keys(a).where(*named_in(a, scope.narrowing)).distinct() for a in unit.anchors]
    limits = Limits.of_erasure(judged_as(scope, bound_unit), now)
    owned = candidates.matching(connection, bound_unit, sa.union(*keys), limits)
    found = {each.key: Listed(layout.name, bound_unit, each).unit for each in owned}
    if scope.owner is None:
        return list(found.values())
    row_ids = defaultdict[Key, dict[str, list[Any]]](lambda: defaultdict(list))
    only_context = {"context": scope.context} if scope.context else {}
    for part in unit.parts:
        for column in _columns_that_name_them(bound_unit, part):
            in_scope = (
                any_of(
                    rows_of(a, *named_in(a, only_context), equal(a.key, unit_key(part))).correlate_except(
                        a.table
                    )
                )
                for a in (unit.anchors if part.authors else ())
            )
            rows = rows_of(
                part, comparer.same(column, scope.owner), sa.or_(*in_scope) if part.authors else sa.true()
            )
            rows = rows.where(*(each.name.is_not(None) for each in part.authors if each.column is column))
            pinned = _id_if_cleared(connection, bound_unit, part, column)
            if part.authors or pinned is not None:
                key = labelled([*map(bound_unit.dialect.values.key_out, unit_key(part))])
                id = sa.null() if pinned is None else as_text(pinned)
                for *its_key, its_id in connection.execute(rows.add_columns(*key, id).distinct()):
                    guest = Covered(
                        layout.name, "guest_rows", tuple(its_key), None, scope.tenant, scope.owner
                    )
                    if part.authors:
                        found.setdefault(guest.key, guest)
                    if its_id is not None:
                        row_ids[guest.key][part.table.name].append(its_id)
    return [replace(each, row_ids=dict(row_ids.get(key, {}))) for key, each in found.items()]


def _columns_that_name_them(bound_unit: BoundUnit, part: Part) -> Sequence[ColumnClause[Any]]:
    """The authors of a conversation's rows, or the owner of rows that are in no conversation."""
    unit = bound_unit.unit
    if part.authors or "context" in unit.key or "owner" not in unit.key or part.parent:
        return [] if part.via_root else [author.column for author in part.authors]
    owner = part.key[unit.key.index("owner")]
    return (
        [owner] if isinstance(owner, ColumnClause) else [owner.source] if isinstance(owner, Derived) else []
    )


def _id_if_cleared(
    connection: Connection, bound_unit: BoundUnit, part: Part, column: ColumnClause[Any]
) -> Expr | None:
    """The table's id, if deleting an account sets this column to NULL. Only the id can find the row then."""
    if len(part.id) != 1:
        return None
    keys = bound_unit.dialect.keys
    declared = keys.declared_on(
        connection, keys.roots(connection, [(part.table.schema, part.table.name)]).values()
    )
    cleared = any(key.on_delete == "SET NULL" and column.name in key.cleared for key in declared)
    return part.id[0] if cleared else None
