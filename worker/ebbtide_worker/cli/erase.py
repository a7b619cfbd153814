"""`erase`, `erasures list` and `erasures cancel`."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Annotated, Any

import typer

from ebbtide_store import InvalidInput, Swept
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.erasure import erasure
from ebbtide_worker.erasure import requests as erasures
from ebbtide_worker.exit_status import FAILED
from ebbtide_worker.sweep.runner import Runner
from ebbtide_worker.wording import counted

from .options import AnyTenant, Context, DryRun, Json, OnceEach, Owner, Reason, Tenant, Yes, checked
from .output import amounts, cell, confirmed, print_json, records, say, scope_of, warn
from .session import session

app = typer.Typer(no_args_is_help=True, help="Erasure requests, and how far each has come.")

_MOST_SHOWN = 20
_LISTED_BY_DEFAULT = 50
# What to do about rows that no further attempt will take.
_ADVICE = {
    "shared": "its rows name several owners or tenants. If only owners, erase it with --context.",
    "no parent": "the row above these is gone, so they may be this person's. Erase them with --context "
    "(under --tenant default if they name no tenant), or delete them in the database.",
    "no owner": "their owner cannot be told. If they are this person's, erase them with --context alone, "
    "or delete them through the application.",
    "no tenant": "they name no tenant. If they are this person's, erase them with --tenant default.",
    "out of reach": "the database matches these to the name, but the layout does not lead to them. Erase "
    "with the spelling shown, or delete them through the application.",
}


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
    with session(write=not dry_run, uses_policy=False) as workspace:
        bound = workspace.bind_for_erasure(deleting=not dry_run)
        if not bound.layouts:
            # While any layout can be searched, one that cannot only makes the erasure partial.
            bound.refuse_mismatch()
        agreed = yes and not dry_run
        if not agreed:
            receipt = erasure.preview(workspace.runner, bound, scope)
        if not (agreed or dry_run):
            show(receipt, stderr=True)
            agreed = confirmed("Erase it for good?")
        if agreed:
            receipt = _erase_until_interrupted(workspace.runner, bound, scope, reason)
    declined = not (agreed or dry_run)
    if json:
        print_json(receipt.as_json())
    elif not declined:
        show(receipt)
    raise typer.Exit(0 if receipt.ok and not declined else FAILED)


@app.command("list", cls=OnceEach)
def list_(
    tenant: AnyTenant = None,
    state: Annotated[erasures.State | None, typer.Option(help="Only those in this state.")] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=10**9, help="Default: 50, or all with --json.")
    ] = None,
    json: Json = False,
) -> None:
    """Show erasure requests, newest first."""
    most = limit or (None if json else _LISTED_BY_DEFAULT)
    with session(uses_policy=False) as workspace:
        found = erasures.listed(workspace.database, tenant=tenant, state=state, limit=most and most + 1)
    rows = [_describe(request) for request in found[:most]]
    if json:
        print_json(rows)
        return
    columns = "id state tenant owner context requested_at closed_at holds reason"
    records([_with_holds_spelt(row) for row in rows], columns, none="There is no such erasure.")
    if len(found) > len(rows):
        say("There are older ones: use --state, --limit or --json.", stderr=True)


@app.command(cls=OnceEach)
def cancel(id: Annotated[str, typer.Argument(metavar="ID", callback=checked)], json: Json = False) -> None:
    """Give up what is left of a pending erasure. What it has deleted stays deleted."""
    with session(write=True, uses_policy=False) as workspace:
        cancelled, warnings = erasure.cancel(workspace.runner, id)
    warn(warnings)
    if json:
        print_json(_describe(cancelled) | {"warnings": warnings})
    else:
        say(f"Erasure {id} of {scope_of(vars(cancelled))} is cancelled.")


def _erase_until_interrupted(
    runner: Runner, bound: BoundPolicy, scope: erasure.Scope, reason: str | None
) -> erasure.Receipt:
    """Ctrl-C cancels what is left. After any other way of stopping, the service carries on."""
    receipt, id = None, None
    with _noting_signals(runner) as signals:
        try:
            while receipt is None:
                id = erasure.request(runner, bound, scope, reason)
                receipt = erasure.carry_on(runner, bound, id, by_hand=True)
        finally:
            if id and signal.SIGINT in signals:
                # It is refused if the erasure was over by then.
                with suppress(InvalidInput):
                    cancelled, warnings = erasure.cancel(runner, id)
                    warn(warnings)
                    if receipt:
                        receipt.state = cancelled.state
    return receipt


@contextmanager
def _noting_signals(runner: Runner) -> Iterator[set[int]]:
    """A first signal lets the context in hand finish. A second does not wait."""
    seen: set[int] = set()

    def stop(number: int, _: object) -> None:
        seen.add(number)
        runner.stopping.set()
        signal.signal(number, signal.default_int_handler)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    yield seen


def show(receipt: erasure.Receipt, *, stderr: bool = False) -> None:
    tell, run = partial(say, stderr=stderr), receipt.run
    tell(f"Erasure of {scope_of(vars(receipt.scope))}")
    if receipt.going:
        records(receipt.going[:_MOST_SHOWN], "layout kind name owner", none="", stderr=stderr)
    if len(receipt.going) > _MOST_SHOWN:
        tell("and more")
    tell(f"{'Would delete' if run.dry_run else 'Deleted'} {amounts(receipt.named(receipt.swept))}.", "bold")
    if receipt.trash_emptied:
        tell(
            f"Entries {'to destroy' if run.dry_run else 'destroyed'} in the trash: {receipt.trash_emptied:,}."
        )
    elif receipt.ok and not any(vars(receipt.swept).values()):
        tell("Nothing has that owner or context. Unless it was erased before, check the spelling.", "yellow")
    if receipt.failed:
        records(receipt.failed, "layout context error", none="", stderr=stderr)
    if receipt.left:
        _show_left(receipt, stderr=stderr)
    for layout, tables in receipt.searched.items():
        tell(f"Searched {layout}: {', '.join(tables) or 'no table'}")
    for layout, why in receipt.not_searched.items():
        tell(f"Not searched: {layout}: {why}", "red")
    if receipt.later:
        tell(f"Begun after the request, and left alone: {receipt.later:,}.", "yellow")
    if receipt.undelivered_events:
        tell(f"{counted(receipt.undelivered_events, 'deletion event')} not yet delivered.", "yellow")
    for warning in receipt.warnings:
        tell(f"Warning: {warning}", "yellow")
    if receipt.error:
        tell(receipt.error, "red")
    if receipt.state == "pending":
        tell(f"It stays open, and a running worker carries on. To stop it: ebbtide erasures cancel {run.id}")
    elif receipt.state == "cancelled":
        tell("What was left is cancelled.")
    if not run.dry_run:
        outcome = "Complete: a second look found nothing left" if receipt.ok else "PARTIAL"
        tell(f"{outcome}. Run {run.id}, at {cell(run.now)}.", "bold")


def _show_left(receipt: erasure.Receipt, *, stderr: bool) -> None:
    tell = partial(say, stderr=stderr)
    size = {
        **receipt.named(receipt.remaining or Swept()),
        "other_rows": sum(row.get("rows", 0) for row in receipt.left),
    }
    size["trash_items"] = sum(row["kind"].endswith("trash") for row in receipt.left)
    tell(f"{'Would remain' if receipt.run.dry_run else 'Remaining'}: {amounts(size)}.", "red")
    rows = [{"table": None, "rows": None} | _with_holds_spelt(row) for row in receipt.as_json()["kept"]]
    in_tables = " owner table rows" * any(row["table"] for row in rows)
    records(rows, f"layout kind name reason holds{in_tables}", none="", stderr=stderr)
    for reason in (reason for reason in _ADVICE if receipt.any_left(reason)):
        tell(f"{reason}: {_ADVICE[reason]}")


def _describe(request: erasures.Request) -> dict[str, Any]:
    keys = "id state tenant owner context reason actor requested_at closed_at holds"
    return {key: getattr(request, key) for key in keys.split()}


def _with_holds_spelt(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"holds": " ".join(map(str, row["holds"])) or None}
