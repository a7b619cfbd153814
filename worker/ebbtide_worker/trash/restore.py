"""A restore: which entries of the trash go back, in what order, and the report of what happened."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from typing import Annotated, Any, Protocol

from pydantic import Field

from ebbtide_store import EbbtideError, InvalidInput, Swept
from ebbtide_store.db.database import Database
from ebbtide_store.reporting import NOT_IN_JSON, OMIT_EMPTY, Report
from ebbtide_store.sweep import threads
from ebbtide_store.sweep.driver import new_run_id
from ebbtide_store.sweep.model import BoundUnit, Kind
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.wording import named_counts

from .entries import Entry, Selection, entries
from .next_runs import NextRuns, is_dated_alike
from .refusals import Reason, Refused
from .restoring import Restorer

# The rest are only counted.
_MOST_LISTED = 1000
# How many entries may wait for the rows that they refer to, before the rest are refused at once.
_MOST_WAITING = 10_000
# Entries return together, until they have this many rows. On SQLite the application's writers wait for them.
_ROWS_AT_ONCE = 1000

_Waiting = list[tuple[Entry, Refused]]


class Workspace(Protocol):
    """What a restore needs of a command's or a worker's workspace, which itself depends on the trash."""

    actor: str
    stopping: threading.Event

    def bind_for_restore(self) -> list[BoundPolicy]: ...


class EntryReport(Report):
    """An entry of the trash: ids, times and counts, and no content."""

    tenant: str
    layout: str
    kind: Kind
    owner: str | None
    context: str | None
    task: str | None
    run: str
    deleted_at: datetime
    restorable_until: datetime
    held: bool
    """Whether a hold keeps it past that date."""
    size: Swept
    name: Annotated[str, NOT_IN_JSON] = ""


class RefusedEntry(EntryReport):
    reason: Reason
    error: str


class RestoreReport(Report):
    """What a restore brought back or, in a dry run, would."""

    dry_run: bool
    run: str = Field(default_factory=new_run_id)
    restored: Swept = Swept()
    entries: list[EntryReport] = []
    """The first 1,000 of them."""
    entries_total: int = 0
    refused: list[RefusedEntry] = []
    refused_total: int = 0
    left_in_trash: int = 0
    """Old tasks, history and text of a restored conversation, which their own windows would take again."""
    links_lost: int = 0
    """Links from other rows that a foreign key had cleared, and that could not be set again."""
    unredacted: Annotated[int, OMIT_EMPTY] = 0
    """Contexts that have their text back."""
    rows_rewritten: Annotated[int, OMIT_EMPTY] = 0
    """Redacted rows that the application has rewritten or deleted since. What it wrote stays."""
    rows_renumbered: Annotated[int, OMIT_EMPTY] = 0
    """Rows that have a new id, because SQLite had given theirs to newer rows."""
    undecided: Annotated[int, OMIT_EMPTY] = 0
    """In a dry run: entries past their window, which return only if their rows turn out to be kept."""
    error: str | None = None
    """Why it ended early, if it did."""
    # `restored`, under the names that each framework has for its counts.
    restored_by_name: Annotated[Counter[str], NOT_IN_JSON] = Counter()

    @property
    def ok(self) -> bool:
        return bool(self.entries_total) and not (self.refused or self.error)


def restorable(database: Database, selection: Selection) -> Iterator[EntryReport]:
    """The selected entries that a restore can take, newest first."""
    return map(describe, entries(database, replace(selection, restorable=True)))


def describe(entry: Entry) -> EntryReport:
    same = ("tenant", "layout", "kind", "owner", "context", "task", "run", "held", "name")
    fields = {name: getattr(entry, name) for name in same}
    return EntryReport(**fields, deleted_at=entry.at, restorable_until=entry.until, size=entry.swept)


def check_selection(selection: Selection) -> None:
    """Refuses a selection that is too wide to have been meant."""
    if selection.run is None and selection.tenant is None:
        raise InvalidInput("say what to restore: --run, or --tenant with --context, --owner or --since")
    if selection == Selection(selection.tenant):
        raise InvalidInput("say what to restore, with --context, --owner, --run or --since")


def restore(workspace: Workspace, selection: Selection, *, dry_run: bool = False) -> RestoreReport:
    """Restores the selected entries. One that is refused stays in the trash, and the others go on."""
    check_selection(selection)
    policies, report = workspace.bind_for_restore(), RestoreReport(dry_run=dry_run)
    try:
        _Restore(policies, selection, workspace.actor, report, workspace.stopping).restore_all()
    except EbbtideError as error:
        report.error = str(error)
    return report


class _Restore:
    def __init__(
        self,
        policies: Sequence[BoundPolicy],
        selection: Selection,
        actor: str,
        report: RestoreReport,
        stopping: threading.Event,
    ) -> None:
        self._bound, self._selection, self._report, self._stopping = policies[0], selection, report, stopping
        self._restorer = Restorer(self._bound.database, actor=actor, run=report.run)
        self._layouts = {layout.name: layout for layout in self._bound.layouts}
        self._next_runs = NextRuns(policies)
        # A dry run changes nothing, so it must remember what the entries before this one would have done.
        self._would_return: set[tuple[Any, ...]] = set()
        self._conversation_returned = False

    def restore_all(self) -> None:
        selection = replace(self._selection, restorable=True)
        held_at = self._next_runs.latest(selection.tenant) if selection.tenant else None
        # Newest first undoes the deletions in reverse, so a row is back before those that refer to it.
        waiting = self._try_each(entries(self._bound.database, selection, held_at=held_at))
        while waiting:
            before, waiting = waiting, self._try_each(entry for entry, _ in reversed(waiting))
            if len(waiting) == len(before):
                break
        for entry, refused in waiting:
            self._note_refused(entry, refused)

    def _try_each(self, some: Iterable[Entry]) -> _Waiting:
        """Tries each entry. Returns the refusals that restoring other entries may cure."""
        waiting: _Waiting = []
        for entry in self._restore_in_groups(some):
            self._stop_if_told()
            try:
                self._restore([entry])
            except Refused as refused:
                expired_part = refused.reason == "would_expire" and entry.kind != "context"
                # The janitor and the sweep can overlap, so a task may come before its conversation.
                too_early = expired_part and self._selection.context is not None
                curable = too_early or (refused.reason == "failed" and not self._report.dry_run)
                if expired_part and self._conversation_returned:
                    self._report.left_in_trash += 1
                elif curable and len(waiting) < _MOST_WAITING:
                    waiting.append((entry, refused))
                else:
                    self._note_refused(entry, refused)
        return waiting

    def _restore_in_groups(self, some: Iterable[Entry]) -> Iterator[Entry]:
        """Restores whole groups, which is many times quicker. Yields the entries to try one by one."""
        for group in _groups(some):
            self._stop_if_told()
            if self._report.dry_run or len(group) == 1:
                yield from group
                continue
            try:
                self._restore(group)
            except Refused:
                yield from group

    def _restore(self, group: Sequence[Entry]) -> None:
        report, bound_unit = self._report, self._bound_unit(group[0])
        layout = self._layouts[group[0].layout]
        undecided = sum(self._may_expire_again(entry, bound_unit) for entry in group)
        if report.dry_run:
            self._predict(group[0], bound_unit)
            report.undecided += undecided
        else:
            deviations = self._restorer.restore(group, layout, self._next_runs.refuse_if_expired)
            report.links_lost += deviations.links_lost
            report.rows_rewritten += deviations.rows_rewritten
            report.rows_renumbered += deviations.rows_renumbered
        for entry in group:
            report.restored_by_name.update(named_counts(entry.swept, layout.options.kind))
            report.restored += entry.swept
            report.unredacted += entry.kind == "redaction"
            report.entries_total += 1
            if len(report.entries) < _MOST_LISTED:
                report.entries.append(describe(entry))
            self._conversation_returned |= entry.kind == "context" and self._selection.context is not None

    def _may_expire_again(self, entry: Entry, bound_unit: BoundUnit) -> bool:
        """Whether only its rows can tell if the next run would take it. Refuses one that surely would go."""
        next_run = None if entry.held else self._next_runs.past_window(entry)
        if next_run is None:
            return False
        # A redacted conversation may have been written to since, and so may a thread.
        may_be_kept = bound_unit.unit.keep_rules or entry.kind == "redaction"
        if may_be_kept or not is_dated_alike(entry, bound_unit):
            return True
        if not self._restorer.has_newer_checkpoints(entry, bound_unit):
            raise next_run.refusal(entry.kind)
        return False

    def _predict(self, entry: Entry, bound_unit: BoundUnit) -> None:
        unit, conversation = (entry.layout, entry.kind, entry.key), (entry.layout, entry.context)
        merges = threads.checkpoints_of(bound_unit.unit) or entry.kind == "redaction"
        if unit in self._would_return and not merges:
            raise Refused("in_use", "a newer entry with the same id would be restored instead")
        try:
            self._restorer.check(entry, bound_unit)
        except Refused as refused:
            awaited = {"conversation_gone": conversation, "trimmed_since": unit}
            if awaited.get(refused.reason) not in self._would_return:
                raise
        self._would_return |= {unit, conversation} if entry.kind == "context" else {unit}

    def _bound_unit(self, entry: Entry) -> BoundUnit:
        if stopped := self._bound.stopped.get(entry.layout):
            raise Refused("no_layout", str(stopped))
        layout = self._layouts.get(entry.layout)
        bound_unit = layout.units.get(entry.kind) if layout else None
        if bound_unit is None or len(bound_unit.unit.key) != len(entry.key):
            why = f"the policy no longer has the [layouts.{entry.layout}] that deleted it: put that back"
            raise Refused("no_layout", why)
        return bound_unit

    def _note_refused(self, entry: Entry, refused: Refused) -> None:
        self._report.refused_total += 1
        if len(self._report.refused) < _MOST_LISTED:
            listed = RefusedEntry(**dict(describe(entry)), reason=refused.reason, error=str(refused))
            self._report.refused.append(listed)

    def _stop_if_told(self) -> None:
        if self._stopping.is_set():
            raise EbbtideError("told to stop before the restore was over: run it again to finish")


def _groups(some: Iterable[Entry]) -> Iterator[list[Entry]]:
    """The entries in their order, in groups that may return together: different units of one batch."""
    for _, alike in groupby(some, lambda entry: (entry.batch, entry.layout, entry.kind, entry.dangling_keys)):
        group: dict[tuple[Any, ...], Entry] = {}
        rows = 0
        for entry in alike:
            # An entry that counts none of its rows has some all the same.
            its_rows = sum(vars(entry.swept).values()) or 20
            if group and (entry.key in group or rows + its_rows > _ROWS_AT_ONCE):
                yield list(group.values())
                group, rows = {}, 0
            group[entry.key] = entry
            rows += its_rows
        yield list(group.values())
