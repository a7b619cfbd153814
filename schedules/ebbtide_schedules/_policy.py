"""What a policy says."""

import hashlib
import re
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, StrictBool, model_validator

from ebbtide_store.engine import (
    GOVERNS,
    KINDS,
    WINDOWS_OF,
    LayoutOptions,
    Name,
    Section,
    Zone,
    nearest,
    spell,
)

from ._cadence import Cadence, Cron, cadence
from ._durations import parse_duration, parse_window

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
        shown = {name: spell(window) for name, window in self.windows.items()}
        optional = {"keep_history": shown.pop("keep_history"), "keep_deleted": spell(self.keep_deleted)}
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


class Policy(Section):
    keep_audit: Window = timedelta(days=90)
    fast_path: StrictBool = True
    defaults: TenantPolicy = TenantPolicy()
    tenants: dict[Name, TenantPolicy] = {}
    retry: Retry = Retry()
    brake: Brake = Brake()
    pacing: PacingSection = PacingSection()
    webhook: Webhook | None = None
    layouts: dict[Name, LayoutOptions] = {"native": KINDS["native"](kind="native")}

    @model_validator(mode="after")
    def _each_store_once(self) -> "Policy":
        seen: dict[str, str] = {}
        for name, options in self.layouts.items():
            tables = options.model_dump_json(include={"kind", "schema_name", "tables", "table"})
            if seen.setdefault(tables, name) != name:
                raise ValueError(
                    f"[layouts.{seen[tables]}] and [layouts.{name}] name the same tables: keep one"
                )
        return self

    def of(self, tenant: str) -> TenantPolicy:
        return self._merged.get(tenant, self.defaults)

    @cached_property
    def _merged(self) -> dict[str, TenantPolicy]:
        return {
            tenant: self.defaults.model_copy(update={key: getattr(own, key) for key in own.model_fields_set})
            for tenant, own in self.tenants.items()
        }

    @cached_property
    def windows_set(self) -> set[str]:
        """The windows that are not forever for at least one tenant."""
        sections = [self.defaults, *self.tenants.values()]
        return {name for section in sections for name, window in section.windows.items() if window}

    @cached_property
    def digest(self) -> str:
        """The same for two files that differ only in comments, order or spelling."""
        settings = [
            getattr(self, name) for name in type(self).model_fields if name not in ("tenants", "layouts")
        ]
        meaning = settings, sorted(self._merged.items()), sorted(self.layouts.items())
        return hashlib.sha256(repr(meaning).encode()).hexdigest()[:16]
