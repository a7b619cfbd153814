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
from .model import BoundUnit, belongs, variable
from .step import Step, fail
from .trash_tables import objects, pieces
from .verdict import number

# The objects that the unit in hand points to.
IDS = variable("large_objects", Text())
# The number of the part that has their content. No unit has so many tables.
CONTENT_PART = 30_000

_CONTENT = Source(
    None, "pg_largeobject", tuple((name, "text") for name in ("id", "start", "data", "owner", "acl"))
)


def before_deletes(bound_unit: BoundUnit, *, copies: bool) -> Iterator[Step]:
    plan, packer = bound_unit.copy_plan, bound_unit.dialect.copies
    if not (plan.large_objects and (pointers := _pointers(bound_unit))):
        return
    yield Step("Note the large objects that its rows point to", plan.large_objects.listed(pointers), [IDS])
    yield Step("Wait for other deletions that share them", plan.large_objects.lock(IDS))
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
        yield Step("Copy those large objects", pieces.insert().from_select(list(row), select(*row.values())))


def after_deletes(bound_unit: BoundUnit, *, copies: bool) -> Iterator[Step]:
    if not ((found := bound_unit.copy_plan.large_objects) and _pointers(bound_unit)):
        return
    lost = "a trigger deleted a large object to which another row still points: give each row its own"
    yield fail(lost, found.any_lost(IDS))
    yield fail("this role does not own its large object: GRANT it the owner's role", found.any_not_owned(IDS))
    if copies:
        rows = found.existing(IDS).add_columns(*copying.ENTRY_KEY.values())
        insert = objects.insert().from_select(["object", *copying.ENTRY_KEY], rows)
        yield Step("Keep its large objects for as long as the copy", insert)
    else:
        yield Step("Delete its large objects, unless something else points to them", found.unlink_unused(IDS))


def _pointers(bound_unit: BoundUnit) -> list[Select[Any]]:
    """Queries of the ids in the rows that go, and in the columns that are blanked."""
    plan, queries = bound_unit.copy_plan, []
    going = [(part.table, belongs(bound_unit, [part]), part.reset) for part in bound_unit.unit.parts]
    going += [(effect.table, effect.where, None) for effect in plan.side_effects if not effect.cleared]
    for table, rows, blanked in going:
        for column in plan.of(table).columns:
            if column.points_to_object and (blanked is None or column.name in blanked):
                queries.append(
                    select(column_of(table, column.name)).select_from(table).where(rows).correlate(None)
                )
    return queries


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
