"""Reads a unit's rows for an export, a few at a time."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Text

from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.values import Expr
from ebbtide_store.schema.comparing import Comparer, is_blank
from ebbtide_store.sweep.listing import key_values
from ebbtide_store.sweep.model import BoundUnit, Key, rows_in

from .search import holds_data, name_of, roles_in

_ROWS_AT_ONCE = 200
# JSON has values for these. Any other type is read as the database spells it, which cannot fail.
_READ_AS_THEY_ARE = (sa.Integer, sa.Boolean, sa.LargeBinary, sa.JSON)


def rows(
    database: Database, bound_unit: BoundUnit, key: Key, owner: str | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The unit's rows from one snapshot, each with its table. With `owner`, not those that name another."""
    with database.read(SCAN_SECONDS) as connection:
        for part in filter(holds_data, reversed(bound_unit.unit.parts)):
            query = rows_in(part, bound_unit.key).add_columns(
                *(_readable(database, each) for each in part.table.c)
            )
            if owner and (named := roles_in(bound_unit, part).get("owner")) is not None:
                query = query.where(is_blank(named) | Comparer(connection).same(named, owner))
            streamed = {"yield_per": _ROWS_AT_ONCE}
            with connection.execute(query, key_values(key), execution_options=streamed) as result:
                for row in result:
                    yield name_of(part.table), dict(zip(part.table.c.keys(), row, strict=True))


def _readable(database: Database, column: Expr) -> Expr:
    if not database.dialect.enforces_types:
        return sa.type_coerce(column, sa.types.NullType()).label(None)
    return (column if isinstance(column.type, _READ_AS_THEY_ARE) else sa.cast(column, Text)).label(None)
