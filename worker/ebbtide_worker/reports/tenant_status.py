"""The state of each tenant: its windows, its runs, its backlog, and what needs attention."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import Annotated, Any

from pydantic import PlainSerializer, computed_field

from ebbtide_schedules import failures, timetable
from ebbtide_schedules.brake import approvals
from ebbtide_schedules.brake import review as brake
from ebbtide_schedules.brake.decision import Cut
from ebbtide_schedules.brake.in_force import Origin
from ebbtide_schedules.brake.records import enrolled
from ebbtide_schedules.policy.model import Windows
from ebbtide_store.findings import Finding, Level
from ebbtide_store.holds import records as holds
from ebbtide_store.reporting import NOT_IN_JSON, OMIT_EMPTY, OMIT_NONE, Report
from ebbtide_store.sweep import listing as candidates
from ebbtide_store.sweep import pauses
from ebbtide_store.times import EARLIEST, cutoff
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.wording import by_reason, command, format_windows

from .backlog import Backlog, backlogs
from .lifetime import Lifetime, lifetime_of

# A run this far past its time means that no worker is taking it.
_LATE = timedelta(minutes=5)
# The reasons for staying that nobody chose, unlike a hold or a keep rule.
_STUCK = ("undated", "unfinished")
_MOST_NAMED = 10


_Windows = Annotated[Windows, PlainSerializer(format_windows, dict[str, str])]


class Runs(Report):
    """A tenant's runs of one job."""

    schedule: str
    last_run: datetime | None = None
    last_success: datetime | None = None
    last_error: str | None = None
    last_run_failed: Annotated[bool, NOT_IN_JSON] = False
    next_run: datetime | None = None


class BlockedContext(Report):
    layout: str
    context: str
    reason: str


