"""`ebbtide files`: the files whose rows have gone, and that ebbtide is still to delete."""

from typing import Annotated

import typer

from ebbtide_worker.exit_status import FAILED
from ebbtide_worker.outbox import files
from ebbtide_worker.wording import counted

from .options import AnyTenant, Json, OnceEach, Yes, checked
from .output import confirmed, print_json, records, say
from .session import session, stop_cleanly_on_signal

app = typer.Typer(no_args_is_help=True, help="Files that wait to be deleted.")


@app.command("list", cls=OnceEach)
def list_files(
    tenant: AnyTenant = None,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="Show at most this many.")] = 100,
    json: Json = False,
) -> None:
    """List the files whose rows have gone for good, failed ones first."""
    with session(uses_policy=False) as workspace:
        waiting = files.waiting(workspace.database, tenant, limit)
    if json:
        print_json(waiting)
    else:
        records(waiting, "path tenant context since state error", none="No file waits to be deleted.")


@app.command(cls=OnceEach)
def delete(tenant: AnyTenant = None, json: Json = False) -> None:
    """Delete the waiting files now, as a worker would. Those that have failed are tried again."""
    with session(write=True) as workspace:
        bound, stopping = workspace.bind(deleting=True), workspace.runner.stopping
        stop_cleanly_on_signal(workspace)
        report = files.delete_now(bound, workspace.actor, stopping, *files.of_tenant(tenant))
    if json:
        print_json(report)
    elif report:
        show(report)
    else:
        say("No file is due.")
    raise typer.Exit(FAILED if report.failed or stopping.is_set() else 0)


@app.command(cls=OnceEach)
def forget(
    reason: Annotated[str, typer.Option("--reason", callback=checked, help="Why, for the audit.")],
    tenant: AnyTenant = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Stop trying to delete the files that have failed, and leave them where they are."""
    with session(write=True, uses_policy=False) as workspace:
        database, forgotten = workspace.database, 0
        failed = files.count_failed(database, tenant)
        agreed = yes or not failed or confirmed(f"Give up on {counted(failed, 'file')}, for good?")
        if agreed:
            forgotten = files.forget_failed(database, tenant, actor=workspace.actor, reason=reason)
    if json:
        print_json({"forgotten": forgotten})
    elif agreed:
        say(f"Took {counted(forgotten, 'file')} off the queue.")
    raise typer.Exit(0 if agreed else FAILED)


def show(report: files.FilesReport) -> None:
    """Prints what became of the files, for every command that deletes some."""
    if report.deleted:
        say(f"Deleted {counted(report.deleted, 'file')}.")
    if report.missing:
        say(f"Gone already: {counted(report.missing, 'file')}.")
    if report.shared:
        say(f"Kept while another row or the trash names them: {counted(report.shared, 'file')}.")
    if report.failed:
        failed = f"{counted(report.failed, 'file')} could not be deleted: {report.error}"
        say(f"{failed}. See `ebbtide files list`, and try again with `ebbtide files delete`.", "red")
