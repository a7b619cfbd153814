"""Derives, from a layout's unit of whole contexts, the unit that `sweep_orphans` expires.

An orphan is a row whose key names a parent that is not there: its conversation, or a row between the two.
All the orphans of one missing parent go together, with whatever hangs from them. So a unit's key is the name
of the parent's table and then the missing id. The id is text, because those tables' keys differ in type.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import ColumnClause, Connection, TableClause, Text

from ebbtide_store.db.derived import Derived, same
from ebbtide_store.db.values import NOT_YET, UNTIMED, Expr, as_text, is_text
from ebbtide_store.schema.catalog import Catalog
from ebbtide_store.sweep import last_writes
from ebbtide_store.sweep.model import Part, Unit, Via, equal
from ebbtide_store.sweep.rewriting import map_parts
from ebbtide_store.sweep.summaries import has_key

_UNKNOWN: Expr = sa.cast(sa.null(), Text)


class _Parent(NamedTuple):
    """A table in which a row's parent may be, and the columns that the row's key refers to."""

    table: TableClause
    id: tuple[Expr, ...]


def units_of(catalog: Catalog, units: Sequence[Unit], *, claimed: bool, installed: bool) -> list[Unit]:
    """The unit of orphans, if the layout has a table that can hold any."""
    contexts = next((unit for unit in units if unit.kind == "context"), None)
    if contexts is None or not (children := list(_children(contexts))):
        return []
    if claimed and contexts.records(contexts.tenant_role):
        catalog.refuse(
            "an orphan may be any tenant's, and [tenants.default] would put it beyond that tenant's window "
            "and holds. Remove that section, since [defaults] can set its windows, or remove `sweep_orphans`."
        )
    return [_dated(_Orphans(catalog, contexts, children).unit(), installed)]


def count(connection: Connection, contexts: Unit) -> Counter[str]:
    """How many orphans each table has, whether or not the layout sweeps them."""
    found = Counter[str]()
    for child in _children(contexts):
        orphaned = _names_a_parent(contexts, child), ~_has_parent(contexts, child)
        query = sa.select(sa.func.count()).select_from(child.table).where(*orphaned)
        found[child.table.name] = connection.execute(query).scalar_one()
    return +found


def _children(contexts: Unit) -> Iterator[Part]:
    """One part for each table whose rows can outlive their parent."""
    seen = {part.table for part in contexts.anchors}
    for part in contexts.parts:
        # A `via` row need not be any conversation's, and a joined thread expires in its own layout.
        if not (part.table in seen or part.via_root or part.joined_from or part.reset is not None):
            seen.add(part.table)
            yield part


def _parents(contexts: Unit, child: Part) -> list[_Parent]:
    if child.parent:
        return [_Parent(child.parent.table, child.parent.id)]
    return [_Parent(anchor.table, anchor.key) for anchor in contexts.anchors]


def _has_parent(contexts: Unit, child: Part) -> Expr:
    """Whether a row's parent exists. Any row of that table counts, even one that the layout leaves out."""
    parents = _parents(contexts, child)
    return sa.or_(*(sa.exists().where(equal(id, child.key)).correlate_except(table) for table, id in parents))


def _names_a_parent(contexts: Unit, child: Part) -> Expr:
    """Whether a row is one of this part's, and would be an orphan without its parent."""
    others = (each for each in contexts.parts if each.table is child.table and each is not child)
    return sa.and_(
        has_key(child.key),
        # Some programs write an empty id where there is no conversation, as others write NULL.
        as_text(child.key[-1]) != "",
        # A row that lacks this parent, and is reached through another, is that one's.
        *(_has_parent(contexts, child) | ~_has_parent(contexts, other) for other in others),
        *([] if child.where is None else [child.where]),
        *([] if child.unless is None else [~child.unless]),
    )


