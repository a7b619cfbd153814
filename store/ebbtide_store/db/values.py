"""SQL expressions that read times and JSON out of an application's columns. None can fail on a junk value."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy import CTE, ColumnElement, Text, case, cast, func, literal
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import TypeEngine

from ebbtide_store.times import EARLIEST, LATEST, UtcDateTime

Expr = ColumnElement[Any]
JsonShape = Literal["array", "object"]


class _Instant(FunctionElement[datetime]):
    """A constant time that keeps its type when written out. PostgreSQL would take a bare one for text."""

    type = UtcDateTime()
    inherit_cache = True


@compiles(_Instant)
def _write_instant(instant: _Instant, compiler: SQLCompiler, **options: Any) -> str:
    return compiler.process(instant.clauses, **options)


@compiles(_Instant, "postgresql")
def _write_typed_instant(instant: _Instant, compiler: SQLCompiler, **options: Any) -> str:
    return f"CAST({compiler.process(instant.clauses, **options)} AS timestamptz)"


# Stands for a time that cannot be read. It is before every cutoff, so the context is judged and reported.
UNREADABLE: Expr = _Instant(literal(EARLIEST - timedelta(days=1), UtcDateTime))
# The time of a row in a table that has no time column. Such rows are counted, so that a new one is noticed.
UNTIMED: Expr = _Instant(literal(EARLIEST, UtcDateTime))
# The time of a row that is not dated yet. It is after every cutoff.
NOT_YET: Expr = _Instant(literal(LATEST, UtcDateTime))

# These match exactly the ISO 8601 times that exist, because one failed cast would fail the whole query.
_DAY = "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_LEAP_YEAR = "2000|19([79][26]|8[048])|2[0-9](0[48]|[2468][048]|[13579][26])"
_CLOCK = "[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)?"
LOCAL_TIME = f"((197[1-9]|19[89][0-9]|2[0-9][0-9][0-9])-({_DAY})|({_LEAP_YEAR})-02-29){_CLOCK}"
OFFSET = "(Z|[+-](0[0-9]|1[0-4])(:?[0-5][0-9])?)"
# Go follows the offset with the zone's name, and may add a reading of its monotonic clock.
GO_SUFFIX = " [A-Za-z+-][A-Za-z0-9]{1,5}( m=[+-][0-9.]+)?"
NUMBER = "-?[0-9]{1,30}(?:[.][0-9]{1,30})?"
# Seconds since 1970, from the year 2001 to 2286.
# A bound on the decimals would make PostgreSQL take twice as long over each.
EPOCH_SECONDS = "[1-9][0-9]{9}(?:[.][0-9]+)?"
# The zone in which a clock's reading is the latest instant. Its sign is POSIX's.
WESTMOST = "Etc/GMT+12"
# A number read in too small a unit lands in 1970, and would make everything look ancient.
EARLIEST_NUMBER = datetime(2000, 1, 1, tzinfo=UTC)


class Values(ABC):
    """Builds the expressions that each database spells in its own way."""

    # The type in which a time is carried from one statement of a transaction to the next.
    carried_time: TypeEngine[Any]

    @abstractmethod
    def time(self, value: Expr, zones: Sequence[str | None] = ("UTC",), *ticks: int) -> Expr:
        """`value` as an instant, or `UNREADABLE`.

        A time with no offset is read in whichever of `zones` makes it latest. None is a zone that is not
        known, and so may be any. A number counts since 1970, in whichever of `ticks` per second fits it.
        """

    @abstractmethod
    def own_time(self, column: Expr) -> Expr:
        """A time column of ebbtide's own as an instant. Another program may have written to it too."""

    @abstractmethod
    def in_byte_range(self, text: Expr, start: Expr, end: Expr) -> Expr:
        """Whether `start <= text < end`, compared by bytes and not by the rules of a language."""

    @abstractmethod
    def epoch(self, text: Expr) -> Expr:
        """Text that spells seconds since 1970 as an instant, or NULL."""

    @abstractmethod
    def newest(self, *times: Expr) -> Expr:
        """The latest of these times of one row. None of them may be NULL."""

    @abstractmethod
    def oldest(self, *times: Expr) -> Expr:
        """The earliest of these times of one row. None of them may be NULL."""

    @abstractmethod
    def earlier(self, time: Expr, by: timedelta) -> Expr:
        """The instant that long before `time`. A fraction of a second counts as a whole one."""

    @abstractmethod
    def number(self, text: Expr) -> Expr:
        """Text as the number that it spells, or NULL."""

    @abstractmethod
    def json_text(self, document: Expr, *path: str | int) -> Expr:
        """The value under these keys and array positions as text, or NULL. It is exact only for ASCII."""

    @abstractmethod
    def json_value(self, document: Expr, *path: str) -> Expr:
        """As `json_text`, but exact for any text that can be stored, which costs more."""

    @abstractmethod
    def json_is_opaque(self, document: Expr) -> Expr:
        """Whether a document is there, and yet is not an object whose keys can be read."""

    @abstractmethod
    def mentions(self, document: Expr, word: str) -> Expr:
        """Whether this ASCII text occurs anywhere in a column of text, JSON or bytes."""

    @abstractmethod
    def json_is_junk(self, document: Expr) -> Expr:
        """Whether a document holds a NUL character, or is no JSON object at all."""

    @abstractmethod
    def json_size(self, document: Expr, shape: JsonShape) -> Expr:
        """The number of elements of an array, or keys of an object; 0 for anything else."""

    @abstractmethod
    def position(self, text: Expr, part: Expr) -> Expr:
        """Where `part` first starts in `text`, counted from 1; 0 if it is not there."""

    @abstractmethod
    def segment(self, text: Expr, separator: str, number: int) -> Expr:
        """The part of `text` between separators, counted from 1, or "". The separator is a constant."""

    @abstractmethod
    def exact(self, text: Expr) -> Expr:
        """Text that equals only the very same text, even if its column ignores letter case."""

    @abstractmethod
    def join_distinct(self, texts: Expr, delimiter: str) -> Expr:
        """An aggregate that joins the distinct texts, each of which starts and ends with the delimiter."""

    @abstractmethod
    def greatest(self, values: Sequence[Expr]) -> Expr:
        """The greatest of the values that are not NULL."""

    @abstractmethod
    def least(self, values: Sequence[Expr]) -> Expr:
        """The least of the values that are not NULL."""

    @abstractmethod
    def key_out(self, column: Expr) -> Expr:
        """A key column as a value that JSON can carry."""

    @abstractmethod
    def key_in(self, value: Expr, column: Expr) -> Expr:
        """The reverse of `key_out`, so that a comparison with the column can use its index."""

    def key_table(self, keys: Sequence[Sequence[Any]], columns: Sequence[Expr]) -> CTE:
        """A table of these keys, which can be compared with these columns."""
        given = self._rows(keys, [f"k{n}" for n in range(len(columns))])
        return sa.select(*map(self.key_in, given.c, columns)).cte("ebbtide_keys")

    def _rows(self, keys: Sequence[Sequence[Any]], names: Sequence[str]) -> sa.FromClause:
        return sa.values(*map(sa.column, names), name="ebbtide_given").data([*map(tuple, keys)]).cte()

    @abstractmethod
    def is_among(self, column: Expr, query: sa.Select[Any]) -> Expr:
        """`column IN (query)`, in a form that can use the column's index even under an OR."""

    @abstractmethod
    def cutoffs(self, by_tenant: Mapping[str, datetime]) -> CTE:
        """A table of `tenant` and `cutoff`, however many, in a fixed number of parameters."""

    def is_one_of(self, column: Expr, texts: Collection[str]) -> Expr:
        """`column IN texts`, for as many as `chunks` gives."""
        return column.in_(texts)

    @abstractmethod
    def is_spelt(self, column: Expr, texts: Collection[str]) -> Expr:
        """`as_text(column) IN texts`, in a form that can use the column's index whatever its type."""

    def prefix(self, text: Expr, separator: str) -> Expr:
        """What precedes the first `separator`, or NULL where there is none."""
        position = self.position(text, literal(separator, Text))
        return case((position > 0, func.substr(text, 1, position - 1, type_=Text)))

    def has_escaped_nul(self, document: Expr, backslash: Expr) -> Expr:
        """Whether the text of a JSON document spells a NUL character."""
        escapes_only = func.replace(cast(document, Text), backslash + backslash, "")
        return self.position(escapes_only, backslash + "u0000") > 0


def possible_zones(zones: Sequence[str | None]) -> list[str]:
    """The zones to try. An unknown one depends on no setting, so no change of one can age a row."""
    return [WESTMOST] if None in zones else sorted(set(map(str, zones)))


def as_text(value: Expr) -> Expr:
    return value if is_text(value) else cast(value, Text)


def is_text(value: Expr) -> bool:
    return type(value.type) in (Text, sa.TEXT, sa.String, sa.VARCHAR)


def is_number(kind: TypeEngine[Any]) -> bool:
    return isinstance(kind, sa.Integer | sa.Float | sa.Numeric)
