"""What a `[layouts.NAME]` section can say, for every kind of layout."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Annotated, Any, ClassVar, Literal, Self
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    StringConstraints,
    field_validator,
    model_validator,
)

from ebbtide_store.schema import lookups, tenant_columns
from ebbtide_store.schema.catalog import Catalog, Shape
from ebbtide_store.sweep.model import Unit

Name = Annotated[str, StringConstraints(min_length=1, max_length=255, pattern=r"^[^\x00]*$")]

# Each is "table" or "schema.table". It need not exist.
TableNames = Annotated[tuple[Name, ...], Field(max_length=5000)]


def nearest(word: str, choices: Any) -> str:
    """A clause for an error message: the likely spelling, or else all of them."""
    close = get_close_matches(word.lower(), list(choices), n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices) or 'nothing'}"


@cache
def _zones() -> dict[str, str]:
    # PostgreSQL reads a bare "CET" as a fixed offset and Python does not, so only full names will do.
    return {name.lower(): name for name in available_timezones() if "/" in name or name == "UTC"}


@lru_cache
def _nearest_zone(spelt: str) -> str:
    cities = {key.rpartition("/")[2]: zone for key, zone in _zones().items()}
    close = get_close_matches(spelt.rpartition("/")[2], cities, n=1, cutoff=0.75)
    return cities[close[0]] if close else "Europe/Oslo"


def _zone(name: str) -> str:
    spelt = name.strip().replace(" ", "_").lower()
    if spelt in _zones():
        return _zones()[spelt]
    example = _nearest_zone(spelt)
    raise ValueError(f'{name!r} is not a time zone: write "UTC" or a full name, such as "{example}"')


Zone = Annotated[str, AfterValidator(_zone)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


def unless_set(default: Any) -> Any:
    """A field that a dump leaves out until it is set.

    The brake compares each section with a stored dump, which may be from before this key existed. A key that
    nobody has set must not look like a change.
    """
    return Field(default=default, exclude_if=lambda value: not value)


class Lookup(Section):
    """A table of the application's that says whose a context is."""

    # What `key` holds: "context", "owner", or the value of a column of the layout's root table.
    by: Name = "context"
    table: Name
    schema_name: Name | None = Field(default=None, alias="schema")
    key: Name
    tenant: Name | None = None
    owner: Name | None = None

    @model_validator(mode="after")
    def _gives_something(self) -> Self:
        if not self.columns:
            raise ValueError("name the column that holds the `tenant`, the `owner`, or each")
        return self

    @property
    def columns(self) -> dict[str, str]:
        """The roles that it gives, each with its column."""
        return {role: column for role in ("tenant", "owner") if (column := getattr(self, role))}


class PartOf(Section):
    """The layout whose conversations these contexts are part of."""

    layout: Name
    # The column of that layout's table that holds this layout's id. Unset, the two have the same id.
    column: Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, given: Any) -> Any:
        return {"layout": given} if isinstance(given, str) else given

    @property
    def as_written(self) -> str | dict[str, str]:
        return {"layout": self.layout, "column": self.column} if self.column else self.layout


def _read_part_of(given: Any) -> Any:
    if given is None or given is False or isinstance(given, PartOf):
        return given
    if not isinstance(given, str | dict):
        raise ValueError('write a layout\'s name, false, or { layout = "NAME", column = "COLUMN" }')
    return PartOf.model_validate(given)


# False says that no other layout holds the same conversations. None leaves that open.
PartOfSetting = Annotated[
    PartOf | Literal[False] | None,
    PlainValidator(_read_part_of),
    PlainSerializer(lambda part_of: part_of and part_of.as_written),
]


