"""Erasure: one person's data, or one context, now, whatever its age or state. Only a hold stops it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ebbtide_store import EbbtideError, InvalidInput, Swept
from ebbtide_store.engine import SCAN_SECONDS, Candidate, Rules, Target, audit, candidates, discovery

from .._reports import coverage
from .bound_policy import BoundPolicy
from .result import Result
from .runner import Runner

# How long to come back for what a writer had locked.
_PATIENCE_SECONDS = 3
_MOST_LISTED = 100

# A unit, with its layout's name and its rules.
_Found = tuple[str, Rules, Candidate]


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
    warnings: list[str] = field(default_factory=list)
    # What the last look found that cannot, or could not, be deleted. None if there was no such look.
    remaining: Swept | None = None
    # Some of that by name and, in a preview, some of what would go.
    left: list[dict[str, Any]] = field(default_factory=list)
    going: list[dict[str, Any]] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return super().ok and not (self.not_searched or self.left)

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {
            **vars(self.scope),
            "complete": self.ok,
            "not_searched": self.not_searched,
            "warnings": self.warnings,
            "remaining": self.remaining and dict(vars(self.remaining)),
            "kept": self.left,
            **({"would_erase": self.going} if self.run.dry_run else {}),
        }


def preview(runner: Runner, bound: BoundPolicy, scope: Scope) -> Receipt:
    """What `erase` would delete, and what it would have to leave."""
    _refuse_several_owners(bound, scope)
    receipt, found = _receipt(runner, bound, scope, dry_run=True), list(_search(bound, scope))
    going = [(layout, rules, unit) for layout, rules, unit in found if unit.verdict == "expired"]
    for _, _, unit in going:
        receipt.by_tenant[scope.tenant] += unit.size or Swept()
    receipt.going = [_named(*each) for each in going[:_MOST_LISTED]]
    _note_remaining(bound, receipt, [each for each in found if each[2].verdict != "expired"])
    return receipt


def erase(runner: Runner, bound: BoundPolicy, scope: Scope, reason: str | None) -> Receipt:
    _refuse_several_owners(bound, scope)
    # The plain path, because each of its commits waits for the disk.
    receipt = _receipt(runner, bound, scope, reason=reason or "erasure request", fast_path=False)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with _noting_error(receipt):
        while _pass(runner, bound, receipt) and time.monotonic() < deadline:
            time.sleep(0.2)
    # Also after an error: an erasure that broke off is the one whose record matters most.
    with _noting_error(receipt):
        _note_remaining(bound, receipt, list(_search(bound, scope)))
    with _noting_error(receipt), bound.database.write() as connection:
        run, now = receipt.run, bound.database.now()
        why = f"{'complete' if receipt.ok else 'partial'}: {run.reason}"
        audit.record(connection, now, "erasure", run.actor, **vars(scope), reason=why, run=run.id)
    return receipt


@contextmanager
def _noting_error(receipt: Receipt) -> Iterator[None]:
    try:
        yield
    except EbbtideError as error:
        receipt.error = receipt.error or str(error)


def _receipt(runner: Runner, bound: BoundPolicy, scope: Scope, **how: Any) -> Receipt:
    begun = runner.begin(bound, "erase", **how)
    receipt = Receipt(begun.run, stopped=begun.stopped, scope=scope, not_searched=dict(begun.stopped))
    for options in discovery.unnamed(bound.database, bound.policy.layouts.values()):
        name = options.kind + f" in the schema {options.schema_name}" * bool(options.schema_name)
        receipt.not_searched[name] = "the policy does not name it; `ebbtide doctor` prints the section to add"
    for layout in bound.layouts if scope.owner else ():
        if not layout.records_owner:
            receipt.not_searched[layout.name] = "it records no owner; erase there with --context alone"
        elif layout.options.hides_user_state and not scope.context:
            receipt.not_searched[layout.name] = "under a tenant prefix, its user state has no tenant"
    receipt.warnings = coverage.under_another_tenant(bound, scope.tenant) + coverage.if_unknown(
        bound, scope.tenant
    )
    return receipt


def _refuse_several_owners(bound: BoundPolicy, scope: Scope) -> None:
    """A context id alone must not stand for several people's conversations."""
    owners = [] if scope.owner else sorted({unit.owner or "" for _, _, unit in _search(bound, scope)})
    if len(owners) > 1:
        some = ", ".join(repr(owner) if owner else "no owner" for owner in owners[:5])
        raise InvalidInput(f"{len(owners)} owners have a context {scope.context!r} ({some}): add --owner")


def _note_remaining(bound: BoundPolicy, receipt: Receipt, found: list[_Found]) -> None:
    left = []
    with bound.database.read(SCAN_SECONDS) as connection:
        for layout, rules, unit in found[:_MOST_LISTED]:
            holds = [h["id"] for h in candidates.holds_on(connection, rules, unit.key, bound.database.now())]
            reason = "not deleted" if unit.verdict == "expired" else unit.verdict
            left.append(_named(layout, rules, unit) | {"reason": reason, "holds": holds})
    receipt.left, receipt.remaining = left, sum((unit.size or Swept() for _, _, unit in found), Swept())
    receipt.kept["held"] = sum(unit.verdict == "held" for _, _, unit in found)


def _named(layout: str, rules: Rules, unit: Candidate) -> dict[str, Any]:
    return {"layout": layout, "kind": rules.unit.kind, "name": unit.name, "owner": unit.owner}


def _targets(bound: BoundPolicy, scope: Scope) -> Iterator[tuple[str, Rules]]:
    for layout in bound.layouts:
        for kind, rules in layout.rules.items():
            # Tasks go with their contexts.
            wanted = kind == "context" if scope.context else kind != "task"
            if wanted and all(map(rules.unit.records, scope.narrowing)):
                yield layout.name, rules


def _search(bound: BoundPolicy, scope: Scope) -> Iterator[_Found]:
    for layout, rules in _targets(bound, scope):
        for unit in candidates.in_scope(bound.database, rules, scope.tenant, scope.narrowing):
            yield layout, rules, unit


def _pass(runner: Runner, bound: BoundPolicy, receipt: Receipt) -> bool:
    """Deletes all that it can. Says whether a writer was in the way of anything."""
    receipt.kept.clear()
    receipt.failed.clear()
    receipt.failures_by_tenant.clear()
    scope = receipt.scope
    targets = [
        Target(name, rules, scope.tenant, scope=scope.narrowing) for name, rules in _targets(bound, scope)
    ]
    if runner.delete(bound, receipt, targets) is not None:
        raise EbbtideError("told to stop before the erasure was over: run it again to finish")
    return bool(receipt.kept["locked"] or receipt.kept["written_since"])