class TenantStatus(Lifetime):
    """One tenant's windows, runs and backlog."""

    tenant: str
    has_data: bool
    policy: _Windows
    """The windows that the policy asks for."""
    in_force: _Windows
    """The windows that sweeps apply."""
    sweep: Runs
    janitor: Runs
    overdue: int
    to_redact: Annotated[int, OMIT_EMPTY] = 0
    """Contexts that are past `redact_after`, and still have text."""
    overdue_seconds: int
    blocked: dict[str, int]
    failures: dict[str, int]
    """How many contexts are `retrying`, and how many `quarantined`."""
    braked: list[Cut]
    approved_ahead: list[Cut]
    holds: int
    paused: bool
    windows_from: Annotated[dict[str, Origin], OMIT_EMPTY]
    """Where each window that the tenant may choose comes from."""
    findings: list[Finding] = []
    """What needs attention. Each `check` is a label, short enough for a table."""
    some_blocked: Annotated[list[BlockedContext] | None, OMIT_NONE] = None
    """Contexts that no sweep can delete. Listed only when one tenant is asked for."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def attention(self) -> list[str]:
        """The findings as sentences."""
        return [f"{finding.check}: {finding}" for finding in self.findings]

    @property
    def runs(self) -> dict[str, Runs]:
        return {"sweep": self.sweep, "janitor": self.janitor}

    def report(self, level: Level, code: str, label: str, message: str) -> None:
        self.findings.append(
            Finding(level=level, code=code, check=label, message=message, tenant=self.tenant)
        )


def of_tenants(
    bound: BoundPolicy, now: datetime, only: str | None, *, scheduled: bool, jobs: Collection[str]
) -> list[TenantStatus]:
    """Every tenant, the most urgent first, or `only` one. No run is due unless `scheduled`.

    Only the runs of `jobs` can need attention, as the other jobs have nothing to delete in these layouts.
    """
    database, policy = bound.database, bound.policy
    timetables = {(row.tenant, row.operation): row for row in timetable.everything(database)}
    with_data = bound.tenants()
    seen = with_data | enrolled(database)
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
            **dict(lifetime_of(bound, tenant, in_force.windows[tenant]["keep_contexts"], now)),
            sweep=_runs(timetables.get((tenant, "sweep")), str(section.cadence("sweep")), scheduled),
            janitor=_runs(timetables.get((tenant, "janitor")), str(section.cadence("janitor")), scheduled),
            overdue=backlog.overdue,
            to_redact=backlog.to_redact,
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
            entry.report("problem", "window_unusable", "no window", f"all its data is kept, because {why}")
        _add_findings(entry, jobs, now, paused.get(tenant), section.cadence("sweep").longest_gap())
        # Where a layout is stopped, its tenants cannot be seen.
        if tenant not in seen and (only or tenant in policy.tenants) and not bound.stopped:
            detail = "the store has had no data of this tenant; check the name"
            entry.report("warning", "tenant_never_seen", "never seen", detail)
        if only:
            stuck = sum(backlog.blocked[reason] for reason in _STUCK)
            entry.some_blocked = list(islice(_stuck(bound, entry, now), min(stuck, _MOST_NAMED)))
        found.append(entry)
    return sorted(found, key=_urgency, reverse=True)


def _runs(row: Any, schedule: str, scheduled: bool) -> Runs:
    if row is None:
        return Runs(schedule=schedule)
    next_run = row.due_at if scheduled else None
    return Runs(
        schedule=schedule,
        last_run=row.last_run_at,
        last_success=row.last_success_at,
        last_error=row.last_error,
        last_run_failed=bool(row.last_run_failed),
        next_run=next_run,
    )


def _add_findings(
    entry: TenantStatus, jobs: Collection[str], now: datetime, pause: Any, sweep_gap: timedelta
) -> None:
    for cut in entry.braked:
        entry.report("problem", "braked", "braked", f"{cut}; see `{command('approve', tenant=entry.tenant)}`")
    for name, origin in entry.windows_from.items():
        if origin.note and origin.source == "table":
            entry.report(
                "warning",
                "window_out_of_bounds",
                "out of bounds",
                f"{name} in {origin.column}: {origin.note}",
            )
    for state, count in entry.failures.items():
        if count:
            entry.report(
                "problem",
                state,
                f"{count:,} {state}",
                f"see `{command('failures list', tenant=entry.tenant)}`",
            )
    for job in jobs:
        runs = entry.runs[job]
        # A brake, a missing window and failed contexts are reported as they are now, not as a run saw them.
        if runs.last_error and runs.last_run_failed and not any(entry.failures.values()):
            entry.report("problem", "run_failed", f"{job} failed", runs.last_error)
        if runs.next_run and now - runs.next_run > _LATE and not entry.paused:
            entry.report("problem", "run_late", f"{job} late", "no worker has taken it")
    if pause:
        why = f", because: {pause.reason}" if pause.reason else ""
        entry.report("warning", "paused", "paused", f"by {pause.actor}{why}")
    if entry.overdue_seconds > 2 * sweep_gap.total_seconds():
        entry.report(
            "warning", "long_overdue", "long overdue", "the oldest context expired more than two sweeps ago"
        )
    for reason in _STUCK:
        if count := entry.blocked[reason]:
            listing = command("status", tenant=entry.tenant)
            detail = f"past the window, and no sweep can delete them; `{listing}` names them"
            entry.report("warning", reason, f"{count:,} {reason}", detail)


def _stuck(bound: BoundPolicy, entry: TenantStatus, now: datetime) -> Iterator[BlockedContext]:
    """The blocked contexts by name, which is what `explain` needs."""
    window = entry.in_force["keep_contexts"]
    limits = candidates.Limits("expiry", now, cutoff(now, window) if window else EARLIEST)
    for layout in (each for each in bound.layouts if "context" in each.units):
        for page in candidates.pages(bound.database, layout.units["context"], entry.tenant, limits):
            stuck = (unit for unit in page.units if unit.verdict in _STUCK)
            yield from (
                BlockedContext(layout=layout.name, context=unit.name, reason=unit.verdict) for unit in stuck
            )


def _urgency(entry: TenantStatus) -> tuple[int, ...]:
    failed = entry.failures["quarantined"], entry.failures["retrying"]
    # A tenant with no data is in no danger, and a policy can name hundreds.
    attention = bool(entry.findings), entry.has_data, len(entry.findings)
    return bool(entry.braked), *failed, *attention, entry.overdue
