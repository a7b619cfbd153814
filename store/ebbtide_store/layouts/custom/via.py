"""Binds the `via` tables of a custom layout, and finds everything that refers to their rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnClause, FromClause, TableClause

from ebbtide_store.db.copies import TableName
from ebbtide_store.db.derived import same
from ebbtide_store.db.keys import ForeignKey
from ebbtide_store.db.values import as_text
from ebbtide_store.schema.catalog import Catalog, Shape
from ebbtide_store.sweep.copy_plan import name_of
from ebbtide_store.sweep.model import Part, Referrer, Via

from .keys import Child, UsedBy
from .tables import as_key


def link(
    catalog: Catalog, child: Child, table: TableClause, parent: Part, earlier: Mapping[str, Part]
) -> Part:
    """The part of a `via` table, with only its links. `earlier` has the tables that are listed before it."""
    assert child.via
    columns = child.key or catalog.primary_key(table)
    if len(columns) != 1:
        catalog.refuse(
            f"{table.name!r} has no primary key of one column: name the one that `via` refers to in `key`."
        )
    key = table.c[columns[0]]
    others = [(earlier[use.table], use.column) for use in child.used_by if _is_a_link(use, earlier)]
    first, *more = (
        _pointing_at(catalog, part, column, key) for part, column in [(parent, child.via), *others]
    )
    return Part(table, (key,), parent=first, via=Via(tuple(more)))


def beneath(catalog: Catalog, part: Part, child: Child) -> Part:
    """Adjusts a `via` part, or one under it, to the fact that several conversations can share its rows."""
    assert part.via_root and part.via_root.via
    if part.via_root.via.other_parents and (child.time or part.keep):
        catalog.refuse(
            f"{part.via_root.table.name!r} is reached from several columns, so {part.table.name!r} can have "
            "no `time` and no keep rule."
        )
    # An announced row that turns out to have stayed is left out of the event, as any shared one is.
    shared_by = part.key[0] if part.announce and part.shared_by is None else part.shared_by
    return replace(part, time=part.time if child.time else None, counts={}, shared_by=shared_by)


def find_referrers(catalog: Catalog, children: Sequence[Child], parts: Sequence[Part]) -> None:
    """Fills in `Via.referrers`. It needs all the unit's parts, in the order in which they are deleted."""
    if not any(part.via for part in parts):
        return
    roots = catalog.dialect.keys.roots(catalog.connection, {name_of(part.table) for part in parts})
    own: dict[TableName, list[Part]] = {}
    for part in parts:
        own.setdefault(roots[name_of(part.table)], []).append(part)
    for part in (each for each in parts if each.via):
        assert part.via and part.parent
        child = next(each for each in children if each.table == part.table.name)
        keys = catalog.dialect.keys.referring_to(catalog.connection, [roots[name_of(part.table)]])
        catalog.seen[f"the keys to {part.table.fullname}"] = keys
        uses = [UsedBy(table=part.parent.table.name, column=str(child.via)), *child.used_by]
        found = [*(_by_key(catalog, part, key, own) for key in keys), *_by_use(catalog, part, uses, parts)]
        # The column of `via` usually has a foreign key too.
        part.via.referrers.extend({str(each.refers): each for each in found if each}.values())
        for key in keys:
            _refuse_early_cascade(catalog, part, key, own.get(key.child_root, ()), parts)


def _is_a_link(use: UsedBy, earlier: Mapping[str, Part]) -> bool:
    return (
        use.table in earlier
        and not use.contains
        and (use.column in earlier[use.table].table.c or not use.optional)
    )


