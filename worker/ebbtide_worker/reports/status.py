"""The state of the whole deployment, and of each tenant in it."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

from ebbtide_store import ReadOnlyStore
from ebbtide_store.findings import Finding
from ebbtide_store.layouts import discovery
from ebbtide_store.reporting import NOT_IN_JSON, Duration, Report
from ebbtide_store.sweep import pauses
from ebbtide_store.sweep.model import GOVERNS, OPTIONAL_WINDOWS, WINDOWS_OF
from ebbtide_store.sweep.pacing import Pacing
from ebbtide_worker import closing
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.holds import reach
from ebbtide_worker.outbox.queue import EVENTS, FILES, Backlog
from ebbtide_worker.trash import entries as trash
from ebbtide_worker.workspace import Workspace

from . import notices, obstacles, tenant_status, unlabelled, unusable_tenants
from .tenant_status import TenantStatus
from .unlabelled import Unlabelled


class Pause(Report):
    tenant: str | None
    """Null is every tenant."""
    since: datetime
    actor: str
    reason: str | None


class PacingStatus(Report):
    contexts_per_second: float | None
    max_replica_lag: Duration | None
    waiting: str | None
    """Why deleting waits now, if it does."""


class Status(Report):
    """Whether retention is working, for the deployment and for each tenant."""

    now: datetime
    database: str
    layouts: list[str]
    stopped: dict[str, str]
    """The layouts that are not swept, each with the reason."""
    not_named: list[str]
    """The kinds of layout that the database has and the policy leaves out."""
    published: bool
    """Whether a worker has ever run here."""
    policy_error: str | None
    """What is wrong with a worker's policy file."""
    pauses: list[Pause]
    pacing: PacingStatus
    unlabelled: list[Unlabelled]
    trash: trash.Totals
    events: Backlog
    files: Backlog
    """The files whose rows have gone for good, and that are still to be deleted."""
    notices: list[Finding]
    """What needs attention and concerns no one tenant, problems first."""
    tenants: list[TenantStatus]
    """The most urgent first."""
    # The windows that mean something for these layouts. People are shown only these, and JSON has all.
    windows: Annotated[list[str], NOT_IN_JSON]

    @property
    def jobs(self) -> list[str]:
        return _jobs_of(self.windows)


def status(workspace: Workspace, only: str | None = None) -> Status:
    """The status under the workers' policy. With `only`, the tenants and the trash are that tenant's."""
    bound = workspace.bind_workers_policy()
    database, policy, now = bound.database, bound.policy, bound.database.now()
    published, pacing, windows = bool(workspace.workers.last_valid()), _pacing(bound), _windows_in_use(bound)
    not_named = [options.kind for options in discovery.unnamed(database, policy.layouts.values())]
    found = [
        *obstacles.every(workspace, bound),
        *_warnings(not_named, pacing),
        *reach.covering_nothing(bound),
        *unusable_tenants.findings(bound),
        *closing.findings(bound),
        *notices.every(database, policy),
    ]
    return Status(
        now=now,
        database=database.name,
        layouts=[layout.name for layout in bound.layouts],
        stopped={name: str(error) for name, error in bound.stopped.items()},
        not_named=not_named,
        published=published,
        policy_error=workspace.workers.problem(),
        pauses=[
            Pause(tenant=row.tenant or None, since=row.since, actor=row.actor, reason=row.reason)
            for row in pauses.in_force(database).values()
        ],
        pacing=pacing,
        unlabelled=unlabelled.count(database, bound.layouts),
        trash=trash.totals(database, only),
        events=EVENTS.backlog(database),
        files=FILES.backlog(database, of_items=True),
        notices=sorted(found, key=lambda finding: not finding.stops_deleting),
        tenants=tenant_status.of_tenants(bound, now, only, scheduled=published, jobs=_jobs_of(windows)),
        windows=windows,
    )


def _windows_in_use(bound: BoundPolicy) -> list[str]:
    kinds = {kind for layout in (*bound.layouts, *bound.waiting) for kind in layout.units}

    def is_in_use(window: str) -> bool:
        is_set = window in bound.policy.windows_set
        # The units of a layout that does not fit its tables are not known.
        applies = GOVERNS[window] in kinds or (is_set and bool(bound.stopped))
        return window == "keep_contexts" or (applies and (is_set or window not in OPTIONAL_WINDOWS))

    return list(filter(is_in_use, GOVERNS))


def _jobs_of(windows: list[str]) -> list[str]:
    return [job for job, its_windows in WINDOWS_OF.items() if not {*windows}.isdisjoint(its_windows)]


def _warnings(not_named: list[str], pacing: PacingStatus) -> Iterator[Finding]:
    for kind in not_named:
        message = f"{kind} is in the database but not in the policy: `ebbtide doctor` prints its section."
        yield Finding(level="warning", check="not swept", code="layout_not_named", message=message)
    if pacing.waiting:
        message = f"Deleting waits: {pacing.waiting}"
        yield Finding(level="warning", check="pacing", code="pacing_waits", message=message)


def _pacing(bound: BoundPolicy) -> PacingStatus:
    pacing = Pacing(**vars(bound.policy.pacing))
    try:
        lag = pacing.replica_lag(bound.database)
        waiting = f"a replica lags by {lag.total_seconds():,.1f}s" if lag else None
    except ReadOnlyStore as hidden:
        waiting = str(hidden)
    return PacingStatus(
        contexts_per_second=pacing.contexts_per_second,
        max_replica_lag=pacing.max_replica_lag,
        waiting=waiting,
    )
