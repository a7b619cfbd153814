"""All that one worker process holds, and the background loops that keep it current."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ebbtide_schedules import timetable
from ebbtide_schedules.policy import policy_file
from ebbtide_schedules.policy.model import Policy
from ebbtide_schedules.policy.policy_file import PolicyInvalid
from ebbtide_schedules.policy.published import Published
from ebbtide_schedules.policy.watcher import Watcher
from ebbtide_store import EbbtideError, StoreUnavailable
from ebbtide_store.db.database import Database
from ebbtide_store.db.dialect import Access
from ebbtide_store.sweep import gate
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.erasure import erasure
from ebbtide_worker.journal import journal
from ebbtide_worker.journal.storage import JournalUnreachable
from ebbtide_worker.logs import log
from ebbtide_worker.outbox import files, webhook
from ebbtide_worker.outbox.queue import FILES, GateWatcher
from ebbtide_worker.reports import start_failures
from ebbtide_worker.settings import Settings
from ebbtide_worker.sweep.runner import Runner
from ebbtide_worker.tokens import Token
from ebbtide_worker.workspace import WorkerWorkspace

from . import http
from .broker import Broker, BrokerDown
from .gauges import Gauges
from .health import Health
from .metrics import Metrics
from .scheduler import TICK_SECONDS, Scheduler, Send
from .trash_keeper import TrashKeeper

if TYPE_CHECKING:
    from starlette.types import ASGIApp

THREADS = 4
_REPEAT_ERROR_SECONDS = 60
# After deleting files for this long, the policy and the journal are checked again.
_FILES_SLICE_SECONDS = 10


class Service:
    def __init__(self, settings: Settings, broker: Broker, send: Send) -> None:
        """Raises `EbbtideError`, having published nothing, if the worker should not start."""
        file = policy_file.load(settings.policy)
        if file.name is None:
            log.warning("no_policy", advice="there is no ebbtide.toml, so every replica keeps everything")
        webhook.require_secret(file.policy, settings)
        tokens = settings.checked_tokens()
        # A new file could hold only ebbtide's own tables.
        native = [options.kind == "native" for options in file.policy.layouts.values()]
        access: Access = "create" if any(native) else "write"
        self._database = Database(settings.database, access=access, only_native=all(native))
        self._broker, self._health, self._published = broker, Health(), Published(self._database)
        self._logged: dict[tuple[str, str], float] = {}
        self._settings = settings
        self._manual_runs: list[object] = []
        self._started = threading.Event()
        self.metrics = Metrics(settings.max_tenant_labels)
        self.runner = Runner(
            self._database, f"worker:{settings.actor}", self.metrics.observe, journal_url=settings.journal
        )
        self.workspace = WorkerWorkspace(settings, self.runner, lambda: self.watcher)
        self._gauges = Gauges(self._database, self.metrics)
        server = None
        try:
            bound = self._prepare(file.policy).refuse_mismatch()
            checks = {
                "/healthz": lambda: self._health.problem(time.time()),
                "/readyz": self._why_not_ready,
            }
            apps = self._web_apps(tokens) if tokens else {}
            server, self.http_thread = http.serve(settings.address, self.metrics.registry, checks, apps)
            self.watcher = Watcher(self._published, file, self.runner.actor, self._policy_changed)
            timetable.enrol(
                self._database, file.policy, {*bound.tenants(), *file.policy.tenants}, reschedule=True
            )
            self._gauges.refresh_records(file.policy)
        except BaseException:
            if server:
                server.shutdown()
                server.server_close()
            self._database.close()
            raise
        self.scheduler = Scheduler(self.runner, self.watcher.current, self.metrics, send)

    def start(self) -> None:
        """Begins the work that goes on beside the jobs, and reports the worker ready."""
        settings = self._settings
        self._started.set()
        with self.surviving("clearing_start_failure"):
            start_failures.clear(self._database)
        self._every(2, self._watch_policy)
        self._every(1, self._refresh_records)
        self._every(1, self._refresh_backlog)
        # With no secret, the sender can only report that one is needed, should the policy gain a webhook.
        self._every(1 if settings.webhook_secret else 60, self._deliver_events)
        self._every(2, self._delete_files)
        self._every(2, GateWatcher(self._database).unpark_outbox)
        self._every(2, erasure.Eraser(self.runner, self.watcher.last_valid).carry_on_erasures)
        self._every(TICK_SECONDS, self._watch_journal)
        self._every(TICK_SECONDS, self._watch_broker)
        trash_keeper = TrashKeeper(self.workspace)
        self._every(TICK_SECONDS, trash_keeper.empty_trash)
        self._every(1, trash_keeper.mend_threads)
        self._every(timetable.LEASE.total_seconds() / 4, self.scheduler.renew_leases)
        log.info(
            "started",
            database=self._database.name,
            broker=self._broker.name,
            listen=settings.listen,
            policy=self.watcher.file().name,
        )

    def tick(self) -> None:
        self._note_tick(time.time())
        # Trouble with the broker's own housekeeping must not stop the sweeps.
        with self.surviving("broker_upkeep"):
            self._broker.mark_tick()
            self._broker.prune()
        self.scheduler.tick()

    @contextmanager
    def manual_run(self, operation: str) -> Iterator[None]:
        started, token = time.monotonic(), object()
        self._manual_runs.append(token)
        try:
            yield
        finally:
            self._manual_runs.remove(token)
            self.metrics.ran(operation, time.monotonic() - started)

    @contextmanager
    def surviving(self, what: str) -> Iterator[None]:
        """For work that nobody waits on: logs what goes wrong, and an outage only once a minute."""
        try:
            yield
        except EbbtideError as error:
            now = time.monotonic()
            self._logged = {key: at for key, at in self._logged.items() if now - at < _REPEAT_ERROR_SECONDS}
            if (key := (what, str(error))) not in self._logged:
                self._logged = self._logged | {key: now}
                log.error(f"{what}_failed", error=str(error))
        except Exception:
            log.exception(f"{what}_failed")

    def _every(self, seconds: float, step: Callable[[], Any]) -> None:
        def loop() -> None:
            while True:
                with self.surviving(step.__name__.lstrip("_")):
                    step()
                if self.runner.stopping.wait(seconds):
                    return

        threading.Thread(target=loop, name=step.__name__, daemon=True).start()

    def _web_apps(self, tokens: list[Token]) -> dict[str, "ASGIApp"]:
        # Imported only now, so that a worker with no token pays for neither its start nor its memory.
        from . import web

        def watcher() -> Watcher:
            # The port is taken before the policy is published, so a request can come between the two.
            if not self._started.is_set():
                raise StoreUnavailable("the worker is still starting: try again shortly")
            return self.watcher

        runner = Runner(self._database, f"api:{self._settings.actor}", journal_url=self._settings.journal)
        return web.applications(tokens, WorkerWorkspace(self._settings, runner, watcher))

    def _prepare(self, policy: Policy) -> BoundPolicy:
        """Binds the policy for the start and for the gauges, without checking the journal.

        A worker must be up in order to report that the journal stops its sweeps.
        """
        return self.runner.prepare(policy, deleting=True, waits_for_journal=False)

    def _watch_journal(self) -> None:
        """Copies to the journal what was recorded while it was unreachable, or by a command without it."""
        try:
            self.runner.require_in_step()
        except (journal.OutOfStep, JournalUnreachable):
            self._gauges.set("journal_in_step", False)
            raise
        self._gauges.set("journal_in_step", True)

    def _watch_policy(self) -> None:
        valid = up = True
        try:
            self.watcher.current()
        except PolicyInvalid:
            valid = False
        except StoreUnavailable:
            valid, up = not self.watcher.error, False
            raise
        finally:
            self._gauges.set("policy_valid", valid)
            self._gauges.set("database_up", up)

    def _policy_changed(self, error: str | None) -> None:
        self.metrics.changed()
        if error:
            log.error("policy_invalid", error=error, advice="deleting is paused until it is mended")
        else:
            log.info("policy_reloaded")

    def _refresh_records(self) -> None:
        if self.metrics.records.due and (file := self._published.last_valid()):
            with self.metrics.records.turn():
                self._gauges.refresh_records(file.policy)

    def _refresh_backlog(self) -> None:
        if self.metrics.backlog.due and (file := self._published.last_valid()):
            with self.metrics.backlog.turn():
                bound = self._prepare(self.watcher.last_valid())
                self._gauges.refresh_backlog(bound)
            self._gauges.refresh_unswept(file.policy)
            self._gauges.refresh_unaccounted(bound)

    def _deliver_events(self) -> None:
        # A policy file that is being mended stops no erasure, and so no event.
        if file := self._published.last_valid():
            # A restored database can have events of contexts that a lost hold covers.
            if gate.found_behind(self._database):
                return
            webhook.deliver_events(self.runner, file.policy, self._settings)

    def _delete_files(self) -> None:
        runner = self.runner
        if FILES.any_due(self._database):
            runner.require_in_step()
            bound = runner.prepare(self.watcher.last_valid(), deleting=False)
            files.delete_due(bound, runner.actor, runner.stopping, seconds=_FILES_SLICE_SECONDS)

    def _watch_broker(self) -> None:
        # While long runs ordered by hand fill every thread, ticks wait, and a restart would only harm.
        if len(self._manual_runs) >= THREADS:
            self._health.saw_broker(time.time(), up=False)
        try:
            self._note_tick(self._broker.last_tick())
        except BrokerDown:
            self._note_tick(0)
            self._health.saw_broker(time.time(), up=False)
            raise
        self._health.saw_broker(time.time(), up=True)

    def _note_tick(self, at: float) -> None:
        self._health.last_tick = max(self._health.last_tick, at)
        self._gauges.set("last_tick_timestamp_seconds", self._health.last_tick)

    def _why_not_ready(self) -> str | None:
        if not self._started.is_set():
            return "the worker is still starting"
        try:
            self._database.ping()
        except StoreUnavailable:
            return "the database cannot be reached"
        return None
