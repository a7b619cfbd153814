"""The rows that go with one piece of a live thread's history. `history_listing.py` chooses the pieces."""

from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from sqlalchemy import FromClause, Select, TableClause, case, func, select

from ebbtide_store.db.checkpoints import channel_versions
from ebbtide_store.db.values import UNREADABLE, Expr, Values
from ebbtide_store.schema.catalog import Catalog
from ebbtide_store.sweep.history_steps import FORKED, OUT_OF_TURN, PIECE
from ebbtide_store.sweep.model import Guard, Part, Unit, variable

_THREAD = variable("key0", sa.Text())


def history(catalog: Catalog, thread: Unit) -> Unit:
    """The unit that trims threads of this kind."""
    (checkpoints,), values = thread.anchors, catalog.values
    table, row = checkpoints.table, checkpoints.table.c
    reader = catalog.dialect.checkpoints
    others, begun = [_writes(catalog.table(reader.writes_table), table)], reader.oldest_time(table)
    if reader.blobs_table:
        blobs = catalog.table(reader.blobs_table)
        catalog.require(blobs, ["version", "type"])
        others.append(_blobs(blobs, table))
    if not catalog.dialect.enforces_types:
        # The metadata says what a checkpoint depends on, so one with none to read is not understood.
        time = case((values.json_is_junk(row.metadata), UNREADABLE), else_=reader.time(table))
        checkpoints = replace(checkpoints, time=time)
    # `one_time` nominates threads. One with a single checkpoint has no history.
    piece = replace(checkpoints, where=_in_piece(row.checkpoint_id), one_time=case((func.count() > 1, begun)))
    # The checkpoints go last, since they say which of the other rows do.
    parts = (*others, piece)
    return replace(thread, kind="history", parts=parts, open_to_inserts=(), guards=_guards(values, table))


def _writes(writes: TableClause, checkpoints: TableClause) -> Part:
    """A write can be saved before its checkpoint, so only those of a deleted checkpoint go."""
    write, deleted = writes.c, checkpoints.alias("deleted")
    ids = _of_thread(deleted, deleted.c.checkpoint_ns, deleted.c.checkpoint_id)
    theirs = _is_among(
        (write.checkpoint_ns, write.checkpoint_id), ids.where(_in_piece(deleted.c.checkpoint_id))
    )
    return Part(writes, (write.thread_id,), where=_in_piece(write.checkpoint_id) & theirs)


def _blobs(blobs: TableClause, checkpoints: TableClause) -> Part:
    """A blob can be saved before its checkpoint too, so only those go that the piece alone names."""
    blob, every = blobs.c, checkpoints.alias("every")
    named = channel_versions(every)
    name = every.c.checkpoint_ns, named.c.key, named.c.value
    freed = _of_thread(every, *name).group_by(*name).having(func.bool_and(_in_piece(every.c.checkpoint_id)))
    return Part(
        blobs, (blob.thread_id,), where=_is_among((blob.checkpoint_ns, blob.channel, blob.version), freed)
    )


def _guards(values: Values, checkpoints: TableClause) -> tuple[Guard, ...]:
    """The guards that notice a change to the thread since its pieces were chosen."""
    other = checkpoints.alias("other")
    row = other.c

    def any_checkpoint(*conditions: Expr) -> Expr:
        return _of_thread(other, sa.true()).where(*conditions).exists()

    continues_piece = _in_piece(row.parent_checkpoint_id) | _in_piece(
        values.json_text(row.metadata, "parents", "")
    )
    forked = any_checkpoint(row.checkpoint_id > PIECE["head"], continues_piece)
    return (
        Guard(OUT_OF_TURN, any_checkpoint(row.checkpoint_id == PIECE["previous"])),
        Guard(FORKED, forked | ~any_checkpoint(row.checkpoint_id == PIECE["head"]), after=checkpoints),
    )


def _of_thread(checkpoints: FromClause, *columns: Expr) -> Select[Any]:
    return select(*columns).select_from(checkpoints).where(checkpoints.c.thread_id == _THREAD).correlate(None)


def _in_piece(id: Expr) -> Expr:
    return id.between(PIECE["oldest"], PIECE["newest"])


def _is_among(columns: tuple[Expr, ...], query: Select[Any]) -> Expr:
    # IS TRUE makes PostgreSQL hash the query once. As a join, it could run it for each row of a huge thread.
    return sa.tuple_(*columns).in_(query).is_(sa.true())
