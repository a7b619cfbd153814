"""One attempt at an erasure: delete what the request covers, then prove that nothing is left."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from ebbtide_store import EbbtideError
from ebbtide_store.db.database import SCAN_SECONDS
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.sweep import listing as candidates
from ebbtide_store.sweep.driver import Target
from ebbtide_store.sweep.model import Key
from ebbtide_store.sweep.outcomes import Candidate, Progress
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.sweep.runner import Runner
from ebbtide_worker.trash import entries as trash

from . import personal_data, remnants
from . import requests as erasures
from . import scope as scopes
from . import search as searching
from .receipt import Receipt
from .scope import Listed, Scope

# How long to come back for what a writer had locked.
PATIENCE_SECONDS = 3


@dataclass(frozen=True)
class Look:
    """What is there now."""

    # Covered units that the deleting code lists, and the others that it lists.
    units: list[Listed]
    others: list[Listed]
    # Units that are known to be in the scope, though their own rows no longer say so.
    remnants: list[Listed]
    # The rows that the direct search found in none of those.
    rows: list[searching.Found]


def look(
    bound: BoundPolicy, scope: Scope, covered: Collection[erasures.Covered], owners: Collection[str]
) -> Look:
    found = scopes.search(bound, scope, covered, owners)
    # Listed after the search, so that a context that begins meanwhile is known to be a later one.
    listed = scopes.listed(bound, scope)
    known = {each.unit for each in listed}
    strays = {}
    for each in found:
        if each.unit and each.unit not in known and (stray := _as_remnant(bound, scope, each, covered)):
            strays[each.unit] = stray
    units = [each for each in listed if each.unit in covered]
    rows = [each for each in found if each.unit not in known and each.unit not in strays]
    return Look(units, [each for each in listed if each.unit not in covered], list(strays.values()), rows)


def _as_remnant(
    bound: BoundPolicy, scope: Scope, found: searching.Found, covered: Collection[erasures.Covered]
) -> Listed | None:
    layout = next(layout for layout in bound.layouts if layout.name == found.layout)
    # An application may delete its own row of a lookup table as soon as it has asked for the erasure.
    lost_its_label = not found.rooted or layout.options.lookup
    if not (found.key and (scopes.is_remnant(found, scope) or (found.unit in covered and lost_its_label))):
        return None
    bound_unit = remnants.rules_for(layout.units[found.kind], rooted=found.rooted)
    limits = candidates.Limits.of_erasure(scopes.judged_as(scope), bound.database.now())
    with bound.database.read(SCAN_SECONDS) as connection:
        unit = candidates.examine(connection, bound_unit, found.key, limits)
    if unit is None or (unit.owner and scope.owner not in (None, unit.owner)):
        return None
    return Listed(layout.name, bound_unit, unit) if unit.tenant == scope.tenant or unit.unlabelled else None


class Attempt:
    def __init__(
        self,
        runner: Runner,
        bound: BoundPolicy,
        request: erasures.Request,
        receipt: Receipt,
        wanted: Callable[[], bool],
    ) -> None:
        """`wanted` says whether the request is still this attempt's. It is asked between batches."""
        self._runner, self._bound, self._database = runner, bound, bound.database
        self._request, self._scope, self._receipt, self._wanted = request, request.scope, receipt, wanted
        self._covered = set(erasures.covered_by(self._database, request.id))
        self._owners: set[str] = set()
        self._contexts = set[tuple[str, str | None]]()
        self._readers = bound.readers_of_lookups()
        # Layouts that still have covered units, or may have.
        self._unfinished = set(bound.stopped)

    @property
    def waits_for_a_layout(self) -> bool:
        return any(unit.layout in self._bound.stopped for unit in self._covered)

    def delete(self) -> None:
        """Deletes all that it can, and comes back for a while for what a writer was in the way of."""
        receipt, deadline = self._receipt, time.monotonic() + PATIENCE_SECONDS
        while True:
            receipt.kept.clear()
            receipt.failed.clear()
            receipt.failures_by_tenant.clear()
            units = [each for each in scopes.listed(self._bound, self._scope) if each.unit in self._covered]
            self._owners |= scopes.owners_of(units, self._scope)
            self._contexts |= {(each.layout, each.candidate.context) for each in units}
            # First too: once a context has gone, no later attempt can tell that its old tasks were theirs.
            self._erase_trash()
            self._delete(units)
            if not (receipt.kept["locked"] or receipt.kept["written_since"]) or time.monotonic() > deadline:
                break
            time.sleep(0.2)
        self._erase_trash()
        self._purge_word_indexes()

    def _erase_trash(self) -> None:
        keys, run = [entry.id for entry in self._in_trash()], self._receipt.run
        self._receipt.trash_emptied += trash.erase(self._database, keys, actor=run.actor, run=run.id)

    def prove(self) -> None:
        """Searches for what is left. Remnants that it can be sure of are deleted, and it searches again."""
        bound, scope, receipt = self._bound, self._scope, self._receipt
        seen = look(bound, scope, self._covered, self._owners)
        if seen.remnants and not receipt.error:
            self._delete(seen.remnants)
            seen = look(bound, scope, self._covered, self._owners)
        receipt.note_units(bound, [*seen.units, *seen.remnants])
        receipt.note_trash(bound, self._in_trash(), scopes.uncertain_trash(bound, scope))
        receipt.note_rows(seen.rows)
        self._note_uncovered(seen.others)
        receipt.searched = {layout.name: searching.tables(layout, scope) for layout in bound.layouts}
        for name in {unit.layout for unit in self._covered} - receipt.searched.keys():
            receipt.not_searched.setdefault(name, "the policy no longer names it; add its section")
        # Whatever is not there now is done, whoever deleted it. What a writer has brought back is not.
        there = {each.unit for each in (*seen.units, *seen.remnants)} | set(
            map(scopes.unit_of, self._in_trash())
        )
        gone = (unit for unit in self._covered - there if unit.layout in receipt.searched)
        erasures.note_done(self._database, self._request.id, gone)
        erasures.note_done(self._database, self._request.id, there, done=False)

    def _note_uncovered(self, units: Sequence[Listed]) -> None:
        """They began after the request, unless it could not have listed them."""
        now, then = scopes.settings(self._bound), self._request.listed_by
        for each in units:
            if now[each.layout] == then.get(each.layout):
                self._receipt.later += 1
            else:
                why = "it was added or changed after the request, and has data of this person; erase again"
                self._receipt.not_searched.setdefault(each.layout, why)

    def _delete(self, units: Sequence[Listed]) -> None:
        """A layout that is another's lookup table goes last, and only when that other needs it no more."""
        for layout in self._bound.readers_first():
            if theirs := [each for each in units if each.layout == layout.name]:
                self._unfinished.add(layout.name)
                if not self._readers[layout.name] & self._unfinished and self._delete_in(layout, theirs):
                    self._unfinished.remove(layout.name)

    def _delete_in(self, layout: Layout, units: Sequence[Listed]) -> bool:
        """Says whether all went that ever can."""
        groups = defaultdict(list)
        for each in units:
            groups[each.bound_unit, each.candidate.tenant].append(each.candidate.key)
        owners = {each.candidate.key: each.candidate.owner for each in units}
        settled = set[tuple[str, Key]]()

        def now_anothers(listed: Sequence[Candidate]) -> list[Key]:
            return [unit.key for unit in listed if unit.owner != owners.get(unit.key)]

        def go_on(progress: Progress) -> bool:
            deleted = (erasures.Covered(layout.name, progress.kind, unit.key) for unit in progress.deleted)
            erasures.note_done(self._database, self._request.id, deleted)
            final = (each for each in progress.outcomes if each.result in ("deleted", "gone", "shared"))
            settled.update((progress.kind, each.candidate.key) for each in final)
            return self._wanted()

        narrowing = scopes.judged_as(self._scope)
        targets = [
            Target(layout.name, bound_unit, tenant, scope=narrowing, keys=keys, skip=now_anothers)
            for (bound_unit, tenant), keys in groups.items()
        ]
        stopped = self._runner.stopping.is_set() or not self._wanted()
        if stopped or self._runner.delete(self._bound, self._receipt, targets, go_on) is not None:
            raise EbbtideError("told to stop before the erasure was over")
        return len(settled) >= len(units)

    def _in_trash(self) -> list[trash.Entry]:
        """The entries that were there at the request, and whatever of its units was swept since."""
        entries = scopes.in_trash(self._bound, self._scope)
        contexts = self._contexts | {
            (e.layout, e.context) for e in entries if scopes.unit_of(e) in self._covered
        }
        if self._scope.owner and next(
            trash.entries(self._database, trash.Selection(self._scope.tenant)), None
        ):
            # A context's tasks and history may have gone to the trash before it had an owner.
            for layout, context in (each for each in contexts if each[1]):
                its = scopes.in_trash(self._bound, Scope(self._scope.tenant, context=context))
                entries += (
                    e for e in its if e.layout == layout and not e.owner and e.kind in ("task", "history")
                )
        return [
            entry
            for entry in entries
            if entry.at <= self._request.covers_until
            or scopes.unit_of(entry) in self._covered
            or (entry.context and (entry.layout, entry.context) in contexts)
        ]

    def _purge_word_indexes(self) -> None:
        covered = erasures.covered_by(self._database, self._request.id, also_done=True)
        with_memory = {unit.layout for unit in covered if unit.kind == "memory"}
        for layout in self._bound.layouts:
            if layout.name in with_memory and "memory" in layout.units:
                personal_data.purge_word_index(self._database, layout.units["memory"])
