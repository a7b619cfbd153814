"""What holds really cover, so that none passes for protection that it is not."""

from collections import Counter
from collections.abc import Iterator

from sqlalchemy import select

from ebbtide_schedules.brake.layout_brake import Change
from ebbtide_store import LayoutMismatch
from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.findings import Finding
from ebbtide_store.holds import records as holds
from ebbtide_store.holds.matcher import Subject, with_covering_holds
from ebbtide_store.holds.table import holds as hold_rows
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.sweep import held
from ebbtide_store.sweep.model import DEFAULT_TENANT, PARTIAL_KINDS, BoundUnit, Key
from ebbtide_store.sweep.outbox_tables import events, file_deletions
from ebbtide_store.sweep.trash_tables import trash
from ebbtide_worker.bound_policy import BoundPolicy

# Counting stops here in each layout, so that holding a large tenant is quick.
MOST_COUNTED = 10_000
# `status` names this many of the holds that cover nothing, and counts the others.
_MOST_NAMED = 10


def count(database: Database, layout: Layout, hold: holds.Hold) -> Counter[str]:
    """The units that the hold covers, by kind. Units with no tenant are counted separately."""
    counts = Counter[str]()
    with database.read(SCAN_SECONDS) as connection:
        for kind, bound_unit in _whole_units(layout):
            found = held.count(connection, bound_unit, hold.id, database.now(), MOST_COUNTED)
            for unlabelled, units in found.items():
                counts["unlabelled" if unlabelled and hold.tenant != DEFAULT_TENANT else kind] += units
    return counts


def covering_deleted_data(database: Database) -> set[int]:
    """The ids of the holds that keep a trash entry or its files, or keep an event from being sent."""
    found: set[int] = set()
    for table in trash, events, file_deletions:
        covered = with_covering_holds(table, Subject.stored_in(table), database.dialect, database.now())
        found |= {row.id for row in database.records(select(hold_rows.c.id).select_from(covered).distinct())}
    return found


def covering_nothing(bound: BoundPolicy) -> Iterator[Finding]:
    """A warning for the holds that match no data. Such a hold is often a misspelt one."""
    database, bound = bound.database, bound.as_approved()
    # A layout that cannot be read may have what a hold covers.
    if bound.stopped or not holds.any_in_force(database):
        return
    in_use = covering_deleted_data(database)
    with database.read(SCAN_SECONDS) as connection:
        for layout in bound.layouts:
            for _, bound_unit in _whole_units(layout):
                in_use |= held.holds_in_use(connection, bound_unit, database.now())
    idle = holds.newest_except(database, in_use, _MOST_NAMED + 1)
    for hold in idle[:_MOST_NAMED]:
        cure = f"check the names, or end it with `ebbtide hold release {hold.id}`"
        message = f"hold {hold.id}, on {holds.scope_in_words(hold)}, covers nothing: {cure}"
        yield Finding(level="warning", check="holds", code="hold_covers_nothing", message=message)
    if len(idle) > _MOST_NAMED:
        message = "older holds cover nothing either: `ebbtide hold list` shows every hold"
        yield Finding(level="warning", check="holds", code="hold_covers_nothing", message=message)


def narrowed_by(bound: BoundPolicy, change: Change) -> list[holds.HoldReport]:
    """The holds that cover something under the layout's old settings and not under its new ones."""
    database = bound.database
    if not (in_force := holds.in_force(database)):
        return []
    after = _covered(database, bound.bind_other(change.layout, change.after))
    unused = {hold.id for hold in in_force} - {hold for hold, _, _ in after}
    try:
        before = _covered(
            database, bound.bind_other(change.layout, change.before, claimed=change.was_claimed)
        )
    except LayoutMismatch:
        narrowed = unused
    else:
        narrowed = {hold for hold, _, _ in before - after}
        # Keys cannot be compared across schemas, so there a hold is narrowed only if it covers nothing now.
        if change.before.schema_name != change.after.schema_name:
            narrowed &= unused
    return [holds.describe(hold) for hold in in_force if hold.id in narrowed]


def _covered(database: Database, layout: Layout) -> set[tuple[int, str, Key]]:
    with database.read(SCAN_SECONDS) as connection:
        return {
            (hold, kind, key)
            for kind, bound_unit in _whole_units(layout)
            for hold, key in held.each_covered(connection, bound_unit, database.now())
        }


def _whole_units(layout: Layout) -> Iterator[tuple[str, BoundUnit]]:
    return ((kind, bound_unit) for kind, bound_unit in layout.units.items() if kind not in PARTIAL_KINDS)
