"""The Celery application, and how a `Service` starts and stops with its worker."""

import gc
import os
import sys
import threading
import warnings
from datetime import UTC, datetime
from functools import cache
from typing import Any

import click
from celery import Celery, signals
from celery.exceptions import SecurityWarning
from celery.loaders.app import AppLoader
from kombu import Connection
from kombu.exceptions import OperationalError

from ebbtide_store import EbbtideError, InvalidInput
from ebbtide_worker import logs
from ebbtide_worker.exit_status import status_for
from ebbtide_worker.settings import Settings

from . import tasks
from .broker import Broker, BrokerDown, BrokerUnusable, broker_for
from .scheduler import TICK_SECONDS
from .service import THREADS, Service

# Orchestrators commonly kill after 10 s. A transaction cut short rolls back, so leaving is always safe.
_SHUTDOWN_SECONDS = 8

# Celery's warning about running as root concerns pickle, and only JSON is accepted.
warnings.filterwarnings("ignore", category=SecurityWarning)


class _OwnSettings(AppLoader):
    def read_configuration(self, env: str = "") -> dict[str, Any]:
        """Reads no configuration module, because CELERY_CONFIG_MODULE names the host application's."""
        return {}


class _NotSent(BrokerDown, click.ClickException):
    """A task could not be sent. `celery call` prints the message in one line, and exits 1."""


class _OwnBroker(Celery):
    """Keeps Celery on ebbtide's own broker.

    Celery lets CELERY_BROKER_URL and similar variables override any setting, and those belong to the host
    application.
    """

    own_broker: Broker

    def connection_for_read(self, url: str | None = None, **options: Any) -> Connection:
        return super().connection_for_read(self.own_broker.url, **options)

    def connection_for_write(self, url: str | None = None, **options: Any) -> Connection:
        return super().connection_for_write(self.own_broker.url, **options)

    def send_task(self, *args: Any, **options: Any) -> Any:
        if not options.get("ignore_result"):
            # Otherwise the result backend tries for 20 s, then fails without naming the broker.
            try:
                self.own_broker.last_tick()
            except BrokerDown as error:
                raise _NotSent(str(error)) from None
        return super().send_task(*args, **options)


class Worker:
    """One Celery application, and its service once a worker runs on it."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._broker = settings, broker_for(settings)
        self._service: Service | None = None
        self.exit_status = 0
        self.app = _OwnBroker("ebbtide", loader=_OwnSettings, fixups=[], set_as_current=False)
        self.app.own_broker = self._broker
        # Unlike the `result_backend` setting, this attribute takes precedence over CELERY_RESULT_BACKEND.
        self.app.backend_cls = self._broker.results_url
        self.app.conf.update(
            broker_transport_options=self._broker.transport_options,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            # In a failover Redis stays connected and turns read-only, which Celery otherwise takes as fatal.
            broker_channel_error_retry=True,
            result_backend_transport_options={"global_keyprefix": f"{settings.name}:"},
            task_default_queue=settings.name,
            # Threads, so that one process holds the counters.
            worker_pool="threads",
            worker_concurrency=THREADS,
            worker_prefetch_multiplier=0,
            worker_redirect_stdouts=False,
            # This setting concerns late acknowledgement, which is not used. Celery warns unless it is set.
            worker_cancel_long_running_tasks_on_connection_loss=True,
            beat_scheduler="celery.beat:Scheduler",
            beat_max_loop_interval=1,
            beat_schedule={
                "tick": {
                    "task": "ebbtide.tick",
                    "schedule": TICK_SECONDS,
                    # Pretend that the last tick was long ago, so that the first one is sent at once.
                    "last_run_at": datetime.fromtimestamp(0, UTC),
                }
            },
        )
        tasks.register(self.app, self.service)
        signals.setup_logging.connect(self._set_up_logging)
        signals.worker_init.connect(self._start_with_worker)
        signals.worker_shutting_down.connect(self._stop)
        signals.worker_shutdown.connect(self.leave)

    def service(self) -> Service:
        if self._service is None:
            self._refuse_unusable_broker()
            self._service = Service(self._settings, self._broker, self._send)
            self._service.start()
        return self._service

    def _refuse_unusable_broker(self) -> None:
        try:
            self._broker.last_tick()
        except BrokerUnusable:
            raise
        except BrokerDown:
            # The broker may come back, and the service reports the outage until then.
            pass

    def _send(self, task: str, arguments: dict[str, Any]) -> None:
        try:
            self.app.send_task(task, kwargs=arguments, ignore_result=True)
        # Kombu raises AttributeError if it reconnects halfway through, and goes on with the closed channel.
        except (OperationalError, AttributeError):
            raise BrokerDown(
                f"{self._broker.name} did not take a job: it is sent again when its lease ends"
            ) from None

    def _set_up_logging(self, **_: Any) -> None:
        logs.configure(self._settings.log_level)

    def _start_with_worker(self, sender: Any, **_: Any) -> None:
        if sender.app is not self.app:
            return
        self._set_up_logging()
        try:
            if "thread" not in str(sender.pool_cls) and "solo" not in str(sender.pool_cls):
                raise InvalidInput("ebbtide needs Celery's threads pool: leave out --pool")
            self.service()
        except EbbtideError as error:
            logs.log.error("start_failed", error=str(error))
            # Celery swallows any Exception that a signal handler raises.
            sys.exit(status_for(error))
        # Otherwise each full collection walks all the libraries' objects, and a scrape waits for it.
        gc.freeze()

    def _stop(self, **_: Any) -> None:
        if self._service:
            self._service.runner.stopping.set()
            deadline = threading.Timer(_SHUTDOWN_SECONDS, lambda: os._exit(self.exit_status))
            deadline.daemon = True
            deadline.start()

    def leave(self, **_: Any) -> None:
        """Takes this worker off the record once its jobs have ended, so that its policy no longer counts."""
        if self._service:
            with self._service.surviving("leaving"):
                self._service.watcher.leave()


@cache
def _worker_from_environment() -> Worker:
    try:
        return Worker(Settings.from_environment())
    except EbbtideError as error:
        print(f"ebbtide: {error}", file=sys.stderr)
        sys.exit(status_for(error))


def app_from_environment() -> Celery:
    return _worker_from_environment().app
