"""Counts units by tenant and verdict, for plans, gauges and the brake. Nothing here writes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import CTE, Connection, FromClause, func, literal, select
from sqlalchemy.sql import visitors

from ebbtide_store.db.sizes import Sizes
from ebbtide_store.db.values import UNTIMED, Expr
from ebbtide_store.times import EARLIEST, UtcDateTime

from . import history_counts
from .history_counts import Moment
from .model import DEFAULT_TENANT, UNLABELLED, BoundUnit, Part
from .outcomes import COUNTS, WITH_CONTEXT, Swept
from .summaries import Match, Summary, among, anchor_keys, has_key, roles_of, summarize
from .verdict import HOLDS_AT, UNLABELLED_CUTOFF, number, tenant_of, verdict

__all__ = ["Group", "Moment", "by_tenant", "groups", "of_history", "tenants", "unlabelled"]


@dataclass(frozen=True)
class Group:
    """A tenant's units that are alike."""

    tenant: str
    # One for each moment. Where the tenant has no cutoff, it is "forever".
    verdicts: tuple[str, ...]
    # The name of a keep rule that matches them, if one does.
    keep_rule: str | None
    # Whether the units are under the default tenant only because their own cannot be read.
    unlabelled: bool
    # The units were last written at or after `edges[band]`. None means that no time can be read.
    band: int | None
    units: int
    # The last write of the one that has been idle for longest.
    idlest: datetime
    # These two are filled in only if the units are weighed. The bytes are an estimate: their rows as they
    # are stored, and an equal share of the indexes for each row.
    size: Swept
    bytes: int


def groups(
    connection: Connection,
    bound_unit: BoundUnit,
    moments: Sequence[Moment] = (),
    edges: Sequence[datetime] = (),
    *,
    only_old: bool = False,
    weighed: bool = False,
) -> list[Group]:
    """Judges every unit at each moment, in one read of its tables.

    The edges go newest first, and the band after them is older than all. `only_old` passes over the units
    that are plainly recent at the first moment, which an index can do without reading them.
    """
    if only_old and not moments[0].cutoffs.keys() - {UNLABELLED}:
        return []
    if bound_unit.unit.kind == "history" and moments:
        return of_history(connection, bound_unit, moments, weighed=weighed)
    sizes = bound_unit.dialect.sizes

    def sums(part: Part) -> dict[str, Expr]:
        # Rows are measured and not averaged, because one conversation can be larger than all the others.
        weights = _weights(sizes, bound_unit, part) if weighed else {}
        return weights | ({"anchors": number(1)} if part.anchor else {})

    windows = [_windows(bound_unit, moment.cutoffs, str(n)) for n, moment in enumerate(moments)]
    match = _has_old_row(bound_unit, windows[0]) if only_old else has_key
    summary = summarize(bound_unit, match, counted=weighed, sums=sums)
    source: FromClause = summary.table
    for each in windows:
        source = source.outerjoin(each, summary.tenant == each.c.tenant)
    verdicts = [_verdict_at(m, summary, each.c.cutoff) for m, each in zip(moments, windows, strict=True)]
    if bound_unit.unit.kind == "redaction":
        for n, moment in enumerate(moments):
            whole = _windows(bound_unit, moment.context_cutoffs, f"of_contexts_{n}")
            source = source.outerjoin(whole, summary.tenant == whole.c.tenant)
            of_context = _verdict_at(Moment(moment.at, moment.context_cutoffs), summary, whole.c.cutoff)
            goes_whole = (verdicts[n] == "expired") & (of_context == "expired")
            verdicts[n] = sa.case((goes_whole, WITH_CONTEXT), else_=verdicts[n])
    alike = [summary.tenant, summary.keep_rule, summary.unlabelled, _band(summary, edges), *verdicts]
    amounts = [summary.count(name) for name in ("bytes", "rows", "all_rows", *COUNTS)]
    columns = [column.label(f"c{n}") for n, column in enumerate([*alike, summary.last_write, *amounts])]
    # Rows with no anchor are only the remains of a unit.
    judged = select(*columns).select_from(source).where(summary["anchors"] > 0).subquery()
    keys, (last_write, *summed) = list(judged.c)[: len(alike)], list(judged.c)[len(alike) :]
    query = select(*keys, func.min(last_write), func.count(), *map(func.sum, summed)).group_by(*keys)
    rows = [
        (row[: len(keys)], row[len(keys)], [*map(int, row[len(keys) + 1 :])])
        for row in connection.execute(query)
    ]

    tables = {part.table for part in bound_unit.unit.parts} if weighed else ()
    index_bytes = sum(size.indexes for table in tables if (size := sizes.of_table(connection, table)))
    all_rows = sum(its_rows for *_, (_, _, _, its_rows, *_) in rows) or 1
    names = dict(enumerate(bound_unit.unit.keep_rules))
    return [
        Group(
            tenant=tenant,
            verdicts=tuple(found),
            keep_rule=names.get(rule),
            unlabelled=bool(no_label),
            band=band,
            units=units,
            idlest=idlest,
            size=Swept(*size),
            bytes=own_bytes + index_bytes * own_rows // all_rows,
        )
        for (tenant, rule, no_label, band, *found), idlest, (units, own_bytes, own_rows, _, *size) in rows
    ]


