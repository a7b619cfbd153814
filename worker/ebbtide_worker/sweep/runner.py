"""Runs of the sweep and the janitor: which tenants, by which windows, and a record of what happened."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from typing import Any

from ebbtide_schedules import failures, timetable
from ebbtide_schedules.brake import layout_brake
from ebbtide_schedules.brake import review as brake
from ebbtide_schedules.brake.in_force import InForce
from ebbtide_schedules.brake.records import enrolled
from ebbtide_schedules.policy.model import Policy
from ebbtide_store import EbbtideError
from ebbtide_store.db.database import Database
from ebbtide_store.holds import records as holds
from ebbtide_store.layouts.binding import Binder
from ebbtide_store.sweep import pauses, shortlists
from ebbtide_store.sweep.batch import Batch
from ebbtide_store.sweep.driver import Interrupted, Position, Run, Target, sweep
from ebbtide_store.sweep.model import DEFAULT_TENANT, WINDOWS_OF
from ebbtide_store.sweep.outcomes import Candidate, Progress
from ebbtide_store.sweep.pacing import Pacing
from ebbtide_worker import inputs, orphans
from ebbtide_worker.bound_policy import BoundPolicy, bind, never_seen
from ebbtide_worker.closing import Closer
from ebbtide_worker.journal import journal
from ebbtide_worker.logs import log
from ebbtide_worker.outbox import files
from ebbtide_worker.trash import emptying, rehearsal

from . import failed_units
from .evidence import Evidence
from .interrupted import InterruptedBatches
from .result import Result

# After working for this long a run reads the policy again, and a scheduled one lets other tenants go first.
SLICE_SECONDS = 2.0
# A slow review lengthens the next slice by this many times its own length, so that deleting gets most time.
_REST_PER_REVIEW = 5
_TARGETS_REVIEWED_TOGETHER = 500

# A function that is told of each batch: the tenant, the operation, and what became of it.
Observer = Callable[[str, str, Progress], None]


class Runner:
    """Deletes on behalf of one actor, and reports each batch to the metrics, the log and the failures."""

    def __init__(
        self,
        database: Database,
        actor: str,
        observer: Observer = lambda *_: None,
        *,
        journal_url: str | None = journal.OFF,
    ) -> None:
        self.database = database
        self.actor = actor
        self.observer = observer
        self.journal = journal.Journal(database, journal_url)
        self.evidence = Evidence(database)
        self.stopping = threading.Event()
        self._binder, self._closer = Binder(database), Closer()
        self.interrupted = InterruptedBatches(database, observer)

    def prepare(self, policy: Policy, *, deleting: bool, waits_for_journal: bool = True) -> BoundPolicy:
        """Binds the policy to the database. Only an erasure deletes without waiting for the journal."""
        if sweeping := deleting and waits_for_journal:
            self.require_in_step()
        bound = bind(self.database, self._binder, policy, deleting=deleting, sweeping=sweeping)
        self._closer.close_records(bound)
        return bound

    def require_in_step(self) -> None:
        """Raises while the database may have lost holds: it is behind its journal, or that is unreachable."""
        self.journal.require_in_step()
        holds.fill_in_keys(self.database)

    def begin(self, bound: BoundPolicy, action: str, *, now: datetime | None = None, **how: Any) -> Result:
        """The empty result of a new run. `how` sets other fields of its `Run`."""
        how.setdefault("fast_path", bound.policy.fast_path)
        pacing = Pacing(**vars(bound.policy.pacing))
        how["announces"] = bound.policy.webhook is not None
        run = Run(action, now or self.database.now(), self.actor, pacing=pacing, **how)
        kinds = {name: options.kind for name, options in bound.policy.layouts.items()}
        return Result(run, stopped=bound.held_up(action), kinds=kinds)

    def review(
        self, bound: BoundPolicy, tenants: Collection[str], recording: brake.Recording, job: str = "sweep"
    ) -> InForce:
        """The windows in force. The brake records what it decides, on layouts too, if `recording` allows."""
        database = self.database
        layout_brake.record(database, bound.decision, recording, job)
        return brake.review(
            database, bound.policy, bound.layouts, tenants, recording, job=job, actor=self.actor
        )

    def windows(
        self, bound: BoundPolicy, result: Result, tenants: Sequence[str], recording: brake.Recording
    ) -> InForce:
        """The windows in force. Braked cuts and suspended tenants are recorded in the result."""
        in_force = self.review(bound, tenants, recording, result.run.action)
        self.evidence.expect(in_force.windows)
        relevant = (cut for cut in in_force.braked if cut.window in WINDOWS_OF[result.run.action])
        result.braked = list(dict.fromkeys([*result.braked, *relevant]))
        result.suspended |= in_force.suspended
        if result.run.action == "sweep" and in_force.windows.get(DEFAULT_TENANT, {}).get("keep_contexts"):
            result.orphans_waiting = orphans.review(self.database, bound.layouts, result.run)
        return in_force

    def targets(self, bound: BoundPolicy, action: str, in_force: InForce) -> list[Target]:
        """What the job deletes for these tenants, one layout and kind of unit after another."""

        def windows(tenant: str, name: str) -> tuple[timedelta | None, timedelta | None]:
            """The tenant's window, and the window that its unlabelled units must also be past."""
            unlabelled = in_force.unlabelled[name] if tenant == DEFAULT_TENANT else None
            return in_force.windows[tenant][name], unlabelled

        return [
            Target(
                layout.name,
                bound_unit,
                tenant,
                *windows(tenant, name),
                keep_deleted=bound.keep_deleted(bound_unit, tenant),
                context_windows=windows(tenant, "keep_contexts")
                if name in ("keep_history", "redact_after")
                else (),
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
        recording: brake.Recording = "everything",
    ) -> Result:
        """A whole run, asked for by hand. It needs no lease: row locks keep it apart from others."""
        if now and not dry_run:
            inputs.refuse_future(now, self.database.now())
        recording = "nothing" if dry_run else recording
        bound = self.prepare(policy(), deleting=not dry_run).refuse_mismatch()
        known = bound.tenants()
        bound.log_findings(known)
        if tenant and tenant not in known:
            log.warning("tenant_never_seen", tenant=tenant, advice=never_seen(tenant, known))
        result = self.begin(bound, operation, now=now, dry_run=dry_run)
        tenants = sorted(known & {tenant} if tenant else known)
        try:
            # Every tenant is enrolled, so that a later policy is measured against this one for all of them.
            if recording == "everything" and (new := known - {*tenants} - enrolled(self.database)):
                self.review(bound, new, recording)
            self.windows(bound, result, tenants, recording)
            paused = pauses.in_force(self.database)
            result.paused = [name for name in tenants if pauses.stops(paused, name)]
            active = tenants if dry_run else sorted({*tenants} - {*result.paused})
            # When the policy changes, start again: a unit that the old one kept may have expired under the
            # new.
            while not self._sweep_until_changed(bound, result, policy, recording, active):
                if self.stopping.is_set():
                    raise EbbtideError("told to stop before the run was over: run it again to finish")
                bound = self.prepare(policy(), deleting=True).refuse_mismatch()
                result.stopped |= bound.held_up(operation)
            if operation == "sweep" and not dry_run:
                result.trash_emptied = emptying.empty_due(bound, tenant, self.actor, self.stopping)
                result.files = files.delete_now(bound, self.actor, self.stopping, *files.of_tenant(tenant))
            if recording == "everything" and now is None:
                problems, ran = result.problems(), {*tenants} - {*result.paused}
                outcomes = {name: result.common_problem or problems.get(name) for name in ran}
                timetable.note_manual_run(self.database, bound.policy, operation, outcomes)
                self.evidence.note(bound.policy, result, outcomes, for_all=tenant is None)
        except EbbtideError as error:
            result.error = str(error)
        return result

    def _sweep_until_changed(
        self,
        bound: BoundPolicy,
        result: Result,
        policy: Callable[[], Policy],
        recording: brake.Recording,
        tenants: Sequence[str],
    ) -> bool:
        """Sweeps these tenants. Returns False if it stopped early, as when a window or table changed."""
        run, reviewed_at = result.run, time.monotonic()
        targets = self.targets(bound, run.action, self.windows(bound, result, tenants, recording))

        def still_apply(group: Sequence[Target]) -> bool:
            if run.dry_run or time.monotonic() - reviewed_at < SLICE_SECONDS:
                return True
            if policy() is not bound.policy:
                return False
            rebound = self.prepare(bound.policy, deleting=True)
            in_force = self.windows(rebound, result, sorted({target.tenant for target in group}), recording)
            current = {(t.bound_unit, t.tenant): t for t in self.targets(rebound, run.action, in_force)}
            return all(current.get((t.bound_unit, t.tenant)) == replace(t, keys=None) for t in group)

        several = len({target.tenant for target in targets}) > 1
        listed = iter(shortlists.narrow(self.database, targets, run.now) if several else targets)
        # Only the group in hand is reviewed again, so that the reviews grow no faster than the tenants.
        while group := list(islice(listed, _TARGETS_REVIEWED_TOGETHER)):
            carry_on = partial(still_apply, group)
            if self.stopping.is_set() or not carry_on() or self.sweep_slices(bound, result, group, carry_on):
                return False
        return True

    def sweep_slices(
        self,
        bound: BoundPolicy,
        result: Result,
        targets: Sequence[Target],
        carry_on: Callable[[], bool],
        start: Position = Position(),  # noqa: B008
    ) -> Position | None:
        """Deletes in slices of time, and asks `carry_on` after each. Returns where it stopped, if it did.

        A scheduled job does one slice, and a run by hand goes on for as long as its windows still apply.
        """
        deadline = None

        def after_batch(_: Progress) -> bool:
            nonlocal deadline
            # A slice is timed from its first batch, so that a slow listing does not use it up.
            deadline = deadline or time.monotonic() + SLICE_SECONDS
            if (ended := time.monotonic()) < deadline:
                return True
            go_on = carry_on()
            deadline = time.monotonic() + SLICE_SECONDS + _REST_PER_REVIEW * (time.monotonic() - ended)
            return go_on

        return self.delete(bound, result, targets, after_batch, start)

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
                failed_units.record(
                    bound, result.run, progress, has_failures=progress.tenant in have_failures
                )
            return go_on(progress) and not self.stopping.is_set()

        def braked(target: Target) -> Target:
            """A target that must wait is left with no units. It keeps its place, which `start` counts."""
            if target.bound_unit.unit.kind != "orphan":
                return target
            result.orphans_waiting = orphans.review(self.database, bound.layouts, result.run)
            waits = any(table.layout == target.layout for table in result.orphans_waiting)
            return replace(target, keys=()) if waits else target

        def could_be_undone(batch: Batch, units: Sequence[Candidate]) -> bool:
            layout = next((each for each in bound.layouts if each.name == batch.layout), None)
            if why := layout and rehearsal.why_not_restorable(self.database, layout, batch, units):
                result.stopped[batch.layout] = why
            return not why

        try:
            return sweep(self.database, result.run, map(braked, targets), report, start, could_be_undone)
        except Interrupted as lost:
            for progress in self.interrupted.count(lost.batch):
                result.add(progress)
            raise
