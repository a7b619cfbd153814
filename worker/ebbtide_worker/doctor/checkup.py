"""Checks the policy, the broker and the database, and goes on past whatever is broken."""

from contextlib import closing

from ebbtide_schedules.policy import policy_file
from ebbtide_schedules.policy.model import Policy
from ebbtide_schedules.policy.policy_file import PolicyFile
from ebbtide_schedules.policy.published import Published
from ebbtide_store.db.database import Database
from ebbtide_store.sweep.pacing import Pacing
from ebbtide_worker.bound_policy import refuse_wrong_clock
from ebbtide_worker.reports import notices, own_tables, safekeeping
from ebbtide_worker.settings import Settings

from . import inspection, sections
from .report import Report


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
        sections.check(report, database, policy, table)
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
    """The local policy file or, if there is none, the one that the workers published."""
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
