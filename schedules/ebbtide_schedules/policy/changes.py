"""Says what changed between two policies, for the audit."""

import json
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from pydantic import BaseModel

from ebbtide_store.sweep.model import GOVERNS
from ebbtide_store.times import format_duration

from .model import Policy

_MOST_LISTED = 50
_LONGEST_VALUE = 200


def describe(before: Policy | None, after: Policy) -> str:
    """Such as `defaults.keep_contexts from 90d to 30d`. The first policy is compared with an empty file."""
    old, new = (dict(_settings("", each)) for each in (before or Policy(), after))
    changed = [key for key in old | new if old.get(key) != new.get(key)]
    said = [_change(key, old.get(key), new.get(key)) for key in changed[:_MOST_LISTED]]
    more = [f"and {len(changed) - _MOST_LISTED:,} more"] if len(changed) > _MOST_LISTED else []
    return "; ".join(said + more)


def _change(key: str, old: str | None, new: str | None) -> str:
    # A URL can hold a secret.
    if key == "webhook.url":
        return f"{key} {'changed' if old and new else 'set' if new else 'unset'}"
    return f"{key} from {(old or 'unset')[:_LONGEST_VALUE]} to {(new or 'unset')[:_LONGEST_VALUE]}"


def _settings(key: str, value: Any) -> Iterator[tuple[str, str]]:
    """Each value under its dotted key."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        # What a tenant's section leaves out comes from the defaults, and changes with them.
        names = [name for name in fields if name in value.model_fields_set or not key.startswith("tenants.")]
        if not names:
            yield key, "an empty section"
        value = {fields[name].alias or name: getattr(value, name) for name in names}
    elif isinstance(value, tuple) and any(isinstance(each, BaseModel) for each in value):
        value = dict(enumerate(value, 1))
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _settings(f"{key}.{name}" if key else name, inner)
    elif isinstance(value, timedelta) or (value is None and _is_window(key)):
        yield key, format_duration(value)
    elif value not in (None, ()):
        yield key, json.dumps(value, ensure_ascii=False, default=str)


def _is_window(key: str) -> bool:
    return key == "keep_audit" or (
        key.startswith(("defaults.", "tenants.")) and key.rpartition(".")[2] in GOVERNS
    )
