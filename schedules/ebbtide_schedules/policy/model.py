"""The policy as typed settings: its sections, their keys, and which of them apply to a tenant."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import cached_property, partial
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    StrictBool,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ebbtide_store.durations import longest, parse_duration, parse_unit, parse_window
from ebbtide_store.layouts.kinds import KINDS
from ebbtide_store.layouts.options import LayoutOptions, Name, Section, Zone, nearest
from ebbtide_store.names import fold
from ebbtide_store.people import People
from ebbtide_store.sweep.model import DEFAULT_TENANT, GOVERNS, OPTIONAL_WINDOWS, UNLABELLED, WINDOWS_OF
from ebbtide_store.times import format_duration

from .cadence import Cadence, Cron, cadence
from .typos import NearNames

Windows = dict[str, timedelta | None]

# The windows that are short enough for "5m" to mean minutes. In the others it could mean months.
IN_MINUTES = {"keep_finished_tasks"}
_LONGEST_NAME_SHOWN = 255


def _schedule(text: str) -> str:
    parsed = cadence(text)
    return parsed.line if isinstance(parsed, Cron) else str(parsed)


def _share(value: object) -> float:
    found = re.fullmatch(r"\s*([0-9]{1,3}(?:\.[0-9]+)?)\s*%\s*", str(value))
    if not found or float(found[1]) > 100:
        raise ValueError(f'{value!r} is not a share: write a percentage up to 100, such as "20%"')
    return float(found[1]) / 100


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("write a number, not true or false")
    return value


Window = Annotated[timedelta | None, PlainValidator(parse_window)]
ShortWindow = Annotated[timedelta | None, PlainValidator(partial(parse_window, m_is_minutes=True))]
Duration = Annotated[timedelta, PlainValidator(parse_duration)]
ShortDuration = Annotated[timedelta, PlainValidator(partial(parse_duration, m_is_minutes=True))]
Schedule = Annotated[str, Field(max_length=500), AfterValidator(_schedule)]
_Number = BeforeValidator(_not_a_switch)


class TenantPolicy(Section):
    keep_contexts: Window = None
    keep_user_state: Window = None
    keep_finished_tasks: ShortWindow = None
    keep_history: Window = None
    redact_after: Window = None
    # How long swept data can be restored. None deletes it at once.
    keep_deleted: Duration | None = None
    sweep_schedule: Schedule = "0 3 * * *"
    janitor_schedule: Schedule = "every 5m"
    timezone: Zone = "UTC"

    @property
    def windows(self) -> Windows:
        return {name: getattr(self, name) for name in GOVERNS}

    def cadence(self, operation: str) -> Cadence:
        return cadence(getattr(self, f"{operation}_schedule"), self.timezone)

    def describe(self) -> dict[str, str]:
        schedules = {f"{operation}_schedule": str(self.cadence(operation)) for operation in WINDOWS_OF}
        shown = {name: format_duration(window) for name, window in self.windows.items()}
        optional = {
            **{name: shown.pop(name) for name in OPTIONAL_WINDOWS},
            "keep_deleted": format_duration(self.keep_deleted),
        }
        return shown | {name: value for name, value in optional.items() if getattr(self, name)} | schedules


def keeping_most(sections: Sequence[TenantPolicy]) -> TenantPolicy:
    """The longest of each window, and of the time in the trash. The schedules are the first section's."""
    windows = {name: longest(*(getattr(each, name) for each in sections)) for name in GOVERNS}
    in_trash = max((each.keep_deleted for each in sections if each.keep_deleted), default=None)
    return sections[0].model_copy(update=windows | {"keep_deleted": in_trash})


class Retry(Section):
    attempts: Annotated[int, _Number, Field(ge=1, le=1000)] = 5
    first_delay: ShortDuration = timedelta(seconds=30)
    max_delay: ShortDuration = timedelta(hours=6)


class Brake(Section):
    max_share: Annotated[float, PlainValidator(_share)] = 0.2


class PacingSection(Section):
    contexts_per_second: Annotated[float, _Number, Field(gt=0, allow_inf_nan=False)] | None = None
    max_replica_lag: ShortDuration | None = None
    connections: Annotated[int, _Number, Field(ge=1, le=4)] | None = None


