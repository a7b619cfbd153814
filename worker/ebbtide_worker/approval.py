"""What a policy file needs approved, and approving exactly that."""

from dataclasses import dataclass
from typing import Any

from ebbtide_schedules.brake import approvals, layout_brake, review
from ebbtide_schedules.brake.layout_brake import Change

from . import holds
from .bound_policy import BoundPolicy


@dataclass(frozen=True)
class Request:
    windows: approvals.Request
    changes: list[Change]
    holds_no_longer_matching: list[dict[str, Any]]
    # The layouts with an earlier approval of settings that this file does not ask for.
    withdrawn_layouts: list[str]

    def as_json(self) -> dict[str, Any]:
        return {
            "windows": [cut.as_json() for cut in self.windows.cuts],
            "layouts": [str(change) for change in self.changes],
            "holds_no_longer_matching": self.holds_no_longer_matching,
            "withdrawn": [cut.as_json() for cut in self.windows.withdrawn],
            **({"withdrawn_layouts": self.withdrawn_layouts} if self.withdrawn_layouts else {}),
        }


def request(bound: BoundPolicy, tenant: str | None) -> Request:
    """A layout serves every tenant, so one tenant's request leaves it out."""
    database, whole = bound.database, bound.as_approved()
    tenants = whole.tenants() | review.enrolled(database)
    windows = approvals.request(
        database, bound.policy, whole.layouts, tenants & {tenant} if tenant else tenants
    )
    if tenant:
        return Request(windows, [], [], [])
    changes = bound.decision.changes
    moved = (change for change in changes if change.before != change.after)
    lost = [hold for change in moved for hold in holds.no_longer_matching(database, change)]
    return Request(windows, changes, lost, layout_brake.withdrawn(database, bound.policy))


def grant(bound: BoundPolicy, asked: Request, actor: str) -> None:
    approvals.grant(bound.database, asked.windows, actor)
    if asked.changes or asked.withdrawn_layouts:
        layout_brake.approve(bound.database, bound.policy, asked.changes, actor)
