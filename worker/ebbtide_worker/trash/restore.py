"""A restore: which entries of the trash go back, in what order, and a record of what happened."""

import secrets
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from typing import Any

from ebbtide_schedules.brake import review as brake
from ebbtide_store import EbbtideError, Swept
from ebbtide_store.sweep import listing as candidates
from ebbtide_store.sweep.model import JOB_OF, WINDOW_OF, WINDOWS_OF, BoundUnit
from ebbtide_store.times import EARLIEST, cutoff, format_duration
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.wording import named_counts

from . import entries as trash
from . import restoring

# The rest are only counted.
_MOST_LISTED = 1000
# How many entries may wait for the rows that they refer to, before the rest are refused at once.
_MOST_WAITING = 10_000
# Entries return together, until they have this many rows. On SQLite the application's writers wait for them.
_ROWS_AT_ONCE = 1000


@dataclass
class Restored:
    """What a restore brought back or, in a dry run, would."""

    dry_run: bool
    run: str = field(default_factory=lambda: secrets.token_hex(6))
    entries: int = 0
    counts: Swept = field(default_factory=Swept)
    # The same, under the names that each framework has for them.
    counts_by_name: Counter[str] = field(default_factory=Counter)
    returned: list[trash.Entry] = field(default_factory=list)
    refused: list[tuple[trash.Entry, restoring.Refused]] = field(default_factory=list)
    refused_by_reason: Counter[str] = field(default_factory=Counter)
    # Old tasks and history of a restored conversation, which their own windows would take again.
    left_in_trash: int = 0
    # In a dry run: those past their window, which return only if a keep rule turns out to match them.
    undecided: int = 0
    # Links from other rows, which a foreign key had cleared, and that could not be set again.
    links_lost: int = 0
    # Why it ended early, if it did.
    error: str | None = None

    @property
    def ok(self) -> bool:
        return bool(self.entries) and not (self.refused or self.error)

    def add(self, entry: trash.Entry, kind: str) -> None:
        self.counts_by_name.update(named_counts(entry.swept, kind))
        self.entries += 1
        self.counts += entry.swept
        if len(self.returned) < _MOST_LISTED:
            self.returned.append(entry)

    def refuse(self, entry: trash.Entry, refused: restoring.Refused) -> None:
        self.refused_by_reason[refused.reason] += 1
        if len(self.refused) < _MOST_LISTED:
            self.refused.append((entry, refused))

    def as_json(self) -> dict[str, Any]:
        return {
            "dry_run": self.dry_run,
            "run": self.run,
            "restored": dict(vars(self.counts)),
            "entries": [describe(entry) for entry in self.returned],
            "entries_total": self.entries,
            "refused": [describe(e) | {"reason": why.reason, "error": str(why)} for e, why in self.refused],
            "refused_total": self.refused_by_reason.total(),
            "left_in_trash": self.left_in_trash,
            "links_lost": self.links_lost,
            "error": self.error,
        }


def describe(entry: trash.Entry) -> dict[str, Any]:
    """An entry as commands print it. It has ids, times and counts, and no content."""
    names = {
        name: getattr(entry, name) for name in ("tenant", "layout", "kind", "owner", "context", "task", "run")
    }
    times = {"deleted_at": entry.at, "restorable_until": entry.until, "held": entry.held}
    return names | times | {"size": dict(vars(entry.swept))}


def restore(
    bound: BoundPolicy,
    selection: trash.Selection,
    *,
    actor: str,
    dry_run: bool = False,
    workers: BoundPolicy | None = None,
    stopping: threading.Event | None = None,
) -> Restored:
    """Restores the selected entries of one tenant. `workers` is their policy, if it is not this one."""
    result = Restored(dry_run)
    run = _Restore([bound, *filter(None, [workers])], selection, actor, result, stopping or threading.Event())
    try:
        run.restore_all()
    except EbbtideError as error:
        result.error = str(error)
    return result


