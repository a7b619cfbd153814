"""A scheduled run's cursor: the keys that the tick found for it, and how far its jobs have got.

One pass in the tick serves every tenant that is due, so that their jobs need not each search the tables.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from ebbtide_schedules.policy.model import Policy
from ebbtide_store.db.database import Database
from ebbtide_store.sweep import shortlists, stored_keys
from ebbtide_store.sweep.driver import Position, Run, Target, sweep
from ebbtide_store.sweep.outcomes import Progress

Cursor = dict[str, Any]

# Past this many keys in one tick, each job searches for its own.
_MOST_KEYS = 250_000
# A tenant with more keys than this gets a job at once, without the tick judging them.
_LONGEST_JUDGED = 1_000
# A job ignores a list of keys older than this, as after a pause, because more has expired since.
_FRESH_FOR = timedelta(hours=1)


def of_busy_tenants(
    database: Database, policy: Policy, run: Run, targets: Sequence[Target]
) -> dict[str, Cursor]:
    """A first cursor for each tenant that has something to delete."""
    narrowed, keys = [], 0
    for target in shortlists.narrow(database, targets, run.now):
        narrowed.append(target)
        if (keys := keys + len(target.keys or ())) > _MOST_KEYS:
            return {target.tenant: {} for target in targets}
    busy = {each.tenant for each in narrowed if each.keys is None or len(each.keys) > _LONGEST_JUDGED}

    def note(progress: Progress) -> bool:
        if progress.deleted:
            busy.add(progress.tenant)
        return True

    # Old units that must stay, such as held ones, are no reason to send a job.
    sweep(database, replace(run, dry_run=True), [each for each in narrowed if each.tenant not in busy], note)
    every, found = _by_tenant(targets), _by_tenant(narrowed)
    return {
        tenant: {
            "terms": _terms(policy, every[tenant]),
            "listed_at": run.now.isoformat(),
            "keys": {_name(t): t.keys and [stored_keys.dump(key) for key in t.keys] for t in found[tenant]},
        }
        for tenant in busy
    }


def checked(cursor: Cursor, policy: Policy, targets: Sequence[Target], now: datetime) -> Cursor:
    """The cursor if it is still good for these targets, or else one that starts afresh."""
    terms = _terms(policy, targets)
    stale = "listed_at" in cursor and now - datetime.fromisoformat(cursor["listed_at"]) > _FRESH_FOR
    return cursor if cursor.get("terms") == terms and not stale else {"terms": terms}


def narrowed(cursor: Cursor, targets: list[Target]) -> list[Target]:
    """The targets in which the tick found something, with the keys that it found."""
    if "keys" not in cursor:
        return targets
    listed = [
        (target, cursor["keys"][_name(target)]) for target in targets if _name(target) in cursor["keys"]
    ]
    return [replace(target, keys=keys and [stored_keys.load(key) for key in keys]) for target, keys in listed]


def position(cursor: Cursor) -> Position:
    after = cursor.get("after")
    return Position(cursor.get("unit", 0), after and stored_keys.load(after))


def moved(cursor: Cursor, to: Position) -> Cursor:
    return cursor | {"unit": to.target, "after": to.after and stored_keys.dump(to.after)}


def _terms(policy: Policy, targets: Sequence[Target]) -> str:
    """Identifies the windows and the sort order of these targets. A cursor is valid only for those."""
    listed = [(_name(t), t.bound_unit.unit.oldest_first, t.window, t.unlabelled_window) for t in targets]
    return f"{policy.digest} {listed}"


def _name(target: Target) -> str:
    return f"{target.bound_unit.unit.kind} in {target.layout}"


def _by_tenant(targets: Sequence[Target]) -> dict[str, list[Target]]:
    grouped = defaultdict(list)
    for target in targets:
        grouped[target.tenant].append(target)
    return grouped
