"""What a hold really covers, so that none passes for protection that it is not."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any

from ebbtide_schedules.brake.layout_brake import Change
from ebbtide_store import InvalidInput, LayoutMismatch, StoreUnavailable
from ebbtide_store.db.database import Database
from ebbtide_store.holds import records as holds
from ebbtide_store.layouts.binding import Binder, Layout
from ebbtide_store.reporting import OMIT_EMPTY
from ebbtide_store.sweep import listing as candidates
from ebbtide_store.sweep.model import DEFAULT_TENANT, Key
from ebbtide_store.sweep.outcomes import Candidate
from ebbtide_worker.erasure.scope import refuse_open_context
from ebbtide_worker.sweep.runner import Runner

from . import coverage
from .bound_policy import BoundPolicy, never_seen
from .erasure import requests as erasures
from .erasure import search as searching
from .journal import journalling
from .trash import entries as trash

# Counting stops here in each layout, so that holding a large tenant is quick.
MOST_COUNTED = 10_000


class PlacedHold(holds.HoldReport):
    covers: dict[str, Counter[str]]
    """For each layout, how many units of each kind the hold covers."""
    warnings: list[str]
    """Why the hold may cover more or less than was meant."""


class ReleasedHold(holds.HoldReport):
    frees_erasures: Annotated[list[str], OMIT_EMPTY]
    """The erasures that waited only for this hold."""
    erasures_still_held: Annotated[list[str], OMIT_EMPTY]
    """The erasures that waited for this hold, and still wait for another."""
    warnings: Annotated[list[str], OMIT_EMPTY]


def place(
    runner: Runner, bound: BoundPolicy, tenant: str, *, owner: str | None, context: str | None, **details: Any
) -> PlacedHold:
    """Places a hold. Returns it, with what it covers in each layout and with any warnings."""
    bound = bound.as_approved()
    if context:
        refuse_open_context(bound)
    ownerless = [layout for layout in bound.layouts if owner and not context and not layout.records_owner]
    if len(ownerless) == len(bound.policy.layouts):
        raise InvalidInput(
            f"{', '.join(layout.name for layout in ownerless)} records no owner, so a hold on one cannot "
            "find their data. Hold each context with --context, or the whole tenant."
        )
    unseen = coverage.unseen_by_others(bound.database)
    hold = holds.add(bound.database, tenant, owner=owner, context=context, **details)
    warnings = [
        *journalling.note_change(runner),
        *unseen,
        *(
            f"{layout.name} records no owner, so this hold keeps all the tenant's data there"
            for layout in ownerless
            if coverage.has_tenant(layout, tenant)
        ),
        *coverage.under_another_tenant(bound, tenant),
        *(f"what it covers in {name} could not be checked: {error}" for name, error in bound.stopped.items()),
    ]
    covers: dict[str, Counter[str]] = {}
    try:
        covers = {layout.name: _count(bound.database, layout, hold) for layout in bound.layouts}
        warnings += [*_covering_nothing(bound, hold, covers), *_spelt_otherwise(bound, hold)]
    except StoreUnavailable as error:
        # The hold is placed, and an error would say that it is not.
        warnings.append(f"what it covers could not be checked: {error}")
    return PlacedHold(**dict(holds.describe(hold)), covers=covers, warnings=warnings)


def release(runner: Runner, hold_id: int, reason: str | None) -> ReleasedHold:
    """Ends a hold. Returns it, with the erasures that it frees and those that another hold still stops."""
    database = runner.database
    waiting = [each for each in erasures.listed(database, state="pending") if hold_id in each.holds]
    others = {hold.id for hold in holds.in_force(database)} - {hold_id}
    hold = holds.release(database, hold_id, actor=runner.actor, reason=reason)
    return ReleasedHold(
        **dict(holds.describe(hold)),
        frees_erasures=[each.id for each in waiting if others.isdisjoint(each.holds)],
        erasures_still_held=[each.id for each in waiting if not others.isdisjoint(each.holds)],
        warnings=journalling.note_change(runner),
    )


def _count(database: Database, layout: Layout, hold: holds.Hold) -> Counter[str]:
    """The units that the hold covers, by kind. Those that name no tenant may be its tenant's too."""
    counts = Counter(kind for kind, _ in islice(_units(database, layout, hold, hold.tenant), MOST_COUNTED))
    bound_unit = layout.units.get("context")
    if (
        bound_unit
        and bound_unit.unit.may_be_unlabelled
        and hold.tenant != DEFAULT_TENANT
        and (hold.context or not bound_unit.claimed)
    ):
        of_default = islice(_units(database, layout, hold, DEFAULT_TENANT), MOST_COUNTED)
        counts.update("unlabelled" for _, unit in of_default if unit.unlabelled and unit.verdict == "held")
    return counts


