"""The Celery tasks: each checks its arguments and calls a plain function."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from celery import Celery, current_task, signals

from ebbtide_schedules.timetable import Claim
from ebbtide_store import EbbtideError, InvalidInput
from ebbtide_store.layouts.options import nearest
from ebbtide_store.reporting import to_plain
from ebbtide_worker import inputs as _inputs
from ebbtide_worker.erasure import erasure, people
from ebbtide_worker.logs import log
from ebbtide_worker.sweep.result import RunReport

from .service import Service


def _switch(value: object, what: str) -> bool:
    if not isinstance(value, bool):
        raise InvalidInput(f"{what} must be true or false, without quotes; got {value!r:.50}")
    return value


_Readers = dict[str, Callable[[object, str], Any]]
_RUN: _Readers = {"tenant": _inputs.text, "dry_run": _switch, "now": _inputs.instant}
_ERASE: _Readers = {
    **dict.fromkeys(("tenant", "owner", "person", "context", "reason"), _inputs.text),
    **dict.fromkeys(("dry_run", "exact"), _switch),
}


def _arguments(readers: _Readers, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Checks a task's arguments. `celery call` does not, and a null or a typo must not mean every tenant."""
    if len(args) > 1 or (args and "tenant" in kwargs):
        raise InvalidInput("""give arguments by name, as in --kwargs '{"tenant": "acme"}'""")
    given = dict(zip(["tenant"], args, strict=False)) | kwargs
    for name in given.keys() - readers.keys():
        raise InvalidInput(f"there is no argument {name!r:.50}: {nearest(name, readers)}")
    return {
        name: readers[name](value, name) for name, value in given.items() if (name, value) != ("now", None)
    }


def register(app: Celery, service: Callable[[], Service]) -> None:
    def by_hand(operation: str, readers: _Readers, act: Callable[..., tuple[RunReport, bool]]) -> None:
        @app.task(name=f"ebbtide.{operation}", throws=(EbbtideError,), shared=False)
        def task(*args: Any, **kwargs: Any) -> dict[str, Any]:
            tenant = None
            try:
                arguments = _arguments(readers, args, kwargs)
                tenant = arguments.get("tenant")
                with service().manual_run(operation):
                    result, ok = act(**arguments)
                if result.error:
                    raise EbbtideError(f"{result.error} (run {result.run}, so far {result.swept})")
            except Exception as error:
                service().metrics.failed(tenant, operation)
                log.error("run_failed", tenant=tenant, operation=operation, error=str(error))
                raise
            outcome = {"dry_run": result.dry_run, "ok": ok, **vars(result.swept)}
            log.info("run_finished", tenant=tenant, operation=operation, run=result.run, **outcome)
            return dict(to_plain(result))

    def run(operation: str, **arguments: Any) -> tuple[RunReport, bool]:
        result = service().runner.run(operation, service().workspace.policy, **arguments)
        return result.report(), result.ok

    # By task id, the erasure that was recorded when the task arrived.
    recorded: dict[str, str] = {}

    def scope_of(given: dict[str, Any]) -> erasure.Scope:
        tenant = given.get("tenant", "")
        owner = people.owner_meant(service().workspace, tenant, given.get("owner"), given.get("person"))
        return erasure.Scope(tenant, owner, given.get("context"), exact=given.get("exact", False))

    def record_on_arrival(sender: Any, request: Any, **_: Any) -> None:
        """A task that waits for a thread is only in memory, so an erasure is put on disk first.

        This runs in the thread that reads the broker. The next task stays in the broker until it returns.
        """
        if sender.app is not app or request.name != "ebbtide.erase" or request.eta or request.expires:
            return
        # The task meets the same error, and reports it.
        with suppress(EbbtideError):
            given = _arguments(_ERASE, tuple(request.args), request.kwargs)
            if not given.get("dry_run"):
                scope, bound = scope_of(given), service().workspace.bind_for_erasure()
                reason = given.get("reason")
                recorded[request.id] = erasure.request(service().runner, bound, scope, reason, by_hand=True)

    def erase(*, dry_run: bool = False, **given: Any) -> tuple[RunReport, bool]:
        runner, id = service().runner, recorded.pop(str(current_task.request.id), None)
        bound = service().workspace.bind_for_erasure(deleting=not dry_run)
        if dry_run:
            receipt = erasure.preview(runner, bound, scope_of(given))
        elif id:
            receipt = erasure.finish(runner, bound, id)
        else:
            receipt = erasure.erase(runner, bound, scope_of(given), given.get("reason"))
        return receipt, receipt.complete

    signals.task_received.connect(record_on_arrival, weak=False)
    by_hand("sweep", _RUN, partial(run, "sweep"))
    by_hand("janitor", _RUN, partial(run, "janitor"))
    by_hand("erase", _ERASE, erase)

    @app.task(name="ebbtide.tick", ignore_result=True, shared=False)
    def tick() -> None:
        with service().surviving("tick"):
            service().tick()

    @app.task(name="ebbtide.scheduled", ignore_result=True, shared=False)
    def scheduled(tenant: str, operation: str, lease: str) -> None:
        with service().surviving("job"):
            service().scheduler.work(Claim(tenant, operation, lease))

    @app.task(name="ebbtide.retry", ignore_result=True, shared=False)
    def retry(lease: str) -> None:
        with service().surviving("retry"):
            service().scheduler.retry(lease)
