"""Decides how a unit's transaction checks itself, given the triggers and keys that deleting it sets off."""

from ebbtide_store.findings import Finding
from ebbtide_store.sweep.check_plan import CheckPlan, Counting
from ebbtide_store.sweep.model import Unit

from . import own_updates
from .catalog import Catalog
from .foreign_keys import Schema
from .guards import CascadedRows
from .reach import Reach, changes_of


def plan(catalog: Catalog, schema: Schema, reach: Reach, unit: Unit, reached: CascadedRows) -> CheckPlan:
    connection, changes, forecaster = catalog.connection, catalog.dialect.changes, schema.forecaster
    own = changes_of(unit, reach.own)
    effects = forecaster.follow(own)
    # With foreign keys alone the forecast is exact, unless one leads to a table that must not change.
    forbidden = [
        table for table in effects.tables if table in reach.changed_by and table not in reach.changeable
    ]
    counts = bool(effects.triggers or forbidden)
    watched = forecaster.follow(own, widely=True).tables if counts else effects.tables
    schema_check = changes.schema_check(connection, {table for table, _ in own}, watched)
    if not counts:
        return CheckPlan(schema_check, mirrors=reach.mirrors)
    if why := changes.why_blind(connection):
        message = f"what deleting sets off here cannot be checked, so nothing is deleted: {why}."
        problem = Finding(
            level="problem",
            check="other_tables",
            code="change_not_checkable",
            message=message,
            layout=catalog.layout,
        )
        catalog.findings += [problem] * (problem not in catalog.findings)
    return CheckPlan(
        schema_check,
        Counting(
            reach.home,
            reach.own,
            tuple(changes.start(connection, watched)),
            frozenset(watched),
            reach.changeable,
            frozenset(table for table in {*watched, *schema.roots.values()} if schema.is_in_a_layout(table)),
            causes={table: effects.blame(table) for table in effects.tables},
            triggers={
                table: tuple(str(trigger) for trigger in effects.triggers if trigger.table == table)
                for table in sorted(effects.tables)
            },
            cleared=tuple(each for each in reached.cleared_links() if each.root not in reach.changeable),
            own_updates=tuple(
                own_updates.find(unit, reach, effects) if changes.scans_for_written_rows else ()
            ),
        ),
        reach.mirrors,
    )
