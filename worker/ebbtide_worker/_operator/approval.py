"""What a policy file needs approved, and approving exactly that."""

from dataclasses import dataclass
from typing import Any

from ebbtide_schedules import _brake, _layout_brake

from .._ready import Ready
from . import holding, reach


@dataclass(frozen=True)
class Request:
    cuts: list[_brake.Cut]
    changes: list[_layout_brake.Change]
    holds_no_longer_matching: list[dict[str, Any]]
    # Earlier approvals of windows that this file does not ask for.
    withdrawn: list[_brake.Cut]

    def as_json(self) -> dict[str, Any]:
        return {
            "windows": [cut.as_json() for cut in self.cuts],
            "layouts": [str(change) for change in self.changes],
            "holds_no_longer_matching": self.holds_no_longer_matching,
            "withdrawn": [cut.as_json() for cut in self.withdrawn],
        }


def request(ready: Ready, tenant: str | None) -> Request:
    """A layout serves every tenant, so one tenant's request leaves it out."""
    database, policy = ready.database, ready.policy
    cuts = _brake.unapproved(database, policy, tenant)
    changes = [] if tenant else _layout_brake.unapproved(database, policy.layouts, remember=False)
    earlier = _brake.approvals(database, tenant)
    return Request(
        _brake.measure(database, reach.as_approved(ready).layouts, cuts),
        changes,
        [hold for change in changes for hold in holding.no_longer_matching(database, change)],
        [cut for cut in earlier if cut.wanted != policy.of(cut.tenant).windows[cut.window]],
    )


def grant(ready: Ready, asked: Request, actor: str) -> None:
    _brake.approve(ready.database, asked.cuts, actor, withdrawn=asked.withdrawn)
    _layout_brake.approve(ready.database, asked.changes, actor)
