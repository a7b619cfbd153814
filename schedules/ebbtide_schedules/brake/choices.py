"""Decides when a window that a tenant chose in `[windows_from]` applies. Nothing here reads or writes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from ebbtide_schedules.policy.model import Policy, WindowsFrom
from ebbtide_schedules.policy.windows_table import INVALID, Table
from ebbtide_store.durations import is_shorter, longest
from ebbtide_store.times import format_duration

from .records import NOT_CHOSEN, OVERRULED, Choice, Key, Record
from .wanted import Wanted

# Fewer cuts at once than this never look like a bad migration.
_FEWEST_SUSPECT = 5


@dataclass
class Step:
    """The outcome for one window of one tenant."""

    choice: Choice
    # The brake's record, with the tenant's own cut applied if its delay has ended.
    record: Record
    # Whether the earlier window still applies.
    waits: bool = False
    # Whether the delay has just begun for a cut that the operator's edit caused.
    is_new_edit: bool = False
    audited: list[str] = field(default_factory=list)


def changed(
    policy: Policy, table: Table, wanted: Mapping[Key, Wanted], before: Mapping[Key, Choice]
) -> list[Key]:
    """The windows whose value in the table differs from the one on record."""
    return [
        key
        for key, choice in _current_choices(policy, table, wanted).items()
        if _differs(before.get(key), choice)
    ]


def follow(
    policy: Policy,
    table: Table,
    wanted: Mapping[Key, Wanted],
    records: Mapping[Key, Record],
    before: Mapping[Key, Choice],
    now: datetime,
) -> dict[Key, Step]:
    """A longer window applies at once, and a shorter one after the delay. Any change restarts the delay.

    If any changed window is shorter, the caller must pass every tenant, to tell how many are cut at once.
    """
    if not policy.windows_from:
        return {}
    steps, any_cut = {}, False
    for key, choice in _current_choices(policy, table, wanted).items():
        step = steps[key] = Step(before.get(key, choice), records[key])
        if _differs(before.get(key), choice):
            if choice.value != OVERRULED and is_shorter(wanted[key].window, step.record.applied):
                allowed = _chosen_by_tenant(
                    before.get(key), choice, table.values.get(key, NOT_CHOSEN), wanted[key], step
                )
                choice = choice._replace(applies_at=now + policy.windows_from.delay, allowed=allowed)
                step.is_new_edit, any_cut = allowed is None, True
            step.choice = choice
            step.audited.append(_describe(key[1], before.get(key), choice, wanted[key]))
    if any_cut:
        _brake_if_many(steps, wanted, policy.brake.max_share, now)
    braked = {(key[1], record.waiting) for key, record in records.items() if record.waiting}
    for key, step in steps.items():
        if step.choice.applies_at:
            _wait_or_apply(step, key[1], wanted[key].window, braked, now)
    return steps


def _current_choices(policy: Policy, table: Table, wanted: Mapping[Key, Wanted]) -> dict[Key, Choice]:
    """The table's current value for each window that it has a column for."""
    if not (settings := policy.windows_from):
        return {}
    sources = {name: _source(settings, name) for name in settings.columns}
    found = {}
    for key, each in wanted.items():
        if key[1] in sources and each.source != "unknown":
            value = table.values.get(key, NOT_CHOSEN) if policy.leaves_to_table(*key) else OVERRULED
            found[key] = Choice(value if isinstance(value, str) else format_duration(value), sources[key[1]])
    return found


def _differs(before: Choice | None, now: Choice) -> bool:
    return before[:2] != now[:2] if before else now.value not in (NOT_CHOSEN, OVERRULED)


def _source(settings: WindowsFrom, name: str) -> str:
    return repr(
        (settings.schema_name, settings.table, settings.tenant, settings.columns[name], settings.unit)
    )


def _chosen_by_tenant(
    before: Choice | None, choice: Choice, value: timedelta | str | None, wanted: Wanted, step: Step
) -> timedelta | None:
    """How much of a cut the tenant chose. A cut that the operator's edit causes must pass the brake.

    Such edits are adding `[windows_from]`, changing its table, column or unit, and removing a section.
    """
    if step.record.waiting or not before or before.source != choice.source or before.value == OVERRULED:
        return None
    # Setting `at_most` below the chosen value is also the operator's edit.
    return wanted.window if isinstance(value, str) else longest(wanted.window, value)


def _brake_if_many(
    steps: Mapping[Key, Step], wanted: Mapping[Key, Wanted], max_share: float, now: datetime
) -> None:
    """Cuts that wait for many tenants at once look like a bad migration, and need approval too."""
    waiting = [
        (key, step) for key, step in steps.items() if step.choice.applies_at and step.choice.applies_at > now
    ]
    cut = len({key[0] for key, step in waiting if step.record.approved != wanted[key].window})
    everyone = len({tenant for (tenant, _), step in steps.items() if step.choice.value != OVERRULED})
    if cut >= _FEWEST_SUSPECT and cut / everyone > max_share:
        for _, step in waiting:
            if not step.choice.among:
                step.choice = step.choice._replace(among=cut)
                step.audited.append(f"braked: one of {cut:,} tenants cut at once in [windows_from]")


def _wait_or_apply(
    step: Step, name: str, wanted: timedelta | None, braked: Collection[object], now: datetime
) -> None:
    choice, record = step.choice, step.record
    assert choice.applies_at
    needs_approval = choice.among and record.approved != wanted
    if is_shorter(wanted, record.applied) and (now < choice.applies_at or needs_approval):
        step.waits = True
        return
    step.choice = Choice(choice.value, choice.source)
    # Clearing a choice must not bypass a default that awaits approval.
    allowed = (
        None if choice.value == NOT_CHOSEN and (name, wanted) in braked else longest(choice.allowed, wanted)
    )
    if is_shorter(allowed, record.applied):
        step.record = record._replace(applied=allowed)
        step.audited.append(f"{name} from [windows_from] is now {format_duration(allowed)}, after its delay")


def _describe(name: str, before: Choice | None, after: Choice, wanted: Wanted) -> str:
    """A change, for the audit. It never quotes a value that is no window."""
    change = (
        f"{name} in [windows_from] changed from {before.value if before else NOT_CHOSEN} to {after.value}"
    )
    if after.value == INVALID:
        return f"{change}: all the tenant's data is kept"
    when = f"at {after.applies_at:%Y-%m-%dT%H:%M:%SZ}" if after.applies_at else "at once"
    return f"{change}: {format_duration(wanted.window)} applies {when}" + (
        f" ({wanted.note})" if wanted.note else ""
    )
