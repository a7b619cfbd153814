"""`status`."""

from datetime import datetime
from typing import Annotated, Any

import typer

from ebbtide_store.times import format_duration
from ebbtide_worker.reports import status as reporter
from ebbtide_worker.reports.status import Status
from ebbtide_worker.reports.tenant_status import TenantStatus
from ebbtide_worker.trash import entries as trash
from ebbtide_worker.wording import command, counted

from .options import AnyTenant, Json
from .output import amounts, cell, paragraph, print_json, say, table
from .session import session

# With the lines around them, these fill a terminal of 24 lines.
_ROWS = 12
_DETAILS = 2
_LONGEST_NAME = 40
_SECONDS_IN = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_WINDOWS_IN_TABLE = {
    "keep_contexts": "contexts",
    "keep_user_state": "user state",
    "keep_finished_tasks": "finished tasks",
    "keep_history": "history",
    "redact_after": "text",
}


def status(
    tenant: AnyTenant = None,
    everyone: Annotated[bool, typer.Option("--all", help=f"Every tenant, not the first {_ROWS}.")] = False,
    json: Json = False,
) -> None:
    """Show each tenant's windows, runs and backlog, those that need attention first. Read only."""
    # The published policy comes first, so that this works when the local file is the trouble.
    with session(uses_policy=False) as workspace:
        report = reporter.status(workspace, tenant)
    if json:
        print_json(report)
        return
    source = (
        "as published by a worker"
        if report.published
        else f"{workspace.file.name or 'none'} (no worker has run)"
    )
    _show_deployment(report, source)
    if tenant:
        _show_one(report, report.tenants[0])
    elif report.tenants:
        _show_many(report, None if everyone else _ROWS)
    else:
        say("No tenant has data in these layouts.")


def _show_deployment(report: Status, source: str) -> None:
    say(report.database, "bold")
    paragraph(f"Layouts: {', '.join(report.layouts) or 'none'}. Policy: {source}.")
    limits = {
        "contexts_per_second": report.pacing.contexts_per_second and f"{report.pacing.contexts_per_second:g}",
        "max_replica_lag": report.pacing.max_replica_lag and format_duration(report.pacing.max_replica_lag),
    }
    if any(limits.values()):
        say(f"Pacing: {', '.join(f'{name} {value}' for name, value in limits.items() if value)}.")
    if report.trash.entries:
        paragraph(_describe_trash(report.trash))
    for notice in report.notices:
        paragraph(str(notice), "red" if notice.level == "problem" else "yellow")
    for each in report.unlabelled:
        paragraph(f"{each.layout}: {each}", "" if each.claimed else "yellow")


def _describe_trash(totals: trash.Totals) -> str:
    held = f", but for {totals.held:,} under a hold" if totals.held else ""
    return f"Trash: {counted(totals.entries, 'item')}, gone for good by {cell(totals.latest)}{held}."


def _show_many(report: Status, most: int | None) -> None:
    tenants, now = report.tenants, report.now
    shown = tenants[:most]
    windows = [name for name in report.windows if any(entry.in_force[name] for entry in shown)]
    windows = windows or ["keep_contexts"]
    needs_legend = windows != ["keep_contexts"]
    headers = [
        "tenant",
        "keeps*" if needs_legend else "keeps",
        "ran",
        "next",
        "overdue",
        "holds",
        "needs attention",
    ]
    table(headers, (_row(entry, windows, now) for entry in shown), crop=True)
    if needs_legend:
        say(f"* {'/'.join(_WINDOWS_IN_TABLE[name] for name in windows)}; - is forever", "dim")
    if rest := tenants[len(shown) :]:
        urgent = sum(bool(entry.attention) for entry in rest)
        say(f"{len(rest):,} more tenants, of which {urgent:,} need attention: --all shows them.")
    pending = [
        (origin.applies_at, f"{entry.tenant}: {name} {format_duration(entry.in_force[name])}, {origin}")
        for entry in tenants
        for name, origin in entry.windows_from.items()
        if origin.applies_at and not origin.needs_approval
    ]
    for _, line in sorted(pending)[: most and _DETAILS]:
        say(line)
    if most and len(pending) > _DETAILS:
        say(f"{len(pending) - _DETAILS:,} more shorter windows wait for their date: --all shows them.")
    detailed = [entry for entry in tenants if entry.attention][:_DETAILS]
    for entry in detailed:
        say(f"{_cropped(entry.tenant)}: {entry.attention[0]}", "yellow")
    example = min((entry.tenant for entry in detailed or tenants[:1]), key=len)
    say(f"For one tenant in full: {command('status', tenant=example)}")


def _cropped(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."


def _row(entry: TenantStatus, windows: list[str], now: datetime) -> list[Any]:
    sweeps, forever = entry.runs["sweep"], "forever" if windows == ["keep_contexts"] else "-"
    return [
        entry.tenant,
        "/".join(
            format_duration(entry.in_force[name]) if entry.in_force[name] else forever for name in windows
        ),
        # A run can end while the report is being made.
        _relative(sweeps.last_run and min(sweeps.last_run, now), now, "{} ago"),
        "paused" if entry.paused else _relative(sweeps.next_run, now, "{} late"),
        entry.overdue,
        entry.holds,
        ", ".join(dict.fromkeys(each.check for each in entry.findings)),
    ]


def _show_one(report: Status, entry: TenantStatus) -> None:
    say(entry.tenant if entry.has_data else f"{entry.tenant} (has no data)", "bold")
    for name in report.windows:
        window, origin = format_duration(entry.in_force[name]), entry.windows_from.get(name)
        paragraph(f"{name} = {window}, {origin}" if origin else f"{name} = {window}", indent=2)
    if entry.keep_deleted:
        say(f"  keep_deleted = {format_duration(entry.keep_deleted)}")
    for cut in entry.approved_ahead:
        say(f"  approved ahead: {cut.window} = {format_duration(cut.wanted)}")
    paragraph(entry.lifetime, indent=2)
    for job in report.jobs:
        runs = entry.runs[job]
        say(f"  {job}: {runs.schedule}; next run {cell(runs.next_run)}")
        say(f"    last run {cell(runs.last_run)}; last success {cell(runs.last_success)}")
    say(f"  overdue: {amounts({'contexts': entry.overdue})}")
    if entry.to_redact:
        say(f"  still to redact: {amounts({'contexts': entry.to_redact})}")
    say(f"  kept past the window: {amounts(entry.blocked)}")
    for each in entry.some_blocked or ():
        say(f"    {each.context} ({each.layout}): {each.reason}")
    say(f"  holds in force: {entry.holds:,}")
    for attention in entry.attention:
        paragraph(attention, "yellow", indent=2)
    if any(pause.tenant == entry.tenant for pause in report.pauses):
        say(f"  `{command('resume', tenant=entry.tenant)}` lifts its pause")


def _relative(instant: datetime | None, now: datetime, past: str) -> str | None:
    """Formats a time relative to now, such as "in 3h". `past` is the template for earlier times."""
    if instant is None:
        return None
    seconds = abs((instant - now).total_seconds())
    fitting = (f"{seconds // size:.0f}{unit}" for unit, size in _SECONDS_IN.items() if seconds >= 2 * size)
    amount = next(fitting, "1s")
    return f"in {amount}" if instant > now else past.format(amount)
