"""Runs of the sweep and the janitor: which tenants, by which windows, and a record of what happened."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from ebbtide_schedules.brake import layout_brake
from ebbtide_schedules.brake import review as brake
from ebbtide_schedules.failures import retrying as failures
from ebbtide_schedules.policy.model import Policy
from ebbtide_schedules.timetable import timetable
from ebbtide_store import EbbtideError
from ebbtide_store.db.database import Database
from ebbtide_store.layouts.binding import Binder
from ebbtide_store.sweep import pauses, shortlists
from ebbtide_store.sweep.driver import Interrupted, Position, Run, Target, sweep
from ebbtide_store.sweep.model import DEFAULT_TENANT, WINDOWS_OF
from ebbtide_store.sweep.outcomes import Progress
from ebbtide_store.sweep.pacing import Pacing
from ebbtide_worker import inputs
from ebbtide_worker.bound_policy import BoundPolicy, bind, never_seen
from ebbtide_worker.journal import journal
from ebbtide_worker.logs import log
from ebbtide_worker.trash import emptying

from . import retries
from .evidence import Evidence
from .interrupted import InterruptedBatches
from .result import Result

# After working for this long a run reads the policy again, and a scheduled one lets other tenants go first.
SLICE_SECONDS = 2.0

# Is told of each batch: the tenant, the operation, and what became of it.
Observer = Callable[[str, str, Progress], None]


class Runner:
    def __init__(
        self,
        database: Database,
        actor: str,
        observer: Observer = lambda *_: None,
        *,
        journal_url: str | None = None,
    ) -> None:
        self.database = database
        self.actor = actor
        self.observer = observer
        self.journal = journal.Journal(database, journal_url) if journal_url else None
        self.evidence = Evidence(database)
        self.stopping = threading.Event()
        self._binder = Binder(database)
        self.interrupted = InterruptedBatches(database, observer)

    def prepare(self, policy: Policy, *, deleting: bool, waits_for_journal: bool = True) -> BoundPolicy:
        """Sets the policy against the database. Only an erasure deletes without waiting for the journal."""
        if sweeping := deleting and waits_for_journal:
            self.require_in_step()
        return bind(self.database, self._binder, policy, deleting=deleting, sweeping=sweeping)

    def require_in_step(self) -> None:
        """Raises while the database may have lost holds: it is behind its journal, or that is unreachable."""
        if self.journal:
            self.journal.require_in_step()
        journal.refuse_if_found_behind(self.database)

    def begin(self, bound: BoundPolicy, action: str, *, now: datetime | None = None, **how: Any) -> Result:
        """The empty result of a new run. `how` sets other fields of its `Run`."""
        how.setdefault("fast_path", bound.policy.fast_path)
        pacing = Pacing(**vars(bound.policy.pacing))
        how["announces"] = bound.policy.webhook is not None
        run = Run(action, now or self.database.now(), self.actor, pacing=pacing, **how)
        stopped = {name: str(error) for name, error in bound.stopped.items()}
        return Result(run, stopped=stopped, kinds={name: o.kind for name, o in bound.policy.layouts.items()})

    def review(
        self, bound: BoundPolicy, tenants: Collection[str], remember: brake.Remember, job: str = "sweep"
    ) -> brake.InForce:
        """The windows in force. The brake records what it decides, on layouts too, if `remember` allows."""
        database = self.database
        layout_brake.remember(database, bound.decision, remember, job)
        return brake.review(
            database, bound.policy, bound.layouts, tenants, remember, job=job, actor=self.actor
        )

    def windows(
        self, bound: BoundPolicy, result: Result, tenants: Sequence[str], remember: brake.Remember
    ) -> brake.InForce:
        """The windows in force. What holds a tenant's data back is noted in the result."""
        in_force = self.review(bound, tenants, remember, result.run.action)
        self.evidence.expect(in_force.windows)
        relevant = (cut for cut in in_force.braked if cut.window in WINDOWS_OF[result.run.action])
        result.braked = list(dict.fromkeys([*result.braked, *relevant]))
        result.suspended |= in_force.suspended
        return in_force

    def targets(self, bound: BoundPolicy, action: str, in_force: brake.InForce) -> list[Target]:
        """What the job deletes for these tenants, one layout and kind of unit after another."""

        def windows(tenant: str, name: str) -> tuple[timedelta | None, timedelta | None]:
            """The tenant's own, and the one that its unlabelled units must be past too."""
            unlabelled = in_force.unlabelled[name] if tenant == DEFAULT_TENANT else None
            return in_force.windows[tenant][name], unlabelled

        return [
            Target(
                layout.name,
                bound_unit,
                tenant,
                *windows(tenant, name),
                keep_deleted=bound.keep_deleted(bound_unit, tenant),
                context_windows=windows(tenant, "keep_contexts") if name == "keep_history" else (),
            )
            for layout, bound_unit, name in bound.units(action)
            for tenant in in_force.windows
            if in_force.windows[tenant][name]
        ]

    def run(
        self,
        operation: str,
        policy: Callable[[], Policy],
        *,
        tenant: str | None = None,
        dry_run: bool = False,
        now: datetime | None = None,
        remember: brake.Remember = "everything",
    ) -> Result:
        """A whole run, asked for by hand. It needs no lease: row locks keep it apart from others."""
        if now and not dry_run:
            inputs.refuse_future(now, self.database.now())
        remember = "nothing" if dry_run else remember
        bound = self.prepare(policy(), deleting=not dry_run).refuse_mismatch()
        known = bound.tenants()
        bound.log_findings(known)
        if tenant and tenant not in known:
            log.warning("tenant_never_seen", tenant=tenant, advice=never_seen(tenant, known))
        result = self.begin(bound, operation, now=now, dry_run=dry_run)
        tenants = sorted(known & {tenant} if tenant else known)
        try:
            # Every tenant is enrolled, so that a later policy is measured against this one for all of them.
            if remember == "everything" and (new := known - {*tenants} - brake.enrolled(self.database)):
                self.review(bound, new, remember)
            self.windows(bound, result, tenants, remember)
            paused = pauses.in_force(self.database)
            result.paused = [name for name in tenants if pauses.stops(paused, name)]
            active = tenants if dry_run else sorted({*tenants} - {*result.paused})
            by_hand = _RunByHand(self, bound, result, policy, remember, active)
            by_hand.sweep()
            if operation == "sweep" and not dry_run:
                result.trash_emptied = emptying.empty_due(self.database, tenant, self.actor, self.stopping)
            if remember == "everything" and now is None:
                problems, ran = result.problems(), {*tenants} - {*result.paused}
                outcomes = {name: result.common_problem or problems.get(name) for name in ran}
                timetable.note_manual_run(self.database, by_hand.bound.policy, operation, outcomes)
                self.evidence.note(by_hand.bound.policy, result, outcomes, for_all=tenant is None)
        except EbbtideError as error:
            result.error = str(error)
        return result

    def delete(
        self,
        bound: BoundPolicy,
        result: Result,
        targets: Iterable[Target],
        go_on: Callable[[Progress], bool] = lambda _: True,
        start: Position = Position(),  # noqa: B008
    ) -> Position | None:
        """Calls the driver, and puts each outcome in the result, the metrics, the log and the failures."""
        have_failures = {row.tenant for row in failures.counts(self.database)}

        def report(progress: Progress) -> bool:
            result.add(progress)
            if not result.run.dry_run:
                self.observer(progress.tenant, progress.action, progress)
                retries.record(bound, result.run, progress, has_failures=progress.tenant in have_failures)
            return go_on(progress) and not self.stopping.is_set()

        try:
            return sweep(self.database, result.run, targets, report, start)
        except Interrupted as lost:
            for progress in self.interrupted.count(lost.batch):
                result.add(progress)
            raise


