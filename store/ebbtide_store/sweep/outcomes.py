"""The units that a run finds, and what becomes of each."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import NamedTuple

from .model import Key, Kind


@dataclass(frozen=True)
class Swept:
    """Counts of committed deletions."""

    contexts: int = 0
    tasks: int = 0
    messages: int = 0
    digests: int = 0
    state_keys: int = 0

    def __add__(self, other: Swept) -> Swept:
        return Swept(*(getattr(self, name) + getattr(other, name) for name in COUNTS))


COUNTS = tuple(each.name for each in fields(Swept))
# The verdicts that keep a unit although it is past its window.
BLOCKED_REASONS = ("unfinished", "undated", "held", "kept", "unlabelled", "unknown_format")
# In a forecast: the verdict on text that need not be redacted, because the same sweep deletes its context.
WITH_CONTEXT = "in_expired_contexts"


class Piece(NamedTuple):
    """Old checkpoints of a live thread that go in one transaction. All but the last field are ids."""

    oldest: str
    newest: str
    # The oldest of the piece that must go before this one, if there is one.
    previous: str | None
    # The thread's greatest id when the piece was chosen.
    head: str
    # The checkpoints that stay from this one on say whose the thread is.
    labelled_from: str
    # When the last of the thread's pieces ceased to be its state.
    superseded: datetime


class Candidate(NamedTuple):
    """A unit as it was when it was listed."""

    key: Key
    # Where it stands in the order of the listing.
    place: Key
    tenant: str
    owner: str | None
    context: str | None
    task: str | None
    verdict: str
    dated_rows: int
    # These are filled in only by a listing that counts.
    last_write: datetime | None = None
    size: Swept | None = None
    keep_rule: str | None = None
    unlabelled: bool = False
    piece: Piece | None = None

    @property
    def name(self) -> str:
        return next((name for name in (self.context, self.task, self.owner) if name is not None), "")


class Outcome(NamedTuple):
    """What became of one unit."""

    candidate: Candidate
    # "deleted", "failed", "gone", "locked", "written_since", or the verdict that kept it.
    result: str
    error: str = ""
    # Whether the unit failed because other rows refer to it, which may themselves be about to go.
    referred_to: bool = False


@dataclass
class Progress:
    """What became of some units of one kind, in one layout, for one tenant."""

    tenant: str
    layout: str
    kind: Kind
    action: str
    outcomes: list[Outcome] = field(default_factory=list)
    swept: Swept = field(default_factory=Swept)
    # Whether a pause stopped the work on this tenant.
    paused: bool = False

    @property
    def deleted(self) -> list[Candidate]:
        return [each.candidate for each in self.outcomes if each.result == "deleted"]

    @property
    def failures(self) -> list[Outcome]:
        return [each for each in self.outcomes if each.result == "failed"]

    @property
    def kept(self) -> Counter[str]:
        """The units that are past their window and stay, by reason."""
        reasons = {*BLOCKED_REASONS, "shared", "locked", "written_since"}
        # A thread's history can be in several pieces, and the first says why they stay.
        by_unit = {
            each.candidate.key: each.result for each in reversed(self.outcomes) if each.result in reasons
        }
        return Counter(by_unit.values())
