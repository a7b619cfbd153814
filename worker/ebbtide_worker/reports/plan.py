"""What a policy would delete, and when, and what it would keep."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Annotated

from pydantic import ConfigDict, Field, computed_field

from ebbtide_schedules.brake import review as brake
from ebbtide_schedules.brake.decision import Cut
from ebbtide_schedules.brake.in_force import InForce, Origin
from ebbtide_store import Swept
from ebbtide_store.db.database import SCAN_SECONDS
from ebbtide_store.durations import longest
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.reporting import NOT_IN_JSON, OMIT_EMPTY, OMIT_NONE, Duration, Report, Window
from ebbtide_store.sweep import counts, pauses
from ebbtide_store.sweep.model import DEFAULT_TENANT, GOVERNS, OPTIONAL_WINDOWS, WINDOWS_OF
from ebbtide_store.sweep.outcomes import WITH_CONTEXT
from ebbtide_store.times import cutoff
from ebbtide_worker import orphans
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.wording import by_reason, later, named_counts

from . import unusable_tenants
from .lifetime import Lifetime, lifetime_of
from .unlabelled import Unlabelled

HORIZONS = {"now": timedelta(0), "within_7_days": timedelta(days=7), "within_30_days": timedelta(days=30)}
# The edges of the histogram of idle ages. Each tenant's window is one more.
_EDGES = [timedelta(hours=1), *(timedelta(days=days) for days in (1, 7, 30, 90, 180, 365))]


class Expiring(Report):
    """How many units a window has expired by each of `HORIZONS`, if nothing is written meanwhile."""

    window: Window
    now: int = 0
    within_7_days: int = 0
    within_30_days: int = 0

    @property
    def expired(self) -> dict[str, int]:
        return {horizon: getattr(self, horizon) for horizon in HORIZONS}


class Effect(Expiring):
    """What one window does to one tenant's data."""

    total: int = 0
    bytes: int = 0
    """An estimate of the space that the units which go now take."""
    kept: dict[str, int] = Field(default_factory=lambda: {"forever": 0, "recent": 0, **by_reason({})})
    """The units that stay now, by reason."""
    keep_rules: Counter[str] = Field(default_factory=Counter)
    """The units whose reason is `kept`, by the name of the rule."""
    in_force: Annotated[Expiring | None, OMIT_NONE] = None
    """What the policy in force does, when another policy is compared with it."""

    def add(self, group: counts.Group) -> None:
        verdict_now = group.verdicts[0]
        self.total += group.units
        for horizon, verdict in zip(HORIZONS, group.verdicts, strict=False):
            # What goes now has gone by then too, even if its whole thread would have expired meanwhile.
            if "expired" in (verdict, verdict_now) or (verdict == WITH_CONTEXT != verdict_now):
                setattr(self, horizon, getattr(self, horizon) + group.units)
        if verdict_now == "expired":
            self.bytes += group.bytes
        elif group.units:
            self.kept[verdict_now] = self.kept.get(verdict_now, 0) + group.units
        if verdict_now == "kept" and group.keep_rule:
            self.keep_rules[group.keep_rule] += group.units

    @computed_field(exclude_if=lambda value: not value)  # type: ignore[prop-decorator]
    @property
    def difference(self) -> dict[str, int]:
        """How many more units go than under the policy in force."""
        before = self.in_force.expired if self.in_force else {}
        return {horizon: self.expired[horizon] - count for horizon, count in before.items()}

    @property
    def changed(self) -> bool:
        return bool(self.in_force and (self.in_force.window != self.window or any(self.difference.values())))


class Band(Report):
    """The contexts that have been idle for between `start` and `end`."""

    start: Duration = Field(serialization_alias="from")
    end: Window = Field(serialization_alias="to")
    contexts: int
    past_window: bool


