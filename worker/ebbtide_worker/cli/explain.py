"""`explain`: prints why one context is kept, or when it was deleted."""

from typing import Annotated

import typer

from ebbtide_store.layouts import discovery
from ebbtide_store.times import format_duration
from ebbtide_worker import coverage
from ebbtide_worker.reports import explain as explainer
from ebbtide_worker.reports.audit import AuditRow
from ebbtide_worker.reports.explain import Expiry, Explanation, Found, Restorable
from ebbtide_worker.wording import command, format_bytes

from .options import Json, Now, Tenant, checked, time_or_none
from .output import amounts, cell, paragraph, print_json, say, warn
from .session import session

_SENTENCES = {
    "forever": "is kept for ever",
    "recent": "is kept: it is recent, and expires at {expires} unless it is written again",
    "recent and blocked": "is kept: it is recent until {expires}, and then while what is below blocks it",
    "held": "is kept: it is under a legal hold",
    "unfinished": "is kept: it has unfinished work",
    "undated": "is kept: one of its rows has no usable time, or its rows name different tenants",
    "kept": "is kept: a keep rule matches it",
    "unlabelled": "is kept: its tenant cannot be read, and not every tenant's window has passed",
    "expired": "expired at {expires}, and goes at the next sweep",
}


def explain(
    context: Annotated[str, typer.Argument(callback=checked, help="The conversation's id.")],
    tenant: Tenant,
    now: Now = None,
    json: Json = False,
) -> None:
    """Say why a context is kept, when it expires, or when it was deleted. Read only."""
    with session() as workspace:
        at = time_or_none(now, "--now") or workspace.database.now()
        bound = workspace.bind().refuse_mismatch()
        report = explainer.explain(bound, workspace.file, tenant, context, at)
        if report.status == "unknown":
            warn(coverage.if_unknown(bound, tenant))
            unnamed = discovery.unnamed(workspace.database, bound.policy.layouts.values())
            warn(f"{each.kind} was not looked in, since the policy does not name it" for each in unnamed)
    if json:
        print_json(report)
    else:
        _show(report)


def _show(report: Explanation) -> None:
    for found in report.found:
        _show_found(report.context, found)
    if report.found:
        say(f"  window {format_duration(report.window)}: {report.policy_line}")
        if report.windows_from:
            paragraph(str(report.windows_from), indent=2)
        if report.braked:
            cure = command("approve", tenant=report.tenant)
            paragraph(f"braked: {report.braked}; the earlier window holds until `{cure}`", "red", indent=2)
        if report.paused:
            say("  deleting is paused for this tenant", "yellow")
    for row in report.redacted:
        say(f"  redacted at {cell(row.at)} by run {row.run} of {row.actor}")
    for copy in report.restorable_text:
        cure = command("restore", tenant=report.tenant, context=report.context)
        paragraph(f"its text is restorable until {cell(copy.until)}: `{cure}`", indent=2)
    for layout, expiry in report.orphans.items():
        paragraph(f"{report.context} ({layout}) is gone, and has left orphans: {_outlook(expiry)}", "bold")
    for copy in report.restorable:
        _show_restorable(report.tenant, report.context, copy)
    for row in report.deleted:
        _show_deletion(report.context, row)
    for reason in report.stopped.values():
        paragraph(f"Not looked in: {reason}", "red")
    if report.status == "unknown":
        nothing = f"Tenant {report.tenant} has no context {report.context}"
        paragraph(f"{nothing}, and the audit has no record of deleting one.")


def _outlook(expiry: Expiry) -> str:
    sentences = {
        "forever": "kept for ever",
        "recent": f"kept until {cell(expiry.expires) if expiry.expires else 'a window after the next sweep'}",
        "expired": "due at the next sweep",
        "redacted": "none is left",
        "kept": "kept by a keep rule",
    }
    return sentences.get(expiry.status, f"kept, as {expiry.status.replace('_', ' ')}")


def _named(context: str, layout: str | None, owner: str | None) -> str:
    return f"{context} ({layout}, owner {owner})" if owner else f"{context} ({layout})"


def _show_restorable(tenant: str, context: str, copy: Restorable) -> None:
    until = f"{cell(copy.until)}, and then while a hold lasts" if copy.held else cell(copy.until)
    paragraph(f"{_named(context, copy.layout, copy.owner)} is deleted, restorable until {until}", "bold")
    say(f"  `{command('restore', tenant=tenant, context=context)}` brings it back")


def _show_deletion(context: str, row: AuditRow) -> None:
    say(f"{_named(context, row.layout, row.owner)} was deleted at {cell(row.at)}", "bold")
    paragraph(f"by {row.action} run {row.run} of {row.actor}, because: {row.reason}", indent=2)


def _show_found(context: str, found: Found) -> None:
    blocked = found.status == "recent" and (found.blocking_tasks or found.holds or found.keep_rule)
    status = "recent" if found.status == "forever" and found.expires else found.status
    sentence = _SENTENCES["recent and blocked" if blocked else status]
    name = _named(context, found.layout, found.owner)
    paragraph(f"{name} {sentence.format(expires=cell(found.expires))}", "bold")
    say(f"  last write {cell(found.last_write)}; {amounts(found.named_size)}")
    if history := found.history:
        going = f"{amounts({'checkpoints': history.checkpoints})}, about {format_bytes(history.bytes)}"
        effect = f"would take {going}" if history.checkpoints else "takes nothing"
        why = f": {history.kept.replace('_', ' ')}" if history.kept else ""
        say(f"  keep_history = {format_duration(history.window)} {effect} now{why}")
    if text := found.redaction:
        paragraph(f"text, by redact_after = {format_duration(text.window)}: {_outlook(text)}", indent=2)
    for task in found.blocking_tasks:
        say(f"  task {task.task} is {task.state or 'in no known state'}, which blocks a sweep")
    if found.keep_rule:
        say(f"  keep rule: {found.keep_rule}")
    if found.unlabelled:
        paragraph("its tenant cannot be read, so it is listed under default: see `ebbtide doctor`", indent=2)
    for hold in found.holds:
        until = f" until {cell(hold.until)}" if hold.until else ""
        say(f"  hold {hold.id}{until}: {hold.reason}")
    if failure := found.failure:
        say(f"  {failure.state} after {failure.attempts} failed attempts: {failure.error}", "red")
