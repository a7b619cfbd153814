"""`status`."""

from datetime import datetime
from typing import Annotated, Any

import typer

from ebbtide_schedules._published import Published

from .._operator import status as reporter
from .options import AnyTenant, Json
from .output import cell, print_json, say, table
from .session import session

_ROWS = 20
_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


def status(
    tenant: AnyTenant = None,
    everyone: Annotated[bool, typer.Option("--all", help=f"Every tenant, not the first {_ROWS}.")] = False,
    json: Json = False,
) -> None:
    """Show each tenant's policy, runs, backlog and troubles, the troubled first."""
    # The published policy comes first, so that this works when the local file is the trouble.
    with session(uses_policy=False) as opened:
        ready = opened.ready(opened.published or opened.own_file)
        report = reporter.status(ready, opened.database.now(), tenant)
        report |= {"published": bool(opened.published), "policy_error": Published(opened.database).problem()}
    if json:
        print_json(report)
        return
    source = "as published by a worker" if report["published"] else "from this file; no worker has run here"
    say(f"{report['database']}; layouts: {', '.join(report['layouts']) or 'none'}; policy {source}")
    if report["policy_error"]:
        say(
            f"Deleting is paused until the policy is mended: {' '.join(report['policy_error'].split())}",
            "red",
        )
    for reason in [
        *report["stopped"].values(),
        *(f"{kind} is in the database but not in the policy" for kind in report["not_named"]),
    ]:
        say(reason, "red")
    for pause in (pause for pause in report["pauses"] if pause["tenant"] is None):
        say(
            f"All tenants paused since {cell(pause['since'])} by {pause['actor']}: {cell(pause['reason'])}",
            "red",
        )
    tenants = report["tenants"]
    shown = tenants if everyone else tenants[:_ROWS]
    headers = ["tenant", "keeps*", "swept", "next", "overdue", "blocked", "holds", "needs attention"]
    table(headers, (_row(entry, report["now"]) for entry in shown))
    say("* contexts / user state / finished tasks", "dim")
    if rest := tenants[len(shown) :]:
        troubled = sum(bool(entry["attention"]) for entry in rest)
        say(f"{len(rest):,} more tenants, of which {troubled:,} need attention: --all shows them.")


def _row(entry: dict[str, Any], now: datetime) -> list[Any]:
    return [
        entry["tenant"],
        "/".join(entry["policy"].values()),
        _relative(entry["sweep"]["last_run"], now, "{} ago"),
        _relative(entry["sweep"]["next_run"], now, "{} late"),
        entry["overdue"],
        sum(entry["blocked"].values()),
        entry["holds"],
        "; ".join(entry["attention"]) or ("" if entry["has_data"] else "(has no data)"),
    ]


def _relative(instant: datetime | None, now: datetime, past: str) -> str | None:
    if instant is None:
        return None
    seconds = abs((instant - now).total_seconds())
    amount = next(
        (f"{seconds // size:.0f}{unit}" for unit, size in _UNITS.items() if seconds >= 2 * size), "1s"
    )
    return f"in {amount}" if instant > now else past.format(amount)
