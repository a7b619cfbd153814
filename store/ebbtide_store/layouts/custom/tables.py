"""Looks up the tables of a custom layout, and works out which of their rows refer to which."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnClause, TableClause, Text, func

from ebbtide_store.db.derived import Derived, same
from ebbtide_store.db.values import Expr, as_text
from ebbtide_store.files.locations import parse_location
from ebbtide_store.schema.catalog import Catalog, Shape
from ebbtide_store.sweep.model import FileColumn, Part, equal

from .keys import Files, UsedBy
from .section import CustomSection


def real_table(catalog: Catalog, name: str, key: Sequence[str]) -> TableClause:
    table = catalog.named(name, Shape(""))
    if catalog.is_view(table):
        catalog.refuse(f"{name!r} is a view, which could hide a recent row. Name the table under it.")
    catalog.require(table, key)
    unusable = sa.types.NullType if catalog.dialect.enforces_types else sa.LargeBinary
    for column in key:
        if isinstance(catalog.declared_type(table, column), unusable):
            catalog.refuse(f"{name}.{column} cannot be a `key`: use text, a number or a uuid column.")
    return table


def refuse_wrong_link(catalog: Catalog, table: TableClause, key: tuple[str, ...], parent: Part) -> None:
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


def file_column(
    section: CustomSection, catalog: Catalog, table: TableClause, files: Files | None
) -> FileColumn | None:
    if files is None or not (at := files.at or section.files_at):
        return None
    catalog.require(table, [files.column])
    if not isinstance(catalog.declared_type(table, files.column), sa.String | sa.Uuid | sa.types.NullType):
        catalog.refuse(f"{table.name}.{files.column} is not text, so it cannot be the `column` of `files`.")
    return FileColumn(table.c[files.column], parse_location(at), files.prefix)


def as_key(catalog: Catalog, column: ColumnClause[Any], key: Any) -> Expr:
    """The column as a value that can be compared with `key`."""
    found = catalog.convert(column, key)
    return column if found.value is column else Derived(found.value, column, found.narrow)


def with_fallback(catalog: Catalog, table: TableClause, name: str, fallback: Mapping[str, str]) -> Expr:
    """A column of the root, or what `fallback` puts in its place where it is NULL or empty."""
    column, other = table.c[name], fallback.get(name)
    if other is None:
        return column
    catalog.require(table, filter(None, [other]))
    # Written out, so that an index on the expression is used.
    empty: Expr = sa.literal_column("''", Text)
    if not other:
        return Derived(func.coalesce(as_text(column), empty, type_=Text), column)
    value = func.coalesce(func.nullif(as_text(column), empty), as_text(table.c[other]), type_=Text)
    return Derived(value, column)


def has_prefix(column: Expr, prefix: str) -> Expr:
    return func.substr(as_text(column), 1, len(prefix)) == sa.literal(prefix, Text)


def prefixed(id: Expr, prefix: str) -> Expr:
    return sa.literal(prefix, Text).concat(as_text(id))


def seen_by_child(catalog: Catalog, parent: Part, refers_to: str | None, prefix: str | None) -> Part:
    """The parent, with the id that a child holds if that is not simply the parent's key."""
    if refers_to:
        if refers_to not in catalog.primary_key(parent.table):
            catalog.refuse(f"`refers_to` must be a column of the primary key of {parent.table.name!r}.")
        parent = replace(parent, id=(parent.table.c[refers_to],))
    if prefix:
        (id,) = parent.id
        assert isinstance(id, ColumnClause)
        parent = replace(parent, id=(Derived(prefixed(id, prefix), id),))
    return parent


def in_use(
    catalog: Catalog,
    table: TableClause,
    uses: Sequence[UsedBy],
    *,
    owner: Expr | None = None,
    owner_columns: Mapping[str, str] = {},
) -> Expr | None:
    """Whether a row of `uses` refers to a row of the table. None if none of those tables is there.

    `owner_columns` is for tables whose rows go when their owner is erased: there, only a row that is not
    `owner`'s counts.
    """
    if not uses:
        return None
    primary_key = [name for name in catalog.primary_key(table) if table.c[name] is not owner]
    if len(primary_key) != 1:
        catalog.refuse(f"{table.name!r} has no primary key of one column for `used_by` to refer to.")
    key, found = table.c[primary_key[0]], []
    for use, rows in _present(catalog, uses):
        column = rows.c[use.column]
        catalog.referring.append((rows, () if use.contains else (use.column,)))
        if use.contains:
            refers = catalog.values.position(as_text(column), as_text(key)) > 0
        else:
            refers = same(as_key(catalog, column, key), key)
        if owner is not None and use.table in owner_columns:
            catalog.require(rows, [owner_columns[use.table]])
            refers &= as_text(rows.c[owner_columns[use.table]]).is_distinct_from(as_text(owner))
        found.append(sa.exists().where(refers).correlate_except(rows))
    return sa.or_(*found) if found else None


def under_excluded(part: Part, parent: Part, excluded: Expr) -> Expr:
    """Whether a row hangs from a row of `parent` that the layout leaves out. Then it is no orphan."""
    return sa.exists().where(equal(part.key, parent.id), excluded).correlate_except(parent.table)


def all_of(*conditions: Expr | None) -> Expr | None:
    given = [each for each in conditions if each is not None]
    return sa.and_(*given) if given else None


def _present(catalog: Catalog, uses: Sequence[UsedBy]) -> Iterator[tuple[UsedBy, TableClause]]:
    for use in (each for each in uses if not each.optional or catalog.has_table(each.table)):
        rows = catalog.named(use.table, Shape("" if use.optional else use.column))
        if use.column in rows.c:
            yield use, rows
