"""`plan`: prints what a policy would delete, and when."""

import math
import operator
from collections import Counter
from functools import reduce
from pathlib import Path
from typing import Annotated, Any

import typer

from ebbtide_schedules.policy import policy_file
from ebbtide_store.times import format_duration
from ebbtide_worker import coverage
from ebbtide_worker.reports import plan as planner
from ebbtide_worker.reports import unusable_tenants
from ebbtide_worker.reports.plan import HORIZONS, Band, Effect, Plan, TenantPlan
from ebbtide_worker.wording import SPACE_IS_REUSED, command, counted, format_bytes

from .options import AnyTenant, Json, Now, time_or_none
from .output import amounts, cell, paragraph, print_json, say, table, warn
from .session import session

_NOUNS = {
    "keep_contexts": "contexts",
    "keep_user_state": "user state",
    "keep_finished_tasks": "finished tasks",
    "keep_history": "old checkpoints",
    "redact_after": "text of contexts",
}
_HEADERS = ["window", "total", "go now", "in 7d", "in 30d"]
_BAR_WIDTH = 30
_TENANTS_IN_FULL = 3


def plan(
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Another policy, to compare with the one in force.")
    ] = None,
    tenant: AnyTenant = None,
    now: Now = None,
    json: Json = False,
) -> None:
    """Show what would be deleted, when, how much space that frees, and what is kept. Read only."""
    with session() as workspace:
        at = time_or_none(now, "--now") or workspace.database.now()
        bound = workspace.bind_candidate(policy_file.load(policy)) if policy else workspace.bind()
        bound.refuse_mismatch()
        in_force = workspace.bind_workers_policy() if policy else None
        known = (bound.as_approved() if policy else bound).tenants()
        # The tenant that was asked for gets its own warning below.
        bound.log_findings(known | ({tenant} if tenant else set()))
        tenants = {tenant} if tenant else known | (in_force.tenants() if in_force else set())
        report = planner.plan(bound, tenants, at, in_force)
        if tenant and tenant not in known:
            warn(coverage.if_unknown(bound, tenant))
    if json:
        print_json(report)
    else:
        _show(report, compared=bool(policy))


def _show(report: Plan, *, compared: bool) -> None:
    tenants = sorted(report.tenants.items(), key=lambda item: _importance(item[1]), reverse=True)
    for name, entry in tenants[:_TENANTS_IN_FULL]:
        _show_tenant(name, entry)
    if rest := tenants[_TENANTS_IN_FULL:]:
        say(f"Contexts of the other tenants (one in full: {command('plan', tenant=rest[0][0])})", "bold")
        rows = ([name, *_figures(entry.effects["keep_contexts"]), _note(entry)] for name, entry in rest)
        table(["tenant", *_HEADERS, ""], rows)
        say()
    if found := {name: effect for name, effect in report.orphans.items() if effect.total}:
        say("Sets of orphans, one for each missing parent", "bold")
        rows = ([name, *_figures(effect), amounts(effect.kept)] for name, effect in found.items())
        table(["layout", *_HEADERS, "kept now"], rows)
        say()
    for why in report.orphans_waiting:
        paragraph(f"{why}. Its orphans wait for `ebbtide approve`.", "red")
    for reason in report.stopped.values():
        paragraph(reason, "red")
    for each in report.unlabelled:
        paragraph(f"{each.layout}: {each}", "" if each.claimed else "yellow")
    if report.unusable_tenant:
        paragraph(unusable_tenants.describe(report.unusable_tenant), "yellow")
    _show_total(report, compared)


def _show_total(report: Plan, compared: bool) -> None:
    entries = report.tenants.values()
    conditions = {
        "approved": compared
        and (report.stopped or report.orphans_waiting or any(entry.braked for entry in entries)),
        "resumed": any(entry.paused for entry in entries),
    }
    unmet = " and ".join(word for word, applies in conditions.items() if applies)
    once = f", once {unmet}," if unmet else ""
    if report.bytes:
        later = ", once it has left the trash" * any(entry.restorable_until for entry in entries)
        paragraph(f"About {format_bytes(report.bytes)} would be freed{later}. {SPACE_IS_REUSED}")
    paragraph(f"A sweep now{once} would delete {amounts(report.swept_by_name)}.", "bold")
    if orphans := sum(effect.now for effect in report.orphans.values()):
        say(f"It would delete {counted(orphans, 'set')} of orphans.", "bold")
    if redacted := sum(entry.effects["redact_after"].now for entry in entries):
        say(f"It would redact {counted(redacted, 'context')}.", "bold")
    if evicted := sum(entry.effects["keep_finished_tasks"].now for entry in entries):
        say(f"The janitor, run first, would evict {amounts({'tasks': evicted})}.")
    if (delayed := report.after_delay) and any(delayed.swept_by_name.values()):
        when = f"After the delay, by {cell(delayed.by)}{' and once approved' * delayed.needs_approval}"
        paragraph(f"{when}, shorter windows would also delete {amounts(delayed.swept_by_name)}.", "bold")


