"""`explain`."""

from typing import Annotated, Any

import typer

from ebbtide_store.engine import discovery

from .._reports import coverage
from .._reports import explain as explainer
from .options import Json, Now, Tenant, checked, time_or_none
from .output import amounts, cell, print_json, say, warn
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
    with session() as opened:
        at = time_or_none(now, "--now") or opened.database.now()
        bound = opened.ready().refuse_mismatch()
        report = explainer.explain(bound, opened.file, tenant, context, at)
        if report["status"] == "unknown":
            warn(coverage.if_unknown(bound, tenant))
            unnamed = discovery.unnamed(opened.database, bound.policy.layouts.values())
            warn(f"{each.kind} was not looked in, since the policy does not name it" for each in unnamed)
    if json:
        print_json(report)
        return
    for found in report["found"]:
        _show_found(context, found)
    if report["found"]:
        say(f"  window {report['window']}: {report['policy_line']}")
        if report["braked"]:
            say(f"  braked: {report['braked']}; the earlier window holds until `ebbtide approve`", "red")
        if report["paused"]:
            say("  deleting is paused for this tenant", "yellow")
    for row in report["deleted"]:
        say(f"{_named(context, row)} was deleted at {cell(row['at'])}", "bold")
        say(f"  by {row['action']} run {row['run']} of {row['actor']}, because: {row['reason']}")
    for reason in report["stopped"].values():
        say(f"Not looked in: {reason}", "red")
    if report["status"] == "unknown":
        say(f"Tenant {tenant} has no context {context}, and the audit has no record of deleting one.")


def _named(context: str, row: dict[str, Any]) -> str:
    whose = f", owner {row['owner']}" if row["owner"] else ""
    return f"{context} ({row['layout']}{whose})"


def _show_found(context: str, found: dict[str, Any]) -> None:
    blocked = found["status"] == "recent" and bool(found["blocking_tasks"] or found["holds"])
    sentence = _SENTENCES[found["status"] + " and blocked" * blocked].format(expires=cell(found["expires"]))
    say(f"{_named(context, found)} {sentence}", "bold")
    say(f"  last write {cell(found['last_write'])}; {amounts(found['size'])}")
    for task in found["blocking_tasks"]:
        say(f"  task {task['task']} is {task['state'] or 'in no known state'}, which blocks a sweep")
    for hold in found["holds"]:
        say(
            f"  hold {hold['id']}{' until ' + cell(hold['until']) if hold['until'] else ''}: {hold['reason']}"
        )
    if failure := found["failure"]:
        say(f"  {failure['state']} after {failure['attempts']} failed attempts: {failure['error']}", "red")
