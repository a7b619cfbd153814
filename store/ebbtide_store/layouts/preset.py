"""Presets: layouts that a TOML file in `presets/` describes.

Such a file is a `custom` section, with a `[preset]` table that tells `doctor` how to find the store. The
policy's own section is merged over it, so an operator can rename, drop, amend or add any part.
"""

import tomllib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic import ValidationInfo, field_validator, model_validator

from ebbtide_store.layouts.custom.keys import Keep
from ebbtide_store.layouts.custom.layout import Custom
from ebbtide_store.schema.catalog import Catalog, Shape
from ebbtide_store.sweep.model import Unit

from .options import Name, Section, nearest, unless_set

_Keys = dict[str, Any]

# The lists that a policy merges with a preset's. For each: the key by which two entries match, and whether an
# entry is complete by itself.
_LISTS: Mapping[str, tuple[str, Callable[[_Keys], bool]]] = {
    "keep": ("name", lambda rule: "column" in rule or "table" in rule),
    "children": ("table", lambda child: "key" in child or "via" in child),
    "user_state": ("table", lambda state: "owner" in state and "time" in state),
}


class About(Section):
    """The `[preset]` table of a file: how `doctor` finds the store, and what ebbtide leaves behind."""

    # For the root and each table that could be renamed, columns that it always has.
    recognised_by: dict[str, str]
    # If set, a table of an unusual name counts as the root only if its other columns are all among these.
    and_at_most: str | None = None
    # Other names that programs usually give the root.
    other_names: tuple[str, ...] = ()
    # Whether one schema can hold several of these stores.
    can_be_several: bool = False
    # Tables that take the name of a renamed root, each with the ending that follows it.
    named_after_root: dict[str, str] = {}
    # Whether the program makes no time column, and works as before once the operator has added one.
    time_can_be_added: bool = False
    # What the program stores outside these tables. Receipts and `doctor` quote it.
    outside: str | None = None
    # The tables that the preset leaves, each with the reason.
    leave: dict[str, str] = {}


@dataclass(frozen=True)
class PresetFile:
    keys: _Keys
    about: About

    @property
    def tables(self) -> list[str]:
        listed = (each["table"] for name in ("children", "user_state") for each in self.keys.get(name, ()))
        return list(dict.fromkeys([self.keys["table"], *listed]))


@cache
def preset_files() -> Mapping[str, Mapping[str | None, PresetFile]]:
    """By kind and variant, from the files KIND.toml and KIND.VARIANT.toml."""
    found: dict[str, dict[str | None, PresetFile]] = {}
    # By kind, and a kind's plain file before its variants.
    for file in sorted((files(__package__) / "presets").iterdir(), key=lambda f: f.name.split(".")[:-1]):
        if file.name.endswith(".toml"):
            kind, _, variant = file.name.removesuffix(".toml").partition(".")
            keys = tomllib.loads(file.read_text("utf-8"))
            about = About.model_validate(keys.pop("preset"))
            found.setdefault(kind, {})[variant or None] = PresetFile(keys, about)
    return found


class Preset(Custom):
    """A preset merged with the policy's section. A dump has all the merged keys, and reads back the same."""

    variant: Name | None = None
    # The preset's keep rules, by name, and its tables, that do not apply here.
    without: tuple[Name, ...] = unless_set(())

    @model_validator(mode="before")
    @classmethod
    def _merge_with_the_file(cls, given: Any, info: ValidationInfo) -> Any:
        # A stored section is whole. Merging it with today's file would hide what an upgrade has changed.
        if not isinstance(given, dict) or (info.context or {}).get("stored"):
            return given
        variants, variant = preset_files()[given["kind"]], given.get("variant")
        if not isinstance(variant, str | None) or variant not in variants:
            raise ValueError(
                f"there is no such `variant`: {nearest(str(variant), [*filter(None, variants)])}"
            )
        file = variants[variant]
        keys = _renamed(_without(file, given.get("without", ())), _table_names(file, given))
        # A table that the policy has taken the trouble to rename must be there.
        renamed = given["tables"].values() if isinstance(given.get("tables"), dict) else ()
        for entry in (*keys["children"], *keys["user_state"]):
            entry |= {"optional": False} if entry["table"] in renamed else {}
        lists = {name: _merged(name, keys[name], given.get(name, ())) for name in _LISTS}
        lists["leave"] = _added(file.about.leave, given.get("leave", ()))
        lists["may_change"] = _added(keys.get("may_change", ()), given.get("may_change", ()))
        return keys | given | lists

    @field_validator("tables")
    @classmethod
    def _known_tables(cls, tables: dict[str, str]) -> dict[str, str]:
        """Replaces the base class's check, since `_table_names` has checked these against the file."""
        return tables

    @property
    def about(self) -> About:
        return preset_files()[self.kind][self.variant].about

    @property
    def as_written(self) -> _Keys:
        written = {"kind", "variant", "schema_name", "tables"}
        return self.model_dump(by_alias=True, exclude_defaults=True, include=written)

    @property
    def outside(self) -> str | None:
        left = [self.about.outside] if self.about.outside else []
        if not self.files_at and any(child.files and not child.files.at for child in self.children):
            left.append("the uploaded files, until `files_at` says where they are")
        if tables := [
            name for name in self.without if name in preset_files()[self.kind][self.variant].tables
        ]:
            left.append(f"the rows of {', '.join(tables)}, which `without` leaves out")
        return "; and ".join(left) or None

    def why_left(self, table: str) -> str | None:
        return self.about.leave.get(table)

    def units(self, catalog: Catalog) -> list[Unit]:
        if self.about.time_can_be_added:
            self._require_a_time_column(catalog)
        return super().units(catalog)

    def _require_a_time_column(self, catalog: Catalog) -> None:
        table = catalog.named(self.table, Shape(" ".join(self.key)))
        own = preset_files()[self.kind][self.variant].keys["time"]
        if [time.column for time in self.time] == [own] and own not in table.c:
            catalog.ask_for(
                f"{self.table!r} does not say when a row was written. With a column that does, the "
                "application works as before, and its present rows are dated from now.",
                catalog.dialect.advice.add_time_column(table, own),
            )


