"""Tries again the units that could not be deleted."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ebbtide_schedules import failures
from ebbtide_schedules.brake import review as brake
from ebbtide_store.sweep.driver import Target
from ebbtide_store.sweep.model import JOB_OF
from ebbtide_worker.bound_policy import BoundPolicy

from .result import Result
from .runner import Runner


def retry(runner: Runner, bound: BoundPolicy, rows: Sequence[Any], *, seconds: float = math.inf) -> Result:
    """Tries failed units again, judging each anew. Those not reached in `seconds` come due again."""
    deadline, result = time.monotonic() + seconds, runner.begin(bound, "sweep")
    runner.delete(bound, result, _targets(runner, bound, rows), lambda _: time.monotonic() < deadline)
    return result


def _targets(runner: Runner, bound: BoundPolicy, rows: Sequence[Any]) -> list[Target]:
    """What to retry. A failure that no window applies to any more is forgotten."""
    groups = defaultdict(list)
    for failure in rows:
        if failure.layout not in bound.stopped:
            groups[failure.tenant, failure.layout, failure.unit].append(failure)
    found = []
    for (tenant, layout, kind), group in groups.items():
        in_force = brake.review(bound.database, bound.policy, bound.layouts, [tenant], "nothing")
        due = {(t.layout, t.bound_unit.unit.kind): t for t in runner.targets(bound, JOB_OF[kind], in_force)}
        if target := due.get((layout, kind)):
            found.append(replace(target, keys=[failure.key for failure in group]))
        else:
            failures.forget(bound.database, [failure.id for failure in group])
    return found
