"""`sweep` and `janitor`."""

from .options import AnyTenant, DryRun, Json, Now, time_or_none
from .results import conclude, progress_bar
from .session import session, stop_cleanly_on_signal


def sweep(tenant: AnyTenant = None, dry_run: DryRun = False, now: Now = None, json: Json = False) -> None:
    """Delete idle contexts and idle user state, once, and empty the trash of what is due."""
    _run_once("sweep", tenant, dry_run, now, json)


def janitor(tenant: AnyTenant = None, dry_run: DryRun = False, now: Now = None, json: Json = False) -> None:
    """Evict finished tasks, once, and leave their conversations."""
    _run_once("janitor", tenant, dry_run, now, json)


def _run_once(operation: str, tenant: str | None, dry_run: bool, now: str | None, json: bool) -> None:
    at = time_or_none(now, "--now")
    with session(write=not dry_run) as workspace, progress_bar(workspace, operation, dry_run):
        # A dry run has nothing in hand, so Ctrl-C may end it at once.
        if not dry_run:
            stop_cleanly_on_signal(workspace)
        result = workspace.runner.run(
            operation,
            workspace.policy_to_sweep_by,
            tenant=tenant,
            dry_run=dry_run,
            now=at,
            recording=workspace.may_record,
        )
    conclude(result, json, workspace.own_file.policy)
