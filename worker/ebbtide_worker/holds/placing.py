"""`hold add` and `hold release`, for the command line, the API and the console."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

from ebbtide_schedules.brake import layout_brake
from ebbtide_schedules.policy.published import Published
from ebbtide_store import InvalidInput, StoreUnavailable, names
from ebbtide_store.holds import records as holds
from ebbtide_store.reporting import OMIT_EMPTY
from ebbtide_store.sweep.model import DEFAULT_TENANT
from ebbtide_worker import coverage
from ebbtide_worker.bound_policy import BoundPolicy, never_seen
from ebbtide_worker.erasure import requests as erasures
from ebbtide_worker.erasure.covering import refuse_open_context
from ebbtide_worker.sweep.runner import Runner

from . import reach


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
    runner: Runner,
    bound: BoundPolicy,
    tenant: str,
    *,
    owner: str | None,
    context: str | None,
    reason: str,
    until: datetime | None,
    actor: str,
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
    _refuse_unless_sweeps_read_it(bound)
    unseen = coverage.unseen_by_others(bound.database)
    placed = holds.add(
        bound.database,
        tenant,
        owner=owner,
        context=context,
        reason=reason,
        until=until,
        actor=actor,
        last_id=runner.journal.last_hold_id(),
    )
    hold = placed.hold
    warnings = [
        *runner.journal.note_change(placed),
        *unseen,
        *(
            f"{layout.name} records no owner, so this hold keeps all the tenant's data there"
            for layout in ownerless
            if coverage.has_tenant(layout, tenant)
        ),
        *(
            f"{layout.name} records no tenant, so this does not reach its data: "
            f"--tenant {DEFAULT_TENANT} does"
            for layout in bound.layouts
            if not (coverage.has_tenant(layout, tenant) or context or (owner and layout.records_owner))
        ),
        *(f"what it covers in {name} could not be checked: {error}" for name, error in bound.stopped.items()),
    ]
    covers: dict[str, Counter[str]] = {}
    try:
        covers = {layout.name: reach.count(bound.database, layout, hold) for layout in bound.layouts}
        warnings += _covering_nothing(bound, hold, covers)
    except StoreUnavailable as error:
        # The hold is placed, and an error would say that it is not.
        warnings.append(f"what it covers could not be checked: {error}")
    return PlacedHold(**dict(holds.describe(hold)), covers=covers, warnings=warnings)


def release(runner: Runner, hold_id: int, reason: str | None) -> ReleasedHold:
    """Ends a hold. Returns it, with the erasures that it frees and those that another hold still stops."""
    database = runner.database
    waiting = [each for each in erasures.listed(database, state="pending") if hold_id in each.holds]
    others = {hold.id for hold in holds.in_force(database)} - {hold_id} if waiting else set()
    released = holds.release(database, hold_id, actor=runner.actor, reason=reason)
    return ReleasedHold(
        **dict(holds.describe(released.hold)),
        frees_erasures=[each.id for each in waiting if others.isdisjoint(each.holds)],
        erasures_still_held=[each.id for each in waiting if not others.isdisjoint(each.holds)],
        warnings=runner.journal.note_change(released),
    )


def _refuse_unless_sweeps_read_it(bound: BoundPolicy) -> None:
    """Refuses a hold that would go into a set of ebbtide's tables which the workers do not read.

    A database can have two sets, because release 0.2 made another for a role with a different `search_path`.
    """
    database = bound.database
    schemas = [other.schema for other in database.other_installations() if not other.has_own_data]
    only_native = all(options.kind == "native" for options in bound.policy.layouts.values())
    if schemas and not (only_native or layout_brake.last_swept(database) or Published(database).last_valid()):
        raise InvalidInput(
            f"no sweep has used this role's ebbtide_* tables, and the schema {schemas[0]} has another set, "
            "so the hold would bind nothing. Use the worker's EBBTIDE_DATABASE_URL. If these tables are for "
            "other data, first start their worker with every window at forever."
        )


def _covering_nothing(bound: BoundPolicy, hold: holds.Hold, covers: dict[str, Counter[str]]) -> Iterator[str]:
    if any(covers.values()):
        for layout in bound.layouts:
            if not covers[layout.name] and coverage.has_tenant(layout, hold.tenant):
                yield f"the hold covers nothing in {layout.name}: check that the names are the same there"
    elif hold.id in reach.covering_deleted_data(bound.database):
        yield "the hold covers only what is in the trash, which `ebbtide restore` brings back, or its events"
    elif not names.spellings_among(hold.tenant, known := bound.tenants()):
        yield f"the hold covers nothing yet: {never_seen(hold.tenant, known)}"
    else:
        yield "the hold covers nothing yet: no data has that owner or context, so check the spelling"
