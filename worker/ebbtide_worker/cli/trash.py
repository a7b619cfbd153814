"""`restore`, `trash list` and `trash empty`."""

from functools import partial
from itertools import islice
from typing import Annotated

import typer

from ebbtide_store import InvalidInput
from ebbtide_store.reporting import to_json
from ebbtide_worker.exit_status import FAILED
from ebbtide_worker.trash import entries as trash
from ebbtide_worker.trash import restore as restores

from .options import AnyTenant, Context, Json, OnceEach, Owner, Tenant, Yes, checked, time_or_none
from .output import amounts, cell, confirmed, print_json, records, say
from .session import session, stop_cleanly_on_signal

app = typer.Typer(no_args_is_help=True, help="What was swept and can still be restored.")

_MOST_SHOWN = 20
_LISTED_BY_DEFAULT = 50

_Run = Annotated[
    str | None, typer.Option("--run", metavar="ID", callback=checked, help="What this run deleted.")
]
_Since = Annotated[
    str | None, typer.Option("--since", metavar="TIME", help="What was deleted since this time.")
]


def restore(
    tenant: Tenant,
    context: Context = None,
    owner: Owner = None,
    run: _Run = None,
    since: _Since = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would return, and change nothing.")
    ] = False,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Put swept data back from the trash, exactly as it was."""
    selection = trash.Selection(tenant, owner, context, run, time_or_none(since, "--since"))
    if selection == trash.Selection(tenant):
        raise InvalidInput("say what to restore, with --context, --owner, --run or --since")
    with session(write=not dry_run) as workspace:
        bound = workspace.bind()
        # A live worker's next sweep would take it again, whatever this command's file says.
        workers = workspace.bind_workers_policy() if workspace.workers.live() else None
        attempt = partial(restores.restore, bound, selection, actor=workspace.actor, workers=workers)
        agreed, asked = yes and not dry_run, False
        if not agreed:
            result = attempt(dry_run=True)
            asked = not dry_run and result.entries > 0 and not result.error
        if asked:
            _show(result, stderr=True)
            agreed = confirmed("Restore it?")
        if agreed:
            stop_cleanly_on_signal(workspace)
            result = attempt(stopping=workspace.runner.stopping)
    declined = asked and not agreed
    if json:
        print_json(result.as_json())
    elif not declined:
        _show(result)
    raise typer.Exit(0 if result.ok and not declined else FAILED)


@app.command("list", cls=OnceEach)
def list_(
    tenant: AnyTenant = None,
    context: Context = None,
    owner: Owner = None,
    run: _Run = None,
    since: _Since = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=10**9, help="Default: 50, or all with --json.")
    ] = None,
    json: Json = False,
) -> None:
    """Show what can be restored, and until when, newest first. It prints no content."""
    selection = trash.Selection(tenant, owner, context, run, time_or_none(since, "--since"))
    with session(uses_policy=False) as workspace:
        entries = trash.entries(workspace.database, selection)
        if json:
            # One entry at a time, so that no trash is too large to list.
            print("[", end="")
            for number, entry in enumerate(islice(entries, limit)):
                print("," if number else "", to_json(restores.describe(entry), None), sep="\n", end="")
            print("\n]")
            return
        shown = [_row(entry) for entry in islice(entries, limit or _LISTED_BY_DEFAULT)]
        none = "The trash is empty." if selection == trash.Selection() else "Nothing in the trash matches."
        records(shown, "tenant layout kind name owner run deleted_at restorable_until", none=none)
        if next(entries, None):
            say("There are more: narrow the list, or use --limit or --json.")


@app.command(cls=OnceEach)
def empty(tenant: AnyTenant = None, yes: Yes = False, json: Json = False) -> None:
    """Destroy what is in the trash now, for good, unless a hold or a pause keeps it."""
    with session(write=True, uses_policy=False) as workspace:
        workspace.runner.require_in_step()
        database, destroyed = workspace.database, 0
        # What a sweep adds while the question waits was not shown, so it is not destroyed.
        shown_at, before = database.now(), trash.totals(database, tenant)
        agreed = yes or not before.entries
        if not agreed:
            whose = f"tenant {tenant}" if tenant else "every tenant"
            say(
                f"The trash has {_entries(before.entries)} of {whose}, and {before.held:,} held.", stderr=True
            )
            agreed = confirmed("Destroy all that is not held, for good?")
        if agreed:
            stop_cleanly_on_signal(workspace)
            actor, stopping = workspace.actor, workspace.runner.stopping
            destroyed = trash.empty(database, tenant, actor=actor, deleted_by=shown_at, stopping=stopping)
        left = trash.totals(database, tenant)
    if json:
        print_json({"tenant": tenant, "destroyed": destroyed, "held": left.held, "paused": left.paused})
    elif agreed:
        say(f"Destroyed {_entries(destroyed)}.", "bold")
        if left.held:
            say(f"Kept by a hold: {_entries(left.held)}.", "yellow")
        if left.paused:
            say(f"Kept until `ebbtide resume`: {_entries(left.paused)}.", "yellow")
    raise typer.Exit(0 if agreed and not workspace.runner.stopping.is_set() else FAILED)


def _show(result: restores.Restored, *, stderr: bool = False) -> None:
    tell = partial(say, stderr=stderr)
    if result.entries:
        shown = [_row(entry) for entry in result.returned[:_MOST_SHOWN]]
        records(shown, "layout kind name owner deleted_at", none="", stderr=stderr)
        if result.entries > _MOST_SHOWN:
            tell(f"and {result.entries - _MOST_SHOWN:,} more")
        size = amounts(result.counts_by_name) if +result.counts_by_name else _entries(result.entries)
        tell(f"Would restore {size}." if result.dry_run else f"Restored {size}. Run {result.run}.", "bold")
    if result.undecided:
        tell(
            f"Past the window, and restored only if a keep rule matches: {_entries(result.undecided)}.",
            "yellow",
        )
    if result.links_lost:
        cause = "their rows have been changed or deleted since, or are in the trash"
        tell(f"Links to them that could not be set again: {result.links_lost:,}, as {cause}.", "yellow")
    if result.left_in_trash:
        tell(f"Tasks or history past their own window stay in the trash: {_entries(result.left_in_trash)}.")
    if refused := result.refused_by_reason.total():
        tell(f"{_entries(refused)} cannot be restored, and stay{'s' * (refused == 1)} in the trash:", "red")
        for entry, why in result.refused[:_MOST_SHOWN]:
            tell(f"  {entry.kind.replace('_', ' ')} {entry.name} in {entry.layout}: {why}.")
        if refused > _MOST_SHOWN:
            tell(f"  and {refused - _MOST_SHOWN:,} more")
    if result.error:
        say(f"ebbtide: {result.error}", "red", stderr=True)
    elif not (result.entries or result.refused):
        tell("Nothing in the trash matches. `ebbtide trash list` shows what is there.", "red")


def _row(entry: trash.Entry) -> dict[str, object]:
    until = f"{cell(entry.until)} (held)" if entry.held else entry.until
    return restores.describe(entry) | {"name": entry.name, "restorable_until": until}


def _entries(count: int) -> str:
    return f"{count:,} {'entry' if count == 1 else 'entries'}"
