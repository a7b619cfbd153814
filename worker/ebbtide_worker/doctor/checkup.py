"""Checks the policy, the broker and the database, and goes on past whatever is broken."""

import shlex
from collections.abc import Collection
from contextlib import closing
from itertools import islice

from ebbtide_schedules.brake import layout_brake
from ebbtide_schedules.brake.suspicions import Suspicions
from ebbtide_schedules.policy import policy_file, windows_table
from ebbtide_schedules.policy.model import Policy
from ebbtide_schedules.policy.policy_file import PolicyFile
from ebbtide_schedules.policy.published import Published
from ebbtide_store import LayoutMismatch, ReadOnlyStore
from ebbtide_store.db.database import Database
from ebbtide_store.layouts import discovery
from ebbtide_store.layouts.binding import Binder, Layout
from ebbtide_store.layouts.options import LayoutOptions
from ebbtide_store.schema import copy_plans as copying
from ebbtide_store.sweep.model import DEFAULT_TENANT, GOVERNS
from ebbtide_store.sweep.pacing import Pacing
from ebbtide_worker.bound_policy import never_seen, refuse_wrong_clock
from ebbtide_worker.reports import notices, own_tables, safekeeping
from ebbtide_worker.settings import Settings

from . import draft, draft_facts, inspection, layouts, metadata, space, starter
from .report import Report

_MOST_TENANTS_LISTED = 20
_USE_THE_PRESET = "this table is {0}'s, whose preset knows more than a draft can: run this without --table"


def examine(settings: Settings, table: str | None = None) -> Report:
    """Every check. With `table`, it also drafts a section for that table, and checks the draft."""
    report, file = Report(), None
    with report.checking("policy"):
        file = policy_file.load(settings.policy)
    with report.checking("broker"):
        _check_broker(report, settings)
    with report.checking("database"), closing(Database(settings.database, access="read")) as database:
        _check_database(report, database)
        policy = _policy_to_check(report, database, file) if file else None
        _check_layouts(report, database, policy, table)
        with report.checking("database"):
            report.findings += notices.every(database, policy or Policy())
        with report.checking("journal"):
            report.findings += safekeeping.findings(database, settings.journal, thorough=True)
    if file is None:
        # A file that needs mending is not to be written over.
        report.starter_policy = None
    return report


def _check_broker(report: Report, settings: Settings) -> None:
    if not settings.broker_url:
        report.add("ok", "broker", "embedded, for one machine; set EBBTIDE_BROKER_URL to use Redis")
        return
    # Imported here so that no other command waits for the Redis client to load.
    from ebbtide_worker.service.broker import broker_for

    broker = broker_for(settings)
    broker.last_tick()
    report.add("ok", "broker", broker.name)


def _check_database(report: Report, database: Database) -> None:
    report.add("ok", "database", f"{database.name} ({inspection.server_version(database)})")
    if missing := inspection.own_privileges(database):
        report.add("problem", "privileges", missing.reason, sql=missing.grants)
    report.findings += own_tables.findings(database)
    with report.checking("clock"):
        refuse_wrong_clock(database)


def _policy_to_check(report: Report, database: Database, file: PolicyFile) -> Policy | None:
    """This folder's file or, where there is none, the one that workers published."""
    published = Published(database)
    theirs = published.last_valid()
    if problem := published.problem():
        report.add("problem", "policy", f"the workers delete nothing until their file is mended. {problem}")
    if not (chosen := file if file.name else theirs):
        report.add("ok", "policy", "there is no ebbtide.toml and no EBBTIDE_POLICY, so everything is kept")
        return None
    report.add("ok", "policy", file.name or "as published by a worker")
    if theirs and theirs.policy.digest != chosen.policy.digest:
        report.add("warning", "policy", "this file is not the policy that the workers published")
    if not chosen.policy.windows_set:
        report.add("warning", "policy", "every window is forever, so nothing is deleted")
    with report.checking("privileges"):
        Pacing(**vars(chosen.policy.pacing)).replica_lag(database)
    return chosen.policy


