"""Lets an erasure take a unit that no longer says whose it is, once it knows that from elsewhere."""

from dataclasses import replace
from functools import lru_cache

from ebbtide_store.db.values import UNTIMED
from ebbtide_store.sweep.model import BoundUnit, Part


@lru_cache(maxsize=64)
def rules_for(bound_unit: BoundUnit, *, rooted: bool) -> BoundUnit:
    """The same transaction, under any hold that could mean the unit. Only if `rooted` does it need a root."""
    unit = replace(bound_unit.unit, owner_expected=True)
    if not rooted:
        # A unit exists while it has a row with a time, so each child gets one.
        parts: dict[Part, Part] = {}
        for part in reversed(unit.parts):
            time = UNTIMED if part.time is None and part.reset is None else part.time
            parts[part] = replace(part, time=time, parent=part.parent and parts[part.parent])
        unit = replace(
            unit,
            parts=tuple(parts[part] for part in unit.parts),
            locks=tuple(parts[part] for part in unit.locks if not part.anchor),
            open_to_inserts=tuple(parts[part] for part in unit.open_to_inserts),
        )
    return replace(bound_unit, unit=unit, claimed=False)
