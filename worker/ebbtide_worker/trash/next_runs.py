"""What the next sweep or run of the janitor would take. Restoring that would only look like a success."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from ebbtide_schedules.brake.review import review
from ebbtide_store.sweep.listing import Limits, examine
from ebbtide_store.sweep.model import JOB_OF, WINDOW_OF, WINDOWS_OF, BoundUnit, Kind
from ebbtide_store.times import EARLIEST, cutoff, format_duration
from ebbtide_worker.bound_policy import BoundPolicy

from .entries import Entry
from .refusals import Refused


@dataclass(frozen=True)
class NextRun:
    """The next run that applies one window to one tenant."""

    limits: Limits
    # The window, as the policy writes it.
    setting: str

    def refusal(self, kind: Kind) -> Refused:
        job = "sweep" if JOB_OF[kind] == "sweep" else "run of the janitor"
        why = (
            f"the next {job} would {'redact' if kind == 'redaction' else 'delete'} it again ({self.setting})"
        )
        return Refused("would_expire", f"{why}: lengthen the window or place a hold first")


class NextRuns:
    """The next runs under each of some policies. What any of them would take is not restored."""

    def __init__(self, policies: Sequence[BoundPolicy]) -> None:
        self._policies = policies
        self._by_tenant: dict[str, list[dict[str, NextRun]]] = {}

    def latest(self, tenant: str) -> datetime:
        """When the last of the tenant's next runs is due. A hold that ends before then keeps nothing."""
        return max(run.limits.holds_at for runs in self._of(tenant) for run in runs.values())

    def past_window(self, entry: Entry) -> NextRun | None:
        """The run for which the entry is old enough, by the last write that it had when it was deleted."""
        for run in self._for_kind(entry.tenant, entry.kind):
            limits = run.limits
            latest = min(limits.cutoff, limits.unlabelled_cutoff) if entry.unlabelled else limits.cutoff
            if entry.last_write < latest:
                return run
        return None

    def refuse_if_expired(self, connection: Connection, entry: Entry, bound_unit: BoundUnit) -> None:
        """Judges the entry's rows as a sweep would, once they are back in their tables."""
        tenant: str | None = entry.tenant
        if not is_dated_alike(entry, bound_unit):
            unit = examine(connection, bound_unit, entry.key, Limits("expiry", entry.at))
            tenant = unit and unit.tenant
        elif not self.past_window(entry):
            return
        for run in self._for_kind(tenant, entry.kind) if tenant else ():
            unit = examine(connection, bound_unit, entry.key, run.limits)
            if unit and unit.verdict == "expired":
                raise run.refusal(entry.kind)

    def _for_kind(self, tenant: str, kind: Kind) -> Iterator[NextRun]:
        return (runs[WINDOW_OF[kind]] for runs in self._of(tenant))

    def _of(self, tenant: str) -> list[dict[str, NextRun]]:
        if tenant not in self._by_tenant:
            self._by_tenant[tenant] = [dict(_by_window(bound, tenant)) for bound in self._policies]
        return self._by_tenant[tenant]


def is_dated_alike(entry: Entry, bound_unit: BoundUnit) -> bool:
    """Whether the layout still reads a unit's time and tenant as it did when it deleted this one."""
    # A piece of history is dated by when it was superseded, which its own rows do not say.
    return entry.kind == "history" or entry.dating == bound_unit.copy_plan.dating


def _by_window(bound: BoundPolicy, tenant: str) -> Iterator[tuple[str, NextRun]]:
    in_force = review(bound.database, bound.policy, bound.layouts, [tenant], "nothing")
    for job, names in WINDOWS_OF.items():
        at = bound.policy.of(tenant).cadence(job).after(bound.database.now())
        for name in names:
            windows = in_force.windows[tenant][name], in_force.unlabelled[name]
            cutoffs = (cutoff(at, window) if window else EARLIEST for window in windows)
            yield name, NextRun(Limits("expiry", at, *cutoffs), f"{name} = {format_duration(windows[0])}")
