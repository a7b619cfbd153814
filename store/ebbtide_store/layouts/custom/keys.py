"""The parts of a `custom` section: times, keep rules, children and user state."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    StrictBool,
    StringConstraints,
    TypeAdapter,
    model_validator,
)

from ebbtide_store.durations import parse_duration
from ebbtide_store.files.locations import parse_location
from ebbtide_store.layouts.options import Name, Section, Zone, unless_set
from ebbtide_store.times import format_duration

Value = bool | int | str
TimeUnit = Literal["s", "ms", "us", "ns", "any"]
Counted = Literal["messages", "tasks", "digests", "state_keys", "nothing"]

# The value of a child's `redact` which means that redaction deletes its rows.
ROWS = "rows"

_MOST_TIMES = 8
_MOST_VALUES = 100
_LONGEST_VALUE = 1000


def _listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


def _values(given: Any) -> tuple[Value, ...]:
    values = tuple(_listed(given))
    if not 1 <= len(values) <= _MOST_VALUES:
        raise ValueError(f"list from 1 to {_MOST_VALUES} values")
    for value in values:
        if not isinstance(value, bool | int | str) or type(value) is not type(values[0]):
            raise ValueError("write text in quotes, a whole number, true or false, or a list of one of those")
        if isinstance(value, int) and abs(value) >= 2**63:
            raise ValueError("a number must fit in 64 bits")
        if isinstance(value, str) and (len(value) > _LONGEST_VALUE or "\0" in value):
            raise ValueError(f"text may have up to {_LONGEST_VALUE:,} characters, and no NUL")
    return values


Prefix = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.:/-]{1,100}$")]
Columns = Annotated[tuple[Name, ...], BeforeValidator(_listed), Field(min_length=1, max_length=8)]
Values = Annotated[tuple[Value, ...], PlainValidator(_values), PlainSerializer(list)]
Where = Annotated[dict[Name, Values], Field(max_length=8)]
Location = Annotated[str, AfterValidator(lambda url: parse_location(url).url)]
Duration = Annotated[
    timedelta, PlainValidator(lambda given: parse_duration(given)), PlainSerializer(format_duration)
]


class Time(Section):
    column: Name
    # These two override the section's `time_unit` and `timezone`.
    unit: TimeUnit | None = None
    timezone: Zone | None = None
    # For text that is in local time, and yet ends in Z.
    ignore_z: StrictBool = False
    optional: StrictBool = False


def _read_times(given: Any) -> Any:
    if not 1 <= len(_listed(given)) <= _MOST_TIMES:
        raise ValueError(f"list from 1 to {_MOST_TIMES} columns")
    return [{"column": each} if isinstance(each, str) else each for each in _listed(given)]


def _write_times(times: tuple[Time, ...]) -> Any:
    """Serializes the times in their shortest form, in which a single plain column is its name."""
    full = [each.model_dump(exclude_defaults=True) for each in times]
    brief = [each if len(each) > 1 else each["column"] for each in full]
    return brief[0] if len(brief) == 1 and isinstance(brief[0], str) else brief


Times = Annotated[
    tuple[Time, ...],
    BeforeValidator(_read_times),
    PlainSerializer(_write_times),
]


class Keep(Section):
    """A context with a row that matches is not swept."""

    name: Name | None = None
    # A child's table. Unset, it is the root.
    table: Name | None = None
    # Unset, any row of the child matches.
    column: Name | None = None
    path: Columns | None = None
    is_: Values | None = Field(default=None, alias="is")
    is_not: Values | None = None
    is_set: StrictBool | None = None
    contains: Values | None = None
    # The value is the id of another context that still exists.
    is_context: Literal[True] | None = None
    # The rule stops applying this long after the context's last write.
    at_most: Duration | None = None
    optional: StrictBool = unless_set(False)

    @model_validator(mode="after")
    def _one_test(self) -> Self:
        tests = [self.is_, self.is_not, self.is_set, self.contains, self.is_context]
        given = sum(test is not None for test in tests)
        if self.column and given != 1:
            raise ValueError("give exactly one of `is`, `is_not`, `is_set`, `contains` and `is_context`")
        if not self.column and (given or self.path or not self.table):
            raise ValueError("name a `column`, or give only a child's `table` to keep for any row there")
        if not all(isinstance(text, str) and text for text in self.contains or ()):
            raise ValueError("`contains` takes text that is not empty")
        return self

    @property
    def label(self) -> str:
        """What `plan` and `explain` call it."""
        return self.name or ".".join(filter(None, [self.table, self.column, *(self.path or ())]))


class Files(Section):
    """A column that holds the path of a file, which is deleted once its row has gone for good."""

    column: Name
    # Unset, it is the section's `files_at`. With neither, the files are left.
    at: Location | None = None
    # How the application spells that location at the start of a path, if it sees it under another name.
    prefix: Name | None = None


class UsedBy(Section):
    """A column that refers to another table's rows, and has no foreign key to say so."""

    table: Name
    column: Name
    # The id is somewhere in the column's text, as in a JSON list. No index can serve this.
    contains: StrictBool = False
    optional: StrictBool = False


