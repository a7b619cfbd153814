"""The audit's evidence that retention ran, also on days when nothing had expired."""

from collections.abc import Mapping
from datetime import datetime

from ebbtide_schedules.policy.model import Policy, Windows
from ebbtide_schedules.timetable import Problem
from ebbtide_store import audit
from ebbtide_store.db.database import Database
from ebbtide_store.sweep import pauses
from ebbtide_store.sweep.model import WINDOWS_OF
from ebbtide_store.times import format_duration

from .result import Result


class Evidence:
    """Writes a row a day for each job: one for all the ordinary tenants, and one for each that differs."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._windows: dict[str, Windows] = {}
        # What today's audit is known to have.
        self._written: tuple[datetime | None, set[audit.Ran]] = None, set()

    def expect(self, windows: Mapping[str, Windows]) -> None:
        """Remembers the windows by which these tenants are about to be swept."""
        self._windows.update(windows)

    def note(
        self,
        policy: Policy,
        result: Result,
        problems: Mapping[str, Problem | None],
        *,
        for_all: bool = False,
    ) -> None:
        """Notes the end of a run for each tenant in `problems`, with the windows that were in force.

        `for_all` says that every tenant had its turn, so that one row can stand for the ordinary ones.
        """
        run, operation, rows = result.run, result.run.action, set()
        ordinary = _describe(operation, policy.defaults.windows, None)
        for tenant, problem in problems.items():
            its_windows = self._windows.get(tenant, policy.of(tenant).windows)
            # A janitor with no window is switched off, and the sweep's row shows that retention is running.
            if operation == "sweep" or any(its_windows[name] for name in WINDOWS_OF[operation]):
                text = _describe(operation, its_windows, problem)
                shared = for_all and text == ordinary and tenant not in policy.tenants
                rows.add(audit.Ran(None if shared else tenant, text))
        if audit.Ran(None, ordinary) in rows:
            # Paused tenants need rows of their own. Otherwise the shared row would say that they were swept.
            rows |= {
                audit.Ran(name, f"{operation} was paused") for name in pauses.in_force(self._database) if name
            }
        day = self._database.now().replace(hour=0, minute=0, second=0, microsecond=0)
        known = self._written[1] if self._written[0] == day else set()
        audit.record_runs(self._database, day, rows - known, actor=run.actor, run=run.id)
        known |= rows
        self._written = day, known


def _describe(operation: str, windows: Windows, problem: Problem | None) -> str:
    """The reason in a `ran` row. It omits the error's text, which varies and would add a row at each try."""
    names = WINDOWS_OF[operation]
    shown = ", ".join(
        f"{name} = {format_duration(windows[name])}" for name in names if windows[name] or name == names[0]
    )
    return f"{operation} {'did not finish' if problem else 'finished'}: {shown}"
