"""`erase`."""

import typer

from .._exit import FAILED
from .._operator import erasure
from .options import Context, DryRun, Json, Owner, Reason, Tenant, Yes
from .output import amounts, confirm, print_json, records, say
from .running import show
from .session import session


def erase(
    tenant: Tenant,
    owner: Owner = None,
    context: Context = None,
    reason: Reason = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Delete one person's data, or one context, now: whatever its age, unless it is held."""
    scope = erasure.Scope(tenant, owner, context)
    with session(write=not dry_run) as opened:
        ready = opened.ready(deleting=not dry_run).refuse_mismatch()
        if dry_run or not yes:
            receipt = erasure.preview(opened.runner, ready, scope)
        if not (dry_run or yes):
            _show(receipt, stderr=True)
            confirm("Erase it for good?")
        if not dry_run:
            opened.finish_in_hand_on_signal()
            receipt = erasure.erase(opened.runner, ready, scope, reason)
    if json:
        print_json(receipt.as_json())
    else:
        _show(receipt)
    raise typer.Exit(0 if receipt.ok else FAILED)


def _show(receipt: erasure.Receipt, *, stderr: bool = False) -> None:
    whose = ", ".join(f"{role} {value}" for role, value in vars(receipt.scope).items() if value)
    say(f"Erasure of {whose}", stderr=stderr)
    show(receipt, stderr=stderr)
    for layout, why in receipt.not_searched.items():
        say(f"Not searched: {layout}, because {why}.", "red", stderr=stderr)
    if receipt.remaining_units:
        say(f"Remaining: {amounts(receipt.remaining)}.", "red", stderr=stderr)
        records(receipt.listed, "layout kind name reason", none="", stderr=stderr)
    if receipt.error:
        say(receipt.error, "red", stderr=stderr)
    if not receipt.order.dry_run:
        outcome = "Complete: a second look found nothing left" if receipt.ok else "PARTIAL"
        say(f"{outcome}. Run {receipt.order.run}, at {receipt.as_json()['now']}.", "bold")
