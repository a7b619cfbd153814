"""Turns an attempt into its receipt, and decides whether the request is over or what it waits for."""

from datetime import timedelta

from ebbtide_store import Swept
from ebbtide_store.db.database import Database
from ebbtide_store.db.leases import backoff
from ebbtide_store.reporting import to_plain
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.outbox import events
from ebbtide_worker.sweep.result import Result

from . import requests
from .attempt import Attempt
from .proof import blind_spots
from .proof.passes import Passes
from .proof.proof import Proof
from .reports import Receipt, State, WaitsFor
from .requests import Outcome, Request
from .scope import Scope

# When to try again after a lock or an outage. A held request is tried as soon as one of its holds ends.
_SOON, _WHILE_HELD = timedelta(seconds=10), timedelta(days=1)
_FOR_FILES = timedelta(minutes=1)
_FROM_THE_PROOF = "searched", "not_searched", "kept", "kept_by_reason", "left_in_place", "choices", "later"


def build(result: Result, proof: Proof, **more: object) -> Receipt:
    """`more` has the fields in which a preview and an attempt differ."""
    result.kept["held"] = proof.held_units
    kinds = set(result.kinds.values())
    fields = dict(result.report()) | vars(proof.scope) | proof.fields("remaining", *_FROM_THE_PROOF)
    fields["not_searched"] = result.stopped | proof.not_searched
    return Receipt.model_validate(fields | {"layout_kind": kinds.pop() if len(kinds) == 1 else ""} | more)


def of(attempt: Attempt, state: State) -> Receipt:
    return build(
        attempt.result,
        attempt.proof,
        state=state,
        complete=state == "complete",
        warnings=attempt.warnings,
        remaining=attempt.proof.remaining if attempt.is_proved else None,
        trash_edited=attempt.trash_edited,
        undelivered_events=attempt.undelivered_events,
        files_waiting=attempt.files.waiting,
    )


def stored(database: Database, request: Request) -> Receipt | None:
    """The receipt of the last attempt, with the state and the undelivered events as they are now."""
    if request.receipt is None:
        return None
    waiting = _undelivered(database, request.scope) if request.receipt.get("undelivered_events") else 0
    return Receipt.model_validate(request.receipt | {"state": request.state, "undelivered_events": waiting})


def warnings(passes: Passes, proof: Proof, *, found_any: bool) -> list[str]:
    """`found_any` is whether there was anything to erase or to export."""
    scope = proof.scope
    found = blind_spots.warnings(passes, scope, found_any=found_any)
    nothing = f"nothing has that {'tenant' if scope.everything else 'owner or context'}"
    return found + (
        [] if found_any or proof.kept else [f"{nothing}: unless it was erased before, check the spelling"]
    )


def add_warnings(attempt: Attempt, passes: Passes) -> None:
    """Adds the receipt's warnings, and raises its counts to the totals of all the request's attempts."""
    request, result, files = attempt.request, attempt.result, attempt.files
    earlier = request.receipt or {}
    result.trash_emptied += earlier.get("trash_emptied", 0)
    attempt.trash_edited += earlier.get("trash_edited", 0)
    found_any = attempt.covers_anything or result.swept != Swept() or bool(result.trash_emptied)
    attempt.warnings += warnings(passes, attempt.proof, found_any=found_any)
    attempt.warnings += [f"a file could not be deleted: {files.error}"] if files.error else []
    attempt.warnings += (
        f"{bucket} keeps old versions of deleted files, until its own lifecycle rule removes them"
        for bucket in files.old_versions_kept_in
    )


def outcome(bound: BoundPolicy, attempt: Attempt, *, by_hand: bool) -> Outcome:
    database, request, result, proof = bound.database, attempt.request, attempt.result, attempt.proof
    swept = requests.swept(database, request)
    result.by_tenant = {request.tenant: swept} if swept != Swept() else {}
    attempt.undelivered_events = _undelivered(database, request.scope)
    busy = bool(result.error or attempt.was_in_a_writers_way or attempt.lost_sight)
    held, retry = bool(proof.kept_by_reason["held"]), bound.policy.retry
    failed = bool(result.failed) or bool(
        proof.kept_by_reason["not deleted"] and not (held or busy or result.stopped)
    )
    failures = request.failures + failed
    waits: list[tuple[bool, WaitsFor, timedelta]] = [
        (busy, "retry", _SOON),
        (
            failed and failures < retry.attempts,
            "retry",
            backoff(failures, retry.first_delay, retry.max_delay),
        ),
        (bool(result.stopped), "layout", _SOON),
        (held, "holds", _FOR_FILES if attempt.files.error else _WHILE_HELD),
        (bool(attempt.files.waiting), "files", _FOR_FILES),
    ]
    waits_for, retry_in = next(
        ((why, delay) for applies, why, delay in waits if applies), (None, timedelta(0))
    )
    state: State = "pending" if waits_for else "complete" if result.ok and proof.is_clean else "partial"
    # A worker's attempts that change nothing would fill the audit.
    is_news = by_hand or state != "pending" or request.receipt is None
    row = {**vars(swept), "warnings": "\n".join(attempt.warnings) or None}
    return Outcome(
        state=state,
        receipt=to_plain(of(attempt, state)),
        holds=proof.holds,
        failures=failures,
        waits_for=waits_for,
        retry_in=retry_in,
        audited=row if is_news else None,
    )


def _undelivered(database: Database, scope: Scope) -> int:
    return events.undelivered(database, scope.tenant, owner=scope.owner, context=scope.context)
