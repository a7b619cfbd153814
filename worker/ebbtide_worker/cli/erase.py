"""`erase`, and `erasures` with `list`, `show`, `cancel` and `close`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

import typer

from ebbtide_store import InvalidInput
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.erasure import erasure, requests
from ebbtide_worker.erasure.people import owner_meant
from ebbtide_worker.erasure.reports import Receipt, State
from ebbtide_worker.erasure.scope import Scope
from ebbtide_worker.exit_status import FAILED
from ebbtide_worker.sweep.runner import Runner

from .options import (
    AnyTenant,
    Context,
    DryRun,
    Everything,
    Exact,
    Json,
    OnceEach,
    Owner,
    Person,
    Reason,
    Tenant,
    Yes,
    checked,
)
from .output import cell, confirmed, print_json, records, say, warn
from .receipts import show_receipt
from .session import session

app = typer.Typer(no_args_is_help=True, help="Erasure requests, and how far each has come.")

_LISTED_BY_DEFAULT = 50

Id = Annotated[str, typer.Argument(metavar="ID", callback=checked)]


def erase(
    tenant: Tenant,
    owner: Owner = None,
    person: Person = None,
    context: Context = None,
    everything: Everything = False,
    exact: Exact = False,
    reason: Reason = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Delete one person's data, one context or a whole tenant, now: whatever its age, unless it is held."""
    # A scope that means nothing is refused before the database is touched.
    Scope(tenant, owner or person, context, everything)
    with session(write=not dry_run, uses_policy=False) as workspace:
        scope = Scope(tenant, owner_meant(workspace, tenant, owner, person), context, everything, exact)
        bound = workspace.bind_for_erasure(deleting=not dry_run)
        if not bound.layouts:
            # While any layout can be searched, one that cannot only keeps the erasure open.
            bound.refuse_mismatch()
        agreed = yes and not dry_run
        if not agreed:
            receipt = erasure.preview(workspace.runner, bound, scope)
        if not (agreed or dry_run):
            show_receipt(receipt, stderr=True)
            agreed = _typed_the_name(tenant) if everything else confirmed("Erase it for good?")
        if agreed:
            receipt = _erase_until_interrupted(workspace.runner, bound, scope, reason)
    declined = not (agreed or dry_run)
    if json:
        print_json(receipt)
    elif not declined:
        show_receipt(receipt)
    raise typer.Exit(0 if receipt.complete and not declined else FAILED)


@app.command("list", cls=OnceEach)
def list_(
    tenant: AnyTenant = None,
    state: Annotated[State | None, typer.Option(help="Only those in this state.")] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=10**9, help="Default: 50, or all with --json.")
    ] = None,
    json: Json = False,
) -> None:
    """Show erasure requests, newest first."""
    most = limit or (None if json else _LISTED_BY_DEFAULT)
    with session(uses_policy=False) as workspace:
        found = erasure.listed(workspace.database, tenant=tenant, state=state, limit=most and most + 1)
    if json:
        print_json(found[:most])
        return
    rows = [dict(each) | {"holds": " ".join(map(str, each.holds)) or None} for each in found[:most]]
    optional = "".join(f" {name}" for name in ("waits_for", "resolved_by") if any(row[name] for row in rows))
    columns = f"id state tenant owner context requested_at closed_at holds{optional} reason"
    records(rows, columns, none="There is no such erasure.")
    if len(found) > len(rows):
        say("There are older ones: use --state, --limit or --json.", stderr=True)


@app.command(cls=OnceEach)
def show(
    id: Id,
    html: Annotated[bool, typer.Option("--html", help="Print a one-page certificate.")] = False,
    json: Json = False,
) -> None:
    """Show an erasure, and its receipt as of the last attempt."""
    if html and json:
        raise InvalidInput("give --html or --json, not both")
    with session(uses_policy=False) as workspace:
        if (found := erasure.get(workspace.database, id)) is None:
            raise requests.no_such_erasure(id)
    if json:
        print_json(found)
        return
    if html:
        # Imported here, so that a worker with no token never loads the templates' library.
        from ebbtide_worker.console import certificate

        # Character references keep non-ASCII text correct in whatever encoding the output has.
        print(certificate.html(found).encode("ascii", "xmlcharrefreplace").decode())
        return
    if found.receipt:
        show_receipt(found.receipt)
    else:
        say(f"Erasure of {found.scope}: {found.state}, with no attempt made.")
    say(f"Asked for by {found.actor} at {cell(found.requested_at)}: {found.reason}")
    if found.resolved_at:
        say(f"Closed by {found.resolved_by} at {cell(found.resolved_at)}.")


@app.command(cls=OnceEach)
def cancel(id: Id, json: Json = False) -> None:
    """Give up what is left of a pending erasure. What it has deleted stays deleted."""
    with session(write=True, uses_policy=False) as workspace:
        cancelled, warnings = erasure.cancel(workspace.runner, id)
    warn(warnings)
    if json:
        print_json(cancelled.model_dump() | {"warnings": warnings})
    else:
        say(f"Erasure {id} of {cancelled.scope} is cancelled.")


@app.command(cls=OnceEach)
def close(
    id: Id,
    reason: Annotated[
        str, typer.Option(callback=checked, help="How the rest was dealt with, for the audit.")
    ],
    json: Json = False,
) -> None:
    """Say that what a partial erasure left has been dealt with. That ends its alert."""
    with session(write=True, uses_policy=False) as workspace:
        closed = erasure.close(workspace.runner, id, reason)
    if json:
        print_json(closed)
    else:
        say(f"Erasure {id} of {closed.scope} is closed. Its receipt still says that it was partial.")


def _typed_the_name(tenant: str) -> bool:
    print(
        "This erases the whole tenant for good. Type its name to go ahead: ",
        end="",
        file=sys.stderr,
        flush=True,
    )
    if sys.stdin and sys.stdin.readline().rstrip("\r\n") == tenant:
        return True
    say("Nothing was changed. To go ahead without being asked, add --yes.", stderr=True)
    return False


def _erase_until_interrupted(runner: Runner, bound: BoundPolicy, scope: Scope, reason: str | None) -> Receipt:
    """Ctrl-C cancels what is left. After any other way of stopping, the service carries on."""
    receipt = None
    with _noting_signals(runner) as signals:
        id = erasure.request(runner, bound, scope, reason, by_hand=True)
        try:
            receipt = erasure.finish(runner, bound, id)
        finally:
            if signal.SIGINT in signals:
                # Cancelling is refused if the erasure has already finished.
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
