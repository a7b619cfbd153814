"""The copies of rows that a unit reaches by `via`, and that other units may share.

Such a row is deleted with the last unit that refers to it, but it is copied with every one of them. Otherwise
an entry in the trash could outlive the only copy of a row that it needs. Each piece of those copies says
which `via` row it belongs to, and a restore leaves out the pieces of a row that is in its table.
"""

import json
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, FromClause, Select, select

from ebbtide_store.db.copies import EntryKey, Source
from ebbtide_store.db.database import chunks
from ebbtide_store.db.json_object import json_object
from ebbtide_store.db.keys import column_of
from ebbtide_store.db.values import Expr
from ebbtide_store.errors import EbbtideError

from .deletion_keys import among
from .model import BoundUnit, Part, equal, rows_in
from .trash_tables import pieces


class KeyReused(EbbtideError):
    """A row that an entry refers to has gone, and another has taken its id."""


def rows_to_copy(bound_unit: BoundUnit, part: Part) -> Select[Any]:
    """The part's rows that the unit reaches, shared or not. The query's only column names their `via` row."""
    source: FromClause = part.table
    child, conditions = part, []
    while not child.via:
        assert child.parent
        source = source.join(child.parent.table, equal(child.key, child.parent.id))
        conditions += [] if child.where is None else [child.where]
        child = child.parent
    reached = rows_in(child, bound_unit.key).whereclause
    assert reached is not None
    via_row = json_object({child.table.name: bound_unit.dialect.values.key_out(child.key[0])})
    return select(via_row.label("via_row")).select_from(source).where(reached, *conditions)


def drop_copies_of_live_rows(
    connection: Connection, bound_unit: BoundUnit, entries: Sequence[EntryKey]
) -> None:
    """Before a restore: leaves one copy of each `via` row that is missing, and none of one that is there."""
    via_parts = {part.table.name: part for part in bound_unit.unit.parts if part.via}
    if not via_parts:
        return
    theirs = among(pieces, entries)
    last_entry = select(pieces.c.via_row, sa.func.max(pieces.c.position), sa.func.min(pieces.c.position))
    found = connection.execute(
        last_entry.where(theirs, pieces.c.via_row.is_not(None)).group_by(pieces.c.via_row)
    )
    live = []
    for via_row, last, first in found.all():
        ((table, key),) = json.loads(via_row).items()
        its_pieces = theirs & (pieces.c.via_row == via_row)
        if table in via_parts and _is_live(connection, bound_unit, via_parts[table], key, its_pieces):
            live.append(via_row)
        elif first != last:
            connection.execute(pieces.delete().where(its_pieces, pieces.c.position != last))
    for some in chunks(live):
        connection.execute(pieces.delete().where(theirs, pieces.c.via_row.in_(some)))


def _is_live(connection: Connection, bound_unit: BoundUnit, part: Part, key: Any, its_pieces: Expr) -> bool:
    dialect, (column,) = bound_unit.dialect, part.key
    row = (
        select(sa.true())
        .select_from(part.table)
        .where(column == dialect.values.key_in(sa.literal(key), column))
    )
    # The lock keeps a sweep from taking the row before the restored references to it are committed.
    if connection.execute(row.with_for_update(read=True, key_share=True)).first() is None:
        return False
    if isinstance(key, int) and bound_unit.copy_plan.of(part.table).insertion_order:
        _refuse_another_row(connection, bound_unit, part, row, its_pieces)
    return True


def _refuse_another_row(
    connection: Connection, bound_unit: BoundUnit, part: Part, row: Select[Any], its_pieces: Expr
) -> None:
    """SQLite gives a deleted row's number to a new one, so only its values show that it is the same row."""
    copies = bound_unit.dialect.copies
    for described, cells in connection.execute(
        select(pieces.c.source, pieces.c.cells).where(its_pieces)
    ).all():
        source = Source.from_json(described)
        if source.table != part.table.name:
            continue
        places = [place for place, name in enumerate(source.names) if name in part.table.c]
        now = copies.pack_one(copies.cells([column_of(part.table, source.names[place]) for place in places]))
        copied = [[each[place] for place in places] for each in copies.unpack(cells)]
        if copies.unpack(connection.scalar(row.with_only_columns(now)))[0] not in copied:
            raise KeyReused(f"its row of {source.table} has other values now, so that id may be in use again")
