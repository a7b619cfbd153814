"""One attempt at an erasure: delete what the request covers, then have the proof say what is left."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ebbtide_store import EbbtideError
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.sweep.deletion_keys import among
from ebbtide_store.sweep.driver import Target
from ebbtide_store.sweep.model import Key
from ebbtide_store.sweep.outcomes import Candidate, Progress
from ebbtide_store.sweep.trash_tables import trash as trash_rows
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.outbox import files
from ebbtide_worker.sweep.runner import Runner
from ebbtide_worker.trash import entries as trash
from ebbtide_worker.trash import ownership
from ebbtide_worker.trash.ownership import Filed

from . import covered, covering, listing, notes, requests
from .covered import Covered
from .follow_up import FollowUp, Present
from .in_trash import Concerned, TrashSearch
from .listing import Listed
from .proof import proof as proving
from .proof.passes import Passes
from .proof.proof import Proof, Search
from .requests import Request

# How long to come back for what a writer had locked.
PATIENCE_SECONDS = 3


class Attempt:
    """One attempt at one request.

    Call `delete_rows`, then `clear_trash` for each page of the trash, then `prove` and `delete_files`.
    """

    def __init__(self, runner: Runner, bound: BoundPolicy, request: Request) -> None:
        self._runner, self._bound, self._database = runner, bound, bound.database
        self.request, self._scope = request, request.scope
        # The plain path, because each of its commits waits for the disk.
        self.result = runner.begin(bound, "erase", id=request.id, reason=request.reason, fast_path=False)
        self.proof, self.is_proved = Proof(bound, self._scope), False
        self.warnings: list[str] = []
        self.files, self.trash_edited = files.ErasedFiles(), 0
        self.undelivered_events = 0
        # Whether a unit that it could not delete has vanished since, perhaps into the trash.
        self.lost_sight = False
        self.trash_search = TrashSearch(bound, self._scope, ())
        self._follow_up = FollowUp(bound, self._scope, request.covers_until)
        # What was still to be erased when it began. A whole tenant's units are read a page at a time instead.
        self._covered: list[Covered] = []
        self._undeleted = 0
        self._left_in_trash = set[Covered]()
        self._readers = bound.readers_of_lookups()
        # Layouts that still have covered units, or may have.
        self._unfinished = set[str]()

    def delete_rows(self) -> None:
        """Deletes all that it can, and comes back for a while for what a writer was in the way of."""
        self.request = covering.catch_up(self._bound, self.request)
        if not self._scope.everything:
            every = covered.every(self._database, self.request.id, also_done=True)
            self.trash_search = TrashSearch(self._bound, self._scope, every)
            self._covered = covered.every(self._database, self.request.id)
        result, deadline = self.result, time.monotonic() + PATIENCE_SECONDS
        while True:
            result.kept.clear()
            result.failed.clear()
            result.failures_by_tenant.clear()
            self._undeleted, self._unfinished = 0, set(self._bound.stopped)
            for layout in self._bound.readers_first():
                for page in covered.pages(self._database, self.request.id):
                    present = self._follow_up.of(page, [layout])
                    self._release_notes([each for each in page if each.layout == layout.name], present)
                    self._delete(layout, present.theirs)
            if not self.was_in_a_writers_way or time.monotonic() > deadline:
                return
            time.sleep(0.2)

    @property
    def covers_anything(self) -> bool:
        return next(covered.pages(self._database, self.request.id, also_done=True), None) is not None

    @property
    def was_in_a_writers_way(self) -> bool:
        return bool(self.result.kept["locked"] or self.result.kept["written_since"])

    def clear_trash(self, page: Sequence[Filed]) -> None:
        """Destroys the scope's entries among these, and takes the person's rows out of other people's."""
        database, search, run = self._database, self.trash_search, self.result.run
        found = [each for each in search.among(page) if self._covers(each)]
        whole = [each.entry.id for each in found if each.share == "whole"]
        # After an error, such as a journal that is ahead of the database, nothing more is destroyed.
        if not self.result.error:
            self._stop_unless_wanted()
            self.result.trash_emptied += trash.erase(database, whole, actor=run.actor, run=run.id)
            for each in (each for each in found if each.share == "own rows"):
                self.trash_edited += search.take_own_rows(each.entry, actor=run.actor, run=run.id)
        again = (
            ownership.pages(database, among(trash_rows, [each.entry.id for each in found])) if found else ()
        )
        left = list(unsettled(search, [each for page in again for each in search.among(page)], self.proof))
        self.proof.note_entries(left)
        if not self._scope.everything:
            self._left_in_trash.update(each.unit for each in left)

    def prove(self, passes: Passes) -> None:
        """Searches for what is left. Remnants that it can be sure of are deleted, and it searches again."""
        search = self._search(passes)
        if not self.result.error and self._delete_remnants(search):
            search = self._search(proving.begin(self._bound, [self._scope]))
        proof, still_there = self.proof, 0
        for page, present in search.present():
            proof.note_units(present.theirs)
            proof.note_units(present.unclear, "written later")
            for each in present.left_for_others:
                proof.note_left_for_others(each.layout, each.candidate.name)
            still_there += len(present.theirs)
            self._note_progress(page, present, search.listed)
        self.lost_sight = still_there < self._undeleted
        rows, proof.later = search.unexplained(remnants := search.remnants())
        proof.note_units(remnants)
        search.conclude(proof, rows, lambda: covered.pages(self._database, self.request.id, also_done=True))
        proof.not_searched |= self.request.not_searched
        self.is_proved = True

    def delete_files(self) -> None:
        runner, scope = self._runner, self._scope
        self.files = files.erase(
            self._bound, runner.actor, runner.stopping, self.request.id, scope.tenant, scope.narrowing
        )

    def _search(self, passes: Passes) -> Search:
        def pages() -> Iterable[Sequence[Covered]]:
            return (
                covered.pages(self._database, self.request.id) if self._scope.everything else [self._covered]
            )

        return Search(passes, self._scope, self._follow_up, pages)

    def _delete_remnants(self, search: Search) -> bool:
        """Deletes the person's rows that have lost their root row. Returns whether there were any."""
        remnants = search.remnants()
        for layout in self._bound.readers_first():
            self._delete(layout, [each for each in remnants if each.layout == layout.name])
        return bool(remnants)

    def _covers(self, found: Concerned) -> bool:
        """The entries that were there at the request, and whatever of its units was swept since."""
        entry, until = found.entry, self.request.covers_until
        if entry.at <= until or (self._scope.everything and entry.last_write <= until):
            return True
        if self._scope.everything:
            return bool(covered.not_yet_done(self._database, self.request.id, [found.unit]))
        # A task or some history of a covered context has that context's id, and a key of its own.
        contexts = {(each.layout, str(value)) for each in self._covered for value in each.key}
        return found.unit in self._covered or (entry.layout, entry.context) in contexts

    def _release_notes(self, page: Sequence[Covered], present: Present) -> None:
        gone = {*page} - {each.unit for units in vars(present).values() for each in units}
        if count := notes.release(self._database, self.request, gone, actor=self.result.run.actor):
            self.warnings.append(
                f"the application deleted {count:,} of its units first: their events and files were queued"
            )

    def _note_progress(self, page: Sequence[Covered], present: Present, listed: set[Covered]) -> None:
        """Whatever is not there now is done, whoever deleted it. What a writer has brought back is not."""
        named = self._bound.policy.layouts
        for name in {unit.layout for unit in page} - named.keys():
            self.proof.not_searched.setdefault(name, "the policy no longer names it; add its section")
        staying = {each.unit for each in (*present.theirs, *present.unclear, *present.left_for_others)}
        # The person's rows may be all that is left to take from a conversation that has changed hands.
        staying |= {
            Covered(each.layout, "context", each.key) for each in staying if each.kind == "guest_rows"
        }
        there = {*page} & (staying | listed | self._left_in_trash)
        searched = {layout.name for layout in self._bound.layouts}
        # An entry of the trash that is held can be restored, and must then still be covered.
        if not (self._scope.everything and self.proof.kept):
            gone = (unit for unit in page if unit not in there and unit.layout in searched)
            covered.note_done(self._database, self.request.id, gone)
        covered.note_done(self._database, self.request.id, there, done=False)

    def _delete(self, layout: Layout, units: Sequence[Listed]) -> None:
        """A layout that is another's lookup table goes last, and only when that other needs it no more."""
        is_needed = bool(self._readers[layout.name] & self._unfinished)
        free = [] if is_needed else [each for each in units if each.candidate.verdict == "expired"]
        groups, settled = defaultdict(list), set[tuple[str, Key]]()
        for each in free:
            groups[each.bound_unit, each.candidate.tenant].append(each.candidate.key)
        owners = {(each.candidate.key, each.candidate.owner) for each in free}

        def now_anothers(listed: Sequence[Candidate]) -> list[Key]:
            return [unit.key for unit in listed if (unit.key, unit.owner) not in owners]

        def go_on(progress: Progress) -> bool:
            deleted = (Covered(layout.name, progress.kind, unit.key) for unit in progress.deleted)
            covered.note_done(self._database, self.request.id, deleted)
            final = (each for each in progress.outcomes if each.result in ("deleted", "gone"))
            settled.update((progress.kind, each.candidate.key) for each in final)
            return requests.renew(self._database, self.request)

        targets = [
            Target(
                layout.name,
                unit,
                tenant,
                scope=listing.judged_as(self._scope, unit),
                keys=sorted(keys, key=repr),
                skip=now_anothers,
            )
            for (unit, tenant), keys in groups.items()
        ]
        if targets:
            self._stop_unless_wanted()
            if self._runner.delete(self._bound, self.result, targets, go_on) is not None:
                raise _stopped()
        left = [each for each in units if (each.bound_unit.unit.kind, each.candidate.key) not in settled]
        self._undeleted += len(left)
        if any(each.candidate.verdict != "shared" for each in left):
            self._unfinished.add(layout.name)

    def _stop_unless_wanted(self) -> None:
        """Cancelling a request ends its lease."""
        if self._runner.stopping.is_set() or not requests.renew(self._database, self.request):
            raise _stopped()


def unsettled(search: TrashSearch, entries: Iterable[Concerned], proof: Proof) -> Iterator[Concerned]:
    """The entries that have something of the scope's to take. Those that the policy leaves are noted."""
    for each in entries:
        if each.share != "own rows":
            yield each
            continue
        if (rows := search.own_rows(each.entry)) is None:
            yield each._replace(share="shared")
            continue
        if rows:
            yield each
        if each.unit.kind != "guest_rows":
            proof.note_left_for_others(each.entry.layout, each.entry.name, in_trash=True)


def _stopped() -> EbbtideError:
    return EbbtideError("told to stop before the erasure was over")
