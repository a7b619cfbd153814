"""What the trash knows of a LangGraph thread, so that a run which was using it can be given it back.

A run holds no lock between loading a thread and saving it, so no deletion can see it coming. Instead every
deletion leaves a copy: the whole thread with `keep_deleted`, and otherwise what a run needs, for an hour.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy import FromClause, Select, TableClause, Text, select

from ebbtide_store.db.values import Expr

from .model import BoundUnit, Part, Unit, rows_in, variable
from .step import Step

RESUME_COPY_LASTS = timedelta(hours=1)

# The thread of the unit in hand, and its graph's greatest checkpoint id. Both are NULL if it has none.
THREAD = variable("thread", Text())
NEWEST_CHECKPOINT = variable("newest_checkpoint", Text())


def parts_of_thread(unit: Unit) -> list[Part]:
    return [part for part in unit.parts if part.needed_to_resume is not None]


def checkpoints_of(unit: Unit) -> Part | None:
    """The part with the unit's checkpoints, if it has a thread that keeps a history."""
    return next((part for part in parts_of_thread(unit) if "parent_checkpoint_id" in part.table.c), None)


def can_be_resumed(bound_unit: BoundUnit) -> bool:
    """Whether deleting the unit takes a thread's newest checkpoint, which a run may have loaded."""
    return (
        bound_unit.holds_exist and bound_unit.unit.kind != "history" and bool(checkpoints_of(bound_unit.unit))
    )


def note_thread(bound_unit: BoundUnit) -> Iterator[Step]:
    if part := checkpoints_of(bound_unit.unit):
        row = part.table.c
        # A piece of history has only some of the thread's checkpoints.
        rows = rows_in(replace(part, where=None), bound_unit.key).where(row.checkpoint_ns == "")
        newest = rows.add_columns(row.thread_id, row.checkpoint_id).order_by(row.checkpoint_id.desc())
        yield Step("Note the thread's newest checkpoint", newest.limit(1), [THREAD, NEWEST_CHECKPOINT])


def lacks_parent(checkpoints: TableClause, rows: FromClause) -> Expr:
    """Whether one of these rows of `checkpoints` has a parent that is not there, or never had one."""
    row, parent = rows.c, checkpoints.alias("parent").c
    has_parent = sa.exists().where(
        parent.thread_id == row.thread_id,
        parent.checkpoint_ns == row.checkpoint_ns,
        parent.checkpoint_id == row.parent_checkpoint_id,
    )
    # As a value, and not a join, it is sure to be one look-up by the primary key for each row.
    return has_parent.is_(False)


def loose_ends(checkpoints: TableClause, thread: str) -> Select[Any, Any]:
    """The id and parent of those that lack their parent. Not a subgraph's, since each call begins anew."""
    row = checkpoints.c
    own = (row.thread_id == thread) & (row.checkpoint_ns == "")
    return select(row.checkpoint_id, row.parent_checkpoint_id).where(
        own, lacks_parent(checkpoints, checkpoints)
    )
