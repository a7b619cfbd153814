"""The steps by which a large object goes with the last row that points to it, and returns with that row.

An object stays where it is while a trash entry points to it, and goes when that entry is destroyed. A trigger
such as `lo_manage` deletes it with its row, so where there are triggers the entry has its content as well.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Select, Text, func, select

from ebbtide_store.db.copies import Copies, EntryKey, Source
from ebbtide_store.db.keys import column_of

from . import copying
from .deletion_keys import among
from .model import BoundUnit, Guard, belongs, variable
from .trash_tables import objects, pieces
from .verdict import number

# The objects that the unit in hand points to.
IDS = variable("large_objects", Text())
# The number of the part that has their content. No unit has so many tables.
CONTENT_PART = 30_000

_CONTENT = Source(
    None, "pg_largeobject", tuple((name, "text") for name in ("id", "start", "data", "owner", "acl"))
)


def pointed_to(bound_unit: BoundUnit) -> Select[Any] | None:
    """The query for `IDS`, which must run before the rows go. None if they cannot point to an object."""
    plan, queries = bound_unit.copy_plan, []
    if plan.large_objects is None:
        return None
    going = [(part.table, belongs(bound_unit, [part]), part.reset) for part in bound_unit.unit.parts]
    going += [(effect.table, effect.where, None) for effect in plan.side_effects if not effect.cleared]
    for table, rows, only in going:
        names = (
            c.name for c in plan.of(table).columns if c.points_to_object and (only is None or c.name in only)
        )
        queries += [
            select(column_of(table, name)).select_from(table).where(rows).correlate(None) for name in names
        ]
    return plan.large_objects.listed(queries) if queries else None


def before_deletes(bound_unit: BoundUnit, *, copies: bool) -> Iterator[copying.Named]:
    plan, packer = bound_unit.copy_plan, bound_unit.dialect.copies
    assert plan.large_objects
    yield "Wait for other deletions that share its large objects", plan.large_objects.lock(IDS)
    if copies and plan.has_triggers:
        # As text, a chunk takes twice its size.
        chunk = plan.large_objects.content(IDS, copying.PIECE_BYTES // 2).subquery()
        row = {
            **copying.ENTRY_KEY,
            "part": number(CONTENT_PART),
            "number": func.row_number().over(),
            "row_count": number(1),
            "source": variable("large_object_source", Text(), _CONTENT.to_json()),
            "cells": packer.pack_one(packer.cells(list(chunk.c))),
        }
        yield "Copy its large objects", pieces.insert().from_select(list(row), select(*row.values()))


def guards(bound_unit: BoundUnit) -> Iterator[Guard]:
    """They are checked after the deletes."""
    found = bound_unit.copy_plan.large_objects
    assert found
    yield Guard(LOST, found.any_lost(IDS))
    yield Guard(NOT_OWNED, found.any_not_owned(IDS))


LOST = "a trigger deleted its large object, to which another row still points"
NOT_OWNED = "this role does not own its large object: GRANT the owner's role to it"


def after_deletes(bound_unit: BoundUnit, *, copies: bool) -> copying.Named:
    found = bound_unit.copy_plan.large_objects
    assert found
    if not copies:
        return "Delete its large objects, unless something else points to them", found.unlink_unused(IDS)
    rows = found.existing(IDS).add_columns(*copying.ENTRY_KEY.values())
    insert = objects.insert().from_select(["object", *copying.ENTRY_KEY], rows)
    return "Keep its large objects for as long as the copy", insert


def restore(connection: Connection, copies: Copies, entries: Sequence[EntryKey]) -> None:
    """Makes again the objects that a trigger deleted, and hands the others back to the restored rows."""
    content = select(*pieces.primary_key).where(among(pieces, entries), pieces.c.part == CONTENT_PART)
    keys, made = connection.execute(content).all(), set[str]()
    if keys and (found := copies.large_objects(connection)):
        for key in keys:
            piece = connection.scalar(select(pieces.c.cells).filter_by(**key._asdict()))
            found.recreate(connection, copies.unpack(piece), made)
    connection.execute(objects.delete().where(among(objects, entries)))


def destroy(connection: Connection, copies: Copies, entries: Sequence[EntryKey]) -> None:
    """Deletes the objects to which only these entries pointed."""
    ids = set(connection.scalars(objects.delete().where(among(objects, entries)).returning(objects.c.object)))
    if ids and (found := copies.large_objects(connection)):
        listed = sa.literal("{" + ",".join(map(str, sorted(ids))) + "}", Text)
        connection.execute(found.lock(listed))
        connection.execute(found.unlink_unused(listed))
