"""`failures list` and `failures retry`."""

import typer

from ebbtide_schedules import failures
from ebbtide_worker.sweep import retries

from .options import AnyTenant, Context, Json, OnceEach
from .output import print_json, records, say
from .results import conclude
from .session import session, stop_cleanly_on_signal

app = typer.Typer(no_args_is_help=True, help="Contexts that could not be deleted.")


@app.command("list", cls=OnceEach)
def list_(tenant: AnyTenant = None, json: Json = False) -> None:
    """Show the contexts that wait for a retry or are quarantined."""
    with session(uses_policy=False) as workspace:
        rows = [failures.describe(row) for row in failures.listed(workspace.database, tenant=tenant)]
    if json:
        print_json(rows)
    else:
        records(rows, "tenant layout kind context state attempts retry_at error", none="Nothing has failed.")


@app.command(cls=OnceEach)
def retry(tenant: AnyTenant = None, context: Context = None, json: Json = False) -> None:
    """Try them again now, with a fresh set of attempts. Every rule is checked anew."""
    with session(write=True) as workspace:
        if workspace.file is workspace.published:
            # Raises while the workers' file is invalid: the last valid one is then no licence to delete.
            workspace.workers.require_not_paused()
        bound = workspace.bind(deleting=True).refuse_mismatch()
        stop_cleanly_on_signal(workspace)
        rows = failures.revive(workspace.database, tenant=tenant, context=context)
        result = retries.retry(workspace.runner, bound, rows)
        if workspace.runner.stopping.is_set():
            result.error = "told to stop before all were retried: run it again to finish"
    say(f"Found {len(rows):,} to retry.", stderr=json)
    conclude(result, json, bound.policy)
