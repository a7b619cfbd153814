"""`audit`: prints the audit as a table, JSON or CSV."""

import sys
from collections.abc import Iterable
from itertools import islice
from typing import Annotated

import typer

from ebbtide_schedules.brake import layout_brake
from ebbtide_store import InvalidInput
from ebbtide_store import audit as audit_log
from ebbtide_store.reporting import to_json
from ebbtide_worker.reports.audit import AuditRow, csv_lines, read
from ebbtide_worker.wording import named_counts

from .options import AnyTenant, Context, Json, Owner, checked, end_or_none, time_or_none
from .output import amounts, records, say
from .session import session

_TABLE_ROWS = 50
_COLUMNS = ("at", "action", "tenant", "owner", "context", "task", "deleted", "reason", "actor", "run")
_Time = Annotated[
    str | None, typer.Option(metavar="TIME", help="A time with its offset, or a whole day in UTC.")
]


def audit(
    tenant: AnyTenant = None,
    context: Context = None,
    owner: Owner = None,
    action: Annotated[audit_log.Action | None, typer.Option(help="Only this action.")] = None,
    run: Annotated[str | None, typer.Option(callback=checked, help="Only this run.")] = None,
    since: _Time = None,
    until: _Time = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help=f"Default: {_TABLE_ROWS} in a table, else all.")
    ] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    json: Json = False,
) -> None:
    """Show every deletion, hold, approval and pause, and the days on which retention ran, newest first."""
    if csv and json:
        raise InvalidInput("give --csv or --json, not both")
    start, end = time_or_none(since, "--since"), end_or_none(until, "--until")
    if start and end and start >= end:
        raise InvalidInput("--since must be before --until")
    only = {"tenant": tenant, "context": context, "owner": owner, "action": action, "run": run}
    with session(uses_policy=False) as workspace:
        rows = read(workspace.database, since=start, until=end, **only)
        if csv or json:
            (_write_csv if csv else _write_json)(islice(rows, limit))
            return
        kinds = {name: options.kind for name, options in layout_brake.recorded(workspace.database)}
        shown = [dict(row) | {"deleted": _deleted(row, kinds)} for row in islice(rows, limit or _TABLE_ROWS)]
        columns = [name for name in _COLUMNS if any(row[name] is not None for row in shown)]
        records(shown, " ".join(columns), none="The audit has no such rows.")
        if next(rows, None):
            say("There are older rows: raise --limit, or use --json or --csv.", stderr=True)


def _deleted(row: AuditRow, kinds: dict[str, str]) -> str | None:
    layout = row.layout or ""
    return amounts(named_counts(row.counts, kinds.get(layout, layout))) if row.counts else None


def _write_json(rows: Iterable[AuditRow]) -> None:
    """One array, written as it is read."""
    print("[", end="")
    for number, row in enumerate(rows):
        print("," * bool(number), to_json(row), sep="\n", end="")
    print("\n]")


def _write_csv(rows: Iterable[AuditRow]) -> None:
    sys.stdout.writelines(csv_lines(audit_log.COLUMNS, rows))