def layout_class(name: str, section: Any) -> type[LayoutOptions]:
    """The class for a layout's section. Its kind is its name, unless it sets `kind`."""
    kind = section.get("kind", name) if isinstance(section, dict) else name
    if not isinstance(kind, str) or kind not in KINDS:
        hint = nearest(str(kind), KINDS)
        raise ValueError(f'{kind!r} is not a kind of layout: {hint} (for your own tables, kind = "custom")')
    return KINDS[kind]


class Webhook(Section):
    url: Annotated[str, Field(max_length=2000, pattern=r"^https?://[^\s/]+(/\S*)?$")]


class WindowsFrom(Section):
    """The application's table in which tenants choose their windows."""

    table: Name
    schema_name: Name | None = Field(default=None, alias="schema")
    # The names of columns.
    tenant: Name
    keep_contexts: Name | None = None
    keep_user_state: Name | None = None
    keep_finished_tasks: Name | None = None
    keep_history: Name | None = None
    redact_after: Name | None = Field(default=None, repr=False)
    # What a bare number counts.
    unit: str | None = None
    at_least: timedelta | None = None
    at_most: timedelta | None = None
    delay: timedelta = timedelta(days=3)

    @field_validator("unit", "at_least", "at_most", "delay", mode="plain")
    @classmethod
    def _length(cls, value: object, info: ValidationInfo) -> str | timedelta:
        m_is_minutes = {name for name in GOVERNS if info.data.get(name)} <= IN_MINUTES
        parse = parse_unit if info.field_name == "unit" else parse_duration
        return parse(str(value), m_is_minutes=m_is_minutes)

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if not self.columns:
            raise ValueError('name the column of a window, such as keep_contexts = "retention_days"')
        if self.tenant in self.columns.values():
            raise ValueError(f"{self.tenant!r} is the column of the tenant, so it cannot hold a window too")
        if self.at_least and self.at_most and self.at_least > self.at_most:
            least, most = format_duration(self.at_least), format_duration(self.at_most)
            raise ValueError(f"at_least ({least}) is over at_most ({most})")
        return self

    @cached_property
    def columns(self) -> dict[str, str]:
        """The column of each window that tenants may choose."""
        return {name: column for name in GOVERNS if (column := getattr(self, name))}