class LayoutOptions(Section):
    # The framework's tables, by their usual names.
    shapes: ClassVar[Mapping[str, Shape]] = {}
    # The tables that the framework lets an application rename.
    renamable: ClassVar[tuple[str, ...]] = ()
    tenant_sources: ClassVar[tuple[str, ...]] = ()
    # Whether what it calls the tenant is a program's name, which need not be the tenant of a `part_of` chat.
    tenant_is_a_program: ClassVar[bool] = False

    kind: str
    schema_name: Name | None = Field(default=None, alias="schema")
    tables: dict[str, Name] = {}
    tenant_from: Name | None = None
    table_lock: bool = False
    # Whether rows whose conversation is gone expire too.
    sweep_orphans: bool = unless_set(False)
    lookup: Lookup | None = None
    part_of: PartOfSetting = None
    # Tables that a trigger or a foreign key may change when a conversation is deleted or restored.
    may_change: TableNames = unless_set(())
    # Tables that name a person or a conversation, and that ebbtide leaves alone.
    leave: TableNames = unless_set(())

    def units(self, catalog: Catalog) -> list[Unit]:
        """What is deleted, as the layout's own tables have it."""
        raise NotImplementedError

    def bound_units(self, catalog: Catalog) -> list[Unit]:
        """`units`, with the tenant and owner that `lookup` gives them."""
        units = self.units(catalog)
        units = lookups.apply(catalog, self.lookup, units) if self.lookup else units
        return [tenant_columns.read_exactly(catalog, unit) for unit in units]

    def why_left(self, table: str) -> str | None:
        """The reason that a preset gives for an entry of `leave`."""
        return None

    @property
    def looks_up_tenant(self) -> bool:
        return bool(self.lookup and (self.lookup.tenant or self.tenant_from == "owner"))

    @property
    def as_written(self) -> dict[str, Any]:
        """The keys that a policy needs in order to say this."""
        return {"kind": self.kind} | self.model_dump(by_alias=True, exclude_defaults=True)

    @property
    def outside(self) -> str | None:
        """What the store is known to keep beside its tables, which no deletion here reaches."""
        return None

    @property
    def context_left_open(self) -> str | None:
        """Why a context cannot be named by its id here, and the cure. None if it can."""
        return None

    @property
    def table_names(self) -> set[str]:
        return {self.tables.get(role, role) for role in self.shapes}

    @property
    def hides_user_state(self) -> bool:
        """Whether the tables hold user state that these options put out of ebbtide's reach."""
        return False

    @property
    def tenancy(self) -> dict[str, Any]:
        """`tenant_from`, as arguments for a `Unit`."""
        source, _, separator = (self.tenant_from or "").partition(":")
        if source == "prefix":
            return {"tenant_role": "context", "tenant_separator": separator}
        return {"tenant_role": "owner"} if source == "owner" else {}

    @model_validator(mode="after")
    def _one_source_of_tenants(self) -> Self:
        if self.tenant_from and self.lookup and self.lookup.tenant:
            raise ValueError("give `tenant_from`, or a `tenant` in `lookup`, not both")
        return self

    @field_validator("may_change", "leave", mode="before")
    @classmethod
    def _list_of_tables(cls, tables: Any) -> Any:
        if not isinstance(tables, list | tuple):
            raise ValueError('write a list of tables, such as ["invoices", "billing.totals"]')
        return tables

    @field_validator("tables")
    @classmethod
    def _known_tables(cls, tables: dict[str, str]) -> dict[str, str]:
        for role in tables:
            if role not in cls.renamable:
                raise ValueError(
                    f"this layout has no table {role!r} to rename: {nearest(role, cls.renamable)}"
                )
        return tables

    @field_validator("tenant_from")
    @classmethod
    def _known_source(cls, source: str | None) -> str | None:
        if source is None:
            return None
        if not cls.tenant_sources:
            raise ValueError("these tables record their own tenant: remove tenant_from")
        if not any(re.fullmatch(re.sub(":.*", ":.+", form), source) for form in cls.tenant_sources):
            raise ValueError(f"write one of {', '.join(map(repr, cls.tenant_sources))}, not {source!r}")
        return source
