"""How the whole deployment stands, and each tenant in it."""

from datetime import datetime

from ebbtide_schedules.policy.published import Published
from ebbtide_store import ReadOnlyStore
from ebbtide_store.findings import Finding
from ebbtide_store.layouts import discovery
from ebbtide_store.reporting import Duration, Report
from ebbtide_store.sweep import pauses
from ebbtide_store.sweep.pacing import Pacing
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.outbox import events
from ebbtide_worker.trash import entries as trash

from . import notices, tenant_status, unlabelled
from .tenant_status import TenantStatus
from .unlabelled import Unlabelled


class Pause(Report):
    # None is every tenant.
    tenant: str | None
    since: datetime
    actor: str
    reason: str | None


class PacingStatus(Report):
    contexts_per_second: float | None
    max_replica_lag: Duration | None
    # Why deleting waits now, if it does.
    waiting: str | None


class Status(Report):
    now: datetime
    database: str
    layouts: list[str]
    # The layouts that are not swept, each with the reason; and the kinds found that the policy leaves out.
    stopped: dict[str, str]
    not_named: list[str]
    # Whether a worker has ever published a policy here, and what is wrong with the workers' file.
    published: bool
    policy_error: str | None
    pauses: list[Pause]
    pacing: PacingStatus
    unlabelled: list[Unlabelled]
    trash: trash.Totals
    events: events.Backlog
    notices: list[Finding]
    tenants: list[TenantStatus]


def status(bound: BoundPolicy, now: datetime, only: str | None, *, published: bool) -> Status:
    """With `only`, the list of tenants and the trash are that tenant's. It writes nothing."""
    database, policy = bound.database, bound.policy
    return Status(
        now=now,
        database=database.name,
        layouts=[layout.name for layout in bound.layouts],
        stopped={name: str(error) for name, error in bound.stopped.items()},
        not_named=[options.kind for options in discovery.unnamed(database, policy.layouts.values())],
        published=published,
        policy_error=Published(database).problem(),
        pauses=[
            Pause(tenant=row.tenant or None, since=row.since, actor=row.actor, reason=row.reason)
            for row in pauses.in_force(database).values()
        ],
        pacing=_pacing(bound),
        unlabelled=unlabelled.count(database, bound.layouts),
        trash=trash.totals(database, only),
        events=events.backlog(database),
        notices=notices.every(database, policy),
        tenants=tenant_status.of_tenants(bound, now, only, scheduled=published),
    )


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
