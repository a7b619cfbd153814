"""The result of a review: each tenant's windows, where they come from, and what waits."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Annotated

from pydantic import PlainSerializer

from ebbtide_schedules.policy.model import Windows
from ebbtide_store.durations import longest
from ebbtide_store.reporting import Duration
from ebbtide_store.sweep.model import DEFAULT_TENANT, GOVERNS, UNLABELLED
from ebbtide_store.times import cutoff, format_duration

from . import records as stored
from .decision import Cut


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a window comes from, for a tenant that may choose it in `[windows_from]`."""

    # As in `Wanted`.
    source: Annotated[
        str, PlainSerializer(lambda source: "windows_from" if source == "table" else source, str)
    ]
    # The table and column.
    column: str
    note: str | None = None
    # A shorter window that is not applied yet, and when its delay ends.
    pending: Duration | None = None
    applies_at: datetime | None = None
    # Whether it also waits for approval, as one of too many cuts at once.
    needs_approval: bool = False

    def __str__(self) -> str:
        if self.source in ("invalid", "unknown"):
            return f"nothing is deleted: {self.note}"
        text = (
            f"from {self.column}" if self.source == "table" else f"the default, as {self.column} has no value"
        )
        if self.note:
            text += f" ({self.note})"
        if self.applies_at:
            text += f"; {format_duration(self.pending)} applies at {self.applies_at:%Y-%m-%d %H:%M:%S}Z"
        return text + (", if it is approved" if self.needs_approval else "")


@dataclass
class InForce:
    """The windows to delete by, for each tenant reviewed."""

    windows: dict[str, Windows]
    # The windows that a unit must also pass if its tenant cannot be read.
    unlabelled: Windows = field(default_factory=lambda: dict.fromkeys(GOVERNS))
    braked: list[Cut] = field(default_factory=list)
    # The windows that are asked for, where they are not those applied. The tenant may be `UNLABELLED`.
    wanted: dict[stored.Key, timedelta | None] = field(default_factory=dict)
    # By tenant and window, for those that `[windows_from]` may set.
    origins: dict[str, dict[str, Origin]] = field(default_factory=dict)
    # The tenants that keep everything because a window of theirs is invalid or unknown, and why.
    suspended: dict[str, str] = field(default_factory=dict)

    def add(self, other: "InForce") -> None:
        """Adds the result of a review of other tenants."""
        self.windows |= other.windows
        self.braked = sorted([*self.braked, *other.braked], key=lambda cut: (cut.tenant, cut.window))
        self.wanted |= other.wanted
        self.origins |= other.origins
        self.suspended |= other.suspended
        if DEFAULT_TENANT in other.windows:
            self.unlabelled = other.unlabelled

    def asked_for(self, tenant: str) -> Windows:
        applied = self.unlabelled if tenant == UNLABELLED else self.windows[tenant]
        return {name: self.wanted.get((tenant, name), window) for name, window in applied.items()}

    def upcoming(self, tenant: str, name: str) -> Origin | None:
        """The origin of a window that will become shorter when its delay ends."""
        origin = self.origins.get(tenant, {}).get(name)
        return origin if origin and origin.applies_at and not origin.needs_approval else None

    def cutoffs(self, name: str, at: datetime, *, looking_ahead: bool = False) -> dict[str, datetime]:
        """One window's cutoffs, in the form that `counts.tally` takes. A tenant with forever has none.

        `looking_ahead` also applies the windows whose delay will have ended by `at`.
        """
        windows = {tenant: each[name] for tenant, each in self.windows.items()}
        for tenant in self.origins if looking_ahead else ():
            if (origin := self.upcoming(tenant, name)) and origin.applies_at and origin.applies_at <= at:
                windows[tenant] = origin.pending
        windows[UNLABELLED] = self.unlabelled[name]
        return {tenant: cutoff(at, window) for tenant, window in windows.items() if window}

    def delayed(self, name: str) -> dict[str, Origin]:
        """By tenant, the shorter windows that wait for their delay to end. Some also need approval."""
        origins = {tenant: each[name] for tenant, each in self.origins.items() if name in each}
        return {tenant: origin for tenant, origin in origins.items() if origin.applies_at}

    def cutoffs_after_delay(self, name: str, now: datetime) -> dict[str, datetime]:
        """Today's cutoffs, but for each delayed window the one that it will have when it first applies."""
        cutoffs = self.cutoffs(name, now)
        for tenant, origin in self.delayed(name).items():
            if origin.applies_at and origin.pending:
                cutoffs[tenant] = cutoff(max(now, origin.applies_at), origin.pending)
        return cutoffs

    def as_approved(self) -> "InForce":
        """The windows as they would be if every braked cut were approved. For reports, never for deleting."""
        windows = {tenant: dict(each) for tenant, each in self.windows.items()}
        for cut in self.braked:
            if not (cut.unlabelled or cut.tenant in self.suspended):
                windows[cut.tenant][cut.window] = cut.wanted
        unlabelled = self.asked_for(UNLABELLED)
        for name in GOVERNS:
            delayed = (windows[t][name] for t in self.origins if self.upcoming(t, name))
            unlabelled[name] = longest(unlabelled[name], *delayed)
        return replace(self, windows=windows, unlabelled=unlabelled)