class TenantPlan(Lifetime):
    """One tenant's forecast. It also has an `Effect` under the name of each window."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Effect]

    paused: bool
    braked: list[Cut]
    idle: list[Band]
    restorable_until: datetime | None
    """When what goes now would leave the trash, if it would go there."""
    windows_from: Annotated[dict[str, Origin], OMIT_EMPTY]
    """Where each window that the tenant may choose comes from."""

    @property
    def effects(self) -> dict[str, Effect]:
        return self.__pydantic_extra__


class AfterDelay(Report):
    """What goes when the shorter windows of `[windows_from]` apply, beyond what goes now."""

    by: datetime
    """When the last of their delays ends."""
    needs_approval: bool
    """Whether some of these windows also wait for approval."""
    swept: Swept
    swept_by_name: Annotated[dict[str, int], NOT_IN_JSON]


class Plan(Report):
    """What the next sweep would delete, and what would follow within 30 days."""

    now: datetime
    swept: Swept
    swept_by_name: Annotated[dict[str, int], NOT_IN_JSON]
    """The same counts, under the names that each framework has for them."""
    after_delay: Annotated[AfterDelay | None, OMIT_NONE]
    bytes: int
    stopped: dict[str, str]
    """The layouts that are not swept, each with the reason."""
    unlabelled: list[Unlabelled]
    tenants: dict[str, TenantPlan]
    orphans: Annotated[dict[str, Effect], OMIT_EMPTY] = {}
    """By layout, counted in sets: each is what one missing parent left behind."""
    orphans_waiting: Annotated[list[str], OMIT_EMPTY] = []
    """The tables that are mostly orphans. Their layouts' orphans wait for approval."""
    unusable_tenant: Annotated[int, OMIT_EMPTY] = 0
    """The contexts that are kept because their tenant's name is too long, or is not UTF-8."""


def plan(
    bound: BoundPolicy, tenants: Collection[str], now: datetime, compared_to: BoundPolicy | None = None
) -> Plan:
    """What the next run would do to these tenants, brake included. It reads each table once for each window.

    With `compared_to`, the policy in force, it is what `bound` would do once approved, and how they differ.
    """
    database, stopped = bound.database, bound.held_up("sweep")
    bound = bound.as_approved() if compared_to else bound
    in_force = brake.review(database, bound.policy, bound.layouts, tenants, "nothing")
    if compared_to:
        in_force = in_force.as_approved()
    found = _Forecast(bound, in_force, now)
    mostly_orphans = orphans.waiting(database, bound.layouts) if DEFAULT_TENANT in tenants else []
    found.add_orphans(bound, in_force, now, waiting=() if compared_to else {t.layout for t in mostly_orphans})
    if compared_to:
        theirs = brake.review(database, compared_to.policy, compared_to.layouts, tenants, "nothing")
        for tenant, effects in _Forecast(compared_to, theirs, now).effects.items():
            for name, effect in effects.items():
                found.effects[tenant][name].in_force = Expiring(window=effect.window, **effect.expired)
    paused, braked = pauses.in_force(database), defaultdict[str, list[Cut]](list)
    for cut in in_force.braked:
        braked[cut.tenant].append(cut)
    plans = {}
    for tenant in sorted(tenants):
        window = in_force.windows[tenant]["keep_contexts"]
        lifetime = lifetime_of(bound, tenant, window, now)
        plans[tenant] = TenantPlan(
            paused=pauses.stops(paused, tenant),
            braked=braked[tenant],
            idle=_histogram(found.ages[tenant], window),
            **dict(lifetime),
            restorable_until=later(now, lifetime.keep_deleted) if lifetime.keep_deleted else None,
            windows_from=in_force.origins.get(tenant, {}),
        )
        plans[tenant].effects.update(found.effects[tenant])
    freed = sum(each.effects[name].bytes for each in plans.values() for name in WINDOWS_OF["sweep"])
    return Plan(
        now=now,
        swept=found.swept,
        swept_by_name=found.swept_by_name,
        after_delay=found.after_delay(),
        bytes=freed + sum(effect.bytes for effect in found.orphans.values()),
        orphans=found.orphans,
        orphans_waiting=[str(table) for table in mostly_orphans],
        stopped=stopped,
        unlabelled=found.unlabelled,
        unusable_tenant=found.unusable_tenant,
        tenants=plans,
    )


