"""What a policy would delete, and when, and what it would keep."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from ebbtide_schedules.brake import review as brake
from ebbtide_schedules.brake.decision import Cut
from ebbtide_schedules.brake.in_force import Origin
from ebbtide_store import Swept
from ebbtide_store.db.database import SCAN_SECONDS
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.sweep import forecast, pauses
from ebbtide_store.sweep.model import GOVERNS, OPTIONAL_WINDOWS, WINDOWS_OF
from ebbtide_store.times import cutoff, format_duration
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.wording import as_json, by_reason, fields_as_json, later, named_counts

from .lifetime import Lifetime
from .unlabelled import Unlabelled

HORIZONS = {"now": timedelta(0), "within_7_days": timedelta(days=7), "within_30_days": timedelta(days=30)}
# The edges of the histogram of idle ages. Each tenant's window is one more.
_EDGES = [timedelta(hours=1), *(timedelta(days=days) for days in (1, 7, 30, 90, 180, 365))]


@dataclass
class Effect:
    """What one window does to one tenant's data."""

    window: timedelta | None
    total: int = 0
    # How many have expired by each of `HORIZONS`, if nothing is written meanwhile.
    expired: Counter[str] = field(default_factory=Counter)
    # An estimate of the space that those which go now take.
    bytes: int = 0
    # Those that stay now, by reason; and those whose reason is "kept", by the name of the rule.
    kept: Counter[str] = field(default_factory=Counter)
    keep_rules: Counter[str] = field(default_factory=Counter)
    # What the policy in force does, when another is being compared with it.
    in_force: "Effect | None" = None

    def add(self, group: forecast.Group) -> None:
        self.total += group.units
        for horizon, verdict in zip(HORIZONS, group.verdicts, strict=True):
            # What goes now has gone by then too, even if its whole thread would have expired meanwhile.
            self.expired[horizon] += group.units if "expired" in (verdict, group.verdicts[0]) else 0
        if group.verdicts[0] == "expired":
            self.bytes += group.bytes
        else:
            self.kept[group.verdicts[0]] += group.units
        if group.verdicts[0] == "kept" and group.keep_rule:
            self.keep_rules[group.keep_rule] += group.units

    @property
    def difference(self) -> dict[str, int]:
        before = self.in_force or self
        return {horizon: self.expired[horizon] - before.expired[horizon] for horizon in HORIZONS}

    @property
    def changed(self) -> bool:
        return bool(self.in_force and (self.in_force.window != self.window or any(self.difference.values())))

    @property
    def kept_in_order(self) -> dict[str, int]:
        usual = {"forever": self.kept["forever"], "recent": self.kept["recent"], **by_reason(self.kept)}
        # Checkpoints have reasons of their own.
        return usual | dict(+self.kept)

    def as_json(self) -> dict[str, Any]:
        def figures(effect: Effect) -> dict[str, Any]:
            return {
                "window": format_duration(effect.window),
                **{each: effect.expired[each] for each in HORIZONS},
            }

        value = figures(self) | fields_as_json(self, "window", "expired", "in_force")
        compared = (
            {"in_force": figures(self.in_force), "difference": self.difference} if self.in_force else {}
        )
        return value | {"kept": self.kept_in_order} | compared


@dataclass(frozen=True)
class Band:
    """The contexts that have been idle for between `start` and `end`."""

    start: timedelta
    end: timedelta | None
    contexts: int
    past_window: bool

    def as_json(self) -> dict[str, Any]:
        return {
            "from": format_duration(self.start),
            "to": format_duration(self.end),
            **fields_as_json(self, "start", "end"),
        }


@dataclass(frozen=True)
class TenantPlan:
    paused: bool
    braked: list[Cut]
    # By the name of the window.
    effects: dict[str, Effect]
    idle: list[Band]
    lifetime: Lifetime
    # When what goes now would leave the trash. None if it would not go there.
    restorable_until: datetime | None
    # Where the windows that the tenant may choose come from, by name.
    windows_from: dict[str, Origin]

    def as_json(self) -> dict[str, Any]:
        return {
            **fields_as_json(self, "effects", "lifetime", "windows_from"),
            **({"windows_from": as_json(self.windows_from)} if self.windows_from else {}),
            **as_json(self.effects),
            **as_json(self.lifetime),
        }


@dataclass(frozen=True)
class Plan:
    now: datetime
    # What a sweep would delete now: under the released names, and as each framework calls them.
    swept: Swept
    swept_by_name: dict[str, int]
    bytes: int
    # The layouts that are not swept, each with the reason.
    stopped: dict[str, str]
    unlabelled: list[Unlabelled]
    tenants: dict[str, TenantPlan]

    def as_json(self) -> dict[str, Any]:
        return fields_as_json(self, "swept_by_name")


