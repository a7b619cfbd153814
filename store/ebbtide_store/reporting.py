"""The base of every typed report, and the one way in which reports become JSON.

`--json`, `/v1`, the console and the results of Celery tasks all use the same models.
"""

import json
from dataclasses import is_dataclass
from datetime import date, datetime, timedelta
from functools import cache
from operator import not_
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, TypeAdapter

from .times import format_duration, iso


class Report(BaseModel):
    """A docstring under a field describes that field in `/v1/openapi.json`."""

    model_config = ConfigDict(serialize_by_alias=True, use_attribute_docstrings=True)


# A length of time, written as in the policy file: "30d".
Duration = Annotated[timedelta, PlainSerializer(format_duration, return_type=str)]
# A retention window. None is written "forever".
Window = Annotated[timedelta | None, PlainSerializer(format_duration, return_type=str)]

# Markers for a field, as in `Annotated[int, OMIT_EMPTY]`.
OMIT_EMPTY = Field(exclude_if=not_)
OMIT_NONE = Field(exclude_if=lambda value: value is None)
NOT_IN_JSON = Field(exclude=True)


def to_json(value: Any, indent: int | None = None) -> str:
    """Reports, and lists and dicts of them. The text is ASCII, so that no id can act on a terminal."""
    return json.dumps(value, indent=indent, default=_plain)


def to_plain(value: Any) -> Any:
    """The same as lists, dicts and strings, for a log event, a task's result or a JSON column."""
    return json.loads(to_json(value))


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(by_alias=True)
    if is_dataclass(value):
        return _adapter(type(value)).dump_python(value)  # type: ignore[arg-type]
    if isinstance(value, timedelta):
        return format_duration(value)
    if isinstance(value, datetime):
        return iso(value)
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
