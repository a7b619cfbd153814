"""What a policy would delete, and when, and what it would keep."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from ebbtide_schedules.interface import Windows, brake
from ebbtide_store import Swept
from ebbtide_store.engine import BLOCKED_REASONS, GOVERNS, SCAN_SECONDS, Rules, counts, cutoff, pauses, spell

from .._runs.bound_policy import BoundPolicy
from . import coverage

HORIZONS = {"now": timedelta(0), "within_7_days": timedelta(days=7), "within_30_days": timedelta(days=30)}
_BANDS = [timedelta(hours=1), *(timedelta(days=days) for days in (1, 7, 30, 90, 180, 365))]


def plan(
    bound: BoundPolicy, now: datetime, tenant: str | None = None, compared_to: BoundPolicy | None = None
) -> dict[str, Any]:
    """As the next run would act, brake included.

    With `compared_to`, the policy in force, it is `ready` as if approved, and how the two differ.
    """
    database, waiting = bound.database, bound.stopped
    bound = coverage.as_approved(bound) if compared_to else bound
    tenants = (
        [tenant] if tenant else sorted(bound.tenants() | (compared_to.tenants() if compared_to else set()))
    )
    in_force = brake.review(database, bound.policy, bound.layouts, tenants, "nothing")
    applied = (
        replace(in_force, windows={t: bound.policy.of(t).windows for t in tenants})
        if compared_to
        else in_force
    )
    paused = pauses.in_force(database)
    if compared_to:
        before = brake.review(database, compared_to.policy, compared_to.layouts, tenants, "nothing")
    report: dict[str, dict[str, Any]] = {
        t: {"paused": pauses.stops(paused, t), "braked": []} for t in tenants
    }
    for cut in in_force.braked:
        report[cut.tenant]["braked"].append(cut.as_json())
    swept = Swept()
    with database.read(SCAN_SECONDS) as connection:
        for name in GOVERNS:
            effects, size = _effects(connection, bound, applied, name, now)
            swept += size if name != "keep_finished_tasks" else Swept()
            old = _effects(connection, compared_to, before, name, now)[0] if compared_to else {}
            for each, effect in effects.items():
                if each in old:
                    effect["in_force"] = {key: old[each][key] for key in ("window", *HORIZONS)}
                    effect["difference"] = {key: effect[key] - old[each][key] for key in HORIZONS}
                report[each][name] = effect
        for each, bands in _idle(connection, bound, applied.windows, now).items():
            report[each]["idle"] = bands
    stopped = {name: str(error) for name, error in waiting.items()}
    return {"now": now, "swept": vars(swept), "stopped": stopped, "tenants": report}


def _governed(bound: BoundPolicy, name: str) -> list[Rules]:
    return [layout.rules[GOVERNS[name]] for layout in bound.layouts if GOVERNS[name] in layout.rules]


def _effects(
    connection: Connection, bound: BoundPolicy, in_force: brake.InForce, name: str, now: datetime
) -> tuple[dict[str, dict[str, Any]], Swept]:
    """For each tenant, what one window does; and the size of all that it deletes now."""
    found, size = defaultdict[str, Counter[str]](Counter), Swept()
    for rules in _governed(bound, name):
        for tenant, _, units in counts.ages(connection, rules, []):
            found[tenant]["total"] += units
        for horizon, ahead in HORIZONS.items():
            then = now + ahead
            for tally in counts.tally(
                connection, rules, in_force.cutoffs(name, then), then, counted=not ahead
            ):
                if tally.verdict == "expired":
                    found[tally.tenant][horizon] += tally.units
                    size += Swept() if ahead else tally.size
                elif not ahead:
                    found[tally.tenant][tally.verdict] += tally.units
    effects, windows = {}, in_force.windows
    for tenant in windows:
        count = found[tenant]
        blocked = {reason: count[reason] for reason in BLOCKED_REASONS}
        rest = count["total"] - count["now"] - sum(blocked.values())
        forever = 0 if windows[tenant][name] else rest
        effects[tenant] = {
            "window": spell(windows[tenant][name]),
            **{key: count[key] for key in ("total", *HORIZONS)},
            "kept": {"forever": forever, "recent": rest - forever, **blocked},
        }
    return effects, size


def _idle(
    connection: Connection, bound: BoundPolicy, windows: Mapping[str, Windows], now: datetime
) -> dict[str, list[dict[str, Any]]]:
    """Each tenant's contexts by idle age. Its window is one of the edges, so that no band straddles it."""
    edges = sorted({*_BANDS, *filter(None, (each["keep_contexts"] for each in windows.values()))})
    found = defaultdict[str, Counter[int]](Counter)
    for rules in _governed(bound, "keep_contexts"):
        for tenant, band, units in counts.ages(connection, rules, [cutoff(now, edge) for edge in edges]):
            found[tenant][band] += units
    return {tenant: _bands(found[tenant], edges, each["keep_contexts"]) for tenant, each in windows.items()}


def _bands(found: Counter[int], edges: Sequence[timedelta], window: timedelta | None) -> list[dict[str, Any]]:
    bands, contexts, lower = [], 0, timedelta(0)
    for number, edge in enumerate([*edges, None]):
        contexts += found[number]
        if edge is None or edge in _BANDS or edge == window:
            past = window is not None and lower >= window
            bands.append({"from": spell(lower), "to": spell(edge), "contexts": contexts, "past_window": past})
            contexts, lower = 0, edge or lower
    return bands