def plan(
    bound: BoundPolicy, tenants: Collection[str], now: datetime, compared_to: BoundPolicy | None = None
) -> Plan:
    """What the next run would do to these tenants, brake included. It reads each table once for each window.

    With `compared_to`, the policy in force, it is what `bound` would do once approved, and how they differ.
    """
    database, stopped = bound.database, {name: str(error) for name, error in bound.stopped.items()}
    bound = bound.as_approved() if compared_to else bound
    in_force = brake.review(database, bound.policy, bound.layouts, tenants, "nothing")
    if compared_to:
        in_force = in_force.as_approved()
    found = _Forecast(bound, in_force, now)
    if compared_to:
        theirs = brake.review(database, compared_to.policy, compared_to.layouts, tenants, "nothing")
        for tenant, effects in _Forecast(compared_to, theirs, now).effects.items():
            for name, effect in effects.items():
                found.effects[tenant][name].in_force = effect
    paused, braked = pauses.in_force(database), defaultdict[str, list[Cut]](list)
    for cut in in_force.braked:
        braked[cut.tenant].append(cut)
    plans = {}
    for tenant in sorted(tenants):
        window = in_force.windows[tenant]["keep_contexts"]
        lifetime = Lifetime.of(bound.policy, tenant, window, now)
        plans[tenant] = TenantPlan(
            paused=pauses.stops(paused, tenant),
            braked=braked[tenant],
            effects=found.effects[tenant],
            idle=_histogram(found.ages[tenant], window),
            lifetime=lifetime,
            restorable_until=later(now, lifetime.keep_deleted) if lifetime.keep_deleted else None,
            windows_from=in_force.origins.get(tenant, {}),
        )
    freed = sum(each.effects[name].bytes for each in plans.values() for name in WINDOWS_OF["sweep"])
    return Plan(now, found.swept, dict(found.swept_by_name), freed, stopped, found.unlabelled, plans)


class _Forecast:
    """Every window of one policy set against the data, and added up over its layouts."""

    def __init__(self, bound: BoundPolicy, in_force: brake.InForce, now: datetime) -> None:
        self.effects = {
            tenant: {name: Effect(window) for name, window in windows.items()}
            for tenant, windows in in_force.windows.items()
        }
        # Each tenant's contexts, by their band of `_EDGES` and whether they are past the window.
        self.ages = defaultdict[str, Counter[tuple[int, bool]]](Counter)
        self.swept, self.swept_by_name = Swept(), Counter[str]()
        self.unlabelled: list[Unlabelled] = []
        times = [now + ahead for ahead in HORIZONS.values()]
        edges = [cutoff(now, edge) for edge in _EDGES]

        def cutoffs(name: str, at: datetime) -> dict[str, datetime]:
            return in_force.cutoffs(name, at, looking_ahead=at > now)

        with bound.database.read(SCAN_SECONDS) as connection:
            for name, kind in GOVERNS.items():
                if name in OPTIONAL_WINDOWS and name not in bound.policy.windows_set:
                    # Each would cost more passes over the tables, for a window that takes nothing.
                    continue
                moments = [
                    forecast.Moment(at, cutoffs(name, at), cutoffs("keep_contexts", at)) for at in times
                ]
                for layout in (each for each in bound.layouts if kind in each.units):
                    groups = forecast.groups(connection, layout.units[kind], moments, edges)
                    self._add(layout, name, [each for each in groups if each.tenant in self.effects])

    def _add(self, layout: Layout, window: str, groups: list[forecast.Group]) -> None:
        for group in groups:
            self.effects[group.tenant][window].add(group)
        if window in WINDOWS_OF["sweep"]:
            swept = sum((group.size for group in groups if group.verdicts[0] == "expired"), Swept())
            self.swept += swept
            self.swept_by_name.update(named_counts(swept, layout.options.kind))
        if window != "keep_contexts":
            return
        for group in groups:
            if group.band is not None:
                past_window = group.verdicts[0] not in ("recent", "forever")
                self.ages[group.tenant][group.band, past_window] += group.units
        if unlabelled := sum(group.units for group in groups if group.unlabelled):
            self.unlabelled.append(Unlabelled.of(layout, unlabelled))


def _histogram(ages: Counter[tuple[int, bool]], window: timedelta | None) -> list[Band]:
    """The band in which the window falls is split there, so that none straddles it."""
    bands = []
    for number, (start, end) in enumerate(zip([timedelta(0), *_EDGES], [*_EDGES, None], strict=True)):
        inside, past = ages[number, False], ages[number, True]
        if window and start < window < (end or timedelta.max):
            bands += [Band(start, window, inside, False), Band(window, end, past, True)]
        else:
            bands.append(Band(start, end, inside + past, window is not None and start >= window))
    return bands