def _pointing_at(catalog: Catalog, parent: Part, column: str, key: ColumnClause[Any]) -> Part:
    """The parent, with the column that points at `key` as its id. A wrong column is refused."""
    assert isinstance(key.table, TableClause)
    table = parent.table
    catalog.require(table, [column])
    foreign_keys = [
        each for each in catalog.references(table, None) if each["constrained_columns"] == [column]
    ]
    targets = [(each["referred_table"], *each["referred_columns"]) for each in foreign_keys]
    wanted = key.table.name.lower(), key.name.lower()
    if targets and not any(wanted[: len(target)] == tuple(map(str.lower, target)) for target in targets):
        catalog.refuse(
            f"{table.name}.{column} refers to {'.'.join(targets[0])}, not to {key}. Check `via` and `key`."
        )
    if (
        not targets
        and catalog.primary_key(table) == [column]
        and catalog.primary_key(key.table) == [key.name] == ["id"]
    ):
        catalog.refuse(
            f"`via` is the id of {table.name!r} itself: name its column that refers to {key.table.name!r}."
        )
    return replace(parent, id=(as_key(catalog, table.c[column], key),))


def _by_key(
    catalog: Catalog, target: Part, key: ForeignKey, own: Mapping[TableName, Sequence[Part]]
) -> Referrer | None:
    parts = own.get(key.child_root, ())
    schema, name = key.child
    table = parts[0].table if parts else catalog.in_schema(schema).named(name, Shape(""))
    return _referrer(catalog, target, table, dict(zip(key.columns, key.referred, strict=True)), parts)


def _by_use(
    catalog: Catalog, target: Part, uses: Sequence[UsedBy], every: Sequence[Part]
) -> Iterator[Referrer | None]:
    (key,) = target.key
    for use in (each for each in uses if not each.optional or catalog.has_table(each.table)):
        parts = [part for part in every if part.table.name == use.table]
        table = parts[0].table if parts else catalog.named(use.table, Shape(""))
        if use.optional and use.column not in table.c:
            continue
        catalog.require(table, [use.column])
        if not use.contains:
            yield _referrer(catalog, target, table, {use.column: key.name}, parts)
            continue
        rows = table.alias() if table is target.table else table
        mentions = catalog.values.position(as_text(rows.c[use.column]), as_text(key)) > 0
        yield Referrer(table, rows, (), mentions, () if table is target.table else tuple(parts))


def _referrer(
    catalog: Catalog, target: Part, table: TableClause, pairs: Mapping[str, str], parts: Sequence[Part]
) -> Referrer | None:
    """`pairs` gives the target's column for each of the table's. None if all such rows are its children."""
    links = [
        (as_key(catalog, table.c[ours], target.table.c[theirs]), target.table.c[theirs])
        for ours, theirs in pairs.items()
    ]
    if table is target.table:
        rows: FromClause = table.alias()
        refers = sa.and_(*(rows.c[ours] == table.c[theirs] for ours, theirs in pairs.items()))
        another = sa.or_(*(rows.c[theirs] != table.c[theirs] for theirs in pairs.values()))
        return Referrer(table, rows, tuple(pairs), refers & another)
    refers = sa.and_(*(same(ours, theirs) for ours, theirs in links))
    for part in (each for each in parts if each.parent is target):
        if {ours.name: theirs.name for ours, theirs in zip(part.key, target.id, strict=True)} == pairs:
            if part.where is None:
                return None
            return Referrer(table, table, tuple(pairs), refers & part.where.is_not(sa.true()))
    return Referrer(table, table, tuple(pairs), refers, tuple(parts))


def _refuse_early_cascade(
    catalog: Catalog, target: Part, key: ForeignKey, referring: Sequence[Part], parts: Sequence[Part]
) -> None:
    """Where tables are deleted from one after another, a cascade could hide rows from a later statement."""
    if catalog.dialect.reads_deleted_rows or key.on_delete != "CASCADE" or not referring:
        return
    for later in parts[parts.index(target) + 1 :]:
        if any(above.table is referring[0].table for above in later.ancestors):
            catalog.refuse(
                f"{key}, and its cascade would cut off the rows of {later.table.name}. In `children`, list "
                f"{later.table.name} after {target.table.name}, or make the key ON DELETE NO ACTION."
            )
