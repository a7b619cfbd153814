"""When a conversation is really gone, which is what a privacy notice must quote."""

from datetime import datetime, timedelta

from ebbtide_schedules.policy.model import Policy
from ebbtide_store.reporting import Duration, Report
from ebbtide_store.times import format_duration
from ebbtide_worker.wording import later


class Lifetime(Report):
    """When a context that nothing blocks is gone, if sweeps run on time. Backups are not counted."""

    keep_deleted: Duration | None
    gone_after: Duration | None
    """From the last write: the window, the longest wait for a sweep, and the time in the trash."""
    gone_by: datetime | None
    """The date that this gives for a context that is last written now."""

    @property
    def lifetime(self) -> str:
        if not (self.gone_after and self.gone_by):
            return "contexts are kept for ever"
        return (
            f"a context is gone for good at most {format_duration(self.gone_after)} after its last write: "
            f"today's by {self.gone_by:%Y-%m-%d}"
        )


def lifetime_of(policy: Policy, tenant: str, window: timedelta | None, now: datetime) -> Lifetime:
    section = policy.of(tenant)
    trash = section.keep_deleted
    total = window and window + section.cadence("sweep").longest_gap() + (trash or timedelta(0))
    return Lifetime(keep_deleted=trash, gone_after=total, gone_by=later(now, total) if total else None)
