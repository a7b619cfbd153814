"""The one driver. Commands, scheduled jobs, retries, erasure and the library all delete through `sweep`."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import groupby, islice
from typing import NamedTuple

from ebbtide_store.db.database import Database
from ebbtide_store.db.fulltext import Mirror
from ebbtide_store.errors import ReadOnlyStore, StoreUnavailable
from ebbtide_store.times import EARLIEST, cutoff, format_duration

from . import history_listing, mirrors, pauses
from . import listing as candidates
from .batch import Batch
from .check_plan import SCHEMA_CHANGED
from .concurrency import Connections
from .listing import Limits, Page
from .model import JOB_OF, WINDOW_OF, BoundUnit, Key
from .outcomes import WITH_CONTEXT, Candidate, Outcome, Progress, Swept
from .pacing import Pacing

# How many units may wait for the rows that refer to them to go, before the rest count as failures at once.
_MOST_WAITING = 10_000

BatchCheck = Callable[[Batch, Sequence[Candidate]], bool]


def new_run_id() -> str:
    return secrets.token_hex(6)


@dataclass(frozen=True)
class Run:
    """Who is deleting, and how. It is the same for every tenant and layout."""

    # "sweep", "janitor" or "erase".
    action: str
    now: datetime
    actor: str
    id: str = field(default_factory=new_run_id)
    reason: str | None = None
    dry_run: bool = False
    stop_at_failure: bool = False
    fast_path: bool = True
    # Whether each deleted context leaves an event for the webhook.
    announces: bool = False
    pacing: Pacing = field(default_factory=Pacing)


@dataclass(frozen=True)
class Target:
    """One tenant's units of one kind, in one layout."""

    layout: str
    bound_unit: BoundUnit
    tenant: str
    # A window of None is forever. An unlabelled unit must be past both. Erasure reads neither.
    window: timedelta | None = None
    unlabelled_window: timedelta | None = None
    # How long a copy of each unit stays in the trash. None makes no copy.
    keep_deleted: timedelta | None = None
    # The same two windows for whole contexts. A dry run must not count their history or text twice.
    context_windows: Sequence[timedelta | None] = ()
    # Narrows an erasure to an "owner" or a "context".
    scope: Mapping[str, str] = field(default_factory=dict)
    # If given, only these units are judged, and the tables are not searched for others.
    keys: Sequence[Key] | None = None
    # Given expired units, returns the keys of those to leave alone for now.
    skip: Callable[[Sequence[Candidate]], Collection[Key]] = lambda _: ()


class Position(NamedTuple):
    """Where a run goes on from: one of its targets, and a place in that target's listing."""

    target: int = 0
    after: Key | None = None


class Interrupted(StoreUnavailable):
    """The database was lost during a batch. `batch.swept` can tell later how much of it went."""

    def __init__(self, cause: StoreUnavailable, batch: Batch) -> None:
        super().__init__(*cause.args)
        self.batch = batch


class _InterruptedAsReadOnly(Interrupted, ReadOnlyStore):
    """The right to delete was lost during a batch, as in a failover."""


class SchemaChanged(StoreUnavailable):
    """A deletion was undone, because the layout must be bound again first. The run can resume after that."""

    def __init__(self, layout: str, position: Position) -> None:
        super().__init__(
            f"a trigger, rule or foreign key on the tables of [layouts.{layout}] changed during the run, so "
            "it stopped: run it again"
        )
        self.position = position


def sweep(
    database: Database,
    run: Run,
    targets: Iterable[Target],
    report: Callable[[Progress], bool],
    start: Position = Position(),  # noqa: B008
    may_delete: BatchCheck = lambda _batch, _units: True,
) -> Position | None:
    """Deletes what may go from each target in turn. Returns where it stopped, or None at the end.

    `report` is given the outcome of every unit, at least once a second or so, and says whether to go on.
    `may_delete` sees each batch first. If it says no, the rest of that target is passed over.
    """
    go_on, stopped_at, to_purge = True, None, set[Mirror]()
    for number, (_, group) in islice(enumerate(groupby(targets, _batching_key)), start.target, None):
        if not go_on:
            stopped_at = Position(number)
            break
        alike, resumed = list(group), number == start.target and start.after is not None
        sweeper = Sweeper(database, run, alike, report, may_delete)
        sweeper.after = start.after if resumed else None
        finished = sweeper.sweep()
        if sweeper.schema_changed:
            raise SchemaChanged(alike[0].layout, Position(number, sweeper.after))
        if not finished:
            stopped_at = Position(number, sweeper.after)
            break
        # An earlier slice of this run, or an earlier attempt at this erasure, may have deleted the rows.
        if not run.dry_run and (sweeper.has_deleted or resumed or run.action == "erase"):
            to_purge.update(alike[0].bound_unit.check_plan.mirrors)
        go_on = sweeper.go_on
    mirrors.purge(database, to_purge)
    return stopped_at


