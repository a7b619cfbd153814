"""How each tenant stands. `ebbtide status` prints this, and the gauges export it."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import func, select

from ebbtide_schedules import _brake
from ebbtide_store._database import SCAN_SECONDS
from ebbtide_store._engine import census
from ebbtide_store._native.tables import tasks

from ._ready import Ready, cutoffs

BLOCKED_REASONS = ("unfinished", "undated", "held")


@dataclass(slots=True)
class Backlog:
    overdue: int = 0
    overdue_seconds: float = 0
    blocked: Counter[str] = field(default_factory=Counter)
    braked: list[_brake.Cut] = field(default_factory=list)
    tasks: int = 0


def backlogs(ready: Ready, tenants: Collection[str], now: datetime) -> dict[str, Backlog]:
    """Only tenants with something to show have an entry."""
    database, found = ready.database, defaultdict[str, Backlog](Backlog)
    in_force = _brake.review(database, ready.policy, ready.layouts, tenants, "nothing")
    for cut in in_force.braked:
        found[cut.tenant].braked.append(cut)
    limits = cutoffs(in_force.windows, "keep_contexts", now)
    with database.read(SCAN_SECONDS) as connection:
        for rules in filter(None, (layout.rules.get("context") for layout in ready.layouts)):
            for tally in census.tally(connection, rules, limits, now):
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