@dataclass(frozen=True)
class _NextRun:
    """What the next sweep, or the next run of the janitor, will delete of one kind of unit."""

    limits: candidates.Limits
    # The window, as the policy writes it.
    setting: str

    def takes(self, entry: trash.Entry) -> bool:
        limits = self.limits
        latest = min(limits.cutoff, limits.unlabelled_cutoff) if entry.unlabelled else limits.cutoff
        return entry.last_write < latest and not entry.held


class _Restore:
    def __init__(
        self,
        policies: Sequence[BoundPolicy],
        selection: trash.Selection,
        actor: str,
        result: Restored,
        stopping: threading.Event,
    ) -> None:
        assert selection.tenant
        self._bound, self._selection, self._result, self._stopping = policies[0], selection, result, stopping
        self._restorer = restoring.Restorer(
            self._bound.database, actor=actor, run=result.run, looked_up=self._bound.looked_up
        )
        self._layouts = {layout.name: layout for layout in self._bound.layouts}
        self._next_runs = [_next_runs(bound, selection.tenant) for bound in policies]
        # A dry run changes nothing, so it must remember what the entries before this one would have done.
        self._would_return: set[tuple[Any, ...]] = set()
        self._conversation_returned = False

    def restore_all(self) -> None:
        # A hold that ends before the next sweep keeps nothing from it.
        held_at = max(each.limits.holds_at for runs in self._next_runs for each in runs.values())
        # Newest first undoes the deletions in reverse, so a row is back before those that refer to it.
        waiting = self._round(trash.entries(self._bound.database, self._selection, held_at=held_at))
        while waiting:
            before, waiting = waiting, self._round(entry for entry, _ in reversed(waiting))
            if len(waiting) == len(before):
                break
        for entry, refused in waiting:
            self._result.refuse(entry, refused)

    def _round(self, entries: Iterable[trash.Entry]) -> list[tuple[trash.Entry, restoring.Refused]]:
        """Tries each entry. Returns the refusals that restoring other entries may cure."""
        result, waiting = self._result, list[tuple[trash.Entry, restoring.Refused]]()
        for entry in self._left_by_groups(entries):
            self._heed_stop()
            try:
                self._restore(entry)
            except restoring.Refused as refused:
                old_part = refused.reason == "would_expire" and entry.kind != "context"
                # The janitor and the sweep can overlap, so a task may come before its conversation.
                too_early = old_part and self._selection.context is not None
                curable = too_early or (refused.reason == "failed" and not result.dry_run)
                if old_part and self._conversation_returned:
                    result.left_in_trash += 1
                elif curable and len(waiting) < _MOST_WAITING:
                    waiting.append((entry, refused))
                else:
                    result.refuse(entry, refused)
            else:
                self._count_returned(entry)
        return waiting

    def _left_by_groups(self, entries: Iterable[trash.Entry]) -> Iterator[trash.Entry]:
        """Restores whole groups where it can, and yields the entries that must be tried one by one."""
        for group in _groups(entries):
            self._heed_stop()
            if self._restore_together(group):
                for entry in group:
                    self._count_returned(entry)
            else:
                yield from group

    def _restore_together(self, group: Sequence[trash.Entry]) -> bool:
        if self._result.dry_run or len(group) == 1 or any(map(self._next_run_that_takes, group)):
            return False
        try:
            return self._restorer.restore_together(group, self._bound_unit(group[0]))
        except restoring.Refused:
            return False

    def _heed_stop(self) -> None:
        if self._stopping.is_set():
            raise EbbtideError("told to stop before the restore was over: run it again to finish")

    def _count_returned(self, entry: trash.Entry) -> None:
        self._result.add(entry, self._layouts[entry.layout].options.kind)
        self._result.links_lost = self._restorer.links_lost
        self._conversation_returned |= entry.kind == "context" and self._selection.context is not None

    def _next_run_that_takes(self, entry: trash.Entry) -> _NextRun | None:
        next_runs = (runs[WINDOW_OF[entry.kind]] for runs in self._next_runs)
        return next((each for each in next_runs if each.takes(entry)), None)

    def _restore(self, entry: trash.Entry) -> None:
        bound_unit, takes_it = self._bound_unit(entry), self._next_run_that_takes(entry)
        # A keep rule may have been added since. Only the rows can tell, once they are back in their tables.
        if takes_it and not (bound_unit.unit.keep_rules or self._restorer.carried_on(entry, bound_unit)):
            raise _would_expire(entry, takes_it)
        if self._result.dry_run:
            self._check(entry, bound_unit)
            self._result.undecided += bool(takes_it and bound_unit.unit.keep_rules)
        elif not self._restorer.restore(
            entry, bound_unit, unless_expired_by=takes_it.limits if takes_it else None
        ):
            assert takes_it
            raise _would_expire(entry, takes_it)

    def _check(self, entry: trash.Entry, bound_unit: BoundUnit) -> None:
        unit, conversation = (entry.layout, entry.kind, entry.key), (entry.layout, entry.context)
        if unit in self._would_return and bound_unit.unit.loose_ends is None:
            raise restoring.Refused("in_use", "a newer entry with the same id would be restored instead")
        try:
            self._restorer.check(entry, bound_unit)
        except restoring.Refused as refused:
            awaited = {"conversation_gone": conversation, "trimmed_since": unit}
            if awaited.get(refused.reason) not in self._would_return:
                raise
        self._would_return |= {unit, conversation} if entry.kind == "context" else {unit}

    def _bound_unit(self, entry: trash.Entry) -> BoundUnit:
        if stopped := self._bound.stopped.get(entry.layout):
            raise restoring.Refused("no_layout", str(stopped))
        layout = self._layouts.get(entry.layout)
        bound_unit = layout.units.get(entry.kind) if layout else None
        if bound_unit is None or len(bound_unit.unit.key) != len(entry.key):
            why = f"the policy no longer has the [layouts.{entry.layout}] that deleted it: put that back"
            raise restoring.Refused("no_layout", why)
        return bound_unit