def _table_names(file: PresetFile, given: _Keys) -> dict[str, str]:
    """The new name of each of the preset's tables that the policy renames."""
    tables, root = given.get("tables"), file.keys["table"]
    names = (
        {role: name for role, name in tables.items() if isinstance(name, str)}
        if isinstance(tables, dict)
        else {}
    )
    for role in names.keys() - set(file.tables):
        raise ValueError(
            f"`tables`: this layout has no table {role!r} to rename: {nearest(role, file.tables)}"
        )
    if isinstance(given.get("table"), str) and names.setdefault(root, given["table"]) != given["table"]:
        raise ValueError("`table` and `tables` give the root different names: keep one")
    if names.get(root, root) == root:
        return names
    return {role: names[root] + ending for role, ending in file.about.named_after_root.items()} | names


def _without(file: PresetFile, unwanted: Any) -> _Keys:
    """The preset's keys without the unwanted rules and tables, or anything that hangs from those tables."""
    keys: _Keys = {name: [] for name in _LISTS} | file.keys
    known = [*(Keep.model_validate(rule).label for rule in keys["keep"]), *file.tables[1:]]
    known += [name for name in ("lookup", "copies") if name in keys]
    if not isinstance(unwanted, list | tuple):
        raise ValueError('`without` must be a list, such as ["shared"]')
    for name in (each for each in unwanted if each not in known):
        raise ValueError(f"`without`: this layout has no rule or table {name!r}: {nearest(str(name), known)}")
    for name in ("children", "user_state"):
        wanted: list[_Keys] = []
        for entry in keys[name]:
            parents = [None, *(each["table"] for each in wanted)]
            wanted += [entry] if entry["table"] not in unwanted and entry.get("parent") in parents else []
        keys[name] = wanted
    tables = [None, *(child["table"] for child in keys["children"])]
    keys["keep"] = [r for r in keys["keep"] if r.get("name") not in unwanted and r.get("table") in tables]
    return {name: value for name, value in keys.items() if name not in unwanted}


def _renamed(keys: _Keys, names: Mapping[str, str]) -> _Keys:
    """The keys with each mention of a table, at any depth, under the name that the table has here."""
    tables = {key: names[keys[key]] for key in ("table", "parent") if keys.get(key) in names}
    lists = (key for key in (*_LISTS, "used_by", "unless_used_by") if key in keys)
    return keys | tables | {key: [_renamed(entry, names) for entry in keys[key]] for key in lists}


def _merged(name: str, own: list[_Keys], given: Any) -> Any:
    """The preset's entries in one of `_LISTS`, and then the policy's.

    An entry of the policy's that matches one of the preset's replaces it if it is complete, and otherwise
    amends it. A value that is no list is returned as it is, for the model to refuse.
    """
    if not isinstance(given, list | tuple):
        return given
    matched_by, is_complete = _LISTS[name]
    merged: list[Any] = list(own)
    unmatched = dict(enumerate(own))
    for entry in given:
        wanted = entry.get(matched_by) if isinstance(entry, dict) else None
        if places := [place for place, each in unmatched.items() if each[matched_by] == wanted]:
            original = unmatched.pop(places[0])
            merged[places[0]] = entry if is_complete(entry) else original | entry
        else:
            merged.append(entry)
    return merged


def _added(own: Collection[str], given: Any) -> Any:
    """The preset's table names, and then those that the policy adds."""
    if not isinstance(given, list | tuple):
        return given
    return [*own, *(name for name in given if not isinstance(name, str) or name not in own)]
