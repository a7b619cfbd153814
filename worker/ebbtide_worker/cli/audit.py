"""`audit`."""

import csv as csv_module
import re
import sys
from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from typing import Annotated, Any

import typer

from ebbtide_schedules.brake import layout_brake
from ebbtide_store import InvalidInput, Swept
from ebbtide_store import audit as audit_log
from ebbtide_store.sweep.outcomes import COUNTS
from ebbtide_store.times import iso
from ebbtide_worker.wording import named_counts

from .options import AnyTenant, Context, Json, Owner, checked, end_or_none, time_or_none
from .output import amounts, printable, records, say, to_json
from .session import session

_TABLE_ROWS = 50
# A spreadsheet runs a cell that starts so, unless an apostrophe comes first. Some split cells at semicolons.
_BEFORE_FORMULA = re.compile(r"""(?:^|(?<=;))(?=[\s"]*[=+@-])""")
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
    with session(uses_policy=False) as opened:
        rows = audit_log.read(opened.database, since=start, until=end, **only)
        if csv or json:
            (_write_csv if csv else _write_json)(islice(rows, limit))
            return
        kinds = {name: options.kind for name, options in layout_brake.recorded(opened.database)}
        shown = [row | {"deleted": _deleted(row, kinds)} for row in islice(rows, limit or _TABLE_ROWS)]
        records(
            shown,
            "at action tenant owner context task deleted reason actor run",
            none="The audit has no such rows.",
        )
        if next(rows, None):
            say("There are older rows: raise --limit, or use --json or --csv.", stderr=True)


def _deleted(row: dict[str, Any], kinds: dict[str, str]) -> str | None:
    if row["contexts"] is None:
        return None
    kind = kinds.get(row["layout"], row["layout"])
    return amounts(named_counts(Swept(*(row[name] for name in COUNTS)), kind))


def _write_json(rows: Iterable[dict[str, Any]]) -> None:
    """One array, written as it is read."""
    print("[", end="")
    for number, row in enumerate(rows):
        print("," * bool(number), to_json(row, indent=None), sep="\n", end="")
    print("\n]")


def _write_csv(rows: Iterable[dict[str, Any]]) -> None:
    writer = csv_module.writer(sys.stdout)
    writer.writerow(audit_log.COLUMNS)
    writer.writerows([_csv_cell(value) for value in row.values()] for row in rows)


def _csv_cell(value: Any) -> Any:
    if not isinstance(value, str):
        return iso(value) if isinstance(value, datetime) else value
    return printable(_BEFORE_FORMULA.sub("'", value))
