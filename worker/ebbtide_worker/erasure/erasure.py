"""Erasure: one person's data, or one context, now, whatever its age or state. Only a hold stops it.

It is a durable request. `request` records what it covers, and `carry_on` makes an attempt at it. The service
goes on making attempts until the request is closed.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal, NamedTuple

from ebbtide_schedules.policy.model import Policy
from ebbtide_store import EbbtideError, StoreUnavailable, Swept
from ebbtide_store.db.database import Database
from ebbtide_store.sweep.driver import new_run_id
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.logs import log
from ebbtide_worker.outbox import events
from ebbtide_worker.sweep.runner import Runner

from . import attempt as erasure_attempt
from . import requests as erasures
from . import scope as scopes
from . import search as searching
from .receipt import Receipt, describe, describe_entry

__all__ = [
    "Receipt",
    "Scope",
    "Status",
    "cancel",
    "carry_on",
    "carry_on_due",
    "erase",
    "prepare",
    "preview",
    "request",
    "status",
]

Scope = erasures.Scope

# When to try again after a lock or an outage. A held request is tried as soon as one of its holds ends.
_SOON, _WHILE_HELD = timedelta(seconds=10), timedelta(hours=1)


class Status(NamedTuple):
    id: str
    # A cancelled request is "partial".
    state: Literal["pending", "partial", "complete"]
    # What `erase --json` prints, as of the last attempt. None before the first.
    receipt: dict[str, Any] | None


def prepare(runner: Runner, policy: Policy, *, deleting: bool = True) -> BoundPolicy:
    """Binds a policy for erasing, which waits neither for the brake nor for an unreachable journal."""
    return runner.prepare(policy, deleting=deleting, waits_for_journal=False).for_erasure()


def request(runner: Runner, bound: BoundPolicy, scope: Scope, reason: str | None) -> str:
    """Records an erasure on disk, with all that it covers, and returns its id. It deletes nothing.

    While a request for the same scope is pending, that one's id is returned, and it also covers what is new.
    """
    database = bound.database
    # The trash first, so that a unit that is being restored is seen in one place or the other.
    entries = scopes.in_trash(bound, scope)
    units = scopes.listed(bound, scope)
    scopes.refuse_unclear(bound, scope, units, entries)
    covered = {*(each.unit for each in units), *map(scopes.unit_of, entries)}
    now = database.now()
    new = erasures.Request(
        new_run_id(),
        **vars(scope),
        reason=reason or "erasure request",
        actor=runner.actor,
        requested_at=now,
        covers_until=now,
        listed_by=scopes.settings(bound),
        not_searched=scopes.not_searched(bound, scope),
    )
    id = erasures.record(database, new, covered).id
    runner.journal.note_change()
    return id


def status(database: Database, id: str) -> Status | None:
    """None if there is no such request."""
    if (found := erasures.get(database, id)) is None:
        return None
    receipt = found.receipt and found.receipt | {"state": found.state}
    if (
        receipt
        and receipt.pop("undelivered_events", None)
        and (waiting := _undelivered(database, found.scope))
    ):
        receipt["undelivered_events"] = waiting
    return Status(id, "partial" if found.state == "cancelled" else found.state, receipt)


def preview(runner: Runner, bound: BoundPolicy, scope: Scope) -> Receipt:
    """What `erase` would delete, and what it would have to leave."""
    entries, units = scopes.in_trash(bound, scope), scopes.listed(bound, scope)
    scopes.refuse_unclear(bound, scope, units, entries)
    receipt = _receipt(runner, bound, scope, dry_run=True)
    receipt.not_searched, receipt.warnings = scopes.not_searched(bound, scope), scopes.warnings(bound, scope)
    seen = erasure_attempt.look(bound, scope, {each.unit for each in units}, scopes.owners_of(units, scope))
    units = [*seen.units, *seen.remnants]
    going, free = (
        [each for each in units if each.candidate.verdict == "expired"],
        [e for e in entries if not e.held],
    )
    for each in going:
        receipt.by_tenant[scope.tenant] += each.candidate.size or Swept()
    receipt.going, receipt.trash_emptied = [*map(describe, going), *map(describe_entry, free)], len(free)
    receipt.note_units(bound, [each for each in units if each.candidate.verdict != "expired"])
    receipt.note_trash(
        bound, [entry for entry in entries if entry.held], scopes.uncertain_trash(bound, scope)
    )
    receipt.note_rows(seen.rows)
    receipt.searched = {layout.name: searching.tables(layout, scope) for layout in bound.layouts}
    return receipt


def erase(runner: Runner, bound: BoundPolicy, scope: Scope, reason: str | None) -> Receipt:
    """Records a request, and makes the first attempt at it."""
    while True:
        # It is None only if a worker closed the request in between. A new one then gives the receipt.
        if receipt := carry_on(runner, bound, request(runner, bound, scope, reason), by_hand=True):
            return receipt


def carry_on_due(runner: Runner, policy: Callable[[], Policy]) -> list[Receipt]:
    """Makes an attempt at each request that is due. It costs one small query when there is none."""
    receipts = []
    for id in erasures.due(runner.database):
        if not runner.stopping.is_set() and (receipt := carry_on(runner, prepare(runner, policy()), id)):
            receipts.append(receipt)
    return receipts


def carry_on(runner: Runner, bound: BoundPolicy, id: str, *, by_hand: bool = False) -> Receipt | None:
    """Makes one attempt. None if the request is closed or, unless `by_hand`, someone else is at it."""
    database = bound.database
    if (claimed := erasures.claim(database, id, take_over=by_hand)) is None:
        return None
    # The plain path, because each of its commits waits for the disk.
    receipt = _receipt(runner, bound, claimed.scope, id=id, reason=claimed.reason, fast_path=False)
    receipt.state, receipt.not_searched = "pending", claimed.not_searched | receipt.stopped
    waits = False
    with _noting_error(receipt), _keeping_lease(database, claimed):
        receipt.warnings = scopes.warnings(bound, claimed.scope) + runner.journal.before_erasing()
        attempt = erasure_attempt.Attempt(
            runner, bound, claimed, receipt, lambda: erasures.renew(database, claimed)
        )
        with _noting_error(receipt):
            attempt.delete()
        # Also after an error: an erasure that broke off is the one whose record matters most.
        attempt.prove()
        waits = attempt.waits_for_a_layout
    with _noting_error(receipt):
        _settle(bound, claimed, receipt, waits=waits, by_hand=by_hand)
    return receipt


def cancel(runner: Runner, id: str) -> tuple[erasures.Request, list[str]]:
    """Gives up what is left of a request. Returns it, with any warning about the journal."""
    cancelled = erasures.cancel(runner.database, id, actor=runner.actor)
    return cancelled, runner.journal.note_change()


def _settle(
    bound: BoundPolicy, claimed: erasures.Request, receipt: Receipt, *, waits: bool, by_hand: bool
) -> None:
    """Closes the request, unless another attempt could get further."""
    database, retry = bound.database, bound.policy.retry
    held, undeleted = receipt.any_left("held"), receipt.any_left("not deleted")
    busy = bool(receipt.kept["locked"] or receipt.kept["written_since"])
    failed = bool(receipt.failed) or (undeleted and not (held or busy or receipt.error))
    failures = claimed.failures + failed
    if receipt.error or waits or busy:
        retry_in = _SOON
    elif failed and failures < retry.attempts:
        retry_in = min(retry.first_delay * 2 ** min(failures - 1, 20), retry.max_delay)
    else:
        retry_in = _WHILE_HELD if held else timedelta(0)
    swept = erasures.swept(database, claimed)
    receipt.by_tenant = {claimed.tenant: swept} if swept != Swept() else {}
    receipt.trash_emptied += (claimed.receipt or {}).get("trash_emptied", 0)
    receipt.undelivered_events = _undelivered(database, claimed.scope)
    receipt.state = None
    state: erasures.State = "pending" if retry_in else "complete" if receipt.ok else "partial"
    # It is "pending" until the database has agreed, in case that fails.
    receipt.state, stored = "pending", replace(receipt, state=state).as_json()
    # A worker's attempts that change nothing would fill the audit.
    audited = by_hand or state != "pending" or claimed.receipt is None
    how: dict[str, Any] = {
        "holds": receipt.holds,
        "failures": failures,
        "retry_in": retry_in,
        "audited": audited,
    }
    if erasures.settle(database, claimed, state, stored, actor=receipt.run.actor, **how):
        receipt.state = state
    elif (now := erasures.get(database, claimed.id)) and now.state == "cancelled":
        receipt.state = "cancelled"
    else:
        receipt.warnings.append(
            "someone else has taken this erasure over: `ebbtide erasures list` follows it"
        )
    if not by_hand:
        tell = log.info if receipt.state == "complete" else log.warning
        tell(
            "erasure_attempted",
            id=claimed.id,
            tenant=claimed.tenant,
            state=receipt.state,
            error=receipt.error,
        )


def _receipt(runner: Runner, bound: BoundPolicy, scope: Scope, **how: Any) -> Receipt:
    begun = runner.begin(bound, "erase", **how)
    return Receipt(begun.run, stopped=begun.stopped, kinds=begun.kinds, scope=scope)


def _undelivered(database: Database, scope: Scope) -> int:
    return events.undelivered(database, scope.tenant, owner=scope.owner, context=scope.context)


@contextmanager
def _noting_error(receipt: Receipt) -> Iterator[None]:
    try:
        yield
    except EbbtideError as error:
        receipt.error = receipt.error or str(error)


@contextmanager
def _keeping_lease(database: Database, claimed: erasures.Request) -> Iterator[None]:
    """Renews it in the background, since one search of a large table can outlast a lease."""
    over = threading.Event()

    def renew() -> None:
        while not over.wait(erasures.LEASE.total_seconds() / 3):
            with suppress(StoreUnavailable):
                erasures.renew(database, claimed)

    threading.Thread(target=renew, name="erasure_lease", daemon=True).start()
    try:
        yield
    finally:
        over.set()
