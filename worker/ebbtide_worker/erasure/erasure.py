"""Erasure: one person's data, one context or a whole tenant, now, whatever its age. Only a hold stops it.

It is a durable request. `request` records what it covers, and `carry_on` makes an attempt at it. The service
goes on making attempts until the request is closed.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, Literal, NamedTuple

from ebbtide_schedules.policy.model import Policy
from ebbtide_store import EbbtideError, StoreUnavailable
from ebbtide_store.db.database import Database
from ebbtide_store.reporting import to_plain
from ebbtide_store.sweep import gate, mirrors
from ebbtide_store.sweep.driver import new_run_id
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.logs import log
from ebbtide_worker.outbox import file_names
from ebbtide_worker.sweep.runner import Runner

from . import covering, in_trash, receipts, requests
from .attempt import Attempt
from .preview import preview
from .proof import proof as proving
from .reports import Erasure, Receipt, State
from .requests import Request
from .scope import Scope

__all__ = ["Scope", "preview"]

# How many due requests are attempted together, and so share their passes over the tables.
_TOGETHER = 100
_WHILE_STOPPED = timedelta(seconds=10)


class Status(NamedTuple):
    id: str
    # A cancelled request is "partial".
    state: Literal["pending", "partial", "complete"]
    # What `erase --json` prints, as of the last attempt. None before the first.
    receipt: dict[str, Any] | None


def prepare(runner: Runner, policy: Policy, *, deleting: bool = True) -> BoundPolicy:
    """Binds a policy for erasing, which waits neither for the brake nor for an unreachable journal."""
    return runner.prepare(policy, deleting=deleting, waits_for_journal=False).for_erasure()


def request(
    runner: Runner, bound: BoundPolicy, scope: Scope, reason: str | None, *, by_hand: bool = False
) -> str:
    """Records an erasure on disk, with all that it covers, and returns its id. It deletes nothing.

    While a request for the same scope is pending, that one's id is returned, and it also covers what is new.
    With `by_hand`, the caller makes the first attempt at once, so no worker is given the request.
    """
    database, units = bound.database, covering.now(bound, scope, refile=True)
    now, reason = database.now(), reason or "erasure request"
    asked: dict[str, Any] = {
        "reason": reason,
        "actor": runner.actor,
        "requested_at": now,
        "covers_until": now,
    }
    recorded = requests.record(database, Request(new_run_id(), **vars(scope), **asked))
    with _keeping_leases(database, [recorded]):
        # Noting a whole tenant's files would take as long as the deletion that is about to begin.
        covering.record(bound, recorded, units, noting=not (by_hand and scope.everything))
    requests.note_listed(database, recorded, covering.settings(bound.as_approved().layouts), {})
    runner.journal.note_change()
    if not by_hand:
        requests.hand_over(database, recorded)
    return recorded.id


def erase(runner: Runner, bound: BoundPolicy, scope: Scope, reason: str | None) -> Receipt:
    """Records a request, and makes the first attempt at it."""
    return finish(runner, bound, request(runner, bound, scope, reason, by_hand=True))


def finish(runner: Runner, bound: BoundPolicy, id: str) -> Receipt:
    """Makes an attempt at a request now. If a worker has closed it meanwhile, that gives the receipt."""
    for receipt in carry_on(runner, bound, [id], by_hand=True):
        return receipt
    closed = get(bound.database, id)
    if closed is None or closed.receipt is None:
        raise EbbtideError(f"erasure {id} was cancelled before it began")
    return closed.receipt


class Eraser:
    """The service's background step. While nothing is due and no hold changes, it reads next to nothing."""

    def __init__(self, runner: Runner, policy: Callable[[], Policy]) -> None:
        self._runner, self._policy = runner, policy
        self._gate: gate.State | None = None

    def carry_on_erasures(self) -> list[Receipt]:
        """Makes an attempt at each request that is due."""
        runner, database, done = self._runner, self._runner.database, list[Receipt]()
        if (state := gate.state(database)) != self._gate:
            requests.wake_freed(database)
            self._gate = state
        while not runner.stopping.is_set() and requests.due(database, 1):
            bound = prepare(runner, self._policy())
            if bound.stopped:
                requests.put_off_while_stopped(database, bound.stopped, database.now() + _WHILE_STOPPED)
            due = requests.due(database, _TOGETHER)
            done = [*done[-_TOGETHER:], *carry_on(runner, bound, due)]
            if len(due) < _TOGETHER:
                break
        return done


