"""Reads the table of `[windows_from]`."""

from collections.abc import Collection
from datetime import timedelta
from functools import lru_cache
from typing import Literal

from ebbtide_schedules.brake.wanted import INVALID, Table
from ebbtide_store import StoreUnavailable
from ebbtide_store.db.database import Database
from ebbtide_store.durations import parse_stored

from . import tenant_windows
from .model import Policy

__all__ = ["Table", "read"]

_Value = timedelta | Literal["invalid"] | None


def read(database: Database, policy: Policy, tenants: Collection[str] | None) -> Table:
    """What these tenants, or all, have chosen. It is one query."""
    if not (settings := policy.windows_from):
        return Table()
    place = settings.schema_name, settings.table, settings.tenant
    try:
        rows = tenant_windows.read(database, *place, list(settings.columns.values()), tenants)
    except StoreUnavailable as error:
        return Table(error=f"[windows_from] cannot read {settings.table!r}: {error}")
    values: dict[tuple[str, str], _Value] = {}
    first: dict[tuple[str, str], str | None] = {}
    for tenant, *texts in rows:
        for name, text in zip(settings.columns, texts, strict=True):
            key = str(tenant), name
            if first.setdefault(key, text) != text:
                # Two rows of one tenant disagree.
                values[key] = INVALID
            elif text is not None:
                values.setdefault(key, _value(text, settings.unit))
    return Table(values)


@lru_cache(maxsize=4096)
def _value(text: str, unit: str | None) -> _Value:
    try:
        return parse_stored(text, unit)
    except ValueError:
        return INVALID
