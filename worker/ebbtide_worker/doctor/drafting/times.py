"""Chooses the columns that date a table's rows, and the unit of those that hold numbers."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from ebbtide_store.db.values import EARLIEST_NUMBER, LOCAL_TIME, NUMBER
from ebbtide_store.schema import naming

from .tables import Column, Tables

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_TIME_WORDS = "at|on|ts|time|timestamp|date|created|updated|modified|edited|mtime|ctime"
_TIME_NAME = rf"(^|_)({_TIME_WORDS}|last_(seen|used|active|activity))(_(s|ms|us|ns|utc|epoch))?$"
_WRITE_NAME = "creat|updat|modif|edit|insert|sent|^(at|ts|time|timestamp|date)$"
# Times that are set ahead, or that say nothing about the row's use.
_SET_AHEAD = r"expir|due|until|schedul|remind|birth|next|deadline|purge|valid"
# Any zone's clock is within this of UTC.
_WIDEST_ZONE = timedelta(days=1)
_FAR_AHEAD = timedelta(days=30 * 365)


@dataclass(frozen=True)
class TimeColumn:
    name: str
    # Set where it holds numbers.
    unit: str | None
    needs_zone: bool
    # Whether every row seems to have a value.
    always_set: bool

    @property
    def as_written(self) -> Any:
        return {"column": self.name, "unit": self.unit} if self.unit else self.name


def time_columns(tables: Tables, table: str, now: datetime, *, numbers_elsewhere: bool) -> list[TimeColumn]:
    """Every column that could mean "touched lately". The newest counts, so one too many only keeps longer.

    `numbers_elsewhere` says that the application writes times as numbers, whatever type it declares.
    """
    found = []
    for column in tables.columns(table).values():
        name = naming.words(column.name)
        is_an_id = column.name in tables.primary_key(table) or name.endswith("id")
        if column.kind not in ("time", "number", "text") or re.search(_SET_AHEAD, name):
            continue
        is_named = column.kind == "time" or bool(re.search(_TIME_NAME, name))
        if is_an_id and not is_named:
            continue
        values = tables.sample(table, column.name)
        read = [each for value in values if (each := _read(value, now))]
        is_ahead = any(time > now + _WIDEST_ZONE for time, _ in read)
        if is_named and re.search(_WRITE_NAME, name):
            is_a_time = True
        elif is_named:
            # `response_time` has a time's name, and holds a duration.
            is_a_time = (column.kind == "time" or bool(read) or not values) and not is_ahead
        else:
            is_a_time = len(read) == len(values) > 0 and not is_ahead
        if is_a_time:
            units = {unit for _, unit in read}
            found.append(_describe(tables, table, column, values, units, numbers_elsewhere))
    return found


def _describe(
    tables: Tables, table: str, column: Column, values: list[str], units: set[str | None], numbers: bool
) -> TimeColumn:
    # A column has a type here only if the database enforces it.
    numbers &= not isinstance(tables.clause(table).c[column.name].type, sa.DateTime)
    counted = sorted(filter(None, units))
    unit = counted[0] if len(counted) == 1 else None
    if len(counted) > 1 or (not units and (column.kind == "number" or numbers)):
        # With no value to go by, each one is read in the unit that makes it a plausible time.
        unit = "any"
    has_offsets = bool(values) and all(re.search(r"(Z|[+-]\d\d(:?\d\d)?)$", value[11:]) for value in values)
    is_text = None in units or (not units and column.kind != "number")
    is_expected = bool(re.search(_WRITE_NAME, naming.words(column.name)))
    always_set = not column.nullable or (
        (is_expected or bool(values)) and not tables.has_nulls(table, column.name)
    )
    return TimeColumn(column.name, unit, is_text and not (column.has_offset or has_offsets), always_set)


def _read(value: str, now: datetime) -> tuple[datetime, str | None] | None:
    """The rough time that a value spells, with its unit if it is a number."""
    if found := re.match(LOCAL_TIME, value):
        return datetime.fromisoformat(found[0]).replace(tzinfo=UTC), None
    if not re.fullmatch(f"{NUMBER}(e[+][0-9]{{2}})?", value):
        return None
    for unit, per_second in _PER_SECOND.items():
        if EARLIEST_NUMBER.timestamp() <= float(value) / per_second < (now + _FAR_AHEAD).timestamp():
            return datetime.fromtimestamp(float(value) / per_second, UTC), unit
    return None
