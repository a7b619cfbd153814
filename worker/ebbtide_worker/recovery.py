"""`recover`: gives a restored database the holds and erasures that its journals remember."""

from dataclasses import dataclass, field, fields, replace
from datetime import datetime

from ebbtide_store import InvalidInput
from ebbtide_store.reporting import Report
from ebbtide_store.sweep import gate, pauses

from .bound_policy import BoundPolicy
from .erasure import covering, erasure
from .erasure import requests as erasures
from .erasure.covered import Covered
from .erasure.reports import Receipt
from .erasure.requests import Request
from .journal import entries, losses
from .sweep.runner import Runner


class LostHold(Report):
    id: int
    tenant: str
    owner: str | None
    context: str | None
    since: datetime
    until: datetime | None


class LostErasure(Report):
    id: str
    tenant: str
    owner: str | None
    context: str | None
    requested_at: datetime
    cancelled: bool
    covers: int | None
    """How many units it takes when it is repeated. Null for a whole tenant."""


class RecoveryReport(Report):
    behind: bool
    recovered: bool
    started_afresh: bool
    """Whether what was missing has been given up, and not put back."""
    holds: list[LostHold]
    releases: list[LostHold]
    """Holds that had been released, and came back with the backup."""
    erasures: list[LostErasure]
    receipts: list[Receipt]
    warnings: list[str]


@dataclass
class Repeated:
    """A lost erasure, and the units that it would take now."""

    request: Request
    covered: list[Covered]


@dataclass
class Recovery:
    lost: entries.Lost
    erasures: list[Repeated]
    # Whether deleting is still stopped for it, though perhaps nothing is missing any more.
    stopped: bool
    applied: bool = False
    started_afresh: bool = False
    # Whether every repeated erasure is complete, whoever carried it out, and deleting can go on.
    complete: bool = False
    receipts: list[Receipt] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def needed(self) -> bool:
        return bool(self.lost) or self.stopped

    @property
    def ok(self) -> bool:
        return self.complete if self.applied or self.started_afresh else not self.needed

    def report(self) -> RecoveryReport:
        return RecoveryReport(
            behind=self.needed,
            recovered=self.applied,
            started_afresh=self.started_afresh,
            holds=list(map(_describe_hold, self.lost.holds)),
            releases=list(map(_describe_hold, self.lost.releases)),
            erasures=list(map(_describe_erasure, self.erasures)),
            receipts=self.receipts,
            warnings=self.warnings,
        )


def review(runner: Runner, bound: BoundPolicy) -> Recovery:
    """What is missing. It changes nothing."""
    if not runner.journal.is_on:
        raise InvalidInput(
            "there is no journal to recover from: set EBBTIDE_JOURNAL_URL as the workers have it"
        )
    lost = runner.journal.all_that_is_lost()
    repeated = [_as_of_now(bound, _as_journalled(each)) for each in lost.erasures]
    return Recovery(lost, repeated, gate.found_behind(bound.database))


def apply(runner: Runner, bound: BoundPolicy, recovery: Recovery) -> None:
    """Places the holds and records the erasures together, so that no erasure gets ahead of a hold."""
    database = bound.database
    with database.write() as connection:
        losses.put_back(database, connection, recovery.lost, runner.actor)
        for each in recovery.erasures:
            erasures.put_back(database, connection, each.request, each.covered)
    recovery.applied, recovery.warnings = True, runner.journal.note_change()
    for each in recovery.erasures:
        if not runner.stopping.is_set():
            recovery.receipts += erasure.carry_on(runner, bound, [each.request.id], by_hand=True)
    repeated = (erasures.get(database, each.request.id) for each in recovery.erasures)
    closed = all(each and each.state in ("complete", "cancelled") for each in repeated)
    recovery.complete = closed and not gate.found_behind(database)


def start_afresh(runner: Runner, recovery: Recovery) -> None:
    """Gives up what is missing, because the database is a new one in the old one's place."""
    losses.give_up(runner.database, recovery.lost, runner.actor)
    recovery.started_afresh, recovery.warnings = True, runner.journal.note_change()
    recovery.complete = not gate.found_behind(runner.database)


def _as_journalled(lost: entries.Erasure) -> Repeated:
    known = {**dict(lost), "exact": bool(lost.exact), "everything": not (lost.owner or lost.context)}
    request = Request(
        **{each.name: known[each.name] for each in fields(Request) if each.name in known},
        reason="repeated from the journal",
        actor=pauses.JOURNAL,
        state="cancelled" if lost.cancelled else "pending",
    )
    return Repeated(request, [Covered.from_json(line) for line in lost.covered.splitlines()])


def _as_of_now(bound: BoundPolicy, lost: Repeated) -> Repeated:
    """A backup can hold more than the erasure found, and the person may have come back since.

    So it covers whatever was there by the time of the request, and nothing that began later.
    """
    request, before = lost.request, {unit: unit.last_write for unit in lost.covered}
    if request.state == "cancelled":
        return Repeated(request, [])
    if request.everything:
        # A whole tenant's units may not fit in memory. Its first attempt lists them, as of the request.
        return Repeated(request, [])
    until, unclear = request.covers_until, dict[str, str]()
    pages = covering.as_at(bound, bound.layouts, request.scope, until, before, unclear, wary=False)
    covered = [each for page in pages for each in page]
    for swept in covering.in_the_trash(bound, request.scope, covered, refile=False):
        covered += (each for each in swept if each.last_write and each.last_write <= until)
    repeated = replace(request, listed_by=covering.settings(bound.layouts), not_searched=unclear)
    return Repeated(repeated, list(dict.fromkeys(covered)))


def _describe_hold(hold: entries.Hold) -> LostHold:
    scope = {"owner": hold.owner or None, "context": hold.context or None}
    return LostHold.model_validate(dict(hold) | scope)


def _describe_erasure(lost: Repeated) -> LostErasure:
    request = lost.request
    named = {name: getattr(request, name) for name in ("id", "tenant", "owner", "context", "requested_at")}
    covers = None if request.everything else len(lost.covered)
    return LostErasure(**named, cancelled=request.state == "cancelled", covers=covers)
