"""The last write of units whose own rows do not show it.

A context whose newest rows were deleted by redaction would otherwise look older than it is, and go early.
For orphans that have no time, it is when a sweep first saw them.
"""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa
from sqlalchemy import Column, CompoundSelect, Table, Text, select

from ebbtide_store.db.database import SCAN_SECONDS, Database, chunks
from ebbtide_store.db.tables import metadata
from ebbtide_store.db.text import NotUtf8
from ebbtide_store.db.values import Expr, as_text
from ebbtide_store.times import UtcDateTime

from .model import BoundUnit, Unit, rows_of
from .step import Step

# This bounds the memory that noting orphans takes.
_KEYS_AT_ONCE = 50_000
# A longer key could exceed what an entry of a PostgreSQL index holds.
_LONGEST_KEY = 600

last_writes = Table(
    "ebbtide_last_writes",
    metadata,
    # The layout's root table, which stays the same when the layout is renamed.
    Column("root", Text, primary_key=True),
    # The columns of the context's key, as text.
    Column("key", Text, primary_key=True),
    Column("last_write", UtcDateTime, nullable=False),
)


def any_recorded(unit: Unit) -> sa.Select[bool]:
    return select(sa.exists().where(last_writes.c.root == _root(unit)))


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


def note_sightings(database: Database, unit: Unit) -> None:
    """Dates the untimed orphans that are new, and forgets those that have gone or have a parent again."""
    keys = [(part, _text(part.key)) for part in unit.anchors if part.is_dated_by_sighting]
    if not keys:
        return
    present = [rows_of(part, sa.func.length(key) <= _LONGEST_KEY).add_columns(key) for part, key in keys]
    theirs = last_writes.c.root == _root(unit)
    known = select(last_writes.c.key).where(theirs)
    for some in _in_chunks(database, sa.except_(known, *present)):
        with database.write() as connection:
            connection.execute(last_writes.delete().where(theirs, last_writes.c.key.in_(some)))
    seen = database.insert(last_writes).values(root=_root(unit), last_write=database.now())
    for of_one_table in present:
        for some in _in_chunks(database, sa.except_(of_one_table, known)):
            with database.write() as connection:
                connection.execute(seen.on_conflict_do_nothing(), [{"key": key} for key in some])


def _in_chunks(database: Database, keys: CompoundSelect[str]) -> Iterator[Sequence[str]]:
    """The keys that the query finds. The caller must deal with each, so that it is not found again."""
    while True:
        with database.read(SCAN_SECONDS) as connection:
            found = connection.scalars(keys.limit(_KEYS_AT_ONCE)).all()
        usable = [key for key in found if not isinstance(key, NotUtf8)]
        yield from chunks(usable)
        if len(found) < _KEYS_AT_ONCE or not usable:
            return


def _is(unit: Unit, key: Sequence[Expr]) -> Expr:
    return (last_writes.c.root == _root(unit)) & (last_writes.c.key == _text(key))


def _root(unit: Unit) -> Expr:
    table = unit.anchors[0].table.fullname
    return sa.literal(f"orphans in {table}" if unit.kind == "orphan" else table, Text)


def _text(key: Sequence[Expr]) -> Expr:
    joined = as_text(key[0])
    for column in key[1:]:
        joined = joined.concat(sa.literal("\x1f", Text)).concat(as_text(column))
    return joined
