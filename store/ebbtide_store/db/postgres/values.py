"""How PostgreSQL reads times and JSON."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from math import ceil
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from sqlalchemy import CTE, Text, case, cast, func, literal
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from ebbtide_store.db.values import (
    EARLIEST_NUMBER,
    EPOCH_SECONDS,
    GO_SUFFIX,
    LOCAL_TIME,
    NUMBER,
    OFFSET,
    UNREADABLE,
    Expr,
    JsonShape,
    Values,
    as_text,
    is_number,
    is_text,
    possible_zones,
)
from ebbtide_store.times import EARLIEST, LATEST, UtcDateTime

_BACKSLASH = func.chr(92, type_=Text)

_UUID_TEXT = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


class PostgresValues(Values):
    carried_time = sa.DateTime(timezone=True)

    def time(self, value: Expr, zones: Sequence[str | None] = ("UTC",), *ticks: int) -> Expr:
        if isinstance(value.type, sa.DateTime):
            if value.type.timezone:
                # A time before EARLIEST already counts as unreadable, so only the other end is checked.
                return case((value <= literal(LATEST), value), else_=UNREADABLE)
            instant = _latest_reading(value, zones)
            return case((value.between(literal(EARLIEST), literal(LATEST)), instant), else_=UNREADABLE)
        if ticks and is_number(value.type):
            return _counted_time(value, ticks)
        text = as_text(value)
        without_suffix = func.regexp_replace(text, f"{GO_SUFFIX}$", "")
        return case(
            _python_utc_time(text),
            (text.regexp_match(f"^{LOCAL_TIME}( ?{OFFSET}| UTC)$"), cast(text, UtcDateTime)),
            (text.regexp_match(f"^{LOCAL_TIME}$"), _latest_reading(cast(text, sa.DateTime), zones)),
            (text.regexp_match(f"^{LOCAL_TIME} {OFFSET}{GO_SUFFIX}$"), cast(without_suffix, UtcDateTime)),
            else_=_counted_time(self.number(text), ticks) if ticks else UNREADABLE,
        )

    def own_time(self, column: Expr) -> Expr:
        return column

    def in_byte_range(self, text: Expr, start: Expr, end: Expr) -> Expr:
        # These are the operators that an index with text_pattern_ops serves, such as LangGraph's own.
        return text.bool_op("~>=~")(sa.Grouping(start)) & text.bool_op("~<~")(sa.Grouping(end))

    def epoch(self, text: Expr) -> Expr:
        return func.to_timestamp(cast(func.substring(text, f"^{EPOCH_SECONDS}$"), sa.Double))

    def newest(self, *times: Expr) -> Expr:
        return self.greatest(times)

    def oldest(self, *times: Expr) -> Expr:
        return self.least(times)

    def earlier(self, time: Expr, by: timedelta) -> Expr:
        interval: Expr = sa.literal_column(f"interval '1 second' * {ceil(by.total_seconds()):d}")
        return time.op("-", return_type=UtcDateTime)(sa.Grouping(interval))

    def number(self, text: Expr) -> Expr:
        return cast(func.substring(text, f"^{NUMBER}$"), sa.Numeric)

    def json_text(self, document: Expr, *path: str | int) -> Expr:
        readable = document if isinstance(document.type, JSONB) else _without_unicode_escapes(document)
        return _follow(readable, path)

    def json_value(self, document: Expr, *path: str) -> Expr:
        readable = document if isinstance(document.type, JSONB) else _without_bad_escapes(document)
        return _follow(readable, path)

    def json_is_opaque(self, document: Expr) -> Expr:
        shape = (
            func.jsonb_typeof(document) if isinstance(document.type, JSONB) else func.json_typeof(document)
        )
        return shape.not_in(["object", "null"])

    def mentions(self, document: Expr, word: str) -> Expr:
        is_bytes = isinstance(document.type, sa.LargeBinary)
        text = func.encode(document, "escape") if is_bytes else as_text(document)
        return self.position(text, literal(word, Text)) > 0

    def json_is_junk(self, document: Expr) -> Expr:
        return self.has_escaped_nul(document, _BACKSLASH)

    def json_size(self, document: Expr, shape: JsonShape) -> Expr:
        value = cast(document, sa.JSON)
        names = func.json_object_keys(_without_unicode_escapes(document)).table_valued("name")
        keys = sa.select(func.count()).select_from(names).scalar_subquery()
        size = func.json_array_length(value) if shape == "array" else keys
        return case((func.json_typeof(value) == shape, size), else_=0)

    def position(self, text: Expr, part: Expr) -> Expr:
        return func.strpos(text, part, type_=sa.Integer)

    def segment(self, text: Expr, separator: str, number: int) -> Expr:
        constants: list[Expr] = [sa.literal_column(f"'{separator}'"), sa.literal_column(f"{number:d}")]
        return func.split_part(text, *constants, type_=Text)

    def exact(self, text: Expr) -> Expr:
        return text.collate("default")

    def join_distinct(self, texts: Expr, delimiter: str) -> Expr:
        return func.string_agg(texts.distinct(), "", type_=Text)

    def greatest(self, values: Sequence[Expr]) -> Expr:
        return values[0] if len(values) == 1 else func.greatest(*values, type_=values[0].type)

    def least(self, values: Sequence[Expr]) -> Expr:
        return values[0] if len(values) == 1 else func.least(*values, type_=values[0].type)

    def key_out(self, column: Expr) -> Expr:
        return as_text(column)

    def key_in(self, value: Expr, column: Expr) -> Expr:
        return value if is_text(column) else cast(value, column.type)

    def _rows(self, keys: Sequence[Sequence[Any]], names: Sequence[str]) -> sa.FromClause:
        # An array for each column. Writing a parameter for each value took longer than the query.
        arrays = (literal(list(values), ARRAY(Text)) for values in zip(*keys, strict=True))
        return func.unnest(*arrays).table_valued(*names).render_derived()

    def is_spelt(self, column: Expr, texts: Collection[str]) -> Expr:
        if isinstance(column.type, sa.Uuid):
            return column.in_([UUID(text) for text in texts if re.fullmatch(_UUID_TEXT, text)])
        if isinstance(column.type, sa.Integer):
            numbers = [int(text) for text in texts if re.fullmatch("-?[0-9]{1,19}", text)]
            return column.in_(
                [sa.literal(each, sa.BigInteger) for each in numbers if -(2**63) <= each < 2**63]
            )
        is_string = isinstance(column.type, sa.String) and not isinstance(column.type, sa.Enum)
        return (column if is_string else as_text(column)).in_(texts)

    def is_among(self, column: Expr, query: sa.Select[Any]) -> Expr:
        return column == sa.any_(func.array(query.scalar_subquery()))

    def is_one_of(self, column: Expr, texts: Collection[str]) -> Expr:
        # The list is one parameter, because compiling one for each of 10,000 tenants is slow.
        return column == sa.any_(literal(list(texts), ARRAY(Text)))

    def cutoffs(self, by_tenant: Mapping[str, datetime]) -> CTE:
        tenants = literal(list(by_tenant), ARRAY(Text))
        times = literal(list(by_tenant.values()), ARRAY(sa.DateTime(timezone=True)))
        rows = func.unnest(tenants, times).table_valued("tenant", "cutoff").render_derived()
        return sa.select(rows.c.tenant, rows.c.cutoff).cte("ebbtide_cutoffs")


def _python_utc_time(text: Expr) -> tuple[Expr, Expr]:
    """A test for the form that Python's `isoformat` writes in UTC, and a reading of that form.

    LangGraph dates every checkpoint so, and this costs a third of what the general pattern does.
    """
    # The template below would take a month or day of "00" or " 0" for the first.
    nonzero_digits = func.translate(func.substr(text, 6, 5), "23456789", "11111111").in_(
        [f"{month}-{day}" for month in ("01", "10", "11") for day in ("01", "10", "11")]
    )
    # Quoted with $$, so that its backslashes mean the same under every server setting.
    template: Expr = sa.literal_column(r"""$$$.datetime("YYYY-MM-DD\"T\"HH24:MI:SS.USTZH:TZM")$$""")
    empty: Expr = sa.literal_column("'{}'")
    silent = sa.true()
    found = func.jsonb_path_query_first(func.to_jsonb(cast(text, Text)), template, empty, silent)
    instant = cast(found.op("#>>")(empty), UtcDateTime)
    return text.like("20__-__-__T__:__:__.______+00:00") & nonzero_digits, func.coalesce(instant, UNREADABLE)


def _without_unicode_escapes(document: Expr) -> Expr:
    """A document that is safe to read. An escaped NUL or lone surrogate in `json` fails every key."""
    return cast(func.replace(cast(document, Text), _BACKSLASH + "u", _BACKSLASH + "n"), sa.JSON)


def _without_bad_escapes(document: Expr) -> Expr:
    """As `_without_unicode_escapes`, but it changes only the escapes that PostgreSQL cannot read."""
    # Each escape is matched whole, from the left. A sound one is put back, and a bad one leaves nothing.
    # "~" stands for a backslash, whose spelling in a literal depends on a server setting.
    pattern = func.replace("(~[^u]|~ud[89ab]..~ud[c-f]..)|~u0000|~ud[89a-f]..", "~", _BACKSLASH + _BACKSLASH)
    text = cast(document, Text)
    sound = func.regexp_replace(text, pattern, _BACKSLASH + "1", "gi")
    return cast(case((func.strpos(text, _BACKSLASH + "u") > 0, sound), else_=text), sa.JSON)


def _follow(document: Expr, path: Sequence[str | int]) -> Expr:
    *way, last = (literal(step, Text if isinstance(step, str) else sa.Integer) for step in path)
    for step in way:
        document = document.op("->", return_type=sa.JSON)(step)
    return document.op("->>", return_type=Text)(last)


def _counted_time(number: Expr, ticks: Sequence[int]) -> Expr:
    def reading(per_second: int) -> tuple[Expr, Expr]:
        low, high = (literal(int(t.timestamp()) * per_second, sa.Numeric) for t in (EARLIEST_NUMBER, LATEST))
        return number.between(low, high), func.to_timestamp(cast(number, sa.Double) / per_second)

    return case(*map(reading, ticks), else_=UNREADABLE)


def _latest_reading(local: Expr, zones: Sequence[str | None]) -> Expr:
    readings = [func.timezone(zone, local) for zone in possible_zones(zones)]
    return func.greatest(*readings) if len(readings) > 1 else readings[0]