@dataclass
class _RunByHand:
    """Sweeps some tenants to the end, and follows the policy if it changes meanwhile."""

    runner: Runner
    bound: BoundPolicy
    result: Result
    policy: Callable[[], Policy]
    remember: brake.Remember
    tenants: Sequence[str]
    stale_at: float = field(default_factory=lambda: time.monotonic() + SLICE_SECONDS)

    def sweep(self) -> None:
        # What was passed over under other windows or layouts may have expired under new ones: start again.
        while not self._sweep_until_changed():
            if self.runner.stopping.is_set():
                raise EbbtideError("told to stop before the run was over: run it again to finish")

    def _sweep_until_changed(self) -> bool:
        runner, targets = self.runner, self._targets()

        def unchanged(_: Progress) -> bool:
            return not self._is_stale() or self._targets() == targets

        several = len({target.tenant for target in targets}) > 1
        listed = shortlists.narrow(runner.database, targets, self.result.run.now) if several else targets
        return runner.delete(self.bound, self.result, listed, unchanged) is None

    def _is_stale(self) -> bool:
        old = time.monotonic() > self.stale_at
        return not self.result.run.dry_run and (old or self.policy() is not self.bound.policy)

    def _targets(self) -> list[Target]:
        started = time.monotonic()
        if self._is_stale():
            self.bound = self.runner.prepare(self.policy(), deleting=True).refuse_mismatch()
            self.result.stopped |= {layout: str(error) for layout, error in self.bound.stopped.items()}
        in_force = self.runner.windows(self.bound, self.result, self.tenants, self.remember)
        # A run that may not record a cut measures it again at each review, so it reviews less often.
        rest = 0 if self.remember == "everything" else 5 * (time.monotonic() - started)
        self.stale_at = time.monotonic() + SLICE_SECONDS + rest
        return self.runner.targets(self.bound, self.result.run.action, in_force)
