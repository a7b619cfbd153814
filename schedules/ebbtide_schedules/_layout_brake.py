"""The brake on layouts: a change in whose a context is, or how old, stops the layout until approved."""

import json
from dataclasses import dataclass
from typing import Any

from ebbtide_store._records import audit, shared
from ebbtide_store.engine import Database, LayoutOptions

from ._policy import layout_class

_NAME = "layouts"


@dataclass(frozen=True)
class Change:
    layout: str
    before: LayoutOptions
    after: LayoutOptions

    def __str__(self) -> str:
        old, new = self.before.meaning, self.after.meaning
        keys = sorted(key for key in old | new if old.get(key) != new.get(key))
        steps = (f"{key} from {_spell(old.get(key))} to {_spell(new.get(key))}" for key in keys)
        return f"[layouts.{self.layout}] changed {', '.join(steps)}"


def unapproved(database: Database, layouts: dict[str, LayoutOptions], *, remember: bool) -> list[Change]:
    """The layouts that must stop. With `remember`, the others become what later policies are compared to."""
    stored = shared.get(database, _NAME) or {}
    changes, accepted = [], {}
    for name, options in layouts.items():
        # A section with a new name answers for any of its kind that has gone: a rename is no way round.
        past = [name] if name in stored else [old for old in stored if old not in layouts]
        known = [_options(old, section) for old in past for section in _applied_first(stored[old])]
        known = [each for each in known if name in stored or each.kind == options.kind]
        if known and options.meaning not in [each.meaning for each in known]:
            changes.append(Change(name, known[0], options))
        elif name not in stored or options.meaning != known[0].meaning:
            accepted[name] = {"applied": _section(options)}
    if accepted and remember:
        with database.write() as connection:
            shared.put(database, connection, _NAME, shared.lock(database, connection, _NAME, {}) | accepted)
    return changes


def approve(database: Database, changes: list[Change], actor: str) -> None:
    with database.write() as connection:
        stored = shared.lock(database, connection, _NAME, {})
        for change in changes:
            stored[change.layout] = {"applied": _section(change.before), "approved": _section(change.after)}
            audit.record(
                connection, database.now(), "approve", actor, layout=change.layout, reason=str(change)
            )
        shared.put(database, connection, _NAME, stored)


def _applied_first(states: dict[str, Any]) -> list[dict[str, Any]]:
    return [states[state] for state in ("applied", "approved") if state in states]


def _spell(setting: object) -> str:
    return "unset" if setting is None else json.dumps(setting, ensure_ascii=False)


def _section(options: LayoutOptions) -> dict[str, Any]:
    return options.model_dump(mode="json", by_alias=True, exclude_none=True)


def _options(name: str, section: dict[str, Any]) -> LayoutOptions:
    return layout_class(name, section).model_validate(section)
