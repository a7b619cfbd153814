"""`status`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any

import typer

from ebbtide_schedules.interface import Published
from ebbtide_store.engine import WINDOWS_OF

from .._reports import status as reporter
from .options import AnyTenant, Json
from .output import amounts, cell, print_json, say, table
from .session import session

# With the lines around them, these fill a terminal of 24 lines.
_ROWS = 12
_DETAILS = 2
_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


def status(
    tenant: AnyTenant = None,
    everyone: Annotated[bool, typer.Option("--all", help=f"Every tenant, not the first {_ROWS}.")] = False,
    json: Json = False,
) -> None:
    """Show each tenant's policy, runs, backlog and troubles, the troubled first."""
    # The published policy comes first, so that this works when the local file is the trouble.
    with session(uses_policy=False) as opened:
        bound = opened.ready(opened.published or opened.own_file)
        report = reporter.status(bound, opened.database.now(), tenant, scheduled=bool(opened.published))
        report |= {"published": bool(opened.published), "policy_error": Published(opened.database).problem()}
        source = (
            "as published by a worker"
            if opened.published
            else f"{opened.own_file.name or 'none'} (no worker has run)"
        )
    if json:
        print_json(report)
        return
    say(report["database"], "bold")
    say(f"Layouts: {', '.join(report['layouts']) or 'none'}. Policy: {source}.")
    limits = {name: value for name, value in report["pacing"].items() if value and name != "waiting"}
    if limits:
        say(f"Pacing: {', '.join(f'{name} {value}' for name, value in limits.items())}.")
    for notice in _notices(report):
        say(notice, "red")
    if tenant:
        _show_one(report["tenants"][0])
    elif not report["tenants"]:
        say("No tenant has data in these layouts.")
    else:
        _show_many(report["tenants"], None if everyone else _ROWS, report["now"])


def _notices(report: dict[str, Any]) -> Iterator[str]:
    """What holds up every tenant."""
    if report["policy_error"]:
        yield f"Deleting is paused until the policy is mended: {' '.join(report['policy_error'].split())}"
    yield from report["stopped"].values()
    yield from (f"{kind} is in the database but not in the policy" for kind in report["not_named"])
    for pause in report["pauses"]:
        if pause["tenant"] is None:
            why = f": {pause['reason']}" * bool(pause["reason"])
            yield f"All tenants paused since {cell(pause['since'])} by {pause['actor']}{why}"
    if report["pacing"]["waiting"]:
        yield f"Deleting waits: {report['pacing']['waiting']}"


def _show_many(tenants: list[dict[str, Any]], most: int | None, now: datetime) -> None:
    shown = tenants[:most]
    headers = ["tenant", "keeps*", "ran", "next", "overdue", "holds", "needs attention"]
    table(headers, (_row(entry, now) for entry in shown), crop=True)
    say("* contexts/user state/finished tasks; - is forever", "dim")
    if rest := tenants[len(shown) :]:
        troubled = sum(bool(entry["attention"]) for entry in rest)
        say(f"{len(rest):,} more tenants, of which {troubled:,} need attention: --all shows them.")
    details = [f"{entry['tenant']}: {entry['attention'][0]}" for entry in tenants if entry["attention"]]
    for line in details[:_DETAILS]:
        say(line, "yellow")
    if details:
        say("--tenant T shows one tenant in full.")


def _row(entry: dict[str, Any], now: datetime) -> list[Any]:
    return [
        entry["tenant"],
        "/".join(entry["in_force"].values()).removesuffix("/forever").replace("forever", "-"),
        _relative(entry["sweep"]["last_run"], now, "{} ago"),
        "paused" if entry["paused"] else _relative(entry["sweep"]["next_run"], now, "{} late"),
        entry["overdue"],
        entry["holds"],
        ", ".join(dict.fromkeys(trouble.partition(":")[0] for trouble in entry["attention"])),
    ]


def _show_one(entry: dict[str, Any]) -> None:
    say(entry["tenant"] + " (has no data)" * (not entry["has_data"]), "bold")
    for name, window in entry["in_force"].items():
        say(f"  {name} = {window}")
    for cut in entry["approved_ahead"]:
        say(f"  approved ahead: {cut['window']} = {cut['wanted']}")
    for operation in WINDOWS_OF:
        runs = entry[operation]
        say(f"  {operation}: {runs['schedule']}; next run {cell(runs['next_run'])}")
        say(f"    last run {cell(runs['last_run'])}; last success {cell(runs['last_success'])}")
    say(f"  overdue: {amounts({'contexts': entry['overdue']})}")
    say(f"  kept past the window: {amounts(entry['blocked'])}")
    for each in entry["some_blocked"]:
        say(f"    {each['context']} ({each['layout']}): {each['reason']}")
    say(f"  holds in force: {entry['holds']:,}")
    for trouble in entry["attention"]:
        say(f"  {trouble}", "yellow")


def _relative(instant: datetime | None, now: datetime, past: str) -> str | None:
    if instant is None:
        return None
    seconds = abs((instant - now).total_seconds())
    amount = next(
        (f"{seconds // size:.0f}{unit}" for unit, size in _UNITS.items() if seconds >= 2 * size), "1s"
    )
    return f"in {amount}" if instant > now else past.format(amount)