class _Forecast:
    """Every window of one policy set against the data, and added up over its layouts."""

    def __init__(self, bound: BoundPolicy, in_force: InForce, now: datetime) -> None:
        self.effects = {
            tenant: {name: Effect(window=window) for name, window in windows.items()}
            for tenant, windows in in_force.windows.items()
        }
        # Each tenant's contexts, by their band of `_EDGES` and whether they are past the window.
        self.ages = defaultdict[str, Counter[tuple[int, bool]]](Counter)
        self.swept, self.swept_by_name = Swept(), Counter[str]()
        self.unlabelled: list[Unlabelled] = []
        self.unusable_tenant = 0
        self.orphans: dict[str, Effect] = {}
        self._delayed = [each for name in GOVERNS for each in in_force.delayed(name).values()]
        self._later, self._later_by_name = Swept(), Counter[str]()
        times = [now + ahead for ahead in HORIZONS.values()]
        edges = [cutoff(now, edge) for edge in _EDGES]

        def cutoffs(name: str, at: datetime) -> dict[str, datetime]:
            return in_force.cutoffs(name, at, looking_ahead=at > now)

        with bound.database.read(SCAN_SECONDS) as connection:
            for name, kind in GOVERNS.items():
                if name in OPTIONAL_WINDOWS and name not in bound.policy.windows_set:
                    # Windows that are forever are left out, since each would cost more passes over the
                    # tables.
                    continue
                moments = [counts.Moment(at, cutoffs(name, at), cutoffs("keep_contexts", at)) for at in times]
                if in_force.delayed(name):
                    delayed = in_force.cutoffs_after_delay(name, now)
                    moments.append(counts.Moment(now, delayed, cutoffs("keep_contexts", now)))
                for layout in (each for each in bound.layouts if kind in each.units):
                    groups = counts.groups(connection, layout.units[kind], moments, edges, weighed=True)
                    self._add(layout, name, [each for each in groups if each.tenant in self.effects])
                    if kind == "context":
                        self.unusable_tenant += unusable_tenants.count_among(groups)

    def add_orphans(
        self, bound: BoundPolicy, in_force: InForce, now: datetime, waiting: Collection[str]
    ) -> None:
        """Nothing expires in the layouts that are `waiting` for approval."""
        if DEFAULT_TENANT not in in_force.windows:
            return
        times = (now + ahead for ahead in HORIZONS.values())
        moments = [
            counts.Moment(t, in_force.cutoffs("keep_contexts", t, looking_ahead=t > now)) for t in times
        ]
        for layout in (each for each in bound.layouts if "orphan" in each.units):
            bound_unit, own = layout.units["orphan"], in_force.windows[DEFAULT_TENANT]["keep_contexts"]
            window = (
                longest(own, in_force.unlabelled["keep_contexts"])
                if bound_unit.unit.may_be_unlabelled
                else own
            )
            self.orphans[layout.name] = effect = Effect(window=window)
            with bound.database.read(SCAN_SECONDS) as connection:
                groups = counts.groups(connection, bound_unit, moments, weighed=True)
            if layout.name in waiting:
                groups = [replace(group, verdicts=("awaiting_approval",)) for group in groups]
            for group in groups:
                effect.add(group)
            self._add_swept(layout, groups)

    def after_delay(self) -> AfterDelay | None:
        if not self._delayed:
            return None
        return AfterDelay(
            by=max(origin.applies_at for origin in self._delayed if origin.applies_at),
            needs_approval=any(origin.needs_approval for origin in self._delayed),
            swept=self._later,
            swept_by_name=self._later_by_name,
        )

    def _add_swept(self, layout: Layout, groups: list[counts.Group]) -> None:
        swept = sum((group.size for group in groups if group.verdicts[0] == "expired"), Swept())
        self.swept += swept
        self.swept_by_name.update(named_counts(swept, layout.options.kind))

    def _add(self, layout: Layout, window: str, groups: list[counts.Group]) -> None:
        for group in groups:
            self.effects[group.tenant][window].add(group)
        if window in WINDOWS_OF["sweep"]:
            self._add_swept(layout, groups)
            # A verdict beyond those of the horizons is the one after the delay.
            delayed = (group for group in groups if group.verdicts[len(HORIZONS) :] == ("expired",))
            more = sum((group.size for group in delayed if group.verdicts[0] != "expired"), Swept())
            self._later += more
            self._later_by_name.update(named_counts(more, layout.options.kind))
        if window != "keep_contexts":
            return
        for group in groups:
            if group.band is not None:
                past_window = group.verdicts[0] not in ("recent", "forever")
                self.ages[group.tenant][group.band, past_window] += group.units
        if unlabelled := sum(group.units for group in groups if group.unlabelled):
            self.unlabelled.append(Unlabelled.of(layout, unlabelled))


def _histogram(ages: Counter[tuple[int, bool]], window: timedelta | None) -> list[Band]:
    """Contexts by idle age. The band in which the window falls is split there, so that none straddles it."""
    bands = []
    for number, (start, end) in enumerate(zip([timedelta(0), *_EDGES], [*_EDGES, None], strict=True)):
        inside, past = ages[number, False], ages[number, True]
        if window and start < window < (end or timedelta.max):
            bands.append(Band(start=start, end=window, contexts=inside, past_window=False))
            bands.append(Band(start=window, end=end, contexts=past, past_window=True))
        else:
            is_past = window is not None and start >= window
            bands.append(Band(start=start, end=end, contexts=inside + past, past_window=is_past))
    return bands
