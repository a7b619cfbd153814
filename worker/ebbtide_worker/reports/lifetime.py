"""When a conversation is really gone, which is what a privacy notice must quote."""

from datetime import datetime, timedelta

from ebbtide_store.reporting import Duration, Report
from ebbtide_store.sweep import threads
from ebbtide_store.times import format_duration
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.wording import later


class Lifetime(Report):
    """When a context that nothing blocks is gone, if sweeps run on time. Backups are not counted."""

    keep_deleted: Duration | None
    gone_after: Duration | None
    """From the last write: the window, the longest wait for a sweep, and the time that a copy is kept."""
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


def lifetime_of(bound: BoundPolicy, tenant: str, window: timedelta | None, now: datetime) -> Lifetime:
    section = bound.policy.of(tenant)
    contexts = (layout.units["context"].unit for layout in bound.layouts if "context" in layout.units)
    without_trash = threads.RESUME_COPY_LASTS if any(map(threads.checkpoints_of, contexts)) else timedelta(0)
    copy_lasts = section.keep_deleted or without_trash
    total = window + section.cadence("sweep").longest_gap() + copy_lasts if window else None
    return Lifetime(
        keep_deleted=section.keep_deleted, gone_after=total, gone_by=later(now, total) if total else None
    )
