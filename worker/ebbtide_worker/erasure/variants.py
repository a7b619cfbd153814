"""Variants of a layout's units, for data that its ordinary unit would miss or would take too much of.

Each goes through the same transaction as any other deletion, with the guards that its own tables call for.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnClause, Connection, Text, func

from ebbtide_store.db.conditions import either, never
from ebbtide_store.db.derived import Derived
from ebbtide_store.db.values import UNTIMED, Expr, as_text
from ebbtide_store.schema.comparing import Comparer, any_of, is_blank
from ebbtide_store.sweep.model import BoundUnit, Guard, Part, Unit, equal, rows_in, variable
from ebbtide_store.sweep.rewriting import map_parts
from ebbtide_store.sweep.summaries import is_key, summarize
from ebbtide_store.sweep.verdict import is_held

RowIds = Mapping[str, Sequence[Any]]


def rows_written_by(
    connection: Connection, contexts: BoundUnit, *, tenant: str, person: str, row_ids: RowIds
) -> Unit:
    """The unit of one person's rows in a conversation that stays, with the rows beneath them.

    Its key is the conversation's. A hold on the conversation, or on anyone who wrote in it, keeps these rows.
    """
    unit, own = contexts.unit, _OwnRows(connection, contexts, person, row_ids)
    names = {"tenant": variable("known_tenant", Text(), tenant), "owner": variable("person", Text(), person)}
    # A row is found through its parents whoever wrote those, so they are copied without the narrowing.
    links = set[Part]()

    def link(part: Part | None) -> Part | None:
        if part is None:
            return None
        links.add(copy := replace(part))
        return copy

    def narrowed(part: Part) -> Part:
        if part in links:
            return replace(part, parent=link(part.parent))
        where = own.condition(part) & (sa.true() if part.where is None else part.where)
        parent = part.parent if part.via_root else link(part.parent)
        return replace(part, where=where, parent=parent, attributes=names, authors=(), keep={}, announce={})

    derived = map_parts(unit, narrowed)
    # One root stays among the parts, with no rows, to give the key its types.
    kept = [new for old, new in zip(unit.parts, derived.parts, strict=True) if own.reaches(old) or old.anchor]
    whole = summarize(contexts, is_key(contexts.key))
    held = any_of(sa.select().select_from(whole.table).where(is_held(whole)))
    roots = tuple((rows_in(root, contexts.key), root.table) for root in unit.anchors)
    return Unit(
        "guest_rows",
        tuple(f"key_{role}" if role in names else role for role in unit.key),
        tuple(kept),
        locks=tuple(part for part in derived.locks if part in kept and not part.anchor),
        guards=(Guard("held", held, roots),),
        circular=any(part.via for part in kept),
        tenant_never_blank=True,
        context_roles=unit.context_roles,
    )


def with_known_names(_: Connection, bound_unit: BoundUnit, *, tenant: str, owner: str | None) -> Unit:
    """The unit under the tenant and owner that it had before its account was deleted."""
    known = {"tenant": tenant, "owner": owner}

    def filled_in(role: str, value: Expr) -> Expr:
        if not known.get(role):
            return value
        name = variable(f"known_{role}", Text(), known[role])
        return func.coalesce(func.nullif(as_text(value), ""), name, type_=Text)

    def named(part: Part) -> Part:
        return replace(part, attributes={role: filled_in(role, v) for role, v in part.attributes.items()})

    return map_parts(bound_unit.unit, named)


def with_disowned_rows(_: Connection, bound_unit: BoundUnit, *, owner: Any, row_ids: RowIds) -> Unit:
    """The unit of a person's own rows, found by id because a foreign key has cleared their owner."""
    values, position = bound_unit.dialect.values, bound_unit.unit.key.index("owner")

    def adopted(part: Part) -> Part:
        column = part.key[position] if part.parent is None else None
        source = column.source if isinstance(column, Derived) else column
        if column is None or not isinstance(source, ColumnClause) or part.table.name not in row_ids:
            return part
        disowned = source.is_(None) & _has_id(bound_unit, part, row_ids)
        known = values.key_in(variable("known_owner", Text(), owner), column)
        key = Derived(sa.type_coerce(sa.case((disowned, known), else_=column), column.type), source)
        return replace(part, key=(*part.key[:position], key, *part.key[position + 1 :]))

    return map_parts(bound_unit.unit, adopted)


