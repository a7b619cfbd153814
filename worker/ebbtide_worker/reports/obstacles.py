"""Whatever stops a worker from starting, or from deleting for every tenant. `status` shows these first."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial

from ebbtide_schedules.policy import policy_file
from ebbtide_store import EbbtideError
from ebbtide_store.findings import Finding
from ebbtide_store.layouts.binding import require_can_delete
from ebbtide_store.sweep import pauses
from ebbtide_worker.bound_policy import AwaitsApproval, BoundPolicy, refuse_wrong_clock
from ebbtide_worker.outbox import webhook
from ebbtide_worker.wording import format_time
from ebbtide_worker.workspace import Workspace

from . import safekeeping, start_failures

# While other workers run, a failed start is news for this long. A crash loop renews it.
_RECENT = timedelta(minutes=15)

_problem = partial(Finding, level="problem")


def every(workspace: Workspace, bound: BoundPolicy) -> Iterator[Finding]:
    yield from _about_workers(workspace, bound)
    if error := workspace.workers.problem():
        message = f"Deleting is paused until the policy is mended: {' '.join(error.split())}"
        yield _problem(check="policy", code="policy_invalid", message=message)
    for name, stop in bound.stopped.items():
        code = "awaits_approval" if type(stop) is AwaitsApproval else "layout_stopped"
        yield _problem(check="layout stopped", code=code, layout=name, message=str(stop))
    yield from bound.open_questions
    if pause := pauses.in_force(workspace.database).get(pauses.EVERYONE):
        why = f": {pause.reason}" if pause.reason else ""
        cure = "ebbtide recover" if pause.actor == pauses.JOURNAL else "ebbtide resume"
        message = (
            f"All tenants paused since {format_time(pause.since)} by {pause.actor}{why}. `{cure}` lifts it."
        )
        yield _problem(check="paused", code="paused", message=message)
    for finding in safekeeping.findings(workspace.database, workspace.settings.journal):
        if finding.stops_deleting or finding.check == "erasures":
            yield finding


def _about_workers(workspace: Workspace, bound: BoundPolicy) -> Iterator[Finding]:
    is_running, failure = bool(workspace.workers.live()), start_failures.last(workspace.database)
    if failure and (not is_running or workspace.database.now() - failure.at < _RECENT):
        why = " ".join(failure.error.split())
        message = f"A worker ({failure.actor}) could not start at {format_time(failure.at)}: {why}"
        yield _problem(check="worker", code="start_failed", message=message)
    elif not is_running:
        if workspace.workers.last_valid():
            message = "No worker is running, so nothing is deleted on schedule: start `ebbtide run`."
            yield _problem(check="worker", code="no_worker", message=message)
        for why in dict.fromkeys(_why_no_start(workspace, bound)):
            message = f"With this command's settings, a worker would not start: {why}"
            yield _problem(check="worker", code="would_not_start", message=message)


def _why_no_start(workspace: Workspace, bound: BoundPolicy) -> Iterator[str]:
    """The checks of a worker's start that need no write."""
    settings, database = workspace.settings, workspace.database
    checks: list[Callable[[], object]] = [
        lambda: webhook.require_secret(policy_file.load(settings.policy).policy, settings),
        settings.checked_tokens,
        partial(refuse_wrong_clock, database, or_behind=False),
        *(partial(require_can_delete, database, layout) for layout in bound.layouts),
    ]
    for check in checks:
        try:
            check()
        except EbbtideError as error:
            yield " ".join(str(error).split())