def carry_on(
    runner: Runner, bound: BoundPolicy, ids: Sequence[str], *, by_hand: bool = False
) -> list[Receipt]:
    """Makes one attempt at each. It skips those that are closed or, unless `by_hand`, in someone's hands."""
    database = bound.database
    claimed = [each for id in ids if (each := requests.claim(database, id, take_over=by_hand))]
    if not claimed:
        return []
    attempts = [Attempt(runner, bound, each) for each in claimed]
    with _keeping_leases(database, claimed):
        with _noting_error(*attempts):
            warnings = runner.journal.before_erasing()
            for attempt in attempts:
                attempt.warnings += warnings
                with _noting_error(attempt):
                    attempt.delete_rows()
        # Also after an error: an erasure that broke off is the one whose record matters most.
        with _noting_error(*attempts):
            _finish(bound, attempts)
        return [_settle(bound, attempt, by_hand=by_hand) for attempt in attempts]


def get(database: Database, id: str) -> Erasure | None:
    """The request, with its receipt as of the last attempt."""
    found = requests.get(database, id)
    return _describe(found, receipts.stored(database, found)) if found else None


def listed(database: Database, **filters: Any) -> list[Erasure]:
    """Newest first, and without their receipts. `requests.listed` has the filters."""
    return [_describe(each) for each in requests.listed(database, **filters)]


def status(database: Database, id: str) -> Status | None:
    """How far a request has come, or None if there is no such request."""
    if (found := get(database, id)) is None:
        return None
    return Status(id, "partial" if found.state == "cancelled" else found.state, to_plain(found.receipt))


def cancel(runner: Runner, id: str) -> tuple[Erasure, list[str]]:
    """Gives up what is left of a pending request. Returns it, with any warning about the journal."""
    cancelled = requests.cancel(runner.database, id, actor=runner.actor)
    return _describe(cancelled), runner.journal.note_change()


def close(runner: Runner, id: str, reason: str) -> Erasure:
    """Records that an operator has dealt with what a partial request left, which ends its alert."""
    return _describe(requests.close(runner.database, id, actor=runner.actor, reason=reason))


def _finish(bound: BoundPolicy, attempts: Sequence[Attempt]) -> None:
    """The steps that take a pass over a table, which the attempts share."""
    file_names.note_trash(bound.database, bound.as_approved().layouts)
    for page in in_trash.pages(bound, [each.trash_search for each in attempts], refile=True):
        for attempt in attempts:
            with _noting_error(attempt):
                attempt.clear_trash(page)
    passes = proving.begin(bound, [each.request.scope for each in attempts])
    for attempt in attempts:
        with _noting_error(attempt):
            attempt.prove(passes)
            attempt.delete_files()
            receipts.add_warnings(attempt, passes)
    # An index also keeps the words of rows that the application deleted, or an attempt that broke off.
    units = (each for layout in bound.layouts for each in layout.units.values())
    mirrors.purge(bound.database, {mirror for each in units for mirror in each.check_plan.mirrors})


def _settle(bound: BoundPolicy, attempt: Attempt, *, by_hand: bool) -> Receipt:
    """Closes the request, unless another attempt could get further."""
    database, claimed = bound.database, attempt.request
    # The state stays "pending" until the database has recorded another, in case recording fails.
    state: State = "pending"
    with _noting_error(attempt):
        outcome = receipts.outcome(bound, attempt, by_hand=by_hand)
        if requests.settle(database, claimed, outcome, attempt.result.run.actor):
            state = outcome.state
        elif (now := requests.get(database, claimed.id)) and now.state == "cancelled":
            state = "cancelled"
        else:
            attempt.warnings.append(
                "someone else has taken this erasure over: `ebbtide erasures list` follows it"
            )
    if not by_hand:
        tell = log.info if state == "complete" else log.warning
        tell(
            "erasure_attempted", id=claimed.id, tenant=claimed.tenant, state=state, error=attempt.result.error
        )
    return receipts.of(attempt, state)


def _describe(request: Request, receipt: Receipt | None = None) -> Erasure:
    return Erasure.model_validate(vars(request) | {"receipt": receipt})


@contextmanager
def _noting_error(*attempts: Attempt) -> Iterator[None]:
    try:
        yield
    except EbbtideError as error:
        for attempt in attempts:
            attempt.result.error = attempt.result.error or str(error)


@contextmanager
def _keeping_leases(database: Database, claimed: Sequence[Request]) -> Iterator[None]:
    """Renews them in the background, since one search of a large table can outlast a lease."""
    over = threading.Event()

    def renew() -> None:
        while not over.wait(requests.LEASE.total_seconds() / 3):
            with suppress(StoreUnavailable):
                requests.renew(database, *claimed)

    threading.Thread(target=renew, name="erasure_lease", daemon=True).start()
    try:
        yield
    finally:
        over.set()
