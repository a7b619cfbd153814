"""`run`, `sweep`, `janitor` and `check`."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from ebbtide_schedules.interface import Policy, policy_file
from ebbtide_store.engine import COUNTS, WINDOWS_OF, spell

from .._exit import FAILED
from .._runs.result import Result
from .options import AnyTenant, DryRun, Json, Now, time_or_none
from .output import amounts, console, print_json, records, say, table, warn
from .session import Session, environment, session

_MOST_TENANTS_SHOWN = 100


def run(
    keep_trying: Annotated[
        bool,
        typer.Option("--keep-trying", help="If the start fails, log why and try again instead of exiting."),
    ] = False,
) -> None:
    """Run the service: worker, beat and HTTP together."""
    settings = environment()
    # Only this command needs Celery, which is slow to load.
    from .._service import sidecar

    raise typer.Exit(sidecar.run(settings, keep_trying=keep_trying))


def sweep(tenant: AnyTenant = None, dry_run: DryRun = False, now: Now = None, json: Json = False) -> None:
    """Delete idle contexts and idle user state, once, for good."""
    _run_once("sweep", tenant, dry_run, now, json)


def janitor(tenant: AnyTenant = None, dry_run: DryRun = False, now: Now = None, json: Json = False) -> None:
    """Evict finished tasks, once, and leave their conversations."""
    _run_once("janitor", tenant, dry_run, now, json)


def check(
    file: Annotated[Path | None, typer.Argument(help="Default: EBBTIDE_POLICY, or ebbtide.toml.")] = None,
    json: Json = False,
) -> None:
    """Validate a policy file and show how it was read. Needs no database."""
    policy = policy_file.load(file or environment().policy or policy_file.DEFAULT_PATH).policy
    defaults = policy.defaults.describe()
    tenants = {name: policy.of(name).describe() for name in policy.tenants}
    warnings = list(_surprises(policy))
    if json:
        read = {"layouts": list(policy.layouts), "defaults": defaults, "tenants": tenants}
        print_json({"digest": policy.digest, **read, "warnings": warnings})
        return
    sections = [("(defaults)", defaults), *islice(tenants.items(), _MOST_TENANTS_SHOWN)]
    headers = (key.removesuffix("_schedule").replace("_", " ") for key in defaults)
    table(["tenant", *headers], [[name, *each.values()] for name, each in sections])
    if len(tenants) > _MOST_TENANTS_SHOWN:
        say(f"And {len(tenants) - _MOST_TENANTS_SHOWN:,} more tenants, which --json shows.")
    say(f"Valid. Layouts: {', '.join(policy.layouts)}.")
    warn(warnings)


def _surprises(policy: Policy) -> Iterator[str]:
    """What is valid, and yet may not be what was meant."""
    if not policy.windows_set:
        yield "every window is forever, so nothing is deleted"
    for name, section in [("[defaults]", policy.defaults), *policy.tenants.items()]:
        for key in WINDOWS_OF["sweep"]:
            if re.fullmatch("[0-9]+m", written := spell(section.windows[key])):
                yield f"{key} of {name} is {written}, and m is minutes: for months, write days"


def _run_once(operation: str, tenant: str | None, dry_run: bool, now: str | None, json: bool) -> None:
    at = time_or_none(now, "--now")
    with session(write=not dry_run) as opened, _progress_bar(opened, operation, dry_run):
        policy = opened.own_file.policy
        # A dry run has nothing in hand, so Ctrl-C may end it at once.
        if not dry_run:
            opened.finish_in_hand_on_signal()
        result = opened.runner.run(
            operation, lambda: policy, tenant=tenant, dry_run=dry_run, now=at, remember=opened.remember
        )
    conclude(result, json)


def conclude(result: Result, json: bool) -> None:
    if json:
        print_json(result.as_json())
    else:
        show(result)
    if result.error:
        say(f"ebbtide: {result.error}", "red", stderr=True)
    raise typer.Exit(0 if result.ok else FAILED)


def show(result: Result, *, stderr: bool = False) -> None:
    if len(result.by_tenant) > 1:
        rows = ([tenant, *vars(swept).values()] for tenant, swept in result.by_tenant.items())
        table(["tenant", *(name.replace("_", " ") for name in COUNTS)], rows, stderr=stderr)
    say(
        f"{'Would delete' if result.run.dry_run else 'Deleted'} {amounts(result.swept)}.",
        "bold",
        stderr=stderr,
    )
    if +result.kept:
        say(f"Kept: {amounts(result.kept)}.", stderr=stderr)
    for cut in result.braked:
        say(
            f"Braked for {cut.tenant}: {cut}. The earlier window holds until `ebbtide approve`.",
            "red",
            stderr=stderr,
        )
    if result.paused:
        say(f"Paused until `ebbtide resume`: {', '.join(result.paused)}.", "yellow", stderr=stderr)
    for reason in result.stopped.values():
        say(reason, "red", stderr=stderr)
    if result.failed:
        say(f"{result.failures_by_tenant.total():,} could not be deleted:", "red", stderr=stderr)
        records(result.failed, "tenant layout context error", none="", stderr=stderr)


@contextmanager
def _progress_bar(opened: Session, operation: str, dry_run: bool) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    count = TextColumn("counting" if dry_run else "{task.completed:,.0f} deleted")
    columns = TextColumn(operation), BarColumn(), count, TimeElapsedColumn()
    with Progress(*columns, console=console(stderr=True), transient=True) as bar:
        # Counting first would cost a second pass over the backlog, so the bar has no end.
        task = bar.add_task(operation, total=None)
        opened.runner.observer = lambda _tenant, _operation, batch: bar.advance(task, len(batch.deleted))
        yield
