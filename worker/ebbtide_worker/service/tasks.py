"""The Celery tasks: each checks its arguments and calls a plain function."""

from collections.abc import Callable
from functools import partial
from typing import Any

from celery import Celery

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

    def erase(*, tenant: str = "", dry_run: bool = False, **given: Any) -> tuple[RunReport, bool]:
        runner, workspace = service().runner, service().workspace
        owner = people.owner_meant(workspace, tenant, given.get("owner"), given.get("person"))
        scope = erasure.Scope(tenant, owner, given.get("context"), exact=given.get("exact", False))
        bound = workspace.bind_for_erasure(deleting=not dry_run)
        if dry_run:
            receipt = erasure.preview(runner, bound, scope)
        else:
            receipt = erasure.erase(runner, bound, scope, given.get("reason"))
        return receipt, receipt.complete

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
