"""How each tenant stands. `ebbtide status` prints this, and the gauges export it."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import func, select

from ebbtide_schedules.interface import brake
from ebbtide_store._native.tables import tasks
from ebbtide_store.engine import BLOCKED_REASONS, SCAN_SECONDS, counts

from .._runs.bound_policy import BoundPolicy


@dataclass(slots=True)
class Backlog:
    overdue: int = 0
    overdue_seconds: float = 0
    blocked: Counter[str] = field(default_factory=Counter)
    braked: list[brake.Cut] = field(default_factory=list)
    tasks: int = 0


def backlogs(bound: BoundPolicy, tenants: Collection[str], now: datetime) -> dict[str, Backlog]:
    """Only tenants with something to show have an entry."""
    database, found = bound.database, defaultdict[str, Backlog](Backlog)
    in_force = brake.review(database, bound.policy, bound.layouts, tenants, "nothing")
    for cut in in_force.braked:
        found[cut.tenant].braked.append(cut)
    limits = in_force.cutoffs("keep_contexts", now)
    with database.read(SCAN_SECONDS) as connection:
        for rules in filter(None, (layout.rules.get("context") for layout in bound.layouts)):
            for tally in counts.tally(connection, rules, limits, now):
                if tally.verdict in BLOCKED_REASONS:
                    found[tally.tenant].blocked[tally.verdict] += tally.units
                elif tally.verdict == "expired":
                    backlog, late = found[tally.tenant], limits[tally.tenant] - tally.idlest
                    backlog.overdue += tally.units
                    backlog.overdue_seconds = max(backlog.overdue_seconds, late.total_seconds())
        if database.installed:
            for tenant, count in connection.execute(
                select(tasks.c.tenant, func.count()).group_by(tasks.c.tenant)
            ):
                found[tenant].tasks = count
    return dict(found)
