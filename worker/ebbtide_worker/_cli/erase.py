"""`erase`."""

from functools import partial

import typer

from .._exit import FAILED
from .._runs import erasure
from .options import Context, DryRun, Json, Owner, Reason, Tenant, Yes
from .output import amounts, cell, confirmed, print_json, records, say, scope_of
from .session import session

_MOST_SHOWN = 20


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
        bound = opened.ready(deleting=not dry_run)
        if not bound.layouts:
            # While any layout can be searched, one that cannot only makes the erasure partial.
            bound.refuse_mismatch()
        agreed = yes and not dry_run
        if not agreed:
            receipt = erasure.preview(opened.runner, bound, scope)
        if not (agreed or dry_run):
            _show(receipt, stderr=True)
            agreed = confirmed("Erase it for good?")
        if agreed:
            opened.finish_in_hand_on_signal()
            receipt = erasure.erase(opened.runner, bound, scope, reason)
    declined = not (agreed or dry_run)
    if json:
        print_json(receipt.as_json())
    elif not declined:
        _show(receipt)
    raise typer.Exit(0 if receipt.ok and not declined else FAILED)


def _show(receipt: erasure.Receipt, *, stderr: bool = False) -> None:
    tell, run = partial(say, stderr=stderr), receipt.run
    tell(f"Erasure of {scope_of(vars(receipt.scope))}")
    if receipt.going:
        records(receipt.going[:_MOST_SHOWN], "layout kind name owner", none="", stderr=stderr)
    if len(receipt.going) > _MOST_SHOWN:
        tell("and more")
    tell(f"{'Would delete' if run.dry_run else 'Deleted'} {amounts(receipt.swept)}.", "bold")
    if receipt.ok and not receipt.left and not any(vars(receipt.swept).values()):
        tell("Nothing has that owner or context. Unless it was erased before, check the spelling.", "yellow")
    if receipt.failed:
        records(receipt.failed, "layout context error", none="", stderr=stderr)
    if receipt.left and receipt.remaining:
        tell(f"{'Would remain' if run.dry_run else 'Remaining'}: {amounts(receipt.remaining)}.", "red")
        rows = [row | {"holds": " ".join(map(str, row["holds"])) or None} for row in receipt.left]
        records(rows, "layout kind name reason holds", none="", stderr=stderr)
    for layout, why in receipt.not_searched.items():
        tell(f"Not searched: {layout}: {why}", "red")
    for warning in receipt.warnings:
        tell(f"Warning: {warning}", "yellow")
    if receipt.error:
        tell(receipt.error, "red")
    if not run.dry_run:
        outcome = "Complete: a second look found nothing left" if receipt.ok else "PARTIAL"
        tell(f"{outcome}. Run {run.id}, at {cell(run.now)}.", "bold")
