"""The last write of contexts whose newest rows were deleted by redaction.

Without it such a context would look older than it is, and `keep_contexts` would take it early.
"""

from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy import Column, Connection, Table, Text, select

from ebbtide_store.db.tables import metadata
from ebbtide_store.db.values import Expr, as_text
from ebbtide_store.times import UtcDateTime

from .model import BoundUnit, Unit
from .step import Step

last_writes = Table(
    "ebbtide_last_writes",
    metadata,
    # The layout's root table, which stays the same when the layout is renamed.
    Column("root", Text, primary_key=True),
    # The columns of the context's key, as text.
    Column("key", Text, primary_key=True),
    Column("last_write", UtcDateTime, nullable=False),
)


def any_recorded(connection: Connection, unit: Unit) -> bool:
    return bool(connection.scalar(select(sa.exists().where(last_writes.c.root == _root(unit)))))


def recorded(unit: Unit, key: Sequence[Expr]) -> Expr:
    """The last write of the context with this key, or NULL."""
    query = select(last_writes.c.last_write).where(_is(unit, key))
    return query.correlate_except(last_writes).scalar_subquery()


def record(bound_unit: BoundUnit, last_write: Expr, *, only_if: Expr) -> Step:
    """Records the last write of the unit in hand."""
    row = select(_root(bound_unit.unit), _text(bound_unit.key), last_write).where(only_if)
    insert = bound_unit.dialect.insert(last_writes).from_select(list(last_writes.c), row)
    later = {"last_write": insert.excluded.last_write}
    upsert = insert.on_conflict_do_update(index_elements=list(last_writes.primary_key), set_=later)
    return Step("Remember its last write, if that was in a deleted row", upsert)


def forget(bound_unit: BoundUnit) -> Step:
    return Step("Forget its last write", last_writes.delete().where(_is(bound_unit.unit, bound_unit.key)))


def _is(unit: Unit, key: Sequence[Expr]) -> Expr:
    return (last_writes.c.root == _root(unit)) & (last_writes.c.key == _text(key))


def _root(unit: Unit) -> Expr:
    return sa.literal(unit.anchors[0].table.fullname, Text)


def _text(key: Sequence[Expr]) -> Expr:
    joined = as_text(key[0])
    for column in key[1:]:
        joined = joined.concat(sa.literal("\x1f", Text)).concat(as_text(column))
    return joined
