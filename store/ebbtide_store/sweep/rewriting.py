"""Derives a unit from another, as `lookup` and `part_of` do once a layout has declared its tables."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from ebbtide_store.db.values import Expr

from .model import Part, Unit, Via


def map_parts(unit: Unit, change: Callable[[Part], Part]) -> Unit:
    """The unit with `change` applied to each part, and to each part that only serves as a parent.

    Parts are told apart by identity, so everything that refers to a changed part is rebuilt too.
    """
    parts: dict[Part, Part] = {}
    vias: dict[Via, Via] = {}

    def rebuilt(part: Part) -> Part:
        if part not in parts:
            if part.via and part.via not in vias:
                vias[part.via] = Via(tuple(map(rebuilt, part.via.other_parents)))
            changed = replace(change(part), via=part.via and vias[part.via])
            parts[part] = replace(changed, parent=changed.parent and rebuilt(changed.parent))
        return parts[part]

    result = replace(
        unit,
        parts=tuple(map(rebuilt, unit.parts)),
        locks=tuple(map(rebuilt, unit.locks)),
        open_to_inserts=tuple(map(rebuilt, unit.open_to_inserts)),
    )
    for old, new in list(vias.items()):
        new.referrers.extend(replace(each, parts=tuple(map(rebuilt, each.parts))) for each in old.referrers)
    return result


def with_roles(unit: Unit, roles: Collection[str], found: Mapping[Part, Mapping[str, Expr]]) -> Unit:
    """The unit with these roles taken from `found`, and no longer from its key or its own columns."""

    def relabelled(part: Part) -> Part:
        own = {role: value for role, value in part.attributes.items() if role not in roles}
        return replace(part, attributes=own | dict(found.get(part, {})))

    unit = map_parts(unit, relabelled)
    unit = replace(unit, key=tuple(f"key_{role}" if role in roles else role for role in unit.key))
    if "tenant" in roles:
        unit = replace(
            unit, tenant_role="tenant", tenant_separator=None, tenant_never_blank=False, oldest_first=False
        )
    return unit


def with_keep_rule(unit: Unit, name: str, applies: Callable[[Part], Expr]) -> Unit:
    """The unit with one more keep rule. `applies` gives its condition on the rows of an anchor."""
    anchors = unit.anchors
    return map_parts(
        unit, lambda part: replace(part, keep={**part.keep, name: applies(part)}) if part in anchors else part
    )
