"""What a policy says."""

import hashlib
import re
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    PrivateAttr,
    StrictBool,
    model_validator,
)

from ebbtide_store.durations import parse_duration, parse_unit, parse_window
from ebbtide_store.layouts.kinds import KINDS
from ebbtide_store.layouts.options import LayoutOptions, Name, Section, Zone, nearest
from ebbtide_store.sweep.model import DEFAULT_TENANT, GOVERNS, OPTIONAL_WINDOWS, WINDOWS_OF
from ebbtide_store.times import format_duration

from .cadence import Cadence, Cron, cadence

Windows = dict[str, timedelta | None]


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
Duration = Annotated[timedelta, PlainValidator(parse_duration)]
Schedule = Annotated[str, Field(max_length=500), AfterValidator(_schedule)]
_Number = BeforeValidator(_not_a_switch)


class TenantPolicy(Section):
    keep_contexts: Window = None
    keep_user_state: Window = None
    keep_finished_tasks: Window = None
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


class Retry(Section):
    attempts: Annotated[int, _Number, Field(ge=1, le=1000)] = 5
    first_delay: Duration = timedelta(seconds=30)
    max_delay: Duration = timedelta(hours=6)


class Brake(Section):
    max_share: Annotated[float, PlainValidator(_share)] = 0.2


class PacingSection(Section):
    contexts_per_second: Annotated[float, _Number, Field(gt=0, allow_inf_nan=False)] | None = None
    max_replica_lag: Duration | None = None
    connections: Annotated[int, _Number, Field(ge=1, le=4)] | None = None


def layout_class(name: str, section: Any) -> type[LayoutOptions]:
    """A section is of the kind that it is named after, unless it says otherwise."""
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
    redact_after: Name | None = None
    # What a bare number counts.
    unit: Annotated[str, AfterValidator(parse_unit)] | None = None
    at_least: Duration | None = None
    at_most: Duration | None = None
    delay: Duration = timedelta(days=3)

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
        """By the name of the window."""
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
    layouts: dict[Name, LayoutOptions] = {"native": KINDS["native"](kind="native")}

    _surprises: tuple[str, ...] = PrivateAttr(())

    @model_validator(mode="wrap")
    @classmethod
    def _note_spellings(cls, document: Any, validate: Callable[[Any], "Policy"]) -> "Policy":
        policy = validate(document)
        if isinstance(document, dict):
            policy._surprises = tuple(_written_in_minutes(document))
        return policy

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

    def of(self, tenant: str) -> TenantPolicy:
        return self._merged.get(tenant, self.defaults)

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

    @property
    def surprises(self) -> tuple[str, ...]:
        """What is valid, and yet may not be what was meant."""
        return self._surprises

    @property
    def uses_trash(self) -> bool:
        return any(section.keep_deleted for section in (self.defaults, *self.tenants.values()))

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
        """The same for two files that differ only in comments, order or spelling."""
        settings = [getattr(self, name) for name in Policy.model_fields if name not in ("tenants", "layouts")]
        return _digest(
            settings, self.windows_digest, sorted(self._merged.items()), sorted(self.layouts.items())
        )

    @cached_property
    def windows_digest(self) -> str:
        """The same for two files that give every tenant the same windows."""
        tenants = sorted(
            (tenant, section.windows, [name for name in GOVERNS if self.leaves_to_table(tenant, name)])
            for tenant, section in self._merged.items()
        )
        return _digest(self.defaults.windows, tenants, self.windows_from, self.claims_unlabelled)


def _written_in_minutes(document: dict[str, Any]) -> Iterator[str]:
    """A warning for each "30m" that may have been meant as months. Finished tasks do go in minutes."""
    keys = {*WINDOWS_OF["sweep"], "keep_deleted"}
    sections = [
        ("the policy", document, {"keep_audit"}),
        ("[defaults]", document.get("defaults"), keys),
        ("[windows_from]", document.get("windows_from"), {"at_least", "at_most", "delay"}),
        *((tenant, section, keys) for tenant, section in document.get("tenants", {}).items()),
    ]
    if document.get("windows_from") and dict(document["windows_from"]).get("unit") == "m":
        yield 'unit of [windows_from] is "m", and m is minutes: for months, give days in a view'
    for name, section, suspect in sections:
        for key, written in section.items() if isinstance(section, dict) else ():
            if key in suspect and re.fullmatch(r"[0-9.]+\s*m", str(written).strip()):
                yield f"{key} of {name} is {written}, and m is minutes: for months, write days"


def _digest(*meaning: object) -> str:
    return hashlib.sha256(repr(meaning).encode()).hexdigest()[:16]
