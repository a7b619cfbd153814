"""How SQLite reads times and JSON: through the Python functions in `functions.py`."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from math import ceil
from typing import Any

import sqlalchemy as sa
from sqlalchemy import CTE, LargeBinary, Subquery, Text, case, cast, func, literal

from ebbtide_store.db.values import NUMBER, UNREADABLE, Expr, JsonShape, Values, is_text, possible_zones
from ebbtide_store.times import UtcDateTime


class SqliteValues(Values):
    carried_time = Text()

    def time(self, value: Expr, zones: Sequence[str | None] = ("UTC",), *ticks: int) -> Expr:
        # Passed as bytes, because text that is not UTF-8 would fail the call.
        raw = case((func.typeof(value) == "text", cast(value, LargeBinary)), else_=value)
        return _or_unreadable(
            self.newest(*(func.ebbtide_time(raw, z, *ticks) for z in possible_zones(zones)))
        )

    def own_time(self, column: Expr) -> Expr:
        # SQLite compares text, so a time in any form but ours has to be parsed.
        our_form = func.datetime(func.substr(column, 1, 19), type_=Text) + f".{'[0-9]' * 6}"
        return case((column.op("GLOB", is_comparison=True)(our_form), column), else_=self.time(column))

    def in_byte_range(self, text: Expr, start: Expr, end: Expr) -> Expr:
        return text.bool_op(">=")(sa.Grouping(start)) & text.bool_op("<")(sa.Grouping(end))

    def epoch(self, text: Expr) -> Expr:
        return func.ebbtide_epoch(cast(text, LargeBinary), type_=UtcDateTime)

    def newest(self, *times: Expr) -> Expr:
        return func.max(*times, type_=UtcDateTime) if len(times) > 1 else times[0]

    def oldest(self, *times: Expr) -> Expr:
        return func.min(*times, type_=UtcDateTime) if len(times) > 1 else times[0]

    def earlier(self, time: Expr, by: timedelta) -> Expr:
        seconds = func.datetime(func.substr(time, 1, 19), f"-{ceil(by.total_seconds())} seconds", type_=Text)
        return sa.type_coerce(seconds.concat(func.substr(time, 20, type_=Text)), UtcDateTime)

    def number(self, text: Expr) -> Expr:
        return func.ebbtide_number(cast(text, LargeBinary), type_=sa.Numeric)

    def json_text(self, document: Expr, *path: str | int) -> Expr:
        return func.ebbtide_json_text(cast(document, LargeBinary), *path, type_=Text)

    def json_value(self, document: Expr, *path: str) -> Expr:
        return self.json_text(document, *path)

    def json_is_opaque(self, document: Expr) -> Expr:
        no_object = func.ebbtide_json_size(cast(document, LargeBinary), "object").is_(None)
        return (cast(document, Text) != "null") & no_object

    def mentions(self, document: Expr, word: str) -> Expr:
        return self.position(cast(document, LargeBinary), cast(literal(word, Text), LargeBinary)) > 0

    def json_is_junk(self, document: Expr) -> Expr:
        no_object = func.ebbtide_json_size(cast(document, LargeBinary), "object").is_(None)
        return self.has_escaped_nul(document, literal("\\", Text)) | no_object

    def json_size(self, document: Expr, shape: JsonShape) -> Expr:
        return func.coalesce(func.ebbtide_json_size(cast(document, LargeBinary), shape), 0)

    def position(self, text: Expr, part: Expr) -> Expr:
        return func.instr(text, part, type_=sa.Integer)

    def segment(self, text: Expr, separator: str, number: int) -> Expr:
        constants: list[Expr] = [sa.literal_column(f"'{separator}'"), sa.literal_column(f"{number:d}")]
        return func.ebbtide_segment(cast(text, LargeBinary), *constants, type_=Text)

    def exact(self, text: Expr) -> Expr:
        return text.collate("BINARY")

    def join_distinct(self, texts: Expr, delimiter: str) -> Expr:
        # With DISTINCT, SQLite always puts a comma between the texts.
        joined = func.group_concat(texts.distinct())
        return func.replace(joined, f"{delimiter},{delimiter}", delimiter * 2, type_=Text)

    def greatest(self, values: Sequence[Expr]) -> Expr:
        return values[0] if len(values) == 1 else sa.select(func.max(_rows(values).c.value)).scalar_subquery()

    def least(self, values: Sequence[Expr]) -> Expr:
        return values[0] if len(values) == 1 else sa.select(func.min(_rows(values).c.value)).scalar_subquery()

    def key_out(self, column: Expr) -> Expr:
        return column

    def key_in(self, value: Expr, column: Expr) -> Expr:
        # A number stays one all the way, and must not be bound as text.
        return value if is_text(column) else sa.type_coerce(value, column.type)

    def is_spelt(self, column: Expr, texts: Collection[str | bytes]) -> Expr:
        # Any column can hold the same spelling as text, as a blob or as a number. The text may not be UTF-8.
        raw = [each if isinstance(each, bytes) else each.encode(errors="surrogateescape") for each in texts]
        numbers = [cast(literal(each), sa.Numeric) for each in raw if re.fullmatch(NUMBER.encode(), each)]
        return column.in_([*(cast(literal(each), Text) for each in raw), *map(literal, raw), *numbers])

    def is_among(self, column: Expr, query: sa.Select[Any]) -> Expr:
        return column.in_(query)

    def cutoffs(self, by_tenant: Mapping[str, datetime]) -> CTE:
        # SQLite's JSON functions end a text at a NUL, so it travels as a percent escape.
        stored = {
            tenant.replace("%", "%25").replace("\0", "%00"): f"{time:%Y-%m-%d %H:%M:%S.%f}"
            for tenant, time in by_tenant.items()
        }
        rows = func.json_each(json.dumps(stored)).table_valued("key", "value")
        tenant = func.replace(func.replace(rows.c.key, "%00", func.char(0)), "%25", "%")
        return sa.select(cast(tenant, Text).label("tenant"), rows.c.value.label("cutoff")).cte(
            "ebbtide_cutoffs"
        )


def uuid6_time(value: Expr) -> Expr:
    """The time that a version 6 UUID holds, or `UNREADABLE`."""
    return _or_unreadable(func.ebbtide_uuid6_time(cast(value, LargeBinary)))


def _or_unreadable(instant: Expr) -> Expr:
    return func.coalesce(instant, UNREADABLE, type_=UtcDateTime)


def _rows(values: Sequence[Expr]) -> Subquery:
    """The values as rows. SQLite's max(a, b) is NULL if either is, but its aggregate passes over NULL."""
    return sa.union_all(*(sa.select(each.label("value")) for each in values)).subquery()
