"""The `author` key of a child table: which column says who wrote a row."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import TableClause, func

from ebbtide_store.db.values import as_text
from ebbtide_store.schema.catalog import Catalog
from ebbtide_store.sweep.model import Author

from .columns import Conditions


def likely_authors(catalog: Catalog, table: TableClause, root: TableClause, owner: str) -> list[str]:
    """The child's column with the owner's name or, failing that, those with the owner's foreign key."""
    if owner in table.c and catalog.primary_key(table) != [owner]:
        return [owner]
    accounts = {target for column, target in _targets(catalog, root) if column == owner}
    return sorted({column for column, target in _targets(catalog, table) if target in accounts})


def bind_authors(
    catalog: Catalog,
    conditions: Conditions,
    table: TableClause,
    columns: Sequence[str],
    not_people: Sequence[str] = (),
    *,
    inseparable: bool = False,
) -> tuple[Author, ...]:
    catalog.require(table, columns)
    authors = []
    for column in (table.c[name] for name in columns):
        name: sa.ColumnElement[Any] = func.nullif(catalog.values.exact(as_text(column)), "", type_=sa.Text)
        # A uuid column spells its values in small letters.
        nobody = tuple(each.lower() if isinstance(column.type, sa.Uuid) else each for each in not_people)
        if nobody:
            name = sa.case((name.not_in([conditions.text(each) for each in nobody]), name))
        authors.append(Author(column, name, nobody, inseparable))
    return tuple(authors)


def _targets(catalog: Catalog, table: TableClause) -> list[tuple[str, tuple[str | None, str, str]]]:
    """Each column that is in a foreign key, with the schema, table and column to which it refers."""
    return [
        (column, (key["referred_schema"], key["referred_table"].lower(), referred.lower()))
        for key in catalog.references(table, None)
        for column, referred in zip(key["constrained_columns"], key["referred_columns"], strict=False)
    ]