class _Orphans:
    """Builds the unit from the parts of `contexts` whose rows can outlive their parent."""

    def __init__(self, catalog: Catalog, contexts: Unit, children: Sequence[Part]) -> None:
        self._catalog, self._contexts, self._children = catalog, contexts, children
        self._width = max(len(part.key) for part in children)

    def unit(self) -> Unit:
        contexts = self._contexts
        by_parent: dict[tuple[str, ...], list[Part]] = {}
        for child in self._children:
            by_parent.setdefault(self._parent_name(child), []).append(child)
        # A table has a part for each parent above it that can be missing.
        families = [self._family(children) for children in by_parent.values()]

        def versions(parts: Sequence[Part]) -> tuple[Part, ...]:
            return tuple(family[part] for part in parts for family in families if part in family)

        parts = versions(contexts.parts)
        parents = [
            self._returned(each[0], parent)
            for each in by_parent.values()
            for parent in _parents(self._contexts, each[0])
        ]
        return Unit(
            "orphan",
            ("parent", *(f"id_{n}" for n in range(self._width))),
            parts,
            locks=versions(contexts.locks),
            # If the parent is there at the commit, these rows are no orphans after all.
            open_to_inserts=(*parents, *(part for part in parts if part.anchor)),
            circular=any(part.via for part in parts),
            owner_expected=True,
            context_roles=contexts.context_roles,
            zone_unknown=contexts.zone_unknown,
        )

    def _family(self, children: Sequence[Part]) -> dict[Part, Part]:
        """The orphans of one kind of parent and all that hangs from them, by the part that each came from."""
        made = {child: self._orphaned(child) for child in children}
        by_table = {child.table: made[child] for child in children}

        def above(parent: Part) -> Part | None:
            """A parent may be a copy of its part, with another `id`."""
            found = by_table.get(parent.table)
            return found if found is None or found.id is parent.id else replace(found, id=parent.id)

        for part in reversed(self._contexts.parts):
            if part in made or part.joined_from or not (parent := part.parent and above(part.parent)):
                continue
            via = part.via and Via(tuple(filter(None, map(above, part.via.other_parents))))
            made[part] = replace(_plain(part), parent=parent, via=via)
            by_table.setdefault(part.table, made[part])
        for part, version in made.items():
            for referrer in part.via.referrers if part.via else ():
                assert version.via
                going = tuple(made[each] for each in referrer.parts if each in made)
                version.via.referrers.append(replace(referrer, parts=going))
        return made

    def _orphaned(self, child: Part) -> Part:
        """The child's rows that have no parent, as an anchor."""
        return replace(
            _plain(child),
            key=self._key(child, child.key, _parents(self._contexts, child)[0]),
            parent=None,
            on=None,
            anchor=True,
            where=_names_a_parent(self._contexts, child),
            unless=_has_parent(self._contexts, child),
            attributes=self._names(child),
        )

    def _returned(self, child: Part, parent: _Parent) -> Part:
        """The rows of the parent's table that have the missing id."""
        return Part(parent.table, self._key(child, parent.id, parent))

    def _parent_name(self, child: Part) -> tuple[str, ...]:
        table, id = _parents(self._contexts, child)[-1]
        return table.name, *(each.name for each in id if isinstance(each, ColumnClause | Derived))

    def _key(self, child: Part, id: Sequence[Expr], parent: _Parent) -> tuple[Expr, ...]:
        texts = [self._as_text(own, theirs) for own, theirs in zip(id, parent.id, strict=True)]
        padding = [_constant("")] * (self._width - len(texts))
        return _constant(" ".join(self._parent_name(child))), *texts, *padding

    def _as_text(self, key: Expr, like: Expr) -> Expr:
        """The key as text, in a form that still lets its index serve."""
        if is_text(key) or not isinstance(key, ColumnClause | Derived) or not isinstance(like, ColumnClause):
            return as_text(key)
        source, parse = key.source if isinstance(key, Derived) else key, self._catalog.parser_of(like)
        return Derived(as_text(key), source, parse and (lambda text: same(key, parse(text))))

    def _names(self, child: Part) -> dict[str, Expr]:
        """What holds go by. Only a row that names its conversation directly knows even that one's id."""
        contexts, names = self._contexts, {}
        if contexts.records(contexts.tenant_role):
            names["tenant"] = _UNKNOWN
        if contexts.records("owner"):
            names["owner"] = _UNKNOWN
        if not child.parent and {*contexts.context_roles} <= {*contexts.key}:
            ids = dict(zip(contexts.key, child.key, strict=True))
            names |= {role: ids[role] for role in contexts.context_roles}
        return names


def _plain(part: Part) -> Part:
    """The part, without what only a whole conversation has."""
    return replace(
        part,
        single=False,
        one_time=None,
        attributes={},
        announce={},
        shared_by=None,
        authors=(),
        needed_to_resume=None,
        narrow=None,
    )


def _dated(unit: Unit, installed: bool) -> Unit:
    """Dates an orphan that has no time by when a sweep first saw it. Until then it does not expire."""
    anchors = {part.table: part for part in unit.anchors}
    times: dict[TableClause, Expr] = {}
    for table, anchor in anchors.items():
        if anchor.time is None or anchor.time is UNTIMED:
            assert anchor.unless is not None
            seen = sa.func.coalesce(last_writes.recorded(unit, anchor.key), NOT_YET) if installed else NOT_YET
            times[table] = sa.case((anchor.unless, UNTIMED), else_=seen)

    def dated(part: Part) -> Part:
        """Gives the parts their times.

        One statement deletes from a table, so all its parts must be dated alike.
        """
        if part.table not in anchors:
            return part
        return replace(
            part,
            time=times.get(part.table, part.time),
            is_dated_by_sighting=part.table in times,
            attributes=anchors[part.table].attributes,
        )

    return replace(map_parts(unit, dated), has_recorded_last_write=installed and bool(times))


def _constant(text: str) -> Expr:
    return sa.cast(sa.literal(text, Text), Text)
