"""`restore`, `trash list` and `trash empty`."""

from functools import partial
from itertools import islice
from typing import Annotated

import typer

from ebbtide_store.reporting import to_json
from ebbtide_worker.exit_status import FAILED
from ebbtide_worker.outbox.files import FilesReport, delete_now, of_tenant
from ebbtide_worker.trash import emptying
from ebbtide_worker.trash import entries as trash
from ebbtide_worker.trash import restore as restores
from ebbtide_worker.wording import command, counted

from . import files
from .options import AnyTenant, Context, Json, OnceEach, Owner, Yes, checked, time_or_none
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
    tenant: AnyTenant = None,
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
    """Put swept data back from the trash, exactly as it was. With --run, --tenant may be left out."""
    selection = trash.Selection(tenant, owner, context, run, time_or_none(since, "--since"))
    restores.check_selection(selection)
    with session(write=not dry_run) as workspace:
        agreed, asked = yes and not dry_run, False
        if not agreed:
            report = restores.restore(workspace, selection, dry_run=True)
            asked = not dry_run and report.entries_total > 0 and not report.error
        if asked:
            _show(report, stderr=True)
            agreed = confirmed("Restore it?")
        if agreed:
            stop_cleanly_on_signal(workspace)
            report = restores.restore(workspace, selection)
    declined = asked and not agreed
    if json:
        print_json(report)
    elif not declined:
        _show(report)
    raise typer.Exit(0 if report.ok and not declined else FAILED)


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
        entries = restores.restorable(workspace.database, selection)
        if json:
            # One entry at a time, so that no trash is too large to list.
            print("[", end="")
            for number, entry in enumerate(islice(entries, limit)):
                print("," if number else "", to_json(entry), sep="\n", end="")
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
        database, destroyed, of_files = workspace.database, 0, FilesReport()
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
            bound = workspace.bind_last_valid()
            destroyed = emptying.empty_early(bound, tenant, actor, stopping, deleted_by=shown_at)
            of_files = delete_now(bound, actor, stopping, *of_tenant(tenant))
        left = trash.totals(database, tenant)
    if json:
        counts = {"tenant": tenant, "destroyed": destroyed, "held": left.held, "paused": left.paused}
        print_json({**counts, "files": of_files} if of_files else counts)
    elif agreed:
        say(f"Destroyed {_entries(destroyed)}.", "bold")
        files.show(of_files)
        if left.held:
            say(f"Kept by a hold: {_entries(left.held)}.", "yellow")
        if left.paused:
            details = command("status", tenant=tenant)
            say(f"Kept by a pause: {_entries(left.paused)}. `{details}` says how to resume.", "yellow")
    raise typer.Exit(0 if agreed and not (of_files.failed or workspace.runner.stopping.is_set()) else FAILED)


def _show(report: restores.RestoreReport, *, stderr: bool = False) -> None:
    tell = partial(say, stderr=stderr)
    if total := report.entries_total:
        shown = [_row(entry) for entry in report.entries[:_MOST_SHOWN]]
        records(shown, "tenant layout kind name owner deleted_at", none="", stderr=stderr)
        if total > _MOST_SHOWN:
            tell(f"and {total - _MOST_SHOWN:,} more")
        sizes = [amounts(report.restored_by_name)] if +report.restored_by_name else []
        sizes += [f"the text of {counted(report.unredacted, 'context')}"] if report.unredacted else []
        size = " and ".join(sizes) or _entries(total)
        tell(f"Would restore {size}." if report.dry_run else f"Restored {size}. Run {report.run}.", "bold")
    notes = {
        "Past the window, and restored only if the layout now keeps their rows": report.undecided,
        "Links to them that could not be set again, as their rows have changed or gone": report.links_lost,
        "Redacted rows that were rewritten or deleted since, and stay as they are": report.rows_rewritten,
        "Rows with a new id, because newer rows have theirs": report.rows_renumbered,
        "Tasks, history or text past their own window, which stay in the trash": report.left_in_trash,
    }
    for note, count in notes.items():
        if count:
            tell(f"{note}: {count:,}.", "yellow")
    if refused := report.refused_total:
        tell(f"{_entries(refused)} cannot be restored, and stay{'s' * (refused == 1)} in the trash:", "red")
        for entry in report.refused[:_MOST_SHOWN]:
            tell(f"  {entry.kind.replace('_', ' ')} {entry.name} in {entry.layout}: {entry.error}.")
        if refused > _MOST_SHOWN:
            tell(f"  and {refused - _MOST_SHOWN:,} more")
    if report.error:
        say(f"ebbtide: {report.error}", "red", stderr=True)
    elif not (report.entries or report.refused):
        tell("Nothing in the trash matches. `ebbtide trash list` shows what is there.", "red")


def _row(entry: restores.EntryReport) -> dict[str, object]:
    until = f"{cell(entry.restorable_until)} (held)" if entry.held else entry.restorable_until
    return dict(entry) | {"restorable_until": until}


def _entries(count: int) -> str:
    return f"{count:,} {'entry' if count == 1 else 'entries'}"
