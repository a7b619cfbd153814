"""What a policy file needs approved, and approving exactly that."""

from dataclasses import dataclass
from typing import Annotated

from ebbtide_schedules.brake import approvals, layout_brake
from ebbtide_schedules.brake.decision import Cut
from ebbtide_schedules.brake.layout_brake import Change
from ebbtide_schedules.brake.records import enrolled
from ebbtide_store.holds.records import HoldReport
from ebbtide_store.reporting import OMIT_EMPTY, Report

from . import orphans
from .bound_policy import BoundPolicy
from .holds import reach


class ApprovalReport(Report):
    """What a policy needs approved, and whether it was."""

    approved: bool
    windows: list[Cut]
    layouts: list[str]
    holds_no_longer_matching: list[HoldReport]
    withdrawn: list[Cut]
    withdrawn_layouts: Annotated[list[str], OMIT_EMPTY]


@dataclass(frozen=True)
class Request:
    windows: approvals.Request
    changes: list[Change]
    holds_no_longer_matching: list[HoldReport]
    # The layouts with an earlier approval of settings that this file does not ask for.
    withdrawn_layouts: list[str]
    mostly_orphans: list[orphans.MostlyOrphans]

    @property
    def layouts(self) -> list[str]:
        """What waits in the layouts, in words."""
        return [*map(str, self.changes), *map(str, self.mostly_orphans)]

    def report(self, *, approved: bool) -> ApprovalReport:
        return ApprovalReport(
            approved=approved,
            windows=self.windows.cuts,
            layouts=self.layouts,
            holds_no_longer_matching=self.holds_no_longer_matching,
            withdrawn=self.windows.withdrawn,
            withdrawn_layouts=self.withdrawn_layouts,
        )


def request(bound: BoundPolicy, tenant: str | None) -> Request:
    """What the policy needs approved. Layouts serve every tenant, so one tenant's request omits them."""
    database, whole = bound.database, bound.as_approved()
    tenants = whole.tenants() | enrolled(database)
    windows = approvals.request(
        database, bound.policy, whole.layouts, tenants & {tenant} if tenant else tenants
    )
    if tenant:
        return Request(windows, [], [], [], [])
    changes = bound.decision.changes
    lost = [hold for change in changes for hold in reach.narrowed_by(bound, change)]
    withdrawn = layout_brake.withdrawn(database, bound.policy)
    return Request(windows, changes, lost, withdrawn, orphans.waiting(database, whole.layouts))


def grant(bound: BoundPolicy, asked: Request, actor: str) -> None:
    approvals.grant(bound.database, asked.windows, actor)
    if asked.changes or asked.withdrawn_layouts:
        layout_brake.approve(bound.database, bound.policy, asked.changes, actor)
    if asked.mostly_orphans:
        orphans.approve(bound.database, asked.mostly_orphans, actor)
