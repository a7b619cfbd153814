"""The indexes without which a sweep reads a whole table for each context, as statements that make them."""

import hashlib
from collections.abc import Iterator, Sequence

import sqlalchemy as sa
from sqlalchemy import ColumnClause, TableClause
from sqlalchemy.sql import visitors

from ebbtide_store.db.derived import Derived
from ebbtide_store.db.values import Expr, as_text
from ebbtide_store.sweep.model import BoundUnit, Part, Unit
from ebbtide_store.sweep.summaries import roles_of
from ebbtide_store.sweep.verdict import tenant_label

from .catalog import Catalog


def missing(catalog: Catalog, units: Sequence[Unit]) -> tuple[str, ...]:
    found = [each for unit in units for part in unit.parts for each in _of_part(catalog, unit, part)]
    for table, key in catalog.looked_up.items():
        if not catalog.is_view(table):
            found += on_columns(catalog, table, [key])
    for table, columns in catalog.referring:
        found += on_columns(catalog, table, columns) if columns else ()
    return tuple(dict.fromkeys(found))


def by_tenant(catalog: Catalog, bound_unit: BoundUnit) -> Iterator[str]:
    """The indexes that lead to one tenant's contexts. Without them a sweep is correct, but reads more."""
    for part in bound_unit.unit.anchors:
        label = tenant_label(bound_unit, roles_of(bound_unit, part))
        if isinstance(label, ColumnClause):
            yield from on_columns(catalog, part.table, [label.name])
        elif label is not None and catalog.dialect.advice.indexes_derived_tenants and _can_be_indexed(label):
            yield from on_expression(catalog, part.table, as_text(label))


def of_shared_files(catalog: Catalog, unit: Unit) -> Iterator[str]:
    """The indexes that tell whether another context uses a file."""
    for part in unit.parts:
        if isinstance(part.shared_by, ColumnClause):
            yield from on_columns(catalog, part.table, [part.shared_by.name])


def _can_be_indexed(expression: Expr) -> bool:
    return not any(isinstance(each, sa.ScalarSelect) for each in visitors.iterate(expression))


def _of_part(catalog: Catalog, unit: Unit, part: Part) -> Iterator[str]:
    for referrer in part.via.referrers if part.via else ():
        yield from on_columns(catalog, referrer.table, referrer.columns) if referrer.columns else ()
    if part.narrow:
        yield from on_columns(catalog, part.table, part.index)
        return
    # Rows under a parent are found with IN, which nothing narrows.
    hidden = [each for each in part.key if isinstance(each, Derived) and (part.parent or not each.narrow)]
    named = [each for each in part.key if isinstance(each, ColumnClause | Derived)]
    # A context's id narrows the search enough by itself. Its tenant or owner does not.
    alone = part.key[unit.key.index("context")] if "context" in unit.key and not part.parent else named[-1]
    if any(each is alone for each in hidden):
        yield from on_expression(catalog, part.table, alone)
    else:
        wanted = part.index or [each.name for each in named]
        yield from on_columns(catalog, part.table, wanted, None if part.parent else alone.name)


def on_columns(
    catalog: Catalog, table: TableClause, wanted: Sequence[str], alone: str | None = None
) -> Iterator[str]:
    """Nothing if an index starts with these columns, or with `alone`, which is otherwise the last."""
    if not any(
        columns[:1] == [alone or wanted[-1]] or set(columns[: len(wanted)]) == set(wanted)
        for columns in catalog.index_columns(table)
    ):
        key, name = ", ".join(map(catalog.quoted_name, wanted)), f"{table.name}_{wanted[-1]}_idx"
        yield catalog.dialect.advice.create_index(table, key, name, any_name=True)


def on_expression(catalog: Catalog, table: TableClause, expression: Expr) -> Iterator[str]:
    """The database rewrites an index's expression, so it is recognised by a digest in its name."""
    text = catalog.spelt(expression)
    stem = table.name.encode()[:40].decode(errors="ignore")
    name = f"{stem}_{hashlib.sha256((table.name + text).encode()).hexdigest()[:8]}_idx"
    advice = catalog.dialect.advice
    valid = advice.is_valid_index(catalog.connection, table, name)
    if valid is None:
        key = text if isinstance(expression, Derived) else f"({text})"
        yield advice.create_index(table, key, name, any_name=False)
    elif not valid:
        yield advice.rebuild_index(table, name)
