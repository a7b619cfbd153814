"""How each tenant stands: its windows, its runs, its backlog, and what needs attention."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

from ebbtide_schedules.brake import approvals
from ebbtide_schedules.brake import review as brake
from ebbtide_schedules.brake.decision import Cut
from ebbtide_schedules.brake.in_force import Origin
from ebbtide_schedules.failures import retrying as failures
from ebbtide_schedules.policy.model import Windows
from ebbtide_schedules.timetable import timetable
from ebbtide_store.holds import records as holds
from ebbtide_store.sweep import listing as candidates
from ebbtide_store.sweep import pauses
from ebbtide_store.sweep.model import WINDOWS_OF
from ebbtide_store.times import EARLIEST, cutoff
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.sweep.result import BRAKED, NO_WINDOW
from ebbtide_worker.wording import as_json, by_reason, fields_as_json, format_windows

from .backlog import Backlog, backlogs
from .lifetime import Lifetime

# A run this far past its time means that no worker is taking it.
_LATE = timedelta(minutes=5)
# The reasons for staying that nobody chose, unlike a hold or a keep rule.
_STUCK = ("undated", "unfinished")
_MOST_NAMED = 10


class Attention(NamedTuple):
    """Something that an operator should deal with. The label is short enough for a table."""

    label: str
    detail: str

    def __str__(self) -> str:
        return f"{self.label}: {self.detail}"

    def as_json(self) -> str:
        return str(self)


@dataclass(frozen=True)
class Runs:
    """A tenant's runs of one job."""

    schedule: str
    last_run: datetime | None = None
    last_success: datetime | None = None
    last_error: str | None = None
    next_run: datetime | None = None


@dataclass(frozen=True)
class BlockedContext:
    layout: str
    context: str
    reason: str


@dataclass
class TenantStatus:
    tenant: str
    has_data: bool
    # The windows that the policy asks for, and those that are applied.
    policy: Windows
    in_force: Windows
    lifetime: Lifetime
    # By the name of the job.
    runs: dict[str, Runs]
    overdue: int
    overdue_seconds: int
    blocked: dict[str, int]
    # How many contexts are "retrying", and how many "quarantined".
    failures: dict[str, int]
    braked: list[Cut]
    approved_ahead: list[Cut]
    holds: int
    paused: bool
    # Where the windows that the tenant may choose come from, by name.
    windows_from: dict[str, Origin]
    attention: list[Attention] = field(default_factory=list)
    # Only when one tenant is asked for.
    some_blocked: list[BlockedContext] | None = None

    def as_json(self) -> dict[str, Any]:
        value = fields_as_json(self, "runs", "lifetime", "some_blocked", "windows_from")
        value |= {"windows_from": as_json(self.windows_from)} if self.windows_from else {}
        value |= {"policy": format_windows(self.policy), "in_force": format_windows(self.in_force)}
        value |= as_json(self.runs) | as_json(self.lifetime)
        return value if self.some_blocked is None else value | {"some_blocked": as_json(self.some_blocked)}