class Policy(Section):
    keep_audit: Window = timedelta(days=90)
    fast_path: StrictBool = True
    defaults: TenantPolicy = TenantPolicy()
    tenants: dict[Name, TenantPolicy] = {}
    retry: Retry = Retry()
    brake: Brake = Brake()
    pacing: PacingSection = PacingSection()
    webhook: Webhook | None = None
    windows_from: WindowsFrom | None = None
    people: People | None = None
    layouts: dict[Name, LayoutOptions] = {"native": KINDS["native"](kind="native")}

    @model_validator(mode="after")
    def _each_store_once(self) -> "Policy":
        seen: dict[str, str] = {}
        for name, options in self.layouts.items():
            # A preset and a custom section can have the same root table.
            which = {"table"} if hasattr(options, "table") else {"kind", "tables"}
            tables = options.model_dump_json(include={"schema_name", *which})
            if seen.setdefault(tables, name) != name:
                raise ValueError(
                    f"[layouts.{seen[tables]}] and [layouts.{name}] name the same tables: keep one"
                )
        return self

    @model_validator(mode="after")
    def _parts_have_a_whole(self) -> "Policy":
        for name, part_of in ((name, each.part_of) for name, each in self.layouts.items() if each.part_of):
            others = [other for other in self.layouts if other != name]
            if part_of.layout not in others:
                hint = nearest(part_of.layout, others)
                raise ValueError(f"`part_of` in [layouts.{name}] must name another layout: {hint}")
            if self.layouts[part_of.layout].part_of:
                raise ValueError(
                    f"[layouts.{name}] is part of [layouts.{part_of.layout}], which is itself part of a "
                    "layout: in both, name the one layout that holds the chats"
                )
        return self

    def of(self, tenant: str) -> TenantPolicy:
        """A tenant's settings. Without a section, it keeps all that its other spellings' sections keep."""
        if tenant in self._merged:
            return self._merged[tenant]
        others = [self._merged[name] for name in self.other_spellings(tenant)]
        return keeping_most([self.defaults, *others]) if others else self.defaults

    def other_spellings(self, tenant: str) -> list[str]:
        """The sections that protect this tenant under another spelling. A section of its own ends that."""
        return [] if self.has_section(tenant) or not self.tenants else self._spellings.get(fold(tenant), [])

    def has_section(self, tenant: str) -> bool:
        """Whether the tenant has a section. Even an empty one sets it apart from similar names."""
        return tenant in self.tenants

    def sets(self, tenant: str, key: str) -> bool:
        """Whether the tenant's own section sets this key."""
        return tenant in self.tenants and key in self.tenants[tenant].model_fields_set

    def leaves_to_table(self, tenant: str, window: str) -> bool:
        """Whether the tenant may choose this window in `[windows_from]`."""
        return bool(self.windows_from and window in self.windows_from.columns) and not self.sets(
            tenant, window
        )

    @property
    def claims_unlabelled(self) -> bool:
        """Whether units whose tenant cannot be read are the default tenant's."""
        return DEFAULT_TENANT in self.tenants

    def longest_keep_deleted(self, tenants: Iterable[str] | None = None) -> timedelta | None:
        """The longest time in the trash of any of these tenants, or of any tenant at all."""
        sections = map(self.of, [UNLABELLED, *self.tenants] if tenants is None else tenants)
        return max((each.keep_deleted for each in sections if each.keep_deleted), default=None)

    @property
    def uses_trash(self) -> bool:
        return self.longest_keep_deleted() is not None

    @staticmethod
    def heading(tenant: str) -> str:
        """The line that starts a tenant's section."""
        return f"[{dotted(['tenants', tenant])}]"

    @cached_property
    def near_names(self) -> NearNames:
        return NearNames(self.tenants)

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        """The names of the tenants' sections, under the folded form that their spellings share."""
        names = defaultdict(list)
        for tenant in self.tenants:
            names[fold(tenant)].append(tenant)
        return dict(names)

    @cached_property
    def _merged(self) -> dict[str, TenantPolicy]:
        return {
            tenant: self.defaults.model_copy(update={key: getattr(own, key) for key in own.model_fields_set})
            for tenant, own in self.tenants.items()
        }

    @cached_property
    def windows_set(self) -> set[str]:
        """The windows that are not forever for at least one tenant, or that tenants may choose."""
        sections = [self.defaults, *self.tenants.values()]
        in_file = {name for section in sections for name, window in section.windows.items() if window}
        return in_file.union(self.windows_from.columns if self.windows_from else ())

    @cached_property
    def digest(self) -> str:
        """A hash of the meaning: equal for two files that differ only in comments, order or spelling."""
        settings = [getattr(self, name) for name in Policy.model_fields if name not in ("tenants", "layouts")]
        return _digest(
            settings, self.windows_digest, sorted(self._merged.items()), sorted(self.layouts.items())
        )

    @cached_property
    def windows_digest(self) -> str:
        """A hash that is equal for two files that give every tenant the same windows.

        Approvals store it, so a window that is added in a later release counts only once it is set.
        """

        def windows(section: TenantPolicy) -> Windows:
            return {name: each for name, each in section.windows.items() if each or name != "redact_after"}

        added = [column] if (column := self.windows_from and self.windows_from.redact_after) else []
        tenants = sorted(
            (tenant, windows(section), [name for name in GOVERNS if self.leaves_to_table(tenant, name)])
            for tenant, section in self._merged.items()
        )
        return _digest(windows(self.defaults), tenants, self.windows_from, self.claims_unlabelled, *added)


def dotted(place: Sequence[str | int]) -> str:
    """A key or a section's name as TOML writes it, with quotes where they are needed."""
    names = (str(step)[:_LONGEST_NAME_SHOWN] for step in place)
    return ".".join(
        name if re.fullmatch("[A-Za-z0-9_-]+", name) else json.dumps(name, ensure_ascii=False)
        for name in names
    )


def _digest(*meaning: object) -> str:
    return hashlib.sha256(repr(meaning).encode()).hexdigest()[:16]