def _importance(entry: TenantPlan) -> tuple[bool, bool, int, int]:
    """What a reader must not miss comes first."""
    contexts = entry.effects["keep_contexts"]
    return bool(entry.braked), _changed(entry), contexts.now, contexts.total


def _changed(entry: TenantPlan) -> bool:
    return any(effect.changed for effect in entry.effects.values())


def _note(entry: TenantPlan) -> str:
    notes = {"braked": entry.braked, "changed": _changed(entry), "paused": entry.paused}
    for origin in entry.windows_from.values():
        notes["no window" if origin.source in ("invalid", "unknown") else "chosen"] = (
            origin.source != "defaults"
        )
        if origin.applies_at:
            notes[f"{format_duration(origin.pending)} from {origin.applies_at:%Y-%m-%d}"] = True
    return ", ".join(note for note, applies in notes.items() if applies)


def _figures(effect: Effect) -> list[Any]:
    return [format_duration(effect.window), effect.total, *(effect.expired[horizon] for horizon in HORIZONS)]


def _show_tenant(name: str, entry: TenantPlan) -> None:
    say(f"{name} (paused)" if entry.paused else name, "bold")
    effects = {_NOUNS[key]: effect for key, effect in entry.effects.items() if effect.total or effect.changed}
    if effects:
        rows = ([noun, *_figures(effect), amounts(effect.kept)] for noun, effect in effects.items())
        table(["", *_HEADERS, "kept now"], rows)
    if freed := [
        f"{format_bytes(effect.bytes)} of {noun}" for noun, effect in effects.items() if effect.bytes
    ]:
        paragraph(f"frees about {', '.join(freed)}", indent=2)
    # A rule that keeps a context keeps its text too.
    kept_by_rule = reduce(operator.or_, (effect.keep_rules for effect in effects.values()), Counter[str]())
    for rule, count in kept_by_rule.most_common():
        paragraph(f"{count:,} kept by the rule {rule}", indent=2)
    for noun, effect in effects.items():
        if effect.in_force and effect.changed:
            changes = ", ".join(f"{n:+,} {key.replace('_', ' ')}" for key, n in effect.difference.items())
            paragraph(
                f"{noun}, against {format_duration(effect.in_force.window)} in force: {changes}",
                "yellow",
                indent=2,
            )
    for key, origin in entry.windows_from.items():
        paragraph(f"{key} = {format_duration(entry.effects[key].window)}, {origin}", indent=2)
    for cut in entry.braked:
        whose = " of data with no readable tenant" if cut.unlabelled else ""
        stays = f"{cut.window}{whose} stays {format_duration(cut.applied)}, not {format_duration(cut.wanted)}"
        paragraph(f"{stays}, until `{command('approve', tenant=name)}`", "red", indent=2)
    if entry.restorable_until and freed:
        say(f"  what goes now can be restored until {cell(entry.restorable_until)}")
    if entry.gone_after:
        paragraph(entry.lifetime, indent=2)
    _show_histogram(entry.idle, entry.effects["keep_contexts"])
    say()


def _show_histogram(bands: list[Band], contexts: Effect) -> None:
    most = max(band.contexts for band in bands)
    if not most:
        return
    say("  contexts by idle age")
    for band in bands:
        if band.start == contexts.window:
            say(f"  {f' cutoff {format_duration(band.start)} ':-^{_BAR_WIDTH + 22}}", "yellow")
        label = (
            f"{format_duration(band.start)} to {format_duration(band.end)}"
            if band.end
            else f"over {format_duration(band.start)}"
        )
        bar = "#" * math.ceil(band.contexts * _BAR_WIDTH / most)
        say(f"  {label:>14} {band.contexts:>6,} {bar}".rstrip(), "red" if band.past_window else "")