class Redacted(Section):
    """A column that redaction empties."""

    column: Name
    # What the program expects to find there, as text that the column's type can read: '{"parts": []}' for
    # JSON. Unset, it is NULL, or the empty value of the type where NULL is not allowed.
    to: Annotated[str, StringConstraints(max_length=_LONGEST_VALUE, pattern=r"^[^\x00]*$")] | None = None
    optional: StrictBool = False


def _read_redacted(given: Any) -> Any:
    if given == ROWS:
        raise ValueError('only a child can have redact = "rows": list the columns to empty, as in ["title"]')
    if not isinstance(given, list | tuple) or len(given) > _MOST_VALUES:
        raise ValueError(f'list up to {_MOST_VALUES} columns, as in ["body"], or write "rows" for a child')
    return [{"column": each} if isinstance(each, str) else each for each in given]


def _write_redacted(redacted: tuple[Redacted, ...] | str) -> Any:
    if isinstance(redacted, str):
        return redacted
    full = [each.model_dump(exclude_defaults=True) for each in redacted]
    return [each if len(each) > 1 else each["column"] for each in full]


RedactedColumns = Annotated[
    tuple[Redacted, ...], BeforeValidator(_read_redacted), PlainSerializer(_write_redacted)
]
_REDACTED_COLUMNS = TypeAdapter[tuple[Redacted, ...]](RedactedColumns)
RedactedColumnsOrRows = Annotated[
    tuple[Redacted, ...] | Literal["rows"],
    PlainValidator(lambda given: ROWS if given == ROWS else _REDACTED_COLUMNS.validate_python(given)),
    PlainSerializer(_write_redacted),
]


class AuthorColumn(Section):
    # None says that the table records no author.
    column: Name | None
    # Values that are not people, such as "assistant". Their rows belong to the conversation.
    except_: Annotated[tuple[Name, ...], Field(max_length=100)] = Field(default=(), alias="except")
    # The conversation has another copy of what they wrote, so erasing only their rows would not erase it.
    inseparable: bool = False


def _read_author(given: Any) -> Any:
    if given is False or isinstance(given, str):
        return {"column": None if given is False else given}
    if not isinstance(given, dict | AuthorColumn):
        raise ValueError('write a column\'s name, false, or { column = "user_id", except = ["assistant"] }')
    if isinstance(given, dict) and "except" in given:
        listed = given["except"] if isinstance(given["except"], list | tuple) else [given["except"]]
        return given | {"except": [str(each) if type(each) is int else each for each in listed]}
    return given


def _write_author(author: AuthorColumn) -> Any:
    more = {"except": list(author.except_), "inseparable": author.inseparable}
    said = {key: value for key, value in more.items() if value}
    return {"column": author.column, **said} if said else author.column or False


AuthorKey = Annotated[AuthorColumn, BeforeValidator(_read_author), PlainSerializer(_write_author)]


