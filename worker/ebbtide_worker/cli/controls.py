"""`approve`, `pause` and `resume`."""

from pathlib import Path
from typing import Annotated

import typer

from ebbtide_schedules.policy import policy_file
from ebbtide_store.sweep import pauses
from ebbtide_worker import approval, coverage
from ebbtide_worker.exit_status import FAILED

from .options import AnyTenant, Json, Reason, Yes
from .output import confirmed, print_json, records, say, warn
from .session import environment, session


def approve(
    tenant: AnyTenant = None,
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: EBBTIDE_POLICY, or ebbtide.toml.")
    ] = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Accept the shortened windows, and new or changed layouts, in this policy file."""
    file = policy_file.load(policy or environment().policy or policy_file.DEFAULT_PATH)
    with session(write=True, uses_policy=False) as workspace:
        bound = workspace.bind_candidate(file).refuse_mismatch()
        asked = approval.request(bound, tenant)
        _show(asked, stderr=json)
        if tenant:
            warn(coverage.if_unknown(bound, tenant))
            warn(f"{reason}, with no --tenant" for reason in bound.stopped.values())
        needed = bool(asked.windows.cuts or asked.layouts)
        agreed = yes or not needed or confirmed("Approve? What this expires is then deleted for good.")
        if agreed:
            approval.grant(bound, asked, workspace.actor)
    if json:
        print_json(asked.report(approved=agreed and needed))
    elif agreed:
        say(
            "Approved. What this expires goes at the next run under this policy."
            if needed
            else f"Nothing in {file.name} needs approval{f' for {tenant}' * bool(tenant)}."
        )
    raise typer.Exit(0 if agreed else FAILED)


def _show(asked: approval.Request, *, stderr: bool) -> None:
    for cut in asked.windows.withdrawn:
        say(f"{cut.tenant}: this withdraws the earlier approval of {cut}", "yellow", stderr=stderr)
    for name in asked.withdrawn_layouts:
        say(f"This withdraws the earlier approval of a change to [layouts.{name}]", "yellow", stderr=stderr)
    for line in [*(f"{cut.tenant}: {cut}" for cut in asked.windows.cuts), *asked.layouts]:
        say(line, stderr=stderr)
    if lost := asked.holds_no_longer_matching:
        say(
            "These holds would no longer match all that they protect. Place them anew first:",
            "red",
            stderr=stderr,
        )
        records(lost, "id tenant owner context reason", none="", stderr=stderr)


def pause(tenant: AnyTenant = None, reason: Reason = None, json: Json = False) -> None:
    """Stop deleting, on every replica, until `resume`. Erasure still works."""
    with session(write=True, uses_policy=False) as workspace:
        changed = pauses.pause(workspace.database, tenant, actor=workspace.actor, reason=reason)
        if json:
            print_json({"tenant": tenant, "paused": True, "changed": changed})
        else:
            say(f"Deleting {'is' if changed else 'was already'} paused for {tenant or 'all tenants'}.")
        warn(coverage.unseen_by_others(workspace.database))
        if tenant:
            warn(coverage.if_unknown(workspace.bind_last_valid(), tenant))


def resume(tenant: AnyTenant = None, json: Json = False) -> None:
    """Lift a pause."""
    with session(write=True, uses_policy=False) as workspace:
        changed = pauses.resume(workspace.database, tenant, actor=workspace.actor)
        still = [name or None for name in pauses.in_force(workspace.database)]
    if json:
        print_json({"tenant": tenant, "changed": changed, "still_paused": still})
        return
    say(f"{'Lifted the pause' if changed else 'There was no pause'} on {tenant or 'all tenants'}.")
    if still:
        say(f"Still paused: {', '.join(name or 'all tenants' for name in still)}.", "yellow")
