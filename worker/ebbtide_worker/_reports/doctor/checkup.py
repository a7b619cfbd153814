"""Checks the policy, the broker and the database, and goes on past whatever is broken."""

import os
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from ebbtide_schedules.interface import Policy, PolicyFile, Published, layout_brake, policy_file
from ebbtide_store._records import tables as records
from ebbtide_store.engine import GOVERNS, Binder, Database, Layout, LayoutOptions, Pacing, discovery
from ebbtide_store.engine import grants as access

from ..._runs.bound_policy import never_seen, refuse_clock_ahead
from ..._settings import Settings
from . import layouts, starter
from .findings import Report

_MOST_TENANTS_LISTED = 20
_SEQUENCE_GRANT = sa.text("""
    SELECT 'GRANT USAGE ON SEQUENCE ' || name || ' TO ' || quote_ident(current_user) || ';'
    FROM pg_get_serial_sequence('ebbtide_holds', 'id') AS name WHERE NOT has_sequence_privilege(name, 'USAGE')
""")
_FIRST_SCHEMA = sa.text("""
    SELECT quote_ident(current_schema()), quote_ident(current_user),
           has_schema_privilege(current_schema(), 'CREATE')
""")


def examine(settings: Settings) -> Report:
    report, file = Report(), None
    with report.checking("policy"):
        file = policy_file.load(settings.policy)
    with report.checking("broker"):
        _check_broker(report, settings)
    with report.checking("database"), closing(Database(settings.database, access="read")) as database:
        _check_database(report, database)
        _check_layouts(report, database, _policy_to_check(report, database, file) if file else None)
    if file is None:
        # A file that needs mending is not to be written over.
        report.starter_policy = None
    return report


def _check_broker(report: Report, settings: Settings) -> None:
    if not settings.broker_url:
        report.add("ok", "broker", "embedded, for one machine; set EBBTIDE_BROKER_URL to use Redis")
        return
    # Imported here so that no other command waits for the Redis client to load.
    from ..._service.broker import broker_for

    broker = broker_for(settings)
    broker.last_tick()
    report.add("ok", "broker", broker.name)


def _check_database(report: Report, database: Database) -> None:
    with database.read() as connection:
        version = ".".join(map(str, connection.dialect.server_version_info or ()))
        product = database.dialect.product
        report.add("ok", "database", f"{database.name} ({product} {version})")
        if database.dialect.name == "postgresql" and database.installed:
            needed = ("SELECT", "INSERT", "UPDATE", "DELETE")
            wanted = ((table, privilege) for table in records.metadata.tables for privilege in needed)
            grants = (*access.missing_grants(connection, wanted), *connection.scalars(_SEQUENCE_GRANT))
            if grants:
                report.add("problem", "privileges", "this role cannot use ebbtide's tables. Run:", sql=grants)
        elif database.dialect.name == "postgresql":
            schema, role, may_create = connection.execute(_FIRST_SCHEMA).one()
            if not may_create:
                message = (
                    "ebbtide keeps its audit in tables named ebbtide_*, which this role cannot create. Run:"
                )
                grant = f"GRANT USAGE, CREATE ON SCHEMA {schema or 'public'} TO {role};"
                report.add("problem", "privileges", message, sql=(grant,))
        elif database.url.database and not os.access(Path(database.url.database).parent, os.W_OK):
            report.add("problem", "privileges", "SQLite needs to write to the file's folder, for its journal")
    for other in database.other_installations():
        effect = "a worker that uses them does not see holds and pauses made with this URL"
        report.add("warning", "database", f"the schema {other} has its own ebbtide_* tables: {effect}")
    with report.checking("clock"):
        refuse_clock_ahead(database)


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


def _check_layouts(report: Report, database: Database, policy: Policy | None) -> None:
    named = policy.layouts if policy else {}
    found = starter.name_each(discovery.discover(database), ())
    report.found = {name: starter.section(options) for name, options in found.items()}
    unnamed = starter.name_each(discovery.unnamed(database, named.values()), named)
    if found:
        report.add("ok", "layouts", f"found {', '.join(found)}")
    elif not any(options.kind == "custom" for options in named.values()):
        advice = 'check the URL or, for tables of your own, write a section with kind = "custom"'
        report.add("warning", "layouts", f"found no framework's tables, and no data in ebbtide's: {advice}")
    if unnamed or not policy:
        report.starter_policy = starter.policy(unnamed, whole=not policy)

    swept: dict[str, Layout] = {}
    contexts = 0
    for name, options in (named or unnamed).items():
        with report.checking("tables", name):
            layout = Binder(database).bind(name, options)
            layouts.check_tables(report, database, layout)
            contexts += layouts.check_rows(report, database, layout)
            swept[name] = layout
    if policy:
        _check_fit(report, database, policy, swept.values())
        _report_unnamed(report, unnamed, sweeps_something=contexts > 0)


def _check_fit(report: Report, database: Database, policy: Policy, swept: Collection[Layout]) -> None:
    for change in layout_brake.unapproved(
        database, {each.name: each.options for each in swept}, remember=False
    ):
        report.add("problem", "policy", f"{change}: it is stopped until `ebbtide approve`")
    for layout in swept:
        for window in sorted(policy.windows_set):
            if layout.rules and GOVERNS[window] not in layout.rules:
                report.add("warning", "windows", f"{window} does not apply, and deletes nothing", layout.name)
    if policy.tenants and len(swept) == len(policy.layouts):
        known = {tenant for layout in swept for tenant in layout.tenants(database)}
        for tenant in [name for name in policy.tenants if name not in known][:_MOST_TENANTS_LISTED]:
            report.add("warning", "tenants", f"{tenant!r}: {never_seen(tenant, known)}")


def _report_unnamed(report: Report, unnamed: dict[str, LayoutOptions], *, sweeps_something: bool) -> None:
    # Leaving one store out may be meant. Sweeping only empty tables beside a full one is not.
    for name in unnamed:
        message = "these tables are not swept, or not all of them: the policy does not name them"
        report.add("warning" if sweeps_something else "problem", "not_named", message, name)
