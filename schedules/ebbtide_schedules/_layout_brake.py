"""The brake on layouts: a change in whose a context is, or how old, stops the layout until approved."""

import json
from dataclasses import dataclass
from typing import Any

from ebbtide_store._books import audit, shared
from ebbtide_store._database import Database
from ebbtide_store._layouts.options import LayoutOptions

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
        steps = (f"{key} from {json.dumps(old.get(key))} to {json.dumps(new.get(key))}" for key in keys)
        return f"[layouts.{self.layout}] changed {', '.join(steps)}".replace("null", "unset")


def unapproved(database: Database, layouts: dict[str, LayoutOptions], *, remember: bool) -> list[Change]:
    """The layouts that must stop. With `remember`, the others become what later policies are compared to."""
    stored = shared.get(database, _NAME) or {}
    changes, accepted = [], {}
    for name, options in layouts.items():
        known = {state: _options(name, each) for state, each in stored.get(name, {}).items()}
        if known and options.meaning not in [each.meaning for each in known.values()]:
            changes.append(Change(name, known["applied"], options))
        elif not known or options.meaning != known["applied"].meaning:
            accepted[name] = {"applied": _section(options)}
    if accepted and remember:
        with database.write() as connection:
            shared.put(database, connection, _NAME, shared.lock(database, connection, _NAME, {}) | accepted)
    return changes


def approve(database: Database, changes: list[Change], actor: str) -> None:
    with database.write() as connection:
        stored = shared.lock(database, connection, _NAME, {})
        for change in changes:
            stored[change.layout]["approved"] = _section(change.after)
            audit.record(
                connection, database.now(), "approve", actor, layout=change.layout, reason=str(change)
            )
        shared.put(database, connection, _NAME, stored)


def _section(options: LayoutOptions) -> dict[str, Any]:
    return options.model_dump(mode="json", by_alias=True, exclude_none=True)


def _options(name: str, section: dict[str, Any]) -> LayoutOptions:
    return layout_class(name, section).model_validate(section)
