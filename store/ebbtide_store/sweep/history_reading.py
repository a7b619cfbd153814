"""Reads LangGraph threads in the form that `history_rule` judges. Nothing here writes, or reads content."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection, Select, TableClause, bindparam, case, func, select

from ebbtide_store.db.checkpoints import DELTA_COUNTERS, JAVASCRIPT_DELTAS, channel_versions
from ebbtide_store.db.values import UNTIMED, Expr, as_text
from ebbtide_store.times import EARLIEST, UtcDateTime

from .history_rule import Checkpoint
from .model import BoundUnit
from .summaries import summarize
from .verdict import CUTOFF, HOLDS_AT, is_held

THREADS_AT_ONCE = 200
_ROWS_AT_ONCE = 2000
_VERSIONS = {str(version): version for version in (1, 2, 3, 4)}
# LangGraph for JavaScript marks its delta threads so, and rebuilds them by rules of its own.

_Query = Select[*tuple[Any, ...]]
_IDS: sa.BindParameter[Any] = bindparam("ids", expanding=True)


class Thread(NamedTuple):
    id: str
    tenant: str
    owner: str | None
    unlabelled: bool
    mixed_tenant: bool
    held: bool
    checkpoints: int


@lru_cache(maxsize=64)
def whole_threads(bound_unit: BoundUnit) -> BoundUnit:
    """Widens a unit of history to all of a thread's checkpoints."""
    return replace(
        bound_unit, unit=replace(bound_unit.unit, parts=(replace(bound_unit.unit.anchors[0], where=None),))
    )


@lru_cache(maxsize=64)
def labels_only(bound_unit: BoundUnit) -> BoundUnit:
    """The same as `whole_threads`, without the cost of reading times."""
    unit = whole_threads(bound_unit).unit
    return replace(bound_unit, unit=replace(unit, parts=(replace(unit.parts[0], time=UNTIMED),)))


def thread_ids(
    connection: Connection, bound_unit: BoundUnit, *, after: str | None, begun_before: datetime | None = None
) -> list[str]:
    """The next threads, in order. With `begun_before`, only those that may have history from before then."""
    anchor = bound_unit.unit.anchors[0]
    (id,) = anchor.key
    query = select(id).group_by(id).order_by(id).limit(THREADS_AT_ONCE)
    if after is not None:
        query = query.where(id > after)
    if begun_before:
        assert anchor.one_time is not None
        query = query.having(anchor.one_time < CUTOFF)
    return list(connection.scalars(query, {CUTOFF.key: begun_before}))


def threads(
    connection: Connection, bound_unit: BoundUnit, ids: Sequence[str], holds_at: datetime
) -> dict[str, Thread]:
    """Looks up the given threads by id, and leaves out any that do not exist."""
    rows = connection.execute(_threads_query(bound_unit), {"ids": ids, HOLDS_AT.key: holds_at})
    return {
        id: Thread(id, tenant, owner, bool(unlabelled), bool(mixed), bool(held), count)
        for id, tenant, owner, unlabelled, mixed, held, count in rows
    }


@lru_cache(maxsize=64)
def _threads_query(bound_unit: BoundUnit) -> _Query:
    summary = summarize(labels_only(bound_unit), lambda key: key[0].in_(_IDS))
    whose = summary.tenant, summary.role("owner"), summary.unlabelled, summary.mixed_tenant
    columns = [*summary.key, *whose, is_held(summary), summary["dated_rows"]]
    return select(*(column.label(f"c{n}") for n, column in enumerate(columns))).select_from(summary.table)


def checkpoints(
    connection: Connection, bound_unit: BoundUnit, ids: Sequence[str]
) -> Iterator[tuple[str, Collection[str], Iterator[Checkpoint]]]:
    """For each thread: its id, its delta channels, and its checkpoints, greatest id first, as a stream."""
    table, deltas = bound_unit.unit.anchors[0].table, defaultdict[str, set[str]](set)
    query = bound_unit.dialect.checkpoints.delta_channels(table, table.c.thread_id.in_(_IDS))
    for id, channel in connection.execute(query, {"ids": ids}):
        deltas[id].add(channel)
    outlines = _outlines_query(bound_unit, frozenset().union(*deltas.values()))
    for id, rows in groupby(_stream(connection, outlines, ids), lambda row: row[0]):
        yield id, deltas[id], map(_checkpoint, rows)


