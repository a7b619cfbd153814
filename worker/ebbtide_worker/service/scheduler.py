"""The tick, and the jobs that it sends. Nothing here knows Celery."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from typing import Any

from ebbtide_schedules import failures, timetable
from ebbtide_schedules.absent_tenants import forget_absent
from ebbtide_schedules.brake.records import enrolled
from ebbtide_schedules.policy import windows_table
from ebbtide_schedules.policy.model import Policy
from ebbtide_schedules.policy.policy_file import PolicyInvalid
from ebbtide_schedules.timetable import Claim
from ebbtide_store import EbbtideError, audit
from ebbtide_store.reporting import to_plain
from ebbtide_store.sweep import batches, listing
from ebbtide_store.sweep.driver import new_run_id
from ebbtide_store.sweep.model import WINDOWS_OF
from ebbtide_store.times import EARLIEST, cutoff
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.logs import log
from ebbtide_worker.sweep import failed_units, retries
from ebbtide_worker.sweep.result import Result
from ebbtide_worker.sweep.runner import Runner
from ebbtide_worker.wording import command

from . import cursors
from .metrics import Metrics
from .throttle import Throttle

TICK_SECONDS = 5
_CLAIMED_TOGETHER = 2000

# Sends the named task with these arguments.
Send = Callable[[str, dict[str, Any]], None]


class Scheduler:
    def __init__(self, runner: Runner, policy: Callable[[], Policy], metrics: Metrics, send: Send) -> None:
        self._runner, self._database = runner, runner.database
        self._policy, self._metrics, self._send = policy, metrics, send
        self._held: list[list[Claim]] = []
        self._ticking = threading.Lock()
        self._discovery, self._upkeep = Throttle(TICK_SECONDS - 1, self._seconds), Throttle(30, self._seconds)
        self._choices = Throttle(TICK_SECONDS - 1, self._seconds)
        self._chosen = windows_table.Table()
        self._enrolled: tuple[Any, set[str]] = None, set()
        # The day on which the audit was last pruned, and up to when.
        self._pruned: tuple[date | None, datetime] = None, EARLIEST

    def tick(self) -> None:
        """Claims whoever is due, and sends a job for each that has something to delete."""
        # One at a time, so that a database that hangs does not fill the pool with ticks.
        if not self._ticking.acquire(blocking=False):
            return
        try:
            with self._counting_failure(None, "sweep"):
                self._runner.interrupted.count_the_rest()
                bound = self._runner.prepare(self._policy(), deleting=True)
                self._enrol(bound)
                if bound.policy.windows_from and self._choices.due:
                    with self._choices.turn():
                        self._notice_choices(bound)
                self._find_work(bound)
            self._dispatch()
            self._dispatch_retries()
            if self._upkeep.due:
                with self._upkeep.turn():
                    self._prune_old_records(bound)
        finally:
            self._ticking.release()

    def work(self, claim: Claim) -> None:
        """One slice of a tenant's scheduled run. If this raises, the lease runs out and it is sent again."""
        with self._counting_failure(claim.tenant, claim.operation):
            bound = self._runner.prepare(self._policy(), deleting=True)
            progress = timetable.start(self._database, claim)
            if progress is None:
                return
            if self._runner.stopping.is_set():
                timetable.requeue(self._database, claim, progress)
                return
            with self._holding([claim]):
                self._slice(bound, claim, progress)
        # The gauges and the list of tenants read whole tables, so they wait until a night's many short jobs
        # are over.
        self._discovery.put_off()
        self._metrics.backlog.put_off()
        self._dispatch()

    def retry(self, lease: str) -> None:
        with self._counting_failure(None, "sweep"):
            bound = self._runner.prepare(self._policy(), deleting=True)
            rows = failures.take(self._database, lease)
            # Well inside the lease, so that no second job starts on the same rows.
            result = retries.retry(self._runner, bound, rows, seconds=timetable.LEASE.total_seconds() / 3)
        log.info("retried", run=result.run.id, **vars(result.swept), failed=len(result.failed))
        self._metrics.changed()
        self._dispatch_retries()

    def renew_leases(self) -> None:
        timetable.renew(self._database, [claim for claims in self._held.copy() for claim in claims])

    @contextmanager
    def _holding(self, claims: list[Claim]) -> Iterator[None]:
        self._held.append(claims)
        try:
            yield
        finally:
            self._held.remove(claims)

    @contextmanager
    def _counting_failure(self, tenant: str | None, operation: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # A broken policy is a pause, and has its own metric.
            if not isinstance(error, PolicyInvalid):
                self._metrics.failed(tenant, operation)
            raise

    def _seconds(self) -> float:
        return self._database.now().timestamp()

    def _enrol(self, bound: BoundPolicy) -> None:
        # The findings are compared too, so that a new trigger or key is logged before the next deletion.
        terms = bound.policy.digest, sorted(bound.held_up("sweep")), [each.findings for each in bound.layouts]
        if terms == self._enrolled[0] and not self._discovery.due:
            return
        with self._discovery.turn():
            tenants = bound.tenants()
        if (terms, tenants) == self._enrolled:
            return
        if terms != self._enrolled[0]:
            bound.log_findings(tenants)
        # Review the windows at once, so that a cut shows as braked now and not after the next nightly run.
        new = tenants if terms != self._enrolled[0] else tenants - self._enrolled[1]
        for cut in self._runner.review(bound, new, "everything").braked:
            cure = command("approve", tenant=cut.tenant)
            log.warning("braked", **to_plain(cut), advice=f"if this is meant, run `{cure}`")
        timetable.enrol(self._database, bound.policy, tenants | {*bound.policy.tenants}, reschedule=True)
        self._enrolled = terms, tenants
        self._metrics.changed()

    def _notice_choices(self, bound: BoundPolicy) -> None:
        """Starts the delay of what tenants have just chosen in `[windows_from]`. Idle, it is one query."""
        table = windows_table.read(self._database, bound.policy, None)
        if table == self._chosen:
            return
        in_force = self._runner.review(bound, enrolled(self._database), "everything")
        for why, count in Counter(in_force.suspended.values()).items():
            advice = "their data is kept: see `ebbtide status`"
            log.error("window_unusable", tenants=count, error=why, advice=advice)
        self._chosen = table

    def _find_work(self, bound: BoundPolicy) -> None:
        deadline = time.monotonic() + TICK_SECONDS
        while time.monotonic() < deadline and not self._runner.stopping.is_set():
            claims = timetable.claim_due(self._database, _CLAIMED_TOGETHER)
            if not claims:
                return
            with self._holding(claims):
                for operation in WINDOWS_OF:
                    if theirs := {claim.tenant: claim for claim in claims if claim.operation == operation}:
                        self._finish_idle_tenants(bound, self._runner.begin(bound, operation), theirs)

    def _finish_idle_tenants(self, bound: BoundPolicy, result: Result, claims: dict[str, Claim]) -> None:
        """Ends the run here for each tenant with nothing to delete."""
        busy: dict[str, cursors.Cursor] = {}
        try:
            busy = self._with_work(bound, result, claims.keys())
        except EbbtideError as failure:
            _note_failure(result, None, failure)
        started = {claims[tenant]: {"run": new_run_id(), "cursor": cursor} for tenant, cursor in busy.items()}
        timetable.mark_busy(self._database, started)
        problems = result.problems()
        idle = {
            claim: result.common_problem or problems.get(t) for t, claim in claims.items() if t not in busy
        }
        self._runner.evidence.note(
            bound.policy, result, {claim.tenant: why for claim, why in idle.items()}, for_all=True
        )
        for error in set(idle.values()):
            theirs = [claim for claim in idle if idle[claim] == error]
            timetable.finish(
                self._database, bound.policy, theirs, error=error, again_soon=bool(result.common_problem)
            )
        if result.error:
            self._metrics.failed(None, result.run.action)
        self._metrics.ran(
            result.run.action, (self._database.now() - result.run.now).total_seconds(), idle=True
        )

    def _with_work(
        self, bound: BoundPolicy, result: Result, tenants: Collection[str]
    ) -> dict[str, cursors.Cursor]:
        # A tenant that is only named in the policy must still be new to the brake when its data comes.
        present = [tenant for tenant in tenants if tenant in self._enrolled[1]]
        in_force = self._runner.windows(bound, result, present, "everything")
        # The others may have come since this replica last listed the tenants. A job applies the brake.
        in_force.windows |= {t: bound.policy.of(t).windows for t in tenants if t not in in_force.windows}
        targets = self._runner.targets(bound, result.run.action, in_force)
        return cursors.of_busy_tenants(self._database, bound.policy, result.run, targets)

    def _dispatch(self) -> None:
        if not self._runner.stopping.is_set():
            for claim in timetable.claim_for_jobs(self._database):
                self._send("ebbtide.scheduled", vars(claim))

    def _dispatch_retries(self) -> None:
        if not self._runner.stopping.is_set() and (lease := failures.claim(self._database)):
            self._send("ebbtide.retry", {"lease": lease})

    def _slice(self, bound: BoundPolicy, claim: Claim, so_far: dict[str, Any]) -> None:
        runner, tenant, started = self._runner, claim.tenant, time.monotonic()
        result = runner.begin(bound, claim.operation, **{"id": so_far["run"]} if so_far else {})
        cursor = None
        try:
            cursor = self._work_for_a_slice(bound, result, tenant, so_far.get("cursor", {}))
        except EbbtideError as error:
            _note_failure(result, tenant, error)
        this_slice = {**vars(result.swept), **result.kept, "failed": result.failures_by_tenant[tenant]}
        this_slice |= {"trimmed": result.trimmed, "untrimmed": result.untrimmed.total()}
        this_slice |= {"redacted": result.redacted.total(), "not_redacted": result.not_redacted.total()}
        this_slice["orphans"] = result.orphans
        this_slice["locked"] = (result.kept + result.not_redacted + result.orphans_kept)["locked"]
        totals = Counter(so_far.get("totals")) + Counter(this_slice | {"seconds": time.monotonic() - started})
        if cursor is not None:
            timetable.requeue(
                self._database, claim, {"run": result.run.id, "cursor": cursor, "totals": totals}
            )
            return
        result.failures_by_tenant[tenant] = max(
            totals["failed"], failed_units.outstanding(self._database, tenant, claim.operation)
        )
        problem = result.common_problem or result.problems().get(tenant)
        runner.evidence.note(bound.policy, result, {tenant: problem})
        again_soon = bool(result.common_problem or totals["locked"])
        timetable.finish(self._database, bound.policy, [claim], error=problem, again_soon=again_soon)
        # The failure is counted only now, because `work` counts it too if the database is still lost.
        if result.error:
            self._metrics.failed(tenant, claim.operation)
        self._metrics.ran(claim.operation, totals["seconds"])
        log.info(
            "run_finished",
            tenant=tenant,
            operation=claim.operation,
            run=result.run.id,
            **totals,
            problem=problem and problem.message,
        )

    def _work_for_a_slice(
        self, bound: BoundPolicy, result: Result, tenant: str, cursor: dict[str, Any]
    ) -> dict[str, Any] | None:
        """Goes on from the cursor for a bounded time. Returns the next cursor, or None at the run's end."""
        in_force = self._runner.windows(bound, result, [tenant], "everything")
        targets = self._runner.targets(bound, result.run.action, in_force)
        cursor = cursors.checked(cursor, bound.policy, targets, result.run.now)
        targets = cursors.narrowed(cursor, targets)
        if failures.any_for(self._database, tenant):
            targets = [failed_units.leaving_failures(self._database, target) for target in targets]
        stopped = self._runner.sweep_slices(bound, result, targets, lambda: False, cursors.position(cursor))
        if stopped is None and tenant not in result.paused:
            return None
        # A paused run is not over. It waits in the timetable, and goes on from here after `resume`.
        return cursors.moved(cursor, stopped) if stopped else cursor

    def _prune_old_records(self, bound: BoundPolicy) -> None:
        database, now, policy = self._database, self._database.now(), bound.policy
        tenants = {*self._enrolled[1], *policy.tenants}
        if policy.keep_audit:
            self._prune_audit(policy.keep_audit)
            if not bound.stopped:
                forget_absent(database, tenants, cutoff(now, policy.keep_audit))
        # Another replica may have changed the timetable by an older policy, or an older list of tenants.
        timetable.enrol(database, policy, tenants, reschedule=True)
        batches.prune(database)
        layouts, gone = {layout.name: layout for layout in bound.layouts}, []
        for row in failures.some_quarantined(database):
            if row.layout in layouts and (bound_unit := layouts[row.layout].units.get(row.unit)):
                with database.read() as connection:
                    if not listing.examine(connection, bound_unit, row.key, listing.Limits("expiry", now)):
                        gone.append(row.id)
        failures.forget(database, gone)

    def _prune_audit(self, keep: timedelta) -> None:
        now, deadline = self._database.now(), time.monotonic() + 1
        # Once a day pruning starts from the oldest row, in case a restore has brought old rows back.
        since = self._pruned[1] if self._pruned[0] == now.date() else EARLIEST
        while audit.prune(self._database, now, keep, since=since):
            if time.monotonic() > deadline:
                self._upkeep.hurry()
                return
        self._pruned = now.date(), cutoff(now, keep)


def _note_failure(result: Result, tenant: str | None, error: EbbtideError) -> None:
    result.error, run = str(error), result.run
    log.error("run_failed", tenant=tenant, operation=run.action, run=run.id, error=result.error)
