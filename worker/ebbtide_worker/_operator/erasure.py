"""Erasure: one person's data, or one context, now, whatever its age or state. Only a hold stops it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ebbtide_store import EbbtideError, InvalidInput, Swept
from ebbtide_store._books import audit
from ebbtide_store._engine import listing
from ebbtide_store._engine.report import Candidate
from ebbtide_store._engine.rules import Rules
from ebbtide_store._engine.sweeper import Sweeper
from ebbtide_store._layouts import discovery

from .._logs import log
from .._ready import Ready, never_seen
from .._result import Result
from .._runs import Runner

# How long to come back for what a writer had locked.
_PATIENCE_SECONDS = 3
_MOST_LISTED = 100


@dataclass(frozen=True)
class Scope:
    tenant: str
    owner: str | None = None
    context: str | None = None

    def __post_init__(self) -> None:
        if not (self.tenant and (self.owner or self.context)) or "" in (self.owner, self.context):
            raise InvalidInput(
                "an erasure needs a tenant, and an owner or a context: it never means everyone"
            )

    @property
    def narrowing(self) -> dict[str, str]:
        return {role: value for role, value in vars(self).items() if value and role != "tenant"}


@dataclass
class Receipt(Result):
    scope: Scope = field(kw_only=True)
    # Layouts in which this person's data could not be looked for, and why.
    not_searched: dict[str, str] = field(default_factory=dict)
    remaining: Swept = field(default_factory=Swept)
    remaining_units: int = 0
    listed: list[dict[str, Any]] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return super().ok and not (self.not_searched or self.remaining_units)

    def note_remaining(self, layout: str, kind: str, unit: Candidate) -> None:
        self.remaining += unit.size or Swept()
        self.remaining_units += 1
        self.kept["held"] += unit.verdict == "held"
        if len(self.listed) < _MOST_LISTED:
            reason = "not deleted" if unit.verdict == "expired" else unit.verdict
            self.listed.append({"layout": layout, "kind": kind, "name": unit.name, "reason": reason})

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {
            **vars(self.scope),
            "complete": self.ok,
            "not_searched": self.not_searched,
            "remaining": dict(vars(self.remaining)),
            "kept": self.listed,
        }


def preview(runner: Runner, ready: Ready, scope: Scope) -> Receipt:
    """What `erase` would delete, and what it would have to leave."""
    receipt, owners = _receipt(runner, ready, scope, dry_run=True), set()
    for layout, rules, unit in _look(ready, scope):
        owners.add(unit.owner)
        if unit.verdict == "expired":
            receipt.by_tenant[scope.tenant] += unit.size or Swept()
        else:
            receipt.note_remaining(layout, rules.unit.kind, unit)
    if len(owners) > 1:
        raise InvalidInput(f"{len(owners)} owners have a context {scope.context!r}: name the owner as well")
    if not owners and scope.tenant not in (known := ready.tenants()):
        log.warning("tenant_never_seen", tenant=scope.tenant, advice=never_seen(scope.tenant, known))
    return receipt


def erase(runner: Runner, ready: Ready, scope: Scope, reason: str | None) -> Receipt:
    preview(runner, ready, scope)
    # The plain path, because each of its commits waits for the disk.
    receipt = _receipt(runner, ready, scope, reason=reason or "erasure request", fast_path=False)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    try:
        while _pass(runner, ready, receipt) and time.monotonic() < deadline:
            time.sleep(0.2)
        receipt.kept["held"] = 0
        for layout, rules, unit in _look(ready, scope):
            receipt.note_remaining(layout, rules.unit.kind, unit)
        order, outcome = receipt.order, "complete" if receipt.ok else "partial"
        with ready.database.write() as connection:
            why = f"{outcome}: {order.reason}"
            audit.record(
                connection,
                ready.database.now(),
                "erasure",
                order.actor,
                **vars(scope),
                reason=why,
                run=order.run,
            )
    except EbbtideError as error:
        receipt.error = str(error)
    return receipt


def _receipt(runner: Runner, ready: Ready, scope: Scope, **how: Any) -> Receipt:
    begun = runner.begin(ready, "erase", **how)
    receipt = Receipt(begun.order, stopped=begun.stopped, scope=scope, not_searched=dict(begun.stopped))
    for options in discovery.unnamed(ready.database, ready.policy.layouts.values()):
        receipt.not_searched[options.kind] = "the database holds it, and the policy does not name it"
    for layout in ready.layouts if scope.owner else ():
        if not layout.records_owner:
            receipt.not_searched[layout.name] = "it records no owner: erase by context instead"
        elif layout.options.hides_user_state and not scope.context:
            receipt.not_searched[layout.name] = "under a tenant prefix, its user state has no tenant"
    return receipt


def _targets(ready: Ready, scope: Scope) -> Iterator[tuple[str, Rules]]:
    for layout in ready.layouts:
        for kind, rules in layout.rules.items():
            # Tasks go with their contexts.
            wanted = kind == "context" if scope.context else kind != "task"
            if wanted and all(map(rules.unit.records, scope.narrowing)):
                yield layout.name, rules


def _look(ready: Ready, scope: Scope) -> Iterator[tuple[str, Rules, Candidate]]:
    for layout, rules in _targets(ready, scope):
        for unit in listing.in_scope(ready.database, rules, scope.tenant, scope.narrowing):
            yield layout, rules, unit


def _pass(runner: Runner, ready: Ready, receipt: Receipt) -> bool:
    """Deletes all that it can. Says whether a writer was in the way of anything."""
    receipt.kept.clear()
    receipt.failed.clear()
    receipt.failures_by_tenant.clear()
    for layout, rules in _targets(ready, receipt.scope):
        sweeper = Sweeper(ready.database, receipt.order, layout, rules, receipt.scope.tenant, None)
        for _ in runner.follow(
            ready, receipt, sweeper, sweeper.walk(scope=receipt.scope.narrowing), troubled=True
        ):
            if runner.stopping.is_set():
                raise EbbtideError("told to stop before the erasure was over: run it again to finish")
    return bool(receipt.kept["locked"] or receipt.kept["written_since"])