class Child(Section):
    table: Name
    # The columns that hold the root's key or, with `parent`, that table's primary key.
    # With `via`, it is the column that `via` refers to, and is this table's primary key unless it is given.
    key: Columns = unless_set(())
    parent: Name | None = None
    # The column of the parent's primary key that `key` holds, where it does not hold the whole key.
    refers_to: Name | None = None
    # The text that comes before the parent's id in `key`, as in "file-12".
    prefix: Prefix | None = None
    # The column of the parent that refers to this table. A row goes with the last conversation that does.
    via: Name | None = None
    used_by: Annotated[tuple[UsedBy, ...], Field(max_length=20)] = unless_set(())
    files: Files | None = None
    time: Times | None = None
    counts: Counted = "messages"
    # Who wrote the row. Unset, it is the column with the name, or the foreign key, of the root's `owner`.
    author: AuthorKey | None = None
    # `key` is a JSON column, and this key of it holds the id.
    path: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,100}$")] | None = None
    # For a table that also holds rows about other things.
    where: Where = unless_set({})
    optional: StrictBool = unless_set(False)
    # Also each table whose name is this one's, an underscore and more.
    every_suffix: StrictBool = unless_set(False)
    announce: Columns | None = None
    shared_by: Name | None = None
    # The columns that `redact_after` empties, or "rows" to have it delete these rows.
    redact: RedactedColumnsOrRows = unless_set(())

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        if not (self.key or self.via):
            raise ValueError(
                "give `key`, the column that refers to the parent, or `via`, the parent's column"
            )
        if self.via and (len(self.key) > 1 or self.path or self.every_suffix):
            raise ValueError("with `via`, `key` is one column, and there is no `path` or `every_suffix`")
        if (self.refers_to or self.prefix) and (len(self.key) != 1 or self.via or self.path):
            raise ValueError("with `refers_to` or `prefix`, `key` is one column, with no `via` or `path`")
        if self.used_by and not self.via:
            raise ValueError("`used_by` needs `via`")
        if self.path and len(self.key) > 1:
            raise ValueError("with `path`, `key` is the one JSON column")
        if self.shared_by and not self.announce:
            raise ValueError("`shared_by` needs `announce`")
        return self


class Copies(Section):
    """Rows of the root table that are copies of a conversation: `column` is `prefix` and then its id."""

    column: Name
    prefix: Name
    # A table that takes their place in later releases.
    until_there_is: Name | None = None


class TenantLookup(Section):
    """For a table that names no tenant: the `column` that does, in another table such as the accounts."""

    table: Name
    key: Name
    column: Name
    # This table's column whose value is in `key`. Unset, it is the owner.
    by: Name | None = None


class UserState(Section):
    """A table of what is remembered about a person, across conversations."""

    table: Name
    owner: Name | None = None
    # An earlier table of `user_state` that these rows go with. They have their own `owner`, or else a `key`
    # that holds the parent's primary key.
    parent: Name | None = None
    key: Columns = unless_set(())
    # The text that comes before the id in `owner` or `key`.
    prefix: Prefix | None = None
    # A row stays while one of these refers to it, unless that row is the same owner's and is erased too.
    used_by: Annotated[tuple[UsedBy, ...], Field(max_length=20)] = unless_set(())
    # With no time, no sweep takes these rows. They are only erased, exported and held.
    time: Times | None = None
    tenant: Name | TenantLookup | None = None
    files: Files | None = None
    where: Where = unless_set({})
    optional: StrictBool = unless_set(False)

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        if bool(self.owner) == bool(self.key) or (self.key and not self.parent):
            raise ValueError("give `owner`, the column that names the person, or else `parent` and `key`")
        if self.parent and (self.time or self.used_by or (self.key and self.tenant)):
            raise ValueError("these rows go with their `parent`: remove `time`, `used_by` and `tenant`")
        if self.prefix and len(self.key) > 1:
            raise ValueError("with `prefix`, `key` is one column")
        return self
