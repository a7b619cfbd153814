"""Judges and weighs every unit, at several times, in one read of its tables. Nothing here writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, FromClause, func, literal, select
from sqlalchemy.sql import visitors

from ebbtide_store.db.sizes import SIZES
from ebbtide_store.db.values import UNTIMED, Expr
from ebbtide_store.layouts.langgraph import history_counts
from ebbtide_store.layouts.langgraph.history_counts import WITH_THREAD, Moment
from ebbtide_store.times import EARLIEST, UtcDateTime

from .model import UNLABELLED, BoundUnit, Part
from .outcomes import COUNTS, Swept
from .summaries import Summary, has_key, summarize
from .verdict import HOLDS_AT, UNLABELLED_CUTOFF, number, verdict

__all__ = ["WITH_THREAD", "Group", "Moment", "groups", "of_history"]


@dataclass(frozen=True)
class Group:
    """A tenant's units that are alike."""

    tenant: str
    # One for each moment. Where the tenant has no cutoff, it is "forever".
    verdicts: tuple[str, ...]
    keep_rule: str | None
    unlabelled: bool
    # They were last written at or after `edges[band]`. None: no time can be read.
    band: int | None
    units: int
    size: Swept
    # An estimate: their rows as they are stored, and an equal share of the indexes for each row.
    bytes: int


def groups(
    connection: Connection, bound_unit: BoundUnit, moments: Sequence[Moment], edges: Sequence[datetime]
) -> list[Group]:
    """Every unit, in groups. The edges go newest first, and the band after them is older than all."""
    if bound_unit.unit.kind == "history":
        return of_history(connection, bound_unit, moments)
    sizes = SIZES[bound_unit.dialect.name]

    def weights(part: Part) -> dict[str, Expr]:
        # Rows are measured and not averaged, because one conversation can be larger than all the others.
        return {"bytes": sizes.of_row(part.table), "rows": number(1), "anchors": number(int(part.anchor))}

    summary = summarize(bound_unit, has_key, counted=True, sums=weights)
    source: FromClause = summary.table
    verdicts = []
    for position, moment in enumerate(moments):
        windows = bound_unit.dialect.values.cutoffs(moment.cutoffs).element.cte(f"ebbtide_cutoffs_{position}")
        # Otherwise SQLite would search the whole list of tenants for each unit.
        windows = windows.prefix_with("MATERIALIZED")
        source = source.outerjoin(windows, summary.tenant == windows.c.tenant)
        verdicts.append(_verdict_at(moment, summary, windows.c.cutoff))
    alike = [summary.tenant, summary.keep_rule, summary.unlabelled, _band(summary, edges), *verdicts]
    amounts = [summary["bytes"], summary["rows"], *map(summary.count, COUNTS)]
    columns = [column.label(f"c{n}") for n, column in enumerate([*alike, *amounts])]
    # Rows with no anchor are only the remains of a unit.
    judged = select(*columns).select_from(source).where(summary["anchors"] > 0).subquery()
    keys, summed = list(judged.c)[: len(alike)], list(judged.c)[len(alike) :]
    query = select(*keys, func.count(), *map(func.sum, summed)).group_by(*keys)
    rows = [(row[: len(keys)], [*map(int, row[len(keys) :])]) for row in connection.execute(query)]

    tables = (sizes.of_table(connection, table) for table in {part.table for part in bound_unit.unit.parts})
    index_bytes = sum(size.indexes for size in tables if size)
    all_rows = sum(own_rows for _, (_, _, own_rows, *_) in rows)
    names = dict(enumerate(bound_unit.unit.keep_rules))
    return [
        Group(
            tenant=tenant,
            verdicts=tuple(found),
            keep_rule=names.get(keep_rule),
            unlabelled=bool(unlabelled),
            band=band,
            units=units,
            size=Swept(*size),
            bytes=own_bytes + index_bytes * own_rows // all_rows,
        )
        for (tenant, keep_rule, unlabelled, band, *found), (units, own_bytes, own_rows, *size) in rows
    ]


def of_history(
    connection: Connection,
    bound_unit: BoundUnit,
    moments: Sequence[Moment],
    threads: Sequence[str] | None = None,
) -> list[Group]:
    """The checkpoints of every thread, or of these, in groups. Each checkpoint counts as a unit."""
    amounts = history_counts.amounts(connection, bound_unit, moments, weighed=True, ids=threads)
    return [
        Group(
            tenant,
            verdicts,
            None,
            unlabelled,
            None,
            its.checkpoints,
            Swept(messages=its.checkpoints),
            its.bytes,
        )
        for (tenant, unlabelled, verdicts), its in amounts.items()
    ]


def _verdict_at(moment: Moment, summary: Summary, cutoff: Expr) -> Expr:
    times = {HOLDS_AT.key: moment.at, UNLABELLED_CUTOFF.key: moment.cutoffs.get(UNLABELLED, EARLIEST)}

    def own_value(element: Any, **_: Any) -> Any:
        """The moments share one statement, so they cannot share the verdict's variables."""
        is_time = isinstance(element, sa.BindParameter) and element.key in times
        return literal(times[element.key], UtcDateTime) if is_time else None

    judged = visitors.replacement_traverse(verdict(summary, "expiry", cutoff), {}, own_value)
    return sa.case((cutoff.is_(None), "forever"), else_=judged)


def _band(summary: Summary, edges: Sequence[datetime]) -> Expr:
    newest = summary["newest"]
    bands = [(newest >= literal(edge, UtcDateTime), number(band)) for band, edge in enumerate(edges)]
    return sa.case(*bands, (newest > UNTIMED, number(len(edges))))
