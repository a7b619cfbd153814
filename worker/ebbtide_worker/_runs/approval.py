"""What a policy file needs approved, and approving exactly that."""

from dataclasses import dataclass
from typing import Any

from ebbtide_schedules.interface import brake, layout_brake

from .._reports import coverage
from . import holding
from .bound_policy import BoundPolicy


@dataclass(frozen=True)
class Request:
    cuts: list[brake.Cut]
    changes: list[layout_brake.Change]
    holds_no_longer_matching: list[dict[str, Any]]
    # Earlier approvals of windows that this file does not ask for.
    withdrawn: list[brake.Cut]

    def as_json(self) -> dict[str, Any]:
        return {
            "windows": [cut.as_json() for cut in self.cuts],
            "layouts": [str(change) for change in self.changes],
            "holds_no_longer_matching": self.holds_no_longer_matching,
            "withdrawn": [cut.as_json() for cut in self.withdrawn],
        }


def request(bound: BoundPolicy, tenant: str | None) -> Request:
    """A layout serves every tenant, so one tenant's request leaves it out."""
    database, policy = bound.database, bound.policy
    cuts = brake.unapproved(database, policy, tenant)
    changes = [] if tenant else layout_brake.unapproved(database, policy.layouts, remember=False)
    earlier = brake.approvals(database, tenant)
    return Request(
        brake.measure(database, coverage.as_approved(bound).layouts, cuts),
        changes,
        [hold for change in changes for hold in holding.no_longer_matching(database, change)],
        [cut for cut in earlier if cut.wanted != policy.of(cut.tenant).windows[cut.window]],
    )


def grant(bound: BoundPolicy, asked: Request, actor: str) -> None:
    brake.approve(bound.database, asked.cuts, actor, withdrawn=asked.withdrawn)
    layout_brake.approve(bound.database, asked.changes, actor)
