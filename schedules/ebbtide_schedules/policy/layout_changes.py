"""Compares two sections of a layout. Any difference may expire more, unless it is listed here as harmless."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ebbtide_store.layouts.options import LayoutOptions

Section = dict[str, Any]
# A key, and the list and table of the entry that has it. A key of the section itself has no entry.
_Setting = tuple[str, tuple[str, ...]]

_LISTS_OF_TABLES = ("children", "user_state")

# These change what is counted, locked or announced, and not what goes. A preset's `variant` and `without`
# show in its other keys.
_OF_EVENTS = {"announce", "shared_by"}
_HARMLESS = {*_OF_EVENTS, "table_lock", "counts", "variant", "without"}
# These settle tables outside the layout, and expire no conversation.
_HARMLESS |= {"may_change", "leave"}
# These say what an erasure takes, which someone asks for, and not what a window expires.
_HARMLESS |= {"when_shared"}
# It only confirms what `time` already meant.
_HARMLESS |= {"age_from"}
# Without these, more is kept: a time with no zone is read the way that keeps it longest.
_HARMLESS_TO_DROP = {"timezone", "sweep_orphans"}
_READ_BY = {role: (role, f"{role}_from", "lookup", "part_of") for role in ("tenant", "owner")}
_DEFAULT_SCHEMAS = (None, "public", "main")


def section_of(options: LayoutOptions) -> Section:
    return options.model_dump(mode="json", by_alias=True, exclude_none=True)


def dangers(before: Section, after: Section) -> list[str]:
    """The differences that can expire more, or move a row to another context, tenant or owner, in words."""
    old, new = dict(_settings(before)), dict(_settings(_without_new_unswept_tables(before, after)))
    # A table that comes or goes is one difference, and not one for each of its keys.
    old_entries, new_entries = ({entry for _, entry in settings if entry} for settings in (old, new))
    found = [
        f"the {listed.replace('_', ' ')}, {verb} {', '.join(tables)}"
        for listed in _LISTS_OF_TABLES
        for verb, entries in (("adding", new_entries - old_entries), ("dropping", old_entries - new_entries))
        if (tables := sorted(entry[1] for entry in entries if entry[0] == listed))
    ]
    for key, entry in sorted(old.keys() | new.keys()):
        was, now = old.get((key, entry)), new.get((key, entry))
        if entry in old_entries ^ new_entries:
            continue
        if key in _HARMLESS or was == now or (key in _HARMLESS_TO_DROP and now is None):
            continue
        if (key, was, now) == ("part_of", None, False):
            # It answers a question that ebbtide asked, and the two layouts were swept apart before.
            continue
        if key == "keep":
            lost = (rule for rule in was or () if _unnamed(rule) not in map(_unnamed, now or ()))
            found += (f"the keep rules, dropping {_as_text(_unnamed(rule))}" for rule in lost)
        else:
            found.append(
                f"{f'the {key} of {entry[1]}' if entry else key} from {_as_text(was)} to {_as_text(now)}"
            )
    return found


def only_events_differ(one: LayoutOptions, other: LayoutOptions) -> bool:
    """Whether two sections delete the same rows in the same way, whatever their events carry."""

    def settings(options: LayoutOptions) -> dict[_Setting, Any]:
        return {key: value for key, value in _settings(section_of(options)) if key[0] not in _OF_EVENTS}

    return settings(one) == settings(other)


def as_first_release_recorded(section: Section) -> Section:
    """Reduces a section to the settings that a record written by release 0.1 has, for comparing with one."""
    kept = {key: value for key, value in section.items() if key != "tables"}
    timed = (child for child in section.get("children", ()) if "time" in child)
    return kept | {"children": [{"table": child["table"], "time": child["time"]} for child in timed]}


def roles_read_differently(before: Section, after: Section) -> list[str]:
    """Which of "tenant" and "owner" the two sections read from different places."""
    changed = {key for key in before | after if (before.get(key) or None) != (after.get(key) or None)}
    return [role for role, keys in _READ_BY.items() if changed.intersection(keys)]


def share_a_table(one: LayoutOptions, other: LayoutOptions) -> bool:
    return bool(_tables(one) & _tables(other))


def _without_new_unswept_tables(before: Section, after: Section) -> Section:
    """Leaves out new `user_state` that no window expires: it has no `time`, and nor has its parent."""
    known = {entry["table"] for entry in before.get("user_state", ())}
    swept = set[str]()
    for entry in after.get("user_state", ()):
        if entry.get("time") or entry.get("parent") in swept:
            swept.add(entry["table"])
    kept = [entry for entry in after.get("user_state", ()) if entry["table"] in known | swept]
    return after | {"user_state": kept}


def _settings(section: Section) -> Iterator[tuple[_Setting, Any]]:
    for key, value in section.items():
        if key not in _LISTS_OF_TABLES and value not in ([], {}):
            yield (key, ()), value
    for listed in _LISTS_OF_TABLES:
        seen = Counter[str]()
        for entry in section.get(listed, ()):
            seen[table := entry["table"]] += 1
            name = table if seen[table] == 1 else f"{table} ({seen[table]})"
            yield from (((key, (listed, name)), value) for key, value in entry.items())


def _tables(options: LayoutOptions) -> set[tuple[str | None, str]]:
    schema = None if options.schema_name in _DEFAULT_SCHEMAS else options.schema_name
    return {(schema, table.lower()) for table in options.table_names or {f"ebbtide_{options.kind}"}}


def _unnamed(rule: Section) -> Section:
    return {key: value for key, value in rule.items() if key != "name"}


def _as_text(setting: object) -> str:
    if isinstance(setting, list) and len(setting) == 1 and isinstance(setting[0], str):
        setting = setting[0]
    return "unset" if setting is None else json.dumps(setting, ensure_ascii=False)
