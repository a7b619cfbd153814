"""Turns a report into the lists and dictionaries that `--json` and the HTTP API give."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import timedelta
from typing import Any

from ebbtide_store.engine import spell


def as_json(value: Any) -> Any:
    """A dataclass gives its fields, unless it has an `as_json` of its own. Times stay `datetime`s."""
    if hasattr(value, "as_json"):
        return value.as_json()
    if is_dataclass(value):
        return fields_as_json(value)
    if isinstance(value, Mapping):
        return {key: as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(each) for each in value]
    return spell(value) if isinstance(value, timedelta) else value


def fields_as_json(value: Any, *without: str) -> dict[str, Any]:
    names = (field.name for field in fields(value) if field.name not in without)
    return {name: as_json(getattr(value, name)) for name in names}
