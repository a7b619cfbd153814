"""The one driver. Commands, scheduled jobs, retries, erasure and the library all delete through `sweep`."""

import secrets
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from .._database import Database
from .._errors import ReadOnlyStore, StoreUnavailable
from .._records import pauses
from .._time import EARLIEST, cutoff, spell
from . import candidates
from .batch import Batch
from .candidates import Limits, Page
from .concurrency import Connections
from .model import JOB_OF, WINDOW_OF, Key, Rules
from .outcomes import Candidate, Outcome, Progress, Swept
from .pacing import Pacing

# How many units may wait for the rows that refer to them to go, before the rest count as failures at once.
_MOST_WAITING = 10_000


@dataclass(frozen=True)
class Run:
    """Who is deleting, and how. It is the same for every tenant and layout."""

    # "sweep", "janitor" or "erase".
    action: str
    now: datetime
    actor: str
    id: str = field(default_factory=lambda: secrets.token_hex(6))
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
    rules: Rules
    tenant: str
    # A window of None is forever. An unlabelled unit must be past both. Erasure reads neither.
    window: timedelta | None = None
    unlabelled_window: timedelta | None = None
    # How long a copy of each unit stays in the trash. None makes no copy.
    keep_deleted: timedelta | None = None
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
    """It was the right to delete that was lost, as in a failover."""


def sweep(
    database: Database,
    run: Run,
    targets: Sequence[Target],
    report: Callable[[Progress], bool],
    start: Position = Position(),  # noqa: B008
) -> Position | None:
    """Deletes what may go from each target in turn. Returns where it stopped, or None at the end.

    `report` is given the outcome of every unit, at least once a second or so, and says whether to go on.
    """
    for number in range(start.target, len(targets)):
        sweeper = Sweeper(database, run, targets[number], report)
        sweeper.after = start.after if number == start.target else None
        if not sweeper.sweep():
            return Position(number, sweeper.after)
    return None


class Sweeper:
    """Works through one target, a page at a time."""

    def __init__(self, database: Database, run: Run, target: Target, report: Callable[[Progress], bool]):
        self._database, self._run, self._target, self._reporter = database, run, target, report
        self._erasing = run.action == "erase"
        self._action = "erase" if self._erasing else JOB_OF[target.rules.unit.kind]
        fixed = 1 if run.dry_run else run.pacing.connections
        self._connections = Connections(database, target.rules, fast_path=run.fast_path, fixed=fixed)
        # Units that others refer to. They are tried again at the end, when those may have gone.
        self._waiting: list[Outcome] = []
        self._go_on, self._paused = True, False
        # Every unit up to this place has had its outcome.
        self.after: Key | None = None

    def sweep(self) -> bool:
        """Returns False if it was told to stop."""
        for page in self._pages():
            self._settle(page.units, moves_on=True)
            if not self._go_on or self._paused:
                break
            self.after = page.next
        while self._waiting and self._go_on and not self._paused:
            # A chain that points against the order of one round points along the order of the next.
            before, self._waiting = self._waiting[::-1], []
            untried = self._settle([each.candidate for each in before], moves_on=False)
            self._waiting += [each for each in before if each.candidate in untried]
            if len(self._waiting) == len(before):
                break
        if self._waiting:
            self._report(self._waiting)
        return self._go_on

    @property
    def _limits(self) -> Limits:
        run, target = self._run, self._target
        # Naming a later `now` does not end a hold early.
        holds_at = run.now if run.dry_run else min(run.now, self._database.now())
        if self._erasing:
            return Limits.of_erasure(target.scope, holds_at)
        windows = target.window, target.unlabelled_window
        return Limits("expiry", holds_at, *(cutoff(run.now, each) if each else EARLIEST for each in windows))

    def _pages(self) -> Iterator[Page]:
        database, target = self._database, self._target
        if target.keys is not None:
            return candidates.pages_of(database, target.rules, target.tenant, target.keys, self._limits)
        return candidates.pages(
            database,
            target.rules,
            target.tenant,
            self._limits,
            after=self.after,
            scope=target.scope,
            counted=self._run.dry_run,
            ahead=lambda: self._connections.count() > 1,
        )

    def _settle(self, listed: Sequence[Candidate], *, moves_on: bool) -> set[Candidate]:
        """Gives each unit its outcome. Returns those that a pause or a stop left untried."""
        expired = [unit for unit in listed if unit.verdict == "expired"]
        skipped = self._target.skip(expired)
        pending = [unit for unit in expired if unit.key not in skipped]
        passed = 0
        while True:
            outcomes, swept = self.delete(pending) if pending else ({}, Swept())
            pending = [unit for position, unit in enumerate(pending) if position not in outcomes]
            # Units that stay are reported only as they are passed, so that a resumed run counts each once.
            reached = listed.index(pending[0], passed) if pending else len(listed)
            stay = [unit for unit in listed[passed:reached] if unit.verdict != "expired"]
            if moves_on and reached:
                self.after = listed[reached - 1].place
            passed, told = reached, [outcomes[position] for position in sorted(outcomes)]
            self._report([*self._hold_back(told), *(Outcome(unit, unit.verdict) for unit in stay)], swept)
            if not pending or not self._go_on or self._paused:
                return set(pending)

    def delete(self, expired: Sequence[Candidate]) -> tuple[dict[int, Outcome], Swept]:
        """Deletes one batch, as far as pauses and pacing allow. Gives outcomes by position in `expired`."""
        database, run, target = self._database, self._run, self._target
        if run.dry_run:
            size = sum((unit.size for unit in expired if unit.size), Swept())
            return {position: Outcome(unit, "deleted") for position, unit in enumerate(expired)}, size
        if not self._erasing:
            self._paused = pauses.is_paused(database, target.tenant)
            expired = expired[: 0 if self._paused else run.pacing.wait_for_turn(database, len(expired))]
        if not expired:
            return {}, Swept()
        batch = Batch(
            target.rules,
            self._limits,
            action=self._action,
            tenant=target.tenant,
            layout=target.layout,
            reason=run.reason or f"{WINDOW_OF[target.rules.unit.kind]} = {spell(target.window)}",
            actor=run.actor,
            run=run.id,
            at=database.now(),
            stop_at_failure=run.stop_at_failure,
            keep_deleted=target.keep_deleted,
            announces=run.announces,
        )
        try:
            return self._connections.delete(batch, expired), batch.swept(database)
        except StoreUnavailable as error:
            kind = _InterruptedAsReadOnly if isinstance(error, ReadOnlyStore) else Interrupted
            raise kind(error, batch) from None

    def _hold_back(self, outcomes: list[Outcome]) -> list[Outcome]:
        """Sets aside the failures that deleting other units may cure, and returns the other outcomes."""
        if self._run.stop_at_failure or len(self._waiting) >= _MOST_WAITING:
            return outcomes
        self._waiting += [each for each in outcomes if each.referred_to]
        return [each for each in outcomes if not each.referred_to]

    def _report(self, outcomes: list[Outcome], swept: Swept | None = None) -> None:
        target = self._target
        where = target.tenant, target.layout, target.rules.unit.kind, self._action
        self._go_on &= self._reporter(Progress(*where, outcomes, swept or Swept(), self._paused))
