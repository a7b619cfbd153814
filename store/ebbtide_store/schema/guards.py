"""Turns the foreign keys that a deletion sets off into checks of its transaction, and into rows to copy."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from sqlalchemy import CTE, Select, TableClause

from ebbtide_store.db.copies import TableName
from ebbtide_store.db.keys import column_of
from ebbtide_store.db.values import Expr
from ebbtide_store.sweep import verdict
from ebbtide_store.sweep.check_plan import ClearedLinks
from ebbtide_store.sweep.copy_plan import SideEffect
from ebbtide_store.sweep.model import BoundUnit, Guard, belongs, rows_of, unit_key
from ebbtide_store.sweep.summaries import among, labelled, summarize

from .foreign_keys import Cascade, Link


class CascadedRows:
    """The rows that go, or change, when the unit in hand is deleted."""

    def __init__(self, bound_unit: BoundUnit, cascade: Cascade) -> None:
        self._bound_unit, self._cascade = bound_unit, cascade
        self._tables: dict[TableName, TableClause] = {}
        self._going: dict[TableName, CTE] = {}

    def guards(self) -> tuple[Guard, ...]:
        """A guard for each foreign key by which a row that was not judged could be deleted, or change
        harmfully.
        """
        return tuple(filter(None, map(self._guard, self._cascade.links)))

    def side_effects(self) -> Iterator[SideEffect]:
        """What the trash must hold beside the unit's own rows."""
        cascade = self._cascade
        for name in cascade.outside:
            yield SideEffect(self._table(name), self._goes(name))
        for link in cascade.links:
            if link.place != "other" and cascade.only_clears_a_link(link):
                yield SideEffect(self._child(link), self._stays_and_refers(link), link.key.cleared)

    def cleared_links(self) -> Iterator[ClearedLinks]:
        """The rows that stay, and whose link a key sets to NULL. A guard keeps those of other layouts out."""
        for link in self._cascade.links:
            if link.place != "other" and link.key.on_delete == "SET NULL":
                yield ClearedLinks(link.key.child_root, self._child(link), self._stays_and_refers(link))

    def referred_to(self) -> list[TableClause]:
        """The unit's tables from which a side effect starts."""
        cascade = self._cascade
        parents = {link.parent for link in cascade.links if link.action}
        return [self._table(name) for name in cascade.parts if name in parents]

    def _guard(self, link: Link) -> Guard | None:
        cascade, title = self._cascade, link.key.title
        harmless = link.action == "SET" and cascade.only_clears_a_link(link)
        if link.action is None:
            # The database refuses by itself.
            return None
        if link.place == "own" and harmless:
            reason = f"a row of a held context refers to it, by {title}"
            holds_exist = self._bound_unit.holds_exist
            return Guard(reason, self._a_held_row_refers(link), self._locks(link)) if holds_exist else None
        if link.inside:
            reason, only_for_copies = f"a row that is not its own refers to it, by {title}", False
        elif link.action == "SET" and not harmless:
            reason = f"deleting it would change rows by {title}, in a way that cannot be followed"
            only_for_copies = not cascade.passes_changes_on(link)
        elif link.action == "CASCADE" and link.loops:
            reason = f"deleting it would cascade in a circle by {title}, further than can be followed"
            only_for_copies = not cascade.leads_into_a_layout(link.child)
        else:
            return None
        child = self._child(link)
        found = _rows(child, self._stays_and_refers(link)).add_columns(sa.true()).exists()
        # Otherwise a row of the unit's could be moved to another after the check.
        own_rows = ((_rows(child, self._refers(link)), child),) if link.place == "own" else ()
        read = (child,) if link.place != "own" else ()
        return Guard(reason, found, self._locks(link) + own_rows, read, only_for_copies=only_for_copies)

    def _locks(self, link: Link) -> tuple[tuple[Select[Any], TableClause], ...]:
        """No new row can refer to a locked one. The unit's own locks are left out."""
        cascade, locked = self._cascade, self._bound_unit.unit.locks
        return tuple(
            (_rows(self._table(name), self._goes(name)), self._table(name))
            for name in cascade.upstream(link.parent)
            if not (name in cascade.parts and all(part in locked for part in cascade.parts[name]))
        )

    def _a_held_row_refers(self, link: Link) -> Expr:
        referring = self._stays_and_refers(link)
        parts = self._cascade.parts[link.child]
        keys = sa.union_all(*(rows_of(p, referring).add_columns(*labelled(unit_key(p))) for p in parts))
        theirs = summarize(self._bound_unit, among(keys.cte("ebbtide_referring")))
        return sa.select(sa.true()).select_from(theirs.table).where(verdict.is_held(theirs)).exists()

    def _stays_and_refers(self, link: Link) -> Expr:
        cascade = self._cascade
        loses_rows = link.place == "own" or link.child in cascade.outside
        return self._refers(link) & (self._goes(link.child).is_not(sa.true()) if loses_rows else sa.true())

    def _refers(self, link: Link) -> Expr:
        """Whether a row of the link's child refers to a row that goes."""
        name = link.parent
        if name not in self._going:
            table = self._table(name)
            referred = {
                c: None for each in self._cascade.links if each.parent == name for c in each.key.referred
            }
            rows = _rows(table, self._goes(name)).add_columns(*(column_of(table, c) for c in referred))
            self._going[name] = rows.cte(f"ebbtide_going_{len(self._going)}")
        return self._bound_unit.dialect.keys.refers(link.key, self._child(link), self._going[name])

    def _goes(self, name: TableName) -> Expr:
        """Whether a row of this table goes with the unit."""
        if parts := self._cascade.parts.get(name):
            return belongs(self._bound_unit, parts)
        return sa.or_(*map(self._refers, self._cascade.cascades_into(name)))

    def _child(self, link: Link) -> TableClause:
        schema, name = link.child
        if link.place == "other":
            return self._tables.setdefault(link.child, sa.table(name, schema=schema))
        return self._table(link.child)

    def _table(self, name: TableName) -> TableClause:
        if parts := self._cascade.parts.get(name):
            return parts[0].table
        return self._tables.setdefault(name, sa.table(name[1], schema=name[0]))


def _rows(table: TableClause, condition: Expr) -> Select[Any]:
    return sa.select().select_from(table).where(condition).correlate(None)