@lru_cache(maxsize=64)
def _outlines_query(bound_unit: BoundUnit, delta_channels: frozenset[str]) -> _Query:
    anchor, reader = bound_unit.unit.anchors[0], bound_unit.dialect.checkpoints
    row, values = anchor.table.c, bound_unit.dialect.values
    counters = values.json_text(row.metadata, DELTA_COUNTERS)
    familiar = values.json_text(row.metadata, JAVASCRIPT_DELTAS).is_(None) & func.coalesce(
        counters, "{"
    ).like("{%")
    assert anchor.time is not None
    columns = [
        *(row[name] for name in ("thread_id", "checkpoint_ns", "checkpoint_id", "parent_checkpoint_id")),
        sa.type_coerce(anchor.time, UtcDateTime),
        case((familiar, reader.version(anchor.table))),
        values.json_text(row.metadata, "source"),
        case((row.checkpoint_ns.like("%:%"), values.json_text(row.metadata, "parents"))),
        reader.stored(_tables(bound_unit), delta_channels) if delta_channels else sa.null(),
        bound_unit.dialect.sizes.of_value(row.checkpoint),
        *map(as_text, anchor.attributes.values()),
    ]
    query = select(*(column.label(f"c{n}") for n, column in enumerate(columns)))
    return query.where(row.thread_id.in_(_IDS)).order_by(row.thread_id, row.checkpoint_id.desc())


def _checkpoint(row: Sequence[Any]) -> Checkpoint:
    _, namespace, id, parent, saved_at, version, source, parents, stored, size, *labels = row
    callers = _object(parents)
    # Only the ids that LangGraph makes, which are version 6 UUIDs, sort by time.
    understood = saved_at > EARLIEST and id[14:15] == "6" and callers is not None
    if callers and not all(isinstance(each, str) for each in callers.values()):
        understood = False
    return Checkpoint(
        namespace,
        id,
        parent,
        saved_at,
        _VERSIONS.get(version) if understood else None,
        source in ("update", "fork"),
        callers or {},
        _object(stored) or {},
        tuple(labels),
        size or 0,
    )


@lru_cache(maxsize=256)
def _object(text: str | None) -> Mapping[str, Any] | None:
    """The JSON object that the text spells, an empty one for NULL, and None for anything else."""
    try:
        found = json.loads(text or "{}")
    except ValueError:
        return None
    return found if isinstance(found, dict) else None


def row_overheads(connection: Connection, bound_unit: BoundUnit) -> dict[str, int]:
    """For each table, a row's equal share of its indexes, in bytes."""
    shares = {}
    for name, table in _tables(bound_unit).items():
        size = bound_unit.dialect.sizes.of_table(connection, table)
        rows = connection.execute(select(func.count()).select_from(table)).scalar_one()
        shares[name] = size.indexes // rows if size and rows else 0
    return shares


def weights(
    connection: Connection, bound_unit: BoundUnit, ids: Sequence[str], overheads: Mapping[str, int]
) -> Iterator[int]:
    """The bytes that each checkpoint frees, in the order of `checkpoints`.

    A blob counts for the newest checkpoint that names it, since it stays as long as that one does.
    """
    tables, sizes = _tables(bound_unit), bound_unit.dialect.sizes
    anchor = bound_unit.unit.anchors[0].table

    def rows(table: TableClause, *columns: Expr) -> _Query:
        size = (sizes.of_row(table) + overheads[table.name]).label("bytes")
        return select(table.c.thread_id, table.c.checkpoint_ns, size, *columns).where(
            table.c.thread_id.in_(_IDS)
        )

    def owned(table: TableClause) -> _Query:
        return rows(table, table.c.checkpoint_id, sa.literal(int(table is anchor)).label("own"))

    # Grouping, and no join: a planner that takes a huge thread for a small one would join it quadratically.
    pooled = [owned(table) for table in tables.values() if "checkpoint_id" in table.c]
    if (blobs := tables.get("checkpoint_blobs")) is not None:
        row, named = anchor.c, channel_versions(anchor)
        names = select(
            row.thread_id, row.checkpoint_ns, sa.literal(0), named.c.key, named.c.value, row.checkpoint_id
        )
        names = names.where(
            row.thread_id.in_(_IDS), bound_unit.dialect.checkpoints.version(anchor).is_not(None)
        )
        stored = rows(blobs, blobs.c.channel, blobs.c.version, sa.null().label("checkpoint_id"))
        blob = sa.union_all(stored, names).subquery().c
        by_blob = select(
            blob.thread_id,
            blob.checkpoint_ns,
            func.sum(blob.bytes),
            func.max(blob.checkpoint_id),
            sa.literal(0),
        )
        pooled.append(by_blob.group_by(*blob["thread_id", "checkpoint_ns", "channel", "version"]))
    each = sa.union_all(*pooled).subquery().c
    query = (
        select(func.sum(each.bytes))
        .group_by(each.thread_id, each.checkpoint_ns, each.checkpoint_id)
        .having(func.max(each.own) == 1)
        .order_by(each.thread_id, each.checkpoint_id.desc())
    )
    return (int(size) for (size,) in _stream(connection, query, ids))


def _stream(connection: Connection, query: _Query, ids: Sequence[str]) -> Iterable[Sequence[Any]]:
    with connection.execute(query, {"ids": ids}, execution_options={"yield_per": _ROWS_AT_ONCE}) as rows:
        yield from rows


def _tables(bound_unit: BoundUnit) -> dict[str, TableClause]:
    return {part.table.name: part.table for part in bound_unit.unit.parts}
