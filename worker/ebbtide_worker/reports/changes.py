"""The changes that the brake holds back, what they would delete, and approval of exactly those."""

import hashlib
from dataclasses import replace

from ebbtide_store import EbbtideError, Swept
from ebbtide_store.reporting import Report, to_json
from ebbtide_worker import approval
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.workspace import Workspace

from .plan import plan


class NotWhatWasShown(EbbtideError):
    """What waits for approval has changed since the approver saw it."""


class NewlyExpired(Report):
    """What approval would let the next sweep delete, under one window of one tenant."""

    tenant: str
    window: str
    units: int
    total: int
    """How many units the window governs."""


class WaitingChanges(approval.ApprovalReport):
    """What the worker's policy needs approved."""

    digest: str
    """Names exactly these changes. An approval must quote it."""
    newly_expired: list[NewlyExpired]
    swept: Swept
    """All that a sweep would delete after the approval, with what has expired anyway."""

    @property
    def any(self) -> bool:
        return bool(self.windows or self.layouts)


def waiting(workspace: Workspace) -> WaitingChanges:
    """Measures the changes against the data. It writes nothing."""
    bound = workspace.bind_candidate(workspace.file)
    asked = approval.request(bound, None)
    report, newly_expired, swept = asked.report(approved=False), [], Swept()
    if report.windows or report.layouts:
        forecast = plan(bound, bound.as_approved().tenants(), bound.database.now(), compared_to=bound)
        swept = forecast.swept
        newly_expired = [
            NewlyExpired(tenant=tenant, window=window, units=effect.difference["now"], total=effect.total)
            for tenant, entry in forecast.tenants.items()
            for window, effect in entry.effects.items()
            if effect.difference.get("now", 0) > 0
        ]
    newly_expired.sort(key=lambda each: each.units, reverse=True)
    return WaitingChanges(
        **dict(report), digest=_digest(bound, asked), newly_expired=newly_expired, swept=swept
    )


def approve(workspace: Workspace, digest: str) -> approval.ApprovalReport:
    """Approves the changes that `waiting` reported with this digest, and refuses any others."""
    bound = workspace.bind_candidate(workspace.file).refuse_mismatch()
    asked = approval.request(bound, None)
    if _digest(bound, asked) != digest:
        raise NotWhatWasShown(
            "the waiting changes are not those that were shown, so nothing was approved: look at them again"
        )
    approval.grant(bound, asked, workspace.actor)
    return asked.report(approved=bool(asked.windows.cuts or asked.layouts))


def _digest(bound: BoundPolicy, asked: approval.Request) -> str:
    """Identifies the waiting changes. It omits shares and counts of rows, which move with every write."""
    report = asked.report(approved=False)
    report.windows = [replace(cut, share=None) for cut in report.windows]
    report.layouts = [*map(str, asked.changes), *(table.link for table in asked.mostly_orphans)]
    return hashlib.sha256(to_json([bound.policy.digest, report]).encode()).hexdigest()[:32]
