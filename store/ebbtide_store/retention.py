"""Deleting from the native store, as a library call. This is the operator's object, not a handler's."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import ValidationError

from ebbtide_store.layouts.binding import Binder, require_can_delete
from ebbtide_store.layouts.native import Native
from ebbtide_store.layouts.open_questions import stops_its_layout
from ebbtide_store.native.values import identifier
from ebbtide_store.sweep.driver import Run, Target, sweep
from ebbtide_store.sweep.model import WINDOW_OF
from ebbtide_store.sweep.outcomes import Progress, Swept

from .errors import EbbtideError, InvalidInput, LayoutMismatch
from .store import Store
from .times import utc

_log = logging.getLogger("ebbtide")


class SweepFailed(EbbtideError):
    """One context could not be deleted. It is whole; `swept` counts what went before it."""

    def __init__(self, message: str, context: str, swept: Swept) -> None:
        super().__init__(message, context, swept)
        self.context = context
        self.swept = swept

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True)
class RetentionPolicy:
    """How long data may stay idle. None keeps it for ever."""

    keep_contexts: timedelta | None = None
    keep_user_state: timedelta | None = None

    def __post_init__(self) -> None:
        for name, window in vars(self).items():
            _check_window(name, window)


class Retention:
    """Holds and pauses bind these calls as they bind the worker. The brake and the policy file do not."""

    def __init__(self, store: Store, *, fast_path: bool = True, may_change: Sequence[str] = ()) -> None:
        """Without `fast_path`, PostgreSQL is sent plain statements and no PL/pgSQL loop.

        `may_change` names the application's tables that a trigger or key may change when a context goes.
        """
        if not isinstance(store, Store):
            raise InvalidInput("Retention needs the Store itself: a tenant's view of it cannot delete by age")
        self._database = store._database
        self._binder = Binder(self._database)
        self._fast_path = fast_path
        try:
            self._options = Native.model_validate({"may_change": may_change})
        except ValidationError:
            raise InvalidInput(f"may_change must be a list of tables' names; got {may_change!r}") from None

    def sweep(self, policy: RetentionPolicy, now: datetime, *, tenant: str | None = None) -> Swept:
        """Deletes for good the contexts and user state idle for longer than `policy` allows at `now`.

        With no `tenant`, every tenant's. Stops at the first that cannot be deleted, with `SweepFailed`.
        """
        if not isinstance(policy, RetentionPolicy):
            raise InvalidInput("policy must be a RetentionPolicy, such as RetentionPolicy(keep_contexts=...)")
        return self._run("sweep", vars(policy), now, tenant)

    def cleanup(self, older_than: timedelta | None, now: datetime, *, tenant: str | None = None) -> int:
        """Evicts the finished tasks that last changed more than `older_than` ago, and says how many."""
        _check_window("older_than", older_than)
        return self._run("janitor", {"keep_finished_tasks": older_than}, now, tenant).tasks

    def _run(
        self, action: str, windows: dict[str, timedelta | None], now: datetime, tenant: str | None
    ) -> Swept:
        tenant = None if tenant is None else identifier(tenant, "tenant (leave it out for every tenant)")
        run = Run(action, utc(now, "now"), "library", stop_at_failure=True, fast_path=self._fast_path)
        layout = self._binder.bind("native", self._options)
        if problems := [str(each) for each in layout.findings if stops_its_layout(each)]:
            raise LayoutMismatch(" ".join(problems))
        require_can_delete(self._database, layout)
        targets = [
            Target(layout.name, bound_unit, name, window)
            for name in ([tenant] if tenant else sorted(layout.tenants(self._database)))
            for kind, bound_unit in layout.units.items()
            if (window := windows.get(WINDOW_OF.get(kind, "")))
        ]
        swept = Swept()

        def report(progress: Progress) -> bool:
            nonlocal swept
            swept += progress.swept
            if progress.paused:
                _log.warning(
                    "deleting is paused for %r: `ebbtide status` says how to resume", progress.tenant
                )
            for failure in progress.failures:
                name = failure.candidate.name
                message = f"could not delete {name!r} of tenant {progress.tenant!r}: {failure.error}"
                raise SweepFailed(message, name, swept)
            return True

        sweep(self._database, run, targets, report)
        return swept


def _check_window(name: str, window: timedelta | None) -> None:
    if window is not None and not (isinstance(window, timedelta) and window > timedelta(0)):
        raise InvalidInput(f"{name} must be a timedelta above zero, or None to keep for ever; got {window!r}")