def _check_layouts(report: Report, database: Database, policy: Policy | None, table: str | None) -> None:
    """Checks the policy's layouts, or else those that the starter policy would name."""
    named = dict(policy.layouts) if policy else {}
    _report_found(report, database, has_custom=bool(table) or any(o.kind == "custom" for o in named.values()))
    unnamed = starter.name_each(discovery.unnamed(database, named.values()), named)
    sections = {name: _section(database, name, options) for name, options in unnamed.items()}
    to_check = named or {name: section.options for name, section in sections.items()}
    if table:
        with report.checking("draft"):
            name = starter.free_name(table.rpartition(".")[2], {*named, *sections})
            sections[name] = draft.draft(database, table, name)
            # Two sections may not sweep one table, and the draft is the one that was asked for.
            root = sections[name].options.model_dump(include={"schema_name", "table"})
            for other in [n for n, o in unnamed.items() if o.model_dump(include=set(root)) == root]:
                report.add("warning", "draft_or_preset", _USE_THE_PRESET.format(unnamed[other].kind))
                del sections[other], unnamed[other]
                to_check.pop(other, None)
            to_check = to_check | {name: sections[name].options}

    bound: dict[str, Layout] = {}
    contexts, claimed = 0, bool(policy and DEFAULT_TENANT in policy.tenants)
    for name, options in to_check.items():
        with report.checking("tables", name):
            layout = Binder(database).bind(name, options, claimed=claimed, among=to_check)
            layouts.check_tables(report, database, layout)
            contexts += layouts.check_rows(report, database, layout)
            layouts.check_memories(report, database, layout)
            space.check(report, database, layout)
            layouts.advise_indexes(report, database, layout, announces=bool(policy and policy.webhook))
            bound[name] = layout
    with_trash = _check_trash(report, policy, bound.values())
    if sections or not policy:
        report.starter_policy = starter.policy(sections, whole=not policy, with_trash=with_trash)
        report.starter_is_whole = not policy
    if policy:
        _check_fit(report, database, policy, [layout for name, layout in bound.items() if name in named])
        _report_unnamed(report, unnamed, sweeps_something=contexts > 0)


def _report_found(report: Report, database: Database, *, has_custom: bool) -> None:
    found = starter.name_each(discovery.discover(database), ())
    report.found = {name: options.as_written for name, options in found.items()}
    if found:
        report.add("ok", "layouts", f"found {', '.join(found)}")
    elif not has_custom:
        table = next(iter(draft.likely_tables(draft_facts.tables(database, None))), "NAME")
        advice = (
            f"check the URL or, for tables of your own, run `ebbtide doctor --table {shlex.quote(table)}`"
        )
        report.add("warning", "layouts", f"found no framework's tables, and no data in ebbtide's: {advice}")


def _section(database: Database, name: str, options: LayoutOptions) -> starter.Section:
    section = starter.section(name, options)
    try:
        bound_unit = Binder(database).bind(name, options).units["context"]
    except (LayoutMismatch, ReadOnlyStore):
        # The checks of the layout say why its tables cannot be read.
        return section
    section.lines += starter.ASK_FOR_A_ZONE * bound_unit.unit.zone_unknown
    if options.kind != "langgraph":
        return section
    return metadata.with_guesses(section, draft_facts.metadata_keys(database, bound_unit))


def _check_trash(report: Report, policy: Policy | None, bound: Collection[Layout]) -> bool:
    """Says whether all that these layouts delete could be kept in the trash."""
    refused = {layout.name: why for layout in bound if (why := copying.why_not(layout))}
    for name, why in refused.items():
        if policy is None:
            report.add("warning", "trash", f"the starter policy leaves out keep_deleted: {why}", name)
        elif any(each.keep_deleted for each in (policy.defaults, *policy.tenants.values())):
            report.add("problem", "trash", why, name)
    return not refused


def _check_fit(report: Report, database: Database, policy: Policy, swept: Collection[Layout]) -> None:
    for change in layout_brake.decide(database, policy, list(swept)).changes:
        report.add("problem", "policy", f"{change}: it is stopped until `ebbtide approve`")
    for layout in swept:
        for window in sorted(policy.windows_set):
            if layout.units and GOVERNS[window] not in layout.units:
                report.add("warning", "windows", f"{window} does not apply, and deletes nothing", layout.name)
    if (policy.tenants or policy.windows_from) and len(swept) == len(policy.layouts):
        known = {tenant for layout in swept for tenant in layout.tenants(database)}
        for tenant in [name for name in policy.tenants if name not in known][:_MOST_TENANTS_LISTED]:
            report.add("warning", "tenants", f"{tenant!r}: {never_seen(tenant, known)}")
        suspicions = Suspicions(database, policy, list(swept))
        problems = suspicions.about_names(windows_table.read(database, policy, None), sorted(known))
        report.findings += islice(problems, _MOST_TENANTS_LISTED)


def _report_unnamed(report: Report, unnamed: dict[str, LayoutOptions], *, sweeps_something: bool) -> None:
    # Leaving one store out may be meant. Sweeping only empty tables beside a full one is not.
    for name in unnamed:
        message = "these tables are not swept, or not all of them: the policy does not name them"
        report.add("warning" if sweeps_something else "problem", "not_named", message, name)