def of_tenants(bound: BoundPolicy, now: datetime, only: str | None, *, scheduled: bool) -> list[TenantStatus]:
    """Every tenant, the most urgent first, or `only` one. No run is due unless `scheduled`."""
    database, policy = bound.database, bound.policy
    timetables = {(row.tenant, row.operation): row for row in timetable.everything(database)}
    with_data = bound.tenants()
    seen = with_data | brake.enrolled(database)
    tenants = [only] if only else sorted({*with_data, *policy.tenants, *(name for name, _ in timetables)})
    in_force = brake.review(database, policy, bound.layouts, tenants, "nothing")
    backlog_of = backlogs(bound, in_force, now)
    failed = {row.tenant: row for row in failures.counts(database)}
    held = Counter(hold.tenant for hold in holds.in_force(database))
    paused = pauses.in_force(database)
    approved = defaultdict[str, list[Cut]](list)
    for cut in approvals.granted(database, only):
        approved[cut.tenant].append(cut)
    found = []
    for tenant in tenants:
        backlog, section = backlog_of.get(tenant) or Backlog(), policy.of(tenant)
        entry = TenantStatus(
            tenant=tenant,
            has_data=tenant in with_data,
            policy=in_force.asked_for(tenant),
            in_force=in_force.windows[tenant],
            lifetime=Lifetime.of(policy, tenant, in_force.windows[tenant]["keep_contexts"], now),
            runs={
                job: _runs(timetables.get((tenant, job)), str(section.cadence(job)), scheduled)
                for job in WINDOWS_OF
            },
            overdue=backlog.overdue,
            overdue_seconds=round(backlog.overdue_seconds),
            blocked=by_reason(backlog.blocked),
            failures={state: getattr(failed.get(tenant), state, 0) for state in ("retrying", "quarantined")},
            braked=backlog.braked,
            approved_ahead=approved[tenant],
            holds=held[tenant],
            paused=pauses.stops(paused, tenant),
            windows_from=in_force.origins.get(tenant, {}),
        )
        if why := in_force.suspended.get(tenant):
            entry.attention.append(Attention("no window", f"all its data is kept, because {why}"))
        entry.attention += _attention(entry, now, paused.get(tenant), section.cadence("sweep").longest_gap())
        # Where a layout is stopped, its tenants cannot be seen.
        if tenant not in seen and (only or tenant in policy.tenants) and not bound.stopped:
            detail = "the store has had no data of this tenant; check the name"
            entry.attention.append(Attention("never seen", detail))
        if only:
            stuck = sum(backlog.blocked[reason] for reason in _STUCK)
            entry.some_blocked = list(islice(_stuck(bound, entry, now), min(stuck, _MOST_NAMED)))
        found.append(entry)
    return sorted(found, key=_urgency, reverse=True)


def _runs(row: Any, schedule: str, scheduled: bool) -> Runs:
    if row is None:
        return Runs(schedule)
    next_run = row.due_at if scheduled else None
    return Runs(schedule, row.last_run_at, row.last_success_at, row.last_error, next_run)


def _attention(entry: TenantStatus, now: datetime, pause: Any, sweep_gap: timedelta) -> Iterator[Attention]:
    for cut in entry.braked:
        yield Attention("braked", f"{cut}; see `ebbtide approve`")
    for name, origin in entry.windows_from.items():
        if origin.note and origin.source == "table":
            yield Attention("out of bounds", f"{name} in {origin.column}: {origin.note}")
    for state, count in entry.failures.items():
        if count:
            yield Attention(f"{count:,} {state}", "see `ebbtide failures list`")
    for job, runs in entry.runs.items():
        # A brake, a missing window and failed contexts are reported as they are now, not as a run saw them.
        if (
            runs.last_error
            and not runs.last_error.startswith((BRAKED, NO_WINDOW))
            and not any(entry.failures.values())
        ):
            yield Attention(f"{job} failed", runs.last_error)
        if runs.next_run and now - runs.next_run > _LATE and not entry.paused:
            yield Attention(f"{job} late", "no worker has taken it")
    if pause:
        why = f", because: {pause.reason}" if pause.reason else ""
        yield Attention("paused", f"by {pause.actor}{why}")
    if entry.overdue_seconds > 2 * sweep_gap.total_seconds():
        yield Attention("long overdue", "the oldest context expired more than two sweeps ago")
    for reason in _STUCK:
        if count := entry.blocked[reason]:
            detail = "past the window, and no sweep can delete them; see `ebbtide explain`"
            yield Attention(f"{count:,} {reason}", detail)


def _stuck(bound: BoundPolicy, entry: TenantStatus, now: datetime) -> Iterator[BlockedContext]:
    """The blocked contexts by name, which is what `explain` needs."""
    window = entry.in_force["keep_contexts"]
    limits = candidates.Limits("expiry", now, cutoff(now, window) if window else EARLIEST)
    for layout in (each for each in bound.layouts if "context" in each.units):
        for page in candidates.pages(bound.database, layout.units["context"], entry.tenant, limits):
            stuck = (unit for unit in page.units if unit.verdict in _STUCK)
            yield from (BlockedContext(layout.name, unit.name, unit.verdict) for unit in stuck)


def _urgency(entry: TenantStatus) -> tuple[int, ...]:
    failed = entry.failures["quarantined"], entry.failures["retrying"]
    # A tenant with no data is in no danger, and a policy can name hundreds.
    attention = bool(entry.attention), entry.has_data, len(entry.attention)
    return bool(entry.braked), *failed, *attention, entry.overdue
