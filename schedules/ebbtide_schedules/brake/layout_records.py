"""The layouts that the brake has accepted, and their copy in the form that release 0.1 keeps."""

from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic import TypeAdapter

from ebbtide_schedules.policy import records as policies
from ebbtide_schedules.policy.model import layout_class
from ebbtide_store.db.database import Database
from ebbtide_store.layouts.options import LayoutOptions

from .layout_changes import Section, dangers, section_of

# The keys that release 0.1 can read: of every kind of layout, of each kind, and of a child.
_COMMON_KEYS = {"kind", "schema", "tables", "tenant_from", "table_lock"}
_RELEASED_KINDS: dict[str, set[str]] = {
    **{kind: set() for kind in ("native", "a2a-rs", "milo")},
    **{kind: {"timezone"} for kind in ("a2a-sdk", "adk", "openai-agents")},
    "langgraph": {"owner_from"},
    "custom": {"table", "key", "time", "tenant", "owner", "children", "timezone", "time_unit"},
}
_CHILD_KEYS = {"table", "key", "parent", "time", "counts"}
# Release 0.1 takes this for a change of schema, and stops the layout until it is approved.
_LATER = "(settings of a later release)"


@dataclass(frozen=True)
class Terms:
    """How a layout is swept."""

    section: Section
    # Whether its unlabelled units are the default tenant's.
    claimed: bool = False
    # The digest of the windows that a new layout was approved with, or measured by.
    windows: str | None = None

    @property
    def options(self) -> LayoutOptions | None:
        """None if a later release wrote it."""
        try:
            return layout_class("", self.section).model_validate(self.section)
        except ValueError:
            return None

    @property
    def current(self) -> Section:
        """The section with the defaults of any keys that have been added since it was stored."""
        return section_of(options) if (options := self.options) else self.section


@dataclass
class Entry:
    """One set of tables. It is found by those and by how they are swept; the name is only the last hint."""

    name: str
    applied: Terms | None = None
    approved: Terms | None = None
    # A new layout that is braked, and the share that it was found to expire.
    waiting: Terms | None = None
    waiting_share: float | None = None
    # False once the policy has dropped it. To put it back is to add it.
    in_policy: bool = True
    # Release 0.1 recorded it, and did not note changes to `tables`, or to `children` but for their times.
    inherited: bool = False


_ENTRIES = TypeAdapter(list[Entry])


@dataclass
class Records:
    entries: list[Entry] = field(default_factory=list)
    # Of the last policy, for an erasure that has to do without a valid one.
    webhook: str | None = None
    # The two values as they were read.
    stored: dict[str, Any] = field(default_factory=dict)
    released: dict[str, Any] = field(default_factory=dict)


def load(database: Database) -> Records:
    stored = policies.get(database, policies.LAYOUTS) or {}
    released = policies.get(database, policies.RELEASED_LAYOUTS) or {}
    entries = _ENTRIES.validate_python(stored.get("entries", []))
    # What differs from the copy that was last written has been accepted by release 0.1.
    for name, states in released.items():
        if states != stored.get("copy", {}).get(name):
            terms = {state: Terms(section, claimed=True) for state, section in states.items()}
            entries = [each for each in entries if each.name != name]
            entries.append(Entry(name, terms["applied"], terms.get("approved"), inherited=True))
    return Records(entries, stored.get("webhook"), stored, released)


def save(database: Database, records: Records, audited: list[dict[str, Any]]) -> bool:
    """False if another process has changed them since they were loaded, so that nothing was written."""
    copy = {
        each.name: _released_states(each)
        for each in records.entries
        if each.applied and each.in_policy and each.applied.section["kind"] in _RELEASED_KINDS
    }
    value = {"entries": [asdict(each) for each in records.entries], "webhook": records.webhook, "copy": copy}
    values = {policies.LAYOUTS: value, policies.RELEASED_LAYOUTS: copy}
    unchanged = value == records.stored and copy == records.released and not audited
    return unchanged or policies.replace(database, policies.LAYOUTS, records.stored, values, audited)


def as_released_compares(section: Section) -> Section:
    """The settings that release 0.1 kept up to date."""
    kept = {key: value for key, value in section.items() if key != "tables"}
    timed = (child for child in section.get("children", ()) if "time" in child)
    return kept | {"children": [{"table": child["table"], "time": child["time"]} for child in timed]}


def _released_states(entry: Entry) -> dict[str, Section]:
    states = {"applied": entry.applied, "approved": entry.approved}
    return {
        state: _released_section(terms.section)
        for state, terms in states.items()
        if terms and terms.section["kind"] in _RELEASED_KINDS
    }


def _released_section(section: Section) -> Section:
    """The section as release 0.1 can read it. It must not sweep by one that lacks what keeps data."""

    def known(part: Section, keys: set[str]) -> Section:
        kept = {key: value for key, value in part.items() if key in keys}
        return kept if isinstance(kept.get("time", ""), str) else kept | {"time": _LATER}

    readable = known(section, _COMMON_KEYS | _RELEASED_KINDS[section["kind"]])
    if "children" in readable:
        readable["children"] = [known(child, _CHILD_KEYS) for child in section["children"]]
    if section["kind"] == "native" or not (dangers(section, readable) or dangers(readable, section)):
        return readable
    required = {key: readable[key] for key in ("kind", "table", "key", "time") if key in readable}
    return required | {"schema": _LATER}