def _covering_nothing(bound: BoundPolicy, hold: holds.Hold, covers: dict[str, Counter[str]]) -> Iterator[str]:
    if any(covers.values()):
        for layout in bound.layouts:
            if not covers[layout.name] and coverage.has_tenant(layout, hold.tenant):
                yield f"the hold covers nothing in {layout.name}: check that the names are the same there"
    elif any(trash.entries(bound.database, trash.Selection(hold.tenant, **_named(hold)))):
        yield "the hold covers only what is in the trash: `ebbtide restore` brings that back"
    elif hold.tenant not in (known := bound.tenants()):
        yield f"the hold covers nothing yet: {never_seen(hold.tenant, known)}"
    else:
        yield "the hold covers nothing yet: no data has that owner or context, so check the spelling"


def _spelt_otherwise(bound: BoundPolicy, hold: holds.Hold) -> Iterator[str]:
    """A hold matches names exactly, and a column may not: it can ignore case, or hold a uuid."""
    names = {role: value for role in ("tenant", "owner", "context") if (value := getattr(hold, role))}
    for layout in bound.layouts:
        recorded = {role: names[role] for role in names if role != "tenant" or hold.tenant != DEFAULT_TENANT}
        for role, name in sorted(searching.other_spellings(bound.database, layout, recorded)):
            yield f"{layout.name} also spells this {role} {name!r}, which is not covered: hold that too"


def no_longer_matching(database: Database, change: Change) -> list[holds.HoldReport]:
    """The holds that cover something under the layout's old settings and not under its new ones."""
    after = Binder(database).bind(change.layout, change.after)
    try:
        before = Binder(database).bind(change.layout, change.before)
    except LayoutMismatch:
        before = None

    def loses_data(hold: holds.Hold) -> bool:
        covered = set(_covered(database, after, hold))
        if before is None:
            return not covered
        moved = change.before.schema_name != change.after.schema_name
        return any(not covered if moved else each not in covered for each in _covered(database, before, hold))

    return [holds.describe(hold) for hold in holds.in_force(database) if loses_data(hold)]


def _covered(database: Database, layout: Layout, hold: holds.Hold) -> Iterator[tuple[str, Key]]:
    return ((kind, unit.key) for kind, unit in _units(database, layout, hold, hold.tenant))


def _units(
    database: Database, layout: Layout, hold: holds.Hold, tenant: str
) -> Iterator[tuple[str, Candidate]]:
    named = _named(hold)
    for kind, bound_unit in layout.units.items():
        # Tasks and history are parts of a context.
        if kind not in ("task", "history") and (bound_unit.unit.records("context") or not hold.context):
            scope = {role: value for role, value in named.items() if bound_unit.unit.records(role)}
            # The column's collation can find units that the hold does not keep.
            found = candidates.in_scope(database, bound_unit, tenant, scope)
            yield from ((kind, unit) for unit in found if unit.verdict != "expired")


def _named(hold: holds.Hold) -> dict[str, Any]:
    """Its owner and its context, where it names them."""
    return {role: value for role in ("owner", "context") if (value := getattr(hold, role))}
