"""What an erasure would delete, and what it would have to leave. It changes nothing."""

from collections.abc import Iterable, Sequence

from ebbtide_store import Swept
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.sweep.runner import Runner
from ebbtide_worker.trash import entries as trash

from . import covering, in_trash, receipts
from .attempt import unsettled
from .follow_up import FollowUp
from .in_trash import TrashSearch
from .listing import Listed
from .proof import proof as proving
from .proof.proof import MOST_LISTED, Proof, Search
from .reports import Item, Receipt
from .scope import Scope


def preview(runner: Runner, bound: BoundPolicy, scope: Scope) -> Receipt:
    database, result, proof = bound.database, runner.begin(bound, "erase", dry_run=True), Proof(bound, scope)
    units, known = covering.for_reading(bound, scope)
    going, edited = list[Item](), 0

    def note_going(items: Iterable[Item]) -> None:
        going.extend(items)
        del going[MOST_LISTED:]

    def sort_out(listed: Sequence[Listed]) -> None:
        free = [each for each in listed if each.candidate.verdict == "expired"]
        for each in free:
            result.by_tenant[scope.tenant] += each.candidate.size or Swept()
        note_going(each.item for each in free)
        proof.note_units(each for each in listed if each.candidate.verdict != "expired")

    passes = proving.begin(bound, [scope])
    search = Search(passes, scope, FollowUp(bound, scope, database.now()), units)
    for _, present in search.present():
        sort_out(present.theirs)
        for each in present.left_for_others:
            proof.note_left_for_others(each.layout, each.candidate.name)
    rows, _ = search.unexplained(remnants := search.remnants())
    sort_out(remnants)
    trash_search = TrashSearch(bound, scope, known)
    for page in in_trash.concerning(bound, trash_search, refile=False):
        entries = list(unsettled(trash_search, page, proof))
        holds = trash.holds_on(database, [each.entry.id for each in entries])
        free = {e.entry.id: e for e in entries if e.share in ("whole", "own rows") and not holds[e.entry.id]}
        note_going(each.item for each in free.values())
        result.trash_emptied += sum(each.share == "whole" for each in free.values())
        edited += sum(each.share == "own rows" for each in free.values())
        proof.note_entries([each for each in entries if each.entry.id not in free])
    search.conclude(proof, rows, units)
    warnings = receipts.warnings(passes, proof, found_any=bool(going or proof.held_units))
    complete = result.ok and proof.is_clean
    return receipts.build(
        result, proof, complete=complete, warnings=warnings, would_erase=going, trash_edited=edited
    )
