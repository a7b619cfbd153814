"""`plan`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ebbtide_schedules.interface import policy_file

from .._reports import coverage
from .._reports import plan as planner
from .options import AnyTenant, Json, Now, time_or_none
from .output import amounts, print_json, say, table, warn
from .session import session

_NOUNS = {
    "keep_contexts": "contexts",
    "keep_user_state": "user state",
    "keep_finished_tasks": "finished tasks",
}
_FIGURES = ["window", "total", "go now", "in 7d", "in 30d"]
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
        bound = opened.ready(policy_file.load(policy) if policy else None).refuse_mismatch()
        # The tenant that was asked for gets its own warning below.
        bound.warn(bound.tenants() | ({tenant} if tenant else set()))
        report = planner.plan(bound, at, tenant, opened.ready(opened.published) if policy else None)
        warn(coverage.if_unknown(bound, tenant) if tenant else ())
    if json:
        print_json(report)
        return
    tenants = sorted(report["tenants"].items(), key=lambda item: _weight(item[1]), reverse=True)
    for name, entry in tenants[:_TENANTS_IN_FULL]:
        _show_tenant(name, entry)
    if rest := tenants[_TENANTS_IN_FULL:]:
        say("Contexts of the other tenants (--tenant shows one in full)", "bold")
        rows = ([name, *_figures(entry["keep_contexts"]), _note(entry)] for name, entry in rest)
        table(["tenant", *_FIGURES, ""], rows)
    for reason in report["stopped"].values():
        say(reason, "red")
    entries = report["tenants"].values()
    conditions = {
        "approved": policy and (report["stopped"] or any(entry["braked"] for entry in entries)),
        "resumed": any(entry["paused"] for entry in entries),
    }
    once = " and ".join(word for word, applies in conditions.items() if applies)
    say(f"A sweep now{f', once {once},' * bool(once)} would delete {amounts(report['swept'])}.", "bold")
    if evicted := sum(entry["keep_finished_tasks"]["now"] for entry in entries):
        say(f"The janitor, run first, would evict {amounts({'tasks': evicted})}.")


def _weight(entry: dict[str, Any]) -> tuple[Any, ...]:
    """What a reader must not miss comes first."""
    return bool(entry["braked"]), any(_differs(entry[key]) for key in _NOUNS), entry["keep_contexts"]["now"]


def _differs(effect: dict[str, Any]) -> bool:
    return "in_force" in effect and any(effect[key] != value for key, value in effect["in_force"].items())


def _note(entry: dict[str, Any]) -> str:
    notes = {"braked": entry["braked"], "changed": _weight(entry)[1], "paused": entry["paused"]}
    return ", ".join(note for note, applies in notes.items() if applies)


def _figures(effect: dict[str, Any]) -> list[Any]:
    return [effect[key] for key in ("window", "total", *planner.HORIZONS)]


def _show_tenant(name: str, entry: dict[str, Any]) -> None:
    say(name + " (paused)" * entry["paused"], "bold")
    effects = {
        noun: entry[key] for key, noun in _NOUNS.items() if entry[key]["total"] or _differs(entry[key])
    }
    rows = ([noun, *_figures(effect), amounts(effect["kept"])] for noun, effect in effects.items())
    if effects:
        table(["", *_FIGURES, "kept now"], rows)
    for noun, effect in effects.items():
        if _differs(effect):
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
        say(f"  {label:>14} {band['contexts']:>6,} {bar}".rstrip(), "red" if band["past_window"] else "")