def of_history(
    connection: Connection,
    bound_unit: BoundUnit,
    moments: Sequence[Moment],
    threads: Sequence[str] | None = None,
    *,
    weighed: bool = True,
) -> list[Group]:
    """The checkpoints of every thread, or of these, in groups. Each checkpoint counts as a unit."""
    amounts = history_counts.amounts(connection, bound_unit, moments, weighed=weighed, ids=threads)
    return [
        Group(
            tenant=tenant,
            verdicts=verdicts,
            keep_rule=None,
            unlabelled=no_label,
            band=None,
            units=its.checkpoints,
            idlest=its.oldest,
            size=Swept(messages=its.checkpoints),
            bytes=its.bytes,
        )
        for (tenant, no_label, verdicts), its in amounts.items()
    ]


def by_tenant(connection: Connection, bound_unit: BoundUnit) -> list[Group]:
    """Every unit, unjudged. Only the tables that say whose a unit is are read."""
    parts = tuple(part for part in bound_unit.unit.parts if part.anchor or part.attributes)
    return groups(connection, replace(bound_unit, unit=replace(bound_unit.unit, parts=parts)))


def unlabelled(connection: Connection, bound_unit: BoundUnit) -> int:
    """How many units, of any age, should name a tenant and do not."""
    if not bound_unit.unit.may_be_unlabelled:
        return 0
    return sum(group.units for group in by_tenant(connection, bound_unit) if group.unlabelled)


def tenants(connection: Connection, bound_unit: BoundUnit) -> Iterator[str]:
    """The tenants that have a unit. Where the tables record none, that is always the default one."""
    if not bound_unit.unit.records(bound_unit.unit.tenant_role):
        yield DEFAULT_TENANT
        return
    for part in bound_unit.unit.anchors:
        if bound_unit.tenant_indexed:
            source = _distinct_by_index(part.key[0])
            query = select(tenant_of(bound_unit, {"tenant": source})).where(source.is_not(None))
        else:
            query = (
                anchor_keys(part)
                .with_only_columns(tenant_of(bound_unit, roles_of(bound_unit, part)))
                .distinct()
            )
        yield from connection.scalars(query)


def _distinct_by_index(column: Expr) -> Expr:
    """The distinct values of an index's first column, at one descent of the index each instead of a scan."""
    values = select(func.min(column).label("value")).cte("ebbtide_values", recursive=True)
    following = select(func.min(column)).where(column > values.c.value).scalar_subquery()
    return values.union_all(select(following).where(values.c.value.is_not(None))).c.value


def _weights(sizes: Sizes, bound_unit: BoundUnit, part: Part) -> dict[str, Expr]:
    """The bytes and the rows that one of the part's rows frees. A redacted row frees only its text."""
    if bound_unit.unit.kind != "redaction" or part.reset is None:
        return {"bytes": sizes.of_row(part.table), "rows": number(1), "all_rows": number(1)}
    texts = (func.coalesce(sizes.of_value(part.table.c[name]), 0) for name in part.blanks)
    return {"bytes": sum(texts, sa.cast(number(0), sa.BigInteger)), "rows": number(0), "all_rows": number(1)}


def _windows(bound_unit: BoundUnit, cutoffs: Mapping[str, datetime], name: str) -> CTE:
    """A table of each tenant's cutoff."""
    windows = bound_unit.dialect.values.cutoffs(cutoffs).element.cte(f"ebbtide_cutoffs_{name}")
    # Otherwise SQLite would search the whole list of tenants for each unit.
    return windows.prefix_with("MATERIALIZED")


def _has_old_row(bound_unit: BoundUnit, windows: CTE) -> Match:
    def old_keys(part: Part) -> sa.Select[Any]:
        assert part.time is not None
        theirs = tenant_of(bound_unit, roles_of(bound_unit, part)) == windows.c.tenant
        return anchor_keys(part).join(windows, sa.and_(theirs, part.time < windows.c.cutoff))

    pooled = sa.union_all(*map(old_keys, bound_unit.unit.anchors)).subquery()
    return among(select(pooled).distinct().cte("ebbtide_keys"))


def _verdict_at(moment: Moment, summary: Summary, cutoff: Expr) -> Expr:
    times = {HOLDS_AT.key: moment.at, UNLABELLED_CUTOFF.key: moment.cutoffs.get(UNLABELLED, EARLIEST)}

    def own_value(element: Any, **_: Any) -> Any:
        """Gives a moment its own copy of a variable, since all the moments share one statement."""
        is_time = isinstance(element, sa.BindParameter) and element.key in times
        return literal(times[element.key], UtcDateTime) if is_time else None

    judged = visitors.replacement_traverse(verdict(summary, "expiry", cutoff), {}, own_value)
    return sa.case((cutoff.is_(None), "forever"), else_=judged)


def _band(summary: Summary, edges: Sequence[datetime]) -> Expr:
    newest = summary["newest"]
    bands = [(newest >= literal(edge, UtcDateTime), number(band)) for band, edge in enumerate(edges)]
    return sa.case(*bands, (newest > UNTIMED, number(len(edges))))
