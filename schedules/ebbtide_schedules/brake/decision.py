"""The brake: a window cut so far that it newly expires much of a tenant's data waits for approval.

This is the decision alone. `review.py` gathers its figures, and records what it decides.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, NamedTuple

from ebbtide_store.durations import is_shorter
from ebbtide_store.reporting import OMIT_EMPTY, Duration, Window
from ebbtide_store.sweep.model import DEFAULT_TENANT, UNLABELLED
from ebbtide_store.times import format_duration

from .records import Key, Record

# Cuts that apply without approval within this time count as one.
ADD_UP_FOR = timedelta(days=7)


@dataclass(frozen=True)
class Cut:
    """A window that is shorter than the one last applied."""

    tenant: str
    window: str
    applied: Window
    wanted: Duration
    # The fraction of the tenant's data that this cut newly expires. None if it cannot be measured.
    share: float | None = None
    # Whether this is the window of unlabelled units, which are listed under the default tenant.
    unlabelled: Annotated[bool, OMIT_EMPTY] = False
    # How many tenants' windows were cut together in the application's table, if that is why it waits.
    among: Annotated[int | None, OMIT_EMPTY] = None
    # The protected tenant that vanished as this one appeared, if that is why it waits.
    renamed_from: Annotated[str | None, OMIT_EMPTY] = None

    @classmethod
    def of(cls, key: Key, applied: timedelta | None, wanted: timedelta, **more: Any) -> "Cut":
        tenant, name = key
        return cls(tenant or DEFAULT_TENANT, name, applied, wanted, unlabelled=tenant == UNLABELLED, **more)

    @property
    def key(self) -> Key:
        return UNLABELLED if self.unlabelled else self.tenant, self.window

    def __str__(self) -> str:
        whose = " of data with no readable tenant" if self.unlabelled else ""
        effect = "" if self.share is None else f", newly expiring {self.share * 100:.3g}%"
        others = f", for one of {self.among:,} tenants cut at once in [windows_from]" if self.among else ""
        if self.renamed_from:
            others = (
                f": this tenant is new, and may be {self.renamed_from!r}, whose protected data has vanished"
            )
        change = f"from {format_duration(self.applied)} to {format_duration(self.wanted)}"
        return f"{self.window}{whose} cut {change}{effect}{others}"


class Size(NamedTuple):
    """How much a cut expires, together with the recent cuts that nobody approved."""

    # How many units the window governs, and how many of those would not have expired without the cuts.
    present: int
    newly_expired: int
    # The units that the earlier cuts expired, and that have been deleted.
    already_deleted: int

    @property
    def units(self) -> int:
        return self.newly_expired + self.already_deleted

    @property
    def share(self) -> float:
        return min(self.units / (self.present + self.already_deleted or 1), 1)


def needs_measuring(record: Record, wanted: timedelta | None, max_share: float) -> bool:
    # A braked cut is not measured again, so that new data cannot make its share look small.
    braked = record.waiting == wanted and (record.waiting_share or 0) > _allowed_share(record, max_share)
    return is_shorter(wanted, record.applied) and wanted != record.approved and not braked


def decide(record: Record, wanted: timedelta | None, max_share: float, size: Size | None) -> Record:
    """The new record after a policy asks for `wanted`. The record's `applied` is the window to delete by."""
    if wanted is not None and wanted == record.approved:
        return Record(wanted)
    if not is_shorter(wanted, record.applied):
        return Record(wanted, record.approved)
    if size is None:
        # The cut is braked already, or cannot be measured.
        return record
    if size.share <= _allowed_share(record, max_share):
        return Record(wanted, record.approved)
    return record._replace(waiting=wanted, waiting_share=size.share)


def _allowed_share(record: Record, max_share: float) -> float:
    """A tenant that may be a protected one under a new name loses nothing without approval."""
    return 0 if record.renamed_from else max_share
