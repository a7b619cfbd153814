"""`plan`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ebbtide_schedules import _policy_file

from .._operator import plan as planner
from .options import AnyTenant, Json, Now, time_or_none
from .output import amounts, print_json, say, table
from .session import session

_NOUNS = {
    "keep_contexts": "contexts",
    "keep_user_state": "user state",
    "keep_finished_tasks": "finished tasks",
}
_BAR_WIDTH = 30
_TENANTS_IN_FULL = 10


def plan(
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Another policy, to compare with the one in force.")
    ] = None,
    tenant: AnyTenant = None,
    now: Now = None,
    json: Json = False,
) -> None:
    """Show what would be deleted, when, and what is kept and why. Read only."""
    with session() as opened:
        at = time_or_none(now, "--now") or opened.database.now()
        ready = opened.ready(_policy_file.load(policy) if policy else None).refuse_mismatch()
        ready.warn(ready.tenants())
        report = planner.plan(ready, at, tenant, opened.ready(opened.published) if policy else None)
    if json:
        print_json(report)
        return
    tenants = sorted(report["tenants"].items(), key=lambda item: -item[1]["keep_contexts"]["now"])
    for name, entry in tenants[:_TENANTS_IN_FULL]:
        _show_tenant(name, entry)
    if rest := tenants[_TENANTS_IN_FULL:]:
        columns = ["window", "total", *planner.HORIZONS]
        say("Contexts of the other tenants (--tenant shows one in full)", "bold")
        table(
            ["tenant", *columns],
            ([name, *(entry["keep_contexts"][c] for c in columns)] for name, entry in rest),
        )
    for reason in report["stopped"].values():
        say(reason, "red")
    say(f"A sweep now{', once approved,' if policy else ''} would delete {amounts(report['swept'])}.", "bold")


def _show_tenant(name: str, entry: dict[str, Any]) -> None:
    say(name + " (paused)" * entry["paused"], "bold")
    effects = {noun: entry[key] for key, noun in _NOUNS.items() if entry[key]["total"]}
    rows = (
        [noun, e["window"], e["total"], *(e[horizon] for horizon in planner.HORIZONS), amounts(e["kept"])]
        for noun, e in effects.items()
    )
    table(["", "window", "total", "go now", "in 7 days", "in 30 days", "kept now"], rows)
    for noun, effect in effects.items():
        if "in_force" in effect and (
            any(effect["difference"].values()) or effect["in_force"]["window"] != effect["window"]
        ):
            changes = ", ".join(f"{n:+,} {key.replace('_', ' ')}" for key, n in effect["difference"].items())
            say(f"  {noun}, against {effect['in_force']['window']} in force: {changes}", "yellow")
    for cut in entry["braked"]:
        say(f"  {cut['window']} stays {cut['applied']}, not {cut['wanted']}, until `ebbtide approve`", "red")
    _show_histogram(entry["idle"], entry["keep_contexts"]["window"])
    say()


def _show_histogram(bands: list[dict[str, Any]], window: str) -> None:
    most = max(band["contexts"] for band in bands)
    if not most:
        return
    say("  contexts by idle age")
    for band in bands:
        if band["from"] == window:
            say(f"  {f' cutoff {window} ':-^{_BAR_WIDTH + 22}}", "yellow")
        label = f"over {band['from']}" if band["to"] == "forever" else f"{band['from']} to {band['to']}"
        bar = "#" * -(-band["contexts"] * _BAR_WIDTH // most)
        say(f"  {label:>14} {band['contexts']:>6,} {bar}", "red" if band["past_window"] else "")