def _groups(entries: Iterable[trash.Entry]) -> Iterator[list[trash.Entry]]:
    """The entries in their order, in groups that may return together: different units of one batch."""
    for _, of_one_batch in groupby(entries, lambda entry: (entry.batch, entry.layout, entry.kind)):
        group: dict[tuple[Any, ...], trash.Entry] = {}
        rows = 0
        for entry in of_one_batch:
            its_rows = sum(vars(entry.swept).values())
            if group and (entry.key in group or rows + its_rows > _ROWS_AT_ONCE):
                yield list(group.values())
                group, rows = {}, 0
            group[entry.key] = entry
            rows += its_rows
        yield list(group.values())


def _next_runs(bound: BoundPolicy, tenant: str) -> dict[str, _NextRun]:
    """For each window, by name."""
    in_force = brake.review(bound.database, bound.policy, bound.layouts, [tenant], "nothing")
    found = {}
    for job, names in WINDOWS_OF.items():
        at: datetime = bound.policy.of(tenant).cadence(job).after(bound.database.now())
        for name in names:
            windows = in_force.windows[tenant][name], in_force.unlabelled[name]
            cutoffs = (cutoff(at, window) if window else EARLIEST for window in windows)
            found[name] = _NextRun(
                candidates.Limits("expiry", at, *cutoffs), f"{name} = {format_duration(windows[0])}"
            )
    return found


def _would_expire(entry: trash.Entry, next_run: _NextRun) -> restoring.Refused:
    job = "sweep" if JOB_OF[entry.kind] == "sweep" else "run of the janitor"
    why = f"the next {job} would delete it again ({next_run.setting})"
    return restoring.Refused("would_expire", f"{why}: lengthen the window or place a hold first")
