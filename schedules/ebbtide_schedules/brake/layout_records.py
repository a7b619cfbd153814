"""The layouts that the brake has accepted, which later policies are compared with."""

from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic import TypeAdapter

from ebbtide_schedules.policy.layout_changes import Section, section_of
from ebbtide_schedules.policy.model import layout_class
from ebbtide_store import audit
from ebbtide_store.db import shared
from ebbtide_store.db.database import Database
from ebbtide_store.layouts.options import LayoutOptions

_SHARED_NAME = "swept_layouts"


@dataclass(frozen=True)
class Settings:
    """How a layout is swept."""

    section: Section
    # Whether its unlabelled units are the default tenant's.
    claimed: bool = False
    # The digest of the windows that a new layout was approved with, or measured by.
    windows: str | None = None

    @property
    def options(self) -> LayoutOptions | None:
        """The section as it was stored, and not as today's preset would fill it in. None if unreadable."""
        try:
            return layout_class("", self.section).model_validate(self.section, context={"stored": True})
        except ValueError:
            return None

    @property
    def current(self) -> Section:
        """The section with the defaults of any keys that have been added since it was stored."""
        return section_of(options) if (options := self.options) else self.section


@dataclass
class Entry:
    """The record of one layout. It is found by its tables and settings, so a new name changes nothing."""

    name: str
    applied: Settings | None = None
    approved: Settings | None = None
    # A new layout that is braked, and the share that it was found to expire.
    waiting: Settings | None = None
    waiting_share: float | None = None
    # False once the policy has dropped the layout. Putting it back counts as adding it.
    in_policy: bool = True
    # Release 0.1 wrote this entry. It did not record later changes to `tables`, or to children with no time.
    inherited: bool = False


_ENTRIES = TypeAdapter(list[Entry])


@dataclass
class Records:
    entries: list[Entry] = field(default_factory=list)
    # The last policy's webhook, for an erasure that has to do without a valid policy.
    webhook: str | None = None
    # The stored value as it was read.
    stored: dict[str, Any] = field(default_factory=dict)


def load(database: Database) -> Records:
    stored = shared.get(database, _SHARED_NAME) or {}
    return Records(_ENTRIES.validate_python(stored.get("entries", [])), stored.get("webhook"), stored)


def save(database: Database, records: Records, audit_rows: list[dict[str, Any]]) -> bool:
    """Writes the records. Returns False, and writes nothing, if another process changed them first."""
    value = {"entries": [asdict(each) for each in records.entries], "webhook": records.webhook}
    if value == records.stored and not audit_rows:
        return True
    with database.write() as connection:
        if shared.lock(database, connection, _SHARED_NAME, {}) != records.stored:
            return False
        shared.put(database, connection, _SHARED_NAME, value)
        for row in audit_rows:
            audit.record(connection, database.now(), **row)
    return True
