"""Expressions that differ between PostgreSQL and SQLite. None can fail on a junk value."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy import CTE, LargeBinary, Text, case, cast, func, literal
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from .._time import EARLIEST, LATEST, UtcDateTime
from .model import Expr

# The time of a row whose own cannot be read. Being before every cutoff, it gets the unit looked at.
UNREADABLE: Expr = literal(EARLIEST - timedelta(days=1), UtcDateTime)
# The time of a row that has none but whose arrival is a write: it is counted, and dates nothing.
UNTIMED: Expr = literal(EARLIEST, UtcDateTime)

# Exactly the ISO 8601 times that exist, because one failed cast would fail the whole query.
_DAY = "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_LEAP_YEAR = "2000|19([79][26]|8[048])|2[0-9](0[48]|[2468][048]|[13579][26])"
_CLOCK = "[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)?"
_LOCAL_TIME = f"^((197[1-9]|19[89][0-9]|2[0-9][0-9][0-9])-({_DAY})|({_LEAP_YEAR})-02-29){_CLOCK}"
_OFFSET = "(Z|[+-](0[0-9]|1[0-4])(:?[0-5][0-9])?)"
_BACKSLASH = func.chr(92, type_=Text)


@dataclass(frozen=True)
class Sql:
    postgres: bool

    def time(self, value: Expr, zones: Sequence[str | None] = ("UTC",), ticks: int | None = None) -> Expr:
        """`value` as an instant, or `UNREADABLE`.

        A time with no offset is read in whichever of `zones` makes it latest; None is the database's
        own. A number is read as `ticks` per second since 1970.
        """
        if not self.postgres:
            raw = case((func.typeof(value) == "text", cast(value, LargeBinary)), else_=value)
            readings = [func.ebbtide_time(raw, zone, ticks) for zone in sorted({z or "UTC" for z in zones})]
            return self._or_unreadable(func.max(*readings) if len(readings) > 1 else readings[0])
        if isinstance(value.type, sa.DateTime):
            instant = value if value.type.timezone else _latest_reading(value, zones)
            return case((value.between(literal(EARLIEST), literal(LATEST)), instant), else_=UNREADABLE)
        if ticks:
            plausible = cast(value, sa.Double).between(EARLIEST.timestamp() * ticks, LATEST.timestamp() * ticks)
            return case((plausible, func.to_timestamp(cast(value, sa.Double) / ticks)), else_=UNREADABLE)
        return case(
            (value.regexp_match(f"{_LOCAL_TIME}{_OFFSET}$"), cast(value, UtcDateTime)),
            (value.regexp_match(f"{_LOCAL_TIME}$"), _latest_reading(cast(value, sa.DateTime), zones)),
            else_=UNREADABLE,
        )

    def uuid6_time(self, value: Expr) -> Expr:
        """SQLite only."""
        return self._or_unreadable(func.ebbtide_uuid6_time(cast(value, LargeBinary)))

    def json_text(self, document: Expr, key: str) -> Expr:
        if not self.postgres:
            return func.ebbtide_json_text(cast(document, LargeBinary), key, type_=Text)
        if not isinstance(document.type, JSONB):
            # `->>` raises on an escaped NUL or a lone surrogate anywhere in the document.
            document = cast(func.replace(cast(document, Text), _BACKSLASH + "u", _BACKSLASH + "n"), sa.JSON)
        return document.op("->>", return_type=Text)(literal(key, Text))

    def json_has_nul(self, document: Expr) -> Expr:
        backslash = _BACKSLASH if self.postgres else literal("\\", Text)
        escapes_only = func.replace(cast(document, Text), backslash + backslash, "")
        return self._position(escapes_only, backslash + "u0000") > 0

    def json_size(self, document: Expr, shape: str) -> Expr:
        """The number of elements of an "array" or keys of an "object"; 0 for anything else."""
        if not self.postgres:
            return func.coalesce(func.ebbtide_json_size(cast(document, LargeBinary)), 0)
        value = cast(func.replace(cast(document, Text), _BACKSLASH + "u", _BACKSLASH + "n"), sa.JSON)
        keys = sa.select(func.count()).select_from(func.json_object_keys(value).table_valued("name"))
        size = func.json_array_length(value) if shape == "array" else keys.scalar_subquery()
        return case((func.json_typeof(value) == shape, size), else_=0)

    def prefix(self, text: Expr, separator: str) -> Expr:
        """What precedes the first `separator`, or NULL where there is none."""
        position = self._position(text, literal(separator, Text))
        return case((position > 0, func.substr(text, 1, position - 1, type_=Text)))

    def key_out(self, column: Expr) -> Expr:
        """A key column as a value that JSON can carry."""
        return as_text(column) if self.postgres else column

    def key_in(self, value: Expr, column: Expr) -> Expr:
        """The reverse of `key_out`, so that the comparison can use the column's index."""
        return cast(value, column.type) if self.postgres and not _is_text(column) else value

    def cutoffs(self, by_tenant: Mapping[str, Any]) -> CTE:
        """A table of `tenant` and `cutoff`, however many, in a fixed number of parameters."""
        if self.postgres:
            tenants = literal(list(by_tenant), ARRAY(Text))
            times = literal(list(by_tenant.values()), ARRAY(sa.DateTime(timezone=True)))
            rows = func.unnest(tenants, times).table_valued("key", "value").render_derived()
        else:
            stored = {tenant: f"{time:%Y-%m-%d %H:%M:%S.%f}" for tenant, time in by_tenant.items()}
            rows = func.json_each(json.dumps(stored)).table_valued("key", "value")
        return sa.select(rows.c.key.label("tenant"), rows.c.value.label("cutoff")).cte("ebbtide_cutoffs")

    def _position(self, text: Expr, part: Expr) -> Expr:
        return (func.strpos if self.postgres else func.instr)(text, part, type_=sa.Integer)

    def _or_unreadable(self, instant: Expr) -> Expr:
        return func.coalesce(instant, UNREADABLE, type_=UtcDateTime)


def as_text(value: Expr) -> Expr:
    return value if _is_text(value) else cast(value, Text)


def _is_text(value: Expr) -> bool:
    return type(value.type) in (Text, sa.TEXT, sa.String, sa.VARCHAR)


def _latest_reading(local: Expr, zones: Sequence[str | None]) -> Expr:
    readings = [func.timezone(zone, local) if zone else cast(local, UtcDateTime) for zone in zones]
    return func.greatest(*readings) if len(readings) > 1 else readings[0]
