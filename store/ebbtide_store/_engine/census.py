"""Counts over many tenants at once: for gauges, plans and the brake. Nothing here writes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, func, literal, select

from .._time import UtcDateTime
from .listing import among, anchor_keys
from .model import DEFAULT_TENANT, Expr, Part
from .report import COUNTS, Swept
from .rules import Rules
from .sql import UNTIMED


@dataclass(frozen=True)
class Tally:
    """A tenant's units that share a verdict."""

    tenant: str
    verdict: str
    units: int
    idlest: datetime
    size: Swept


def tally(
    connection: Connection,
    rules: Rules,
    cutoffs: Mapping[str, datetime],
    holds_at: datetime,
    *,
    counted: bool = False,
    limit: int | None = None,
) -> list[Tally]:
    """Judges every unit that has a row from before its tenant's cutoff, or `limit` of them."""
    if not cutoffs:
        return []
    windows = rules.sql.cutoffs(cutoffs)

    def old_keys(part: Part) -> sa.Select[Any]:
        assert part.time is not None
        theirs = rules.tenant(rules.roles(part)) == windows.c.tenant
        return anchor_keys(rules, part).join(windows, sa.and_(theirs, part.time < windows.c.cutoff))

    pooled = sa.union_all(*map(old_keys, rules.unit.anchors)).subquery()
    summary = rules.summary(
        among(select(pooled).distinct().limit(limit).cte("ebbtide_keys")), counted=counted
    )
    judged = (
        select(
            windows.c.tenant,
            summary.verdict(windows.c.cutoff, literal(holds_at, UtcDateTime)).label("verdict"),
            summary.last_write.label("newest"),
            *(summary.count(name).label(name) for name in COUNTS),
        )
        .join_from(summary.table, windows, summary.tenant == windows.c.tenant)
        .subquery()
    )
    idlest = sa.type_coerce(func.min(judged.c.newest), UtcDateTime)
    groups = judged.c.tenant, judged.c.verdict
    query = select(*groups, func.count(), idlest, *(func.sum(judged.c[name]) for name in COUNTS))
    rows = connection.execute(query.group_by(*groups))
    return [Tally(*row[:4], size=Swept(*map(int, row[4:]))) for row in rows]  # type: ignore[misc]


def ages(connection: Connection, rules: Rules, edges: Sequence[datetime]) -> Iterable[tuple[str, int, int]]:
    """Every unit, as (tenant, band, units). Band n is last written at or after `edges[n]`, newest first.

    The band after those is older than every edge, and the last has no usable time.
    """
    summary = rules.summary(lambda _: sa.true())
    newest = summary.table.c.newest
    bands = [(newest >= literal(edge, UtcDateTime), number) for number, edge in enumerate(edges)]
    band = sa.case(*bands, (newest > UNTIMED, len(edges)), else_=len(edges) + 1)
    banded = select(summary.tenant.label("tenant"), band.label("band")).select_from(summary.table).subquery()
    return connection.execute(select(*banded.c, func.count()).group_by(*banded.c)).all()  # type: ignore[return-value]


def tenants(connection: Connection, rules: Rules) -> Iterator[str]:
    """The tenants that have a unit. Where the tables record none, always the default."""
    if not rules.unit.records(rules.unit.tenant_role):
        yield DEFAULT_TENANT
        return
    for part in rules.unit.anchors:
        roles = rules.roles(part)
        if rules.unit.key[0] == "tenant" and isinstance(part.key[0].type, sa.String):
            source = _hop(part.key[0])
            query = select(rules.tenant({"tenant": source})).where(source.is_not(None))
        else:
            query = anchor_keys(rules, part).with_only_columns(rules.tenant(roles)).distinct()
        yield from connection.scalars(query)


def _hop(column: Expr) -> Expr:
    """The distinct values of an index's first column, at one descent each instead of a scan."""
    values = select(func.min(column).label("value")).cte("ebbtide_values", recursive=True)
    following = select(func.min(column)).where(column > values.c.value).scalar_subquery()
    return values.union_all(select(following).where(values.c.value.is_not(None))).c.value
