"""`recover`: gives a restored database the holds and erasures that its journal remembers."""

from dataclasses import dataclass, field, replace
from typing import Any

from ebbtide_store import InvalidInput
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.erasure import erasure, personal_data
from ebbtide_worker.erasure import requests as erasures
from ebbtide_worker.erasure import scope as scopes
from ebbtide_worker.erasure.scope import Listed
from ebbtide_worker.sweep.runner import Runner

from . import journal, journalling


@dataclass
class Recovery:
    lost: journal.Lost
    # The lost erasures, each covering what it would take now.
    erasures: list[journal.Erasure]
    # Whether deleting is still stopped for it, though perhaps nothing is missing any more.
    paused: bool
    applied: bool = False
    # Whether every repeated erasure is complete, whoever carried it out.
    complete: bool = False
    receipts: list[erasure.Receipt] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def needed(self) -> bool:
        return bool(self.lost) or self.paused

    @property
    def ok(self) -> bool:
        return self.complete if self.applied else not self.needed

    def as_json(self) -> dict[str, Any]:
        return {
            "behind": self.needed,
            "recovered": self.applied,
            "holds": list(map(_describe_hold, self.lost.holds)),
            "releases": list(map(_describe_hold, self.lost.releases)),
            "erasures": list(map(_describe_erasure, self.erasures)),
            "receipts": [receipt.as_json() for receipt in self.receipts],
            "warnings": self.warnings,
        }


def review(runner: Runner, bound: BoundPolicy) -> Recovery:
    """What is missing. It changes nothing."""
    source = _journal(runner)
    lost = source.lost()
    repeated = [_as_of_now(bound, source.erasure(id)) for id in lost.erasures]
    return Recovery(lost, repeated, journal.found_behind(bound.database))


def apply(runner: Runner, bound: BoundPolicy, recovery: Recovery) -> None:
    """Places the holds and records the erasures together, so that no erasure gets ahead of a hold."""
    _journal(runner).put_back(recovery.lost, recovery.erasures, runner.actor)
    recovery.applied, recovery.warnings = True, journalling.note_change(runner)
    for each in recovery.erasures:
        if not runner.stopping.is_set() and (
            done := erasure.carry_on(runner, bound, each.request.id, by_hand=True)
        ):
            recovery.receipts.append(done)
    repeated = (erasures.get(bound.database, each.request.id) for each in recovery.erasures)
    recovery.complete = all(each and each.state in ("complete", "cancelled") for each in repeated)


def _journal(runner: Runner) -> journal.Journal:
    if runner.journal is None:
        raise InvalidInput(
            "there is no journal to recover from: set EBBTIDE_JOURNAL_URL as the workers have it"
        )
    return runner.journal


def _as_of_now(bound: BoundPolicy, lost: journal.Erasure) -> journal.Erasure:
    """A backup can hold more than the erasure found, and the person may have come back since.

    So it covers whatever was there by the time of the request, and nothing that began later.
    """
    request, before = lost.request, {unit: unit.last_write for unit in lost.covered}
    if request.state == "cancelled":
        return journal.Erasure(request, [])
    until, covered, unclear = request.covers_until, [], {}

    def existed(listed: Listed) -> bool:
        written = listed.candidate.last_write
        unchanged = listed.unit in before and written == before[listed.unit]
        unchanged |= written is not None and written <= until
        return unchanged or personal_data.began_by(bound.database, listed.bound_unit, listed.unit.key, until)

    for each in scopes.listed(bound, request.scope):
        if existed(each):
            covered.append(each.unit)
        elif each.unit in before or each.candidate.last_write is None:
            place = f"{each.unit.kind} {each.candidate.name} in {each.layout}"
            unclear[place] = "it may have begun after the erasure, so it was left; erase again to take it"
    entries = scopes.in_trash(bound, request.scope)
    covered += (scopes.unit_of(entry) for entry in entries if entry.last_write <= until)
    not_searched = scopes.not_searched(bound, request.scope) | unclear
    repeated = replace(request, listed_by=scopes.settings(bound), not_searched=not_searched)
    return journal.Erasure(repeated, list(set(covered)))


def _describe_hold(hold: journal.Hold) -> dict[str, Any]:
    return hold._asdict() | {"owner": hold.owner or None, "context": hold.context or None}


def _describe_erasure(lost: journal.Erasure) -> dict[str, Any]:
    request = lost.request
    what = {"requested_at": request.requested_at, "cancelled": request.state == "cancelled"}
    return {"id": request.id, **vars(request.scope), **what, "covers": len(lost.covered)}
