"""Counts over many tenants at once, for gauges, plans and the brake. Nothing here writes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, func, literal, select

from ebbtide_store.db.values import UNTIMED, Expr
from ebbtide_store.layouts.langgraph import history_counts
from ebbtide_store.times import EARLIEST, UtcDateTime

from .listing import Limits
from .model import DEFAULT_TENANT, UNLABELLED, BoundUnit, Part
from .outcomes import COUNTS, Swept
from .summaries import among, anchor_keys, has_key, roles_of, summarize
from .verdict import tenant_of, verdict


@dataclass(frozen=True)
class Tally:
    """A tenant's units that share a verdict."""

    tenant: str
    verdict: str
    # The name of a keep rule that matches them, if one does.
    keep_rule: str | None
    # Whether they are under the default tenant only because their own cannot be read.
    unlabelled: bool
    units: int
    idlest: datetime
    size: Swept


def tally(
    connection: Connection,
    bound_unit: BoundUnit,
    cutoffs: Mapping[str, datetime],
    holds_at: datetime,
    *,
    counted: bool = False,
    limit: int | None = None,
) -> list[Tally]:
    """Judges every unit that has a row from before its tenant's cutoff, or `limit` of them.

    Unlabelled units must also pass the cutoff under the key `UNLABELLED`. With none, they are kept.
    """
    of_tenants = {tenant: cutoff for tenant, cutoff in cutoffs.items() if tenant != UNLABELLED}
    if not of_tenants:
        return []
    if bound_unit.unit.kind == "history":
        return _tally_checkpoints(connection, bound_unit, cutoffs, holds_at)
    windows = bound_unit.dialect.values.cutoffs(of_tenants)

    def old_keys(part: Part) -> sa.Select[Any]:
        assert part.time is not None
        theirs = tenant_of(bound_unit, roles_of(bound_unit, part)) == windows.c.tenant
        return anchor_keys(part).join(windows, sa.and_(theirs, part.time < windows.c.cutoff))

    pooled = sa.union_all(*map(old_keys, bound_unit.unit.anchors)).subquery()
    keys = select(pooled).distinct().limit(limit).cte("ebbtide_keys")
    summary = summarize(bound_unit, among(keys), counted=counted)
    judged = (
        select(
            windows.c.tenant,
            verdict(summary, "expiry", windows.c.cutoff).label("verdict"),
            summary.keep_rule.label("keep_rule"),
            summary.unlabelled.label("unlabelled"),
            summary.last_write.label("newest"),
            *(summary.count(name).label(name) for name in COUNTS),
        )
        .join_from(summary.table, windows, summary.tenant == windows.c.tenant)
        .subquery()
    )
    idlest = sa.type_coerce(func.min(judged.c.newest), UtcDateTime)
    groups = list(judged.c["tenant", "verdict", "keep_rule", "unlabelled"])
    query = select(*groups, func.count(), idlest, *(func.sum(judged.c[name]) for name in COUNTS))
    limits = Limits("expiry", holds_at, unlabelled_cutoff=cutoffs.get(UNLABELLED, EARLIEST))
    names = dict(enumerate(bound_unit.unit.keep_rules))
    return [
        Tally(tenant, found, names.get(rule), bool(unlabelled), units, oldest, Swept(*map(int, size)))
        for tenant, found, rule, unlabelled, units, oldest, *size in connection.execute(
            query.group_by(*groups), limits.values
        )
    ]


def _tally_checkpoints(
    connection: Connection, bound_unit: BoundUnit, cutoffs: Mapping[str, datetime], holds_at: datetime
) -> list[Tally]:
    """History is counted in checkpoints, since a shorter window takes more of the same threads."""
    amounts = history_counts.amounts(connection, bound_unit, [history_counts.Moment(holds_at, cutoffs)])
    return [
        Tally(tenant, found, None, unlabelled, its.checkpoints, its.oldest, Swept(messages=its.checkpoints))
        for (tenant, unlabelled, (found,)), its in amounts.items()
        if found != "forever"
    ]


def ages(
    connection: Connection, bound_unit: BoundUnit, edges: Sequence[datetime]
) -> Iterable[tuple[str, int, int]]:
    """Counts every unit, as (tenant, band, units). Band n was last written at or after `edges[n]`.

    The edges go newest first. The band after them is older than every edge, and the last has no usable time.
    """
    if bound_unit.unit.kind == "history":
        assert not edges, "checkpoints are not counted by age"
        return [
            (tenant, 0, count) for tenant, count in history_counts.by_tenant(connection, bound_unit).items()
        ]
    summary = summarize(bound_unit, lambda _: sa.true())
    newest = summary["newest"]
    bands = [(newest >= literal(edge, UtcDateTime), number) for number, edge in enumerate(edges)]
    band = sa.case(*bands, (newest > UNTIMED, len(edges)), else_=len(edges) + 1)
    banded = select(summary.tenant.label("tenant"), band.label("band")).select_from(summary.table).subquery()
    return connection.execute(select(*banded.c, func.count()).group_by(*banded.c)).all()  # type: ignore[return-value]


def unlabelled(connection: Connection, bound_unit: BoundUnit) -> int:
    """How many units, of any age, should name a tenant and do not."""
    unit = bound_unit.unit
    if not unit.may_be_unlabelled:
        return 0
    # Only these tables say whose a unit is, so the others need not be read.
    parts = tuple(part for part in unit.parts if part.anchor or part.attributes)
    summary = summarize(replace(bound_unit, unit=replace(unit, parts=parts)), has_key)
    query = select(func.count()).select_from(summary.table).where(summary.unlabelled)
    return connection.execute(query).scalar_one()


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
