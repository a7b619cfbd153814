"""Shows a run: its progress, and then its result."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from ebbtide_schedules.policy.model import Policy
from ebbtide_store.sweep.model import DEFAULT_TENANT
from ebbtide_worker import orphans
from ebbtide_worker.exit_status import FAILED
from ebbtide_worker.sweep.result import Result
from ebbtide_worker.wording import command, counted
from ebbtide_worker.workspace import Workspace

from . import files
from .output import amounts, console, print_json, records, say, table

_MOST_NAMED = 10


def conclude(result: Result, json: bool, policy: Policy) -> None:
    """Prints the result, and exits with its status."""
    if json:
        print_json(result.report())
    else:
        show(result)
        files.show(result.files)
        changed = {*result.by_tenant, *result.redacted, *[DEFAULT_TENANT] * bool(result.orphans)}
        if not result.run.dry_run and any(policy.of(tenant).keep_deleted for tenant in changed):
            say(f"To undo it: ebbtide restore --run {result.run.id}")
    if result.error:
        say(f"ebbtide: {result.error}", "red", stderr=True)
    raise typer.Exit(0 if result.ok else FAILED)


def show(result: Result, *, stderr: bool = False) -> None:
    if len(result.by_tenant) > 1:
        counts = [name for name, total in vars(result.swept).items() if total]
        rows = (
            [tenant, *(getattr(each, name) for name in counts)] for tenant, each in result.by_tenant.items()
        )
        table(["tenant", *(_heading(name, result) for name in counts)], rows, stderr=stderr)
    verb = "Would delete" if result.run.dry_run else "Deleted"
    say(f"{verb} {amounts(result.swept_by_name)}.", "bold", stderr=stderr)
    if result.redacted:
        redacted = counted(result.redacted.total(), "context")
        say(f"{'Would redact' if result.run.dry_run else 'Redacted'} {redacted}.", "bold", stderr=stderr)
    if result.not_redacted:
        say(f"Not redacted: {amounts(result.not_redacted)}.", stderr=stderr)
    if result.orphans:
        say(f"{verb} {counted(result.orphans, 'set')} of orphans.", "bold", stderr=stderr)
    if result.orphans_kept:
        say(f"Sets of orphans kept: {amounts(result.orphans_kept)}.", stderr=stderr)
    if result.orphans_waiting:
        say(orphans.describe_wait(result.orphans_waiting), "red", stderr=stderr)
    if result.trimmed:
        say(f"Of those, history of live threads: {amounts({'checkpoints': result.trimmed})}.", stderr=stderr)
    if result.untrimmed:
        say(f"Threads not trimmed: {amounts(result.untrimmed)}.", stderr=stderr)
    if result.trash_emptied:
        say(f"Destroyed in the trash, as past their date: {result.trash_emptied:,}.", stderr=stderr)
    if +result.kept:
        say(f"Kept: {amounts(result.kept)}.", stderr=stderr)
    for cut in result.braked:
        cure = command("approve", tenant=cut.tenant)
        say(f"Braked for {cut.tenant}: {cut}. The earlier window holds until `{cure}`.", "red", stderr=stderr)
    for why in dict.fromkeys(result.suspended.values()):
        tenants = [tenant for tenant, its in result.suspended.items() if its == why]
        say(f"Nothing of {_some(tenants)} is deleted: {why}.", "red", stderr=stderr)
    if result.paused:
        # Which command lifts a pause depends on whether it is the tenant's own or everyone's.
        details = command("status", tenant=result.paused[0])
        say(f"Paused: {_some(result.paused)}. `{details}` says how to resume.", "yellow", stderr=stderr)
    for reason in result.stopped.values():
        say(reason, "red", stderr=stderr)
    if result.failed:
        say(f"{result.failures_by_tenant.total():,} could not be deleted:", "red", stderr=stderr)
        records(result.failed[:_MOST_NAMED], "tenant layout context error", none="", stderr=stderr)
        if len(result.failed) > _MOST_NAMED:
            say("`ebbtide failures list` shows them all.", stderr=stderr)


def _some(tenants: list[str]) -> str:
    more = f" and {len(tenants) - _MOST_NAMED:,} more" if len(tenants) > _MOST_NAMED else ""
    return ", ".join(tenants[:_MOST_NAMED]) + more


def _heading(count: str, result: Result) -> str:
    if count == "messages" and result.swept_by_name["checkpoints"]:
        return "messages and checkpoints" if result.swept_by_name["messages"] else "checkpoints"
    return count.replace("_", " ")


@contextmanager
def progress_bar(workspace: Workspace, operation: str, dry_run: bool) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    count = TextColumn("counting" if dry_run else "{task.completed:,.0f} deleted")
    columns = TextColumn(operation), BarColumn(), count, TimeElapsedColumn()
    with Progress(*columns, console=console(stderr=True), transient=True) as bar:
        # Counting first would cost a second pass over the backlog, so the bar has no end.
        task = bar.add_task(operation, total=None)
        workspace.runner.observer = lambda _tenant, _operation, batch: bar.advance(task, len(batch.deleted))
        yield