def without_root(_: Connection, bound_unit: BoundUnit, *, person: str | None) -> Unit:
    """The unit of the rows that are left of a context whose root row is gone.

    Nothing says whose the context was, so a hold on any owner keeps them, and so does another author's row.
    """
    name = variable("person", Text(), person or "")

    def standing_alone(part: Part) -> Part:
        # A unit exists while it has a row with a time, so each child gets one.
        time = UNTIMED if part.time is None and part.reset is None else part.time
        others = (replace(author, name=func.nullif(author.name, name, type_=Text)) for author in part.authors)
        return replace(part, time=time, authors=tuple(others))

    unit = map_parts(bound_unit.unit, standing_alone)
    locks = tuple(part for part in unit.locks if not part.anchor)
    return replace(unit, locks=locks, owner_expected=True, when_shared=None)


def without_others(connection: Connection, bound_unit: BoundUnit, *, person: str) -> Unit:
    """The unit for an export, without the rows that name someone else or the rows beneath those."""
    same = Comparer(connection).same

    def narrowed(part: Part) -> Part:
        ours = [author.name.is_(None) | same(author.column, person) for author in part.authors]
        if (owner := part.attributes.get("owner")) is not None:
            ours.append(is_blank(owner) | same(owner, person))
        return (
            replace(part, where=sa.and_(*ours, *([] if part.where is None else [part.where])))
            if ours
            else part
        )

    return map_parts(bound_unit.unit, narrowed)


def is_separable(part: Part) -> bool:
    """Whether one author's rows can be taken from this table, and the others' left."""
    return len(part.authors) == 1 and not part.authors[0].inseparable and not part.via_root


class _OwnRows:
    """Builds the conditions that select one person's rows in a conversation."""

    def __init__(self, connection: Connection, contexts: BoundUnit, person: str, row_ids: RowIds) -> None:
        self._contexts, self._person, self._row_ids = contexts, person, row_ids
        self._same = Comparer(connection).same

    def reaches(self, part: Part) -> bool:
        return any(map(is_separable, (part, *part.ancestors)))

    def condition(self, part: Part) -> Expr:
        """The person's rows, and those beneath. A `via` row is narrowed by the rows that refer to it."""
        if part.via_root:
            return ~self._by_another(part) if self.reaches(part) else sa.false()
        ways: list[Expr] = []
        if is_separable(part):
            takes_others = self._contexts.unit.when_shared == "erase"
            ways.append(
                self._by_them(part) & (sa.true() if takes_others else ~self._has_anothers_beneath(part))
            )
        if part.parent and self.reaches(part.parent):
            ways.append(_exists(part.parent, equal(part.key, part.parent.id), self.condition(part.parent)))
        return either(*ways)

    def _by_them(self, part: Part) -> Expr:
        (author,) = part.authors
        named = self._same(author.column, self._person) & author.name.is_not(None)
        if part.table.name not in self._row_ids:
            return named
        return named | (author.column.is_(None) & _has_id(self._contexts, part, self._row_ids))

    def _by_another(self, part: Part) -> Expr:
        others = (a.name.is_not(None) & ~self._same(a.column, self._person) for a in part.authors)
        return either(*others)

    def _has_anothers_beneath(self, part: Part) -> Expr:
        found: list[Expr] = []
        for child in self._contexts.unit.parts:
            if child.parent and child.parent.table is part.table and not child.via:
                others = self._by_another(child) | self._has_anothers_beneath(child)
                if not never(others):
                    found.append(_exists(child, equal(child.key, child.parent.id), others))
        return either(*found)


def _exists(part: Part, *conditions: Expr) -> Expr:
    own = [] if part.where is None else [part.where]
    return sa.exists().select_from(part.table).where(*conditions, *own).correlate_except(part.table)


def _has_id(bound_unit: BoundUnit, part: Part, row_ids: RowIds) -> Expr:
    values, (id,) = bound_unit.dialect.values, part.id
    return values.is_one_of(as_text(id), [str(each) for each in row_ids[part.table.name]])
