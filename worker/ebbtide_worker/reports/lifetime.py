"""When a conversation is really gone, which is what a privacy notice must quote."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from ebbtide_schedules.policy.model import Policy
from ebbtide_store.times import format_duration
from ebbtide_worker.wording import later


@dataclass(frozen=True)
class Lifetime:
    """It holds for a context that nothing blocks, while sweeps run on time. Backups are not counted."""

    keep_deleted: timedelta | None
    # From the last write: the window, the longest wait for a sweep, and the time in the trash.
    # None is never.
    gone_after: timedelta | None
    # The date that this gives for a context that is last written now.
    gone_by: datetime | None

    @classmethod
    def of(cls, policy: Policy, tenant: str, window: timedelta | None, now: datetime) -> "Lifetime":
        section = policy.of(tenant)
        if window is None:
            return cls(section.keep_deleted, None, None)
        total = window + section.cadence("sweep").longest_gap() + (section.keep_deleted or timedelta(0))
        return cls(section.keep_deleted, total, later(now, total))

    def __str__(self) -> str:
        if not (self.gone_after and self.gone_by):
            return "contexts are kept for ever"
        return (
            f"a context is gone for good at most {format_duration(self.gone_after)} after its last write: "
            f"today's by {self.gone_by:%Y-%m-%d}"
        )
