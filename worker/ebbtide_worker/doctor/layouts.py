"""The checks of one layout's tables and rows."""

from collections import Counter
from dataclasses import replace
from functools import partial

from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.findings import Finding
from ebbtide_store.layouts import orphans as orphan_rows
from ebbtide_store.layouts.binding import Layout, require_can_delete
from ebbtide_worker import orphans
from ebbtide_worker.outbox import checks
from ebbtide_worker.reports.unlabelled import Unlabelled
from ebbtide_worker.wording import counted

from . import inspection, zones
from .inspection import RowStatistics
from .report import Report

_MOST_NAMESPACES_NAMED = 10


def check_tables(report: Report, database: Database, layout: Layout) -> None:
    name = layout.name
    with report.checking("privileges", name):
        require_can_delete(database, replace(layout, missing_grants=()))
    if layout.missing_grants:
        report.add("problem", "privileges", "this role cannot delete here. Run:", name, layout.missing_grants)
    for key in layout.foreign_keys:
        harmless = key.action == "SET" or (key.inside and key.action == "CASCADE")
        cure = "Change the key" + (", or list that table in `children`" * _takes(layout, "children"))
        message = f"{key}." if harmless or key.inside else f"{key}. {cure}."
        report.add("warning" if harmless else "problem", "foreign_keys", message, name)
    if layout.missing_indexes:
        message = "sweeps read a whole table for each context, until you run:"
        report.add("warning", "indexes", message, name, layout.missing_indexes)
    report.findings += [*layout.findings, *checks.of_files(database, layout)]
    if outside := layout.options.outside:
        message = (
            f"deleting its rows leaves {outside}. Deletion events can tell your application to take those."
        )
        report.add("warning", "outside", message, name)
    _describe_choices(report, layout)


def _describe_choices(report: Report, layout: Layout) -> None:
    """Reports which of the section's optional tables and columns exist here."""
    units = [bound_unit.unit for bound_unit in layout.units.values()]
    if names := [name for unit in units if unit.kind == "context" for name in unit.keep_rules]:
        report.add("ok", "keep", f"keeps at any age: {', '.join(names)}", layout.name)
    absent = layout.options.table_names - {part.table.name for unit in units for part in unit.parts}
    if absent and not layout.options.shapes:
        message = f"not there, and looked for at each sweep: {', '.join(sorted(absent))}"
        report.add("ok", "optional", message, layout.name)


def advise_indexes(report: Report, database: Database, layout: Layout, *, announces: bool) -> None:
    if "context" not in layout.units or layout.options.kind == "native":
        return
    if statements := inspection.helpful_indexes(database, layout, announces=announces):
        report.add("ok", "cheaper", "a night would read fewer rows after:", layout.name, statements)


def check_memories(report: Report, database: Database, layout: Layout) -> None:
    count, some = inspection.unmatched_namespaces(database, layout, _MOST_NAMESPACES_NAMED)
    if count:
        named = ", ".join(map(repr, some)) + ", ..." * (count > len(some))
        message = f"no pattern in `memories` matches {counted(count, 'namespace')} of the store ({named})"
        unsaid = getattr(layout.options, "memories", None) is None
        report.add(
            "warning" if unsaid else "ok",
            "memories",
            f"{message}, so no sweep or erasure touches those",
            layout.name,
        )


def check_rows(report: Report, database: Database, layout: Layout) -> int:
    """Reports the rows that no sweep would judge rightly. Returns how many contexts there are."""
    name, bound_unit = layout.name, layout.units.get("context")
    if bound_unit is None:
        return 0
    with database.read(SCAN_SECONDS) as connection:
        now = database.server_time(connection)
        contexts = inspection.statistics(connection, bound_unit, zones.future_from(layout, now))
        orphaned = orphan_rows.count(connection, bound_unit.unit)
        unreachable = inspection.rows_in_no_unit(connection, bound_unit) - orphaned
        state_unit = layout.units.get("user_state")
        user_state = state_unit and inspection.statistics(connection, state_unit, now)
    part_of = layout.options.part_of
    besides = f", besides those that are counted with [layouts.{part_of.layout}]" if part_of else ""
    report.add("ok", "contexts", _describe(contexts) + besides, name)
    zones.check(report, database, layout, contexts, now)
    if contexts.undated:
        every = contexts.undated - contexts.undated_and_unfinished == contexts.units > 1
        cure = " Check `time` and `time_unit`." * _takes(layout, "time")
        message = (
            f"{counted(contexts.undated, 'context')} with no usable time, such as {contexts.an_undated!r}"
        )
        report.add("problem" if every else "warning", "undated", f"{message}: kept at any age.{cure}", name)
    if user_state and user_state.undated:
        owners = f"{counted(user_state.undated, 'owner')}, such as {user_state.an_undated!r}"
        report.add("warning", "undated", f"state with no usable time for {owners}: kept at any age.", name)
    _check_labels(report, layout, contexts)
    _check_orphans(report, database, layout, orphaned)
    for table, rows in unreachable.items():
        message = f"{counted(rows, 'row')} of {table!r} in no context: no sweep or erasure deletes those."
        report.add("warning", "no_context", message, name)
    return contexts.units


def _check_orphans(report: Report, database: Database, layout: Layout, by_table: Counter[str]) -> None:
    if not by_table:
        return
    finding = partial(Finding, check="orphans", layout=layout.name)
    rows = ", ".join(f"{counted(count, 'row')} of {table!r}" for table, count in sorted(by_table.items()))
    if not layout.options.sweep_orphans:
        message = f"no sweep deletes the rows whose conversation is gone: {rows}. To expire them, write:"
        report.findings.append(
            finding(level="warning", message=message, policy_lines=("sweep_orphans = true",))
        )
    elif waiting := orphans.waiting(database, [layout]):
        report.findings.append(finding(level="problem", message=orphans.describe_wait(waiting)))
    else:
        report.findings.append(finding(level="ok", message=f"these expire as orphans: {rows}"))


def _check_labels(report: Report, layout: Layout, contexts: RowStatistics) -> None:
    """Whether each context's tenant and owner can be read."""
    name, bound_unit = layout.name, layout.units["context"]
    if contexts.mixed:
        message = (
            f"{counted(contexts.mixed, 'context')} in more than one tenant, such as {contexts.a_mixed!r}"
        )
        report.add("warning", "tenants", f"{message}: kept at any age.", name)
    if contexts.unlabelled:
        found = Unlabelled.of(layout, contexts.unlabelled)
        report.add("ok" if found.claimed else "warning", "unlabelled", str(found), name)
    if contexts.ownerless and bound_unit.unit.owner_expected:
        if contexts.ownerless == contexts.units:
            message = (
                "no context has an owner, so erasing a person finds nothing: check how the section reads it."
            )
            report.add("problem", "owners", message, name)
        else:
            message = (
                f"{counted(contexts.ownerless, 'context')} with no owner: erasing a person misses those."
            )
            report.add("warning", "owners", message, name)


def _takes(layout: Layout, key: str) -> bool:
    return key in type(layout.options).model_fields


def _describe(statistics: RowStatistics) -> str:
    span = (
        f", last written from {statistics.oldest:%Y-%m-%d} to {statistics.newest:%Y-%m-%d}"
        if statistics.oldest
        else ""
    )
    return counted(statistics.units, "context") + span
