"""What a hold really covers, so that none passes for protection that it is not."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Row

from ebbtide_schedules.interface import Change
from ebbtide_store import InvalidInput, LayoutMismatch, StoreUnavailable
from ebbtide_store.engine import Binder, Database, Key, Layout, candidates, holds

from .._reports import coverage
from .bound_policy import BoundPolicy, never_seen


def place(
    bound: BoundPolicy, tenant: str, *, owner: str | None, context: str | None, **details: Any
) -> dict[str, Any]:
    bound = coverage.as_approved(bound)
    ownerless = [layout for layout in bound.layouts if owner and not context and not layout.records_owner]
    if len(ownerless) == len(bound.policy.layouts):
        raise InvalidInput(
            f"{', '.join(layout.name for layout in ownerless)} records no owner, so a hold on one cannot "
            "find their data. Hold each context with --context, or the whole tenant."
        )
    unseen = coverage.unseen_by_others(bound.database)
    hold = holds.add(bound.database, tenant, owner=owner, context=context, **details)
    warnings = [
        *unseen,
        *(
            f"{layout.name} records no owner, so this hold keeps all the tenant's data there"
            for layout in ownerless
            if coverage.has_tenant(layout, tenant)
        ),
        *coverage.under_another_tenant(bound, tenant),
        *(f"what it covers in {name} could not be checked: {error}" for name, error in bound.stopped.items()),
    ]
    try:
        warnings += _covering_nothing(bound, hold)
    except StoreUnavailable as error:
        # The hold is placed, and an error would say that it is not.
        warnings.append(f"what it covers could not be checked: {error}")
    return holds.describe(hold) | {"warnings": warnings}


def _covering_nothing(bound: BoundPolicy, hold: Row[Any]) -> Iterator[str]:
    if hold.tenant not in (known := bound.tenants()):
        yield f"the hold covers nothing yet: {never_seen(hold.tenant, known)}"
    elif not any(next(_covered(bound.database, layout, hold), None) for layout in bound.layouts):
        yield "the hold covers nothing yet: no data has that owner or context, so check the spelling"


def no_longer_matching(database: Database, change: Change) -> list[dict[str, Any]]:
    """The holds that cover something under the layout's old settings and not under its new ones."""
    after = Binder(database).bind(change.layout, change.after)
    try:
        before = Binder(database).bind(change.layout, change.before)
    except LayoutMismatch:
        before = None

    def loses_data(hold: Row[Any]) -> bool:
        covered = set(_covered(database, after, hold))
        if before is None:
            return not covered
        moved = change.before.schema_name != change.after.schema_name
        return any(not covered if moved else each not in covered for each in _covered(database, before, hold))

    return [holds.describe(hold) for hold in holds.in_force(database) if loses_data(hold)]


def _covered(database: Database, layout: Layout, hold: Row[Any]) -> Iterator[tuple[str, Key]]:
    named = {role: value for role in ("owner", "context") if (value := getattr(hold, role))}
    for kind, rules in layout.rules.items():
        if kind != "task" and (rules.unit.records("context") or not hold.context):
            scope = {role: value for role, value in named.items() if rules.unit.records(role)}
            yield from ((kind, unit.key) for unit in candidates.in_scope(database, rules, hold.tenant, scope))