def _batching_key(target: Target) -> object:
    """Neighbouring targets with equal keys share batches: those that list their units, and differ only in
    tenant.
    """
    return target if target.keys is None else replace(target, tenant="", keys=())


class Sweeper:
    """Works through targets that can share batches, a page at a time."""

    def __init__(
        self,
        database: Database,
        run: Run,
        targets: list[Target],
        report: Callable[[Progress], bool],
        may_delete: BatchCheck,
    ):
        self._may_delete = may_delete
        self._database, self._run, self._reporter = database, run, report
        self._targets, self._target = targets, targets[0]
        self._erasing = run.action == "erase"
        self._action = "erase" if self._erasing else JOB_OF[self._target.bound_unit.unit.kind]
        self._where = self._target.layout, self._target.bound_unit.unit.kind, self._action
        fixed = 1 if run.dry_run else run.pacing.connections
        self._connections = Connections(
            database, self._target.bound_unit, fast_path=run.fast_path, fixed=fixed
        )
        # The tenants that no pause has stopped.
        self._active = {target.tenant for target in targets}
        # Units that others refer to. They are tried again at the end, when those may have gone.
        self._waiting: list[Outcome] = []
        # A dry run has no transaction to judge again. Elsewhere skimming ends at the first unit it misjudges.
        self._may_skim = not (run.dry_run or self._erasing)
        self.go_on = True
        self.has_deleted = self.schema_changed = False
        # Every unit up to this place has had its outcome.
        self.after: Key | None = None

    def sweep(self) -> bool:
        """Sweeps until the end of the listing, or until told to stop. Returns whether it reached the end."""
        finished = False
        for page in self._connections.read_ahead(self._pages()):
            if self._settle(page.units, advances=True, skimmed=page.skimmed):
                break
            self.after, finished = page.next, page.next is None
            if not (self.go_on and self._active):
                break
        while self._waiting and self.go_on and self._active:
            # Each round goes in the opposite order, so that a chain of keys goes whichever way it points.
            before, self._waiting = self._waiting[::-1], []
            untried = self._settle([each.candidate for each in before], advances=False)
            self._waiting += [each for each in before if each.candidate in untried]
            if len(self._waiting) == len(before):
                break
        if self._waiting:
            self._report(self._waiting)
        return finished or self.go_on

    @property
    def _limits(self) -> Limits:
        run, target = self._run, self._target
        # Naming a later `now` does not end a hold early.
        holds_at = run.now if run.dry_run else min(run.now, self._database.now())
        if self._erasing:
            return Limits.of_erasure(target.scope, holds_at)
        return Limits("expiry", holds_at, *self._cutoffs([target.window, target.unlabelled_window]))

    def _cutoffs(self, windows: Sequence[timedelta | None]) -> list[datetime]:
        return [cutoff(self._run.now, each) if each else EARLIEST for each in windows]

    def _pages(self) -> Iterator[Page]:
        target, limits, after, counted = self._target, self._limits, self.after, self._run.dry_run
        source, tenant = (self._database, target.bound_unit), target.tenant
        keys = [(each.tenant, key) for each in self._targets for key in each.keys or ()]
        listed = None if target.keys is None else keys
        if target.bound_unit.unit.kind == "history":
            cutoffs = self._cutoffs(target.context_windows if counted else ())
            whole = Limits("expiry", limits.holds_at, *cutoffs)
            return history_listing.pages(
                *source, tenant, limits, listed=listed, after=after, unless_expired_by=whole
            )
        if listed is not None:
            return candidates.pages_of(*source, listed, limits, after=after, counted=counted)
        return candidates.pages(
            *source,
            tenant,
            limits,
            after=after,
            scope=target.scope,
            counted=counted,
            may_skim=lambda: self._may_skim,
        )

    def _judge_fully(self, outcomes: list[Outcome]) -> list[Outcome]:
        """Gives the true verdict to each unit of a skimmed page that is still there."""
        left = [each.candidate for each in outcomes if each.result not in ("deleted", "gone")]
        listed = [(unit.tenant, unit.key) for unit in left]
        pages = candidates.pages_of(self._database, self._target.bound_unit, listed, self._limits)
        kept = {unit.key: unit.verdict for page in pages for unit in page.units if unit.verdict != "expired"}
        self._may_skim &= all(kept.get(unit.key, unit.verdict) == unit.verdict for unit in left)
        return [
            Outcome(each.candidate, kept[each.candidate.key]) if each.candidate.key in kept else each
            for each in outcomes
        ]

    def _settle(
        self, listed: Sequence[Candidate], *, advances: bool, skimmed: bool = False
    ) -> set[Candidate]:
        """Gives each unit its outcome. Returns those that a pause or a stop left untried."""
        if self._run.dry_run and self._target.bound_unit.unit.kind == "redaction":
            listed = [self._unless_deleted_first(unit) for unit in listed]
        expired = [unit for unit in listed if unit.verdict == "expired"]
        skipped = self._target.skip(expired)
        pending = [unit for unit in expired if unit.key not in skipped]
        passed = 0
        while True:
            if pending and not self._drop_paused_tenants():
                return set(pending)
            pending = [unit for unit in pending if unit.tenant in self._active]
            outcomes, swept = self.delete(pending) if pending else ({}, {})
            self.has_deleted |= bool(swept)
            if undone := [position for position, each in outcomes.items() if each.result == SCHEMA_CHANGED]:
                outcomes = {position: each for position, each in outcomes.items() if position not in undone}
                self.schema_changed, self.go_on = True, False
            pending = [unit for position, unit in enumerate(pending) if position not in outcomes]
            # Units that stay are reported only as they are passed, so that a resumed run counts each once.
            reached = listed.index(pending[0], passed) if pending else len(listed)
            stay = [unit for unit in listed[passed:reached] if unit.verdict != "expired"]
            if advances and reached:
                self.after = listed[reached - 1].place
            passed, told = reached, [outcomes[position] for position in sorted(outcomes)]
            told += [Outcome(unit, unit.verdict) for unit in stay]
            self._report(self._put_off_referred_to(self._judge_fully(told) if skimmed else told), swept)
            if not (pending and self.go_on):
                return set(pending)

    def _unless_deleted_first(self, unit: Candidate) -> Candidate:
        """A dry run still finds the text of the contexts that a real one has deleted by now."""
        own, unlabelled = self._cutoffs(self._target.context_windows or (None, None))
        latest = min(own, unlabelled) if unit.unlabelled else own
        goes_whole = unit.verdict == "expired" and unit.last_write and unit.last_write < latest
        return unit._replace(verdict=WITH_CONTEXT) if goes_whole else unit

    def _drop_paused_tenants(self) -> bool:
        """Drops and reports the tenants that are paused. Says whether any is left. Erasure goes on."""
        paused = {} if self._erasing or self._run.dry_run else pauses.in_force(self._database)
        for tenant in [each for each in self._active if pauses.stops(paused, each)]:
            self._active.remove(tenant)
            self.go_on &= self._reporter(Progress(tenant, *self._where, paused=True))
        return bool(self._active)

    def delete(self, expired: Sequence[Candidate]) -> tuple[dict[int, Outcome], dict[str, Swept]]:
        """Deletes one batch, as far as pacing allows. Gives outcomes by position, and counts by tenant."""
        database, run, target = self._database, self._run, self._target
        if run.dry_run:
            sizes = defaultdict[str, Swept](Swept)
            for unit in expired:
                sizes[unit.tenant] += unit.size or Swept()
            return {position: Outcome(unit, "deleted") for position, unit in enumerate(expired)}, sizes
        if not self._erasing:
            expired = expired[: run.pacing.wait_for_turn(database, len(expired))]
        if not expired:
            return {}, {}
        batch = Batch(
            target.bound_unit,
            self._limits,
            action=self._action,
            layout=target.layout,
            reason=run.reason
            or f"{WINDOW_OF[target.bound_unit.unit.kind]} = {format_duration(target.window)}",
            actor=run.actor,
            run=run.id,
            at=database.now(),
            stop_at_failure=run.stop_at_failure,
            keep_deleted=target.keep_deleted,
            announces=run.announces,
        )
        if not self._may_delete(batch, expired):
            self._active.clear()
            return {}, {}
        try:
            return self._connections.delete(batch, expired), batch.swept(database)
        except StoreUnavailable as error:
            kind = _InterruptedAsReadOnly if isinstance(error, ReadOnlyStore) else Interrupted
            raise kind(error, batch) from None

    def _put_off_referred_to(self, outcomes: list[Outcome]) -> list[Outcome]:
        """Sets aside the failures that deleting other units may cure, and returns the other outcomes."""
        if self._run.stop_at_failure or len(self._waiting) >= _MOST_WAITING:
            return outcomes
        self._waiting += [each for each in outcomes if each.referred_to]
        return [each for each in outcomes if not each.referred_to]

    def _report(self, outcomes: list[Outcome], swept: Mapping[str, Swept] = {}) -> None:
        by_tenant = defaultdict[str, list[Outcome]](list, {tenant: [] for tenant in swept})
        for each in outcomes:
            # An erasure also lists the units that its tenant shares with another.
            by_tenant[self._target.tenant if self._erasing else each.candidate.tenant].append(each)
        for tenant, theirs in (by_tenant or {self._target.tenant: []}).items():
            self.go_on &= self._reporter(Progress(tenant, *self._where, theirs, swept.get(tenant, Swept())))
