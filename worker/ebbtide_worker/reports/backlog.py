"""What is past its window and still there. `ebbtide status` prints this, and the gauges export it."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from ebbtide_schedules.brake.decision import Cut
from ebbtide_schedules.brake.in_force import InForce
from ebbtide_store.db.database import SCAN_SECONDS
from ebbtide_store.sweep import counts
from ebbtide_store.sweep.model import UNLABELLED
from ebbtide_store.sweep.outcomes import BLOCKED_REASONS
from ebbtide_worker.bound_policy import BoundPolicy


@dataclass(slots=True)
class Backlog:
    # Contexts that the next sweep will delete, and how long ago the first of them expired.
    overdue: int = 0
    overdue_seconds: float = 0
    # Contexts that it will redact. These count for `overdue_seconds` too.
    to_redact: int = 0
    # Contexts that it will keep, by reason.
    blocked: Counter[str] = field(default_factory=Counter)
    braked: list[Cut] = field(default_factory=list)

    def note_lateness(self, group: counts.Group, cutoffs: Mapping[str, datetime]) -> None:
        # An unlabelled context expired only when the later of its two windows had passed.
        limits = [group.tenant, UNLABELLED] if group.unlabelled else [group.tenant]
        late = min(cutoffs[each] for each in limits) - group.idlest
        self.overdue_seconds = max(self.overdue_seconds, late.total_seconds())


def backlogs(bound: BoundPolicy, in_force: InForce, now: datetime) -> dict[str, Backlog]:
    """The backlog of each tenant that has one, in one query for each layout, and another for its text."""
    found = defaultdict[str, Backlog](Backlog)
    for cut in in_force.braked:
        found[cut.tenant].braked.append(cut)
    cutoffs = in_force.cutoffs("keep_contexts", now)
    with bound.database.read(SCAN_SECONDS) as connection:
        for bound_unit in filter(None, (layout.units.get("context") for layout in bound.layouts)):
            for group in counts.groups(connection, bound_unit, [counts.Moment(now, cutoffs)], only_old=True):
                (verdict,) = group.verdicts
                if verdict in BLOCKED_REASONS:
                    found[group.tenant].blocked[verdict] += group.units
                elif verdict == "expired":
                    found[group.tenant].overdue += group.units
                    found[group.tenant].note_lateness(group, cutoffs)
        moment = counts.Moment(now, in_force.cutoffs("redact_after", now), cutoffs)
        for bound_unit in filter(None, (layout.units.get("redaction") for layout in bound.layouts)):
            for group in counts.groups(connection, bound_unit, [moment], only_old=True):
                if group.verdicts == ("expired",):
                    found[group.tenant].to_redact += group.units
                    found[group.tenant].note_lateness(group, moment.cutoffs)
    return dict(found)
