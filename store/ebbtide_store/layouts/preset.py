"""The stores that are described by a file in `presets/`: a `custom` section that a policy can adjust."""

import tomllib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic import ValidationInfo, field_validator, model_validator

from ebbtide_store.layouts.custom.keys import Keep
from ebbtide_store.layouts.custom.section import Custom
from ebbtide_store.schema.catalog import Catalog, Shape
from ebbtide_store.sweep.model import Unit

from .options import Name, Section, nearest, unless_set

_Keys = dict[str, Any]


class About(Section):
    """The `[preset]` table of a file: how `doctor` finds the store, and what it must say."""

    # For the root and each table that could be renamed, columns that it always has.
    recognised_by: dict[str, str]
    # If set, a root of an unusual name may have no other columns than those and these.
    and_at_most: str | None = None
    other_names: tuple[str, ...] = ()
    # Whether one schema can hold several of these stores.
    can_be_several: bool = False
    # Tables that take the name of a renamed root, each with the ending that follows it.
    named_after_root: dict[str, str] = {}
    time_can_be_added: bool = False
    # What the store keeps beside these tables.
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
    """It holds the effective keys, so a dump shows them, and reads back as the same options."""

    variant: Name | None = None
    # The preset's keep rules, by name, and its tables, that do not apply here.
    without: tuple[Name, ...] = unless_set(())

    @model_validator(mode="before")
    @classmethod
    def _over_the_preset(cls, given: Any, info: ValidationInfo) -> Any:
        # A stored section is whole. Merging it with today's file would hide what an upgrade has changed.
        if not isinstance(given, dict) or (info.context or {}).get("stored"):
            return given
        variants, variant = preset_files()[given["kind"]], given.get("variant")
        if not isinstance(variant, str | None) or variant not in variants:
            raise ValueError(
                f"there is no such `variant`: {nearest(str(variant), [*filter(None, variants)])}"
            )
        file = variants[variant]
        keys = _renamed(_without(file, given.get("without", ())), _names(file, given))
        # A table that the policy has taken the trouble to rename must be there.
        renamed = given["tables"].values() if isinstance(given.get("tables"), dict) else ()
        for entry in (*keys["children"], *keys["user_state"]):
            entry |= {"optional": False} if entry["table"] in renamed else {}
        lists = {
            "keep": _merged(
                keys["keep"], given.get("keep", ()), "name", lambda e: bool({"column", "table"} & {*e})
            ),
            "children": _merged(keys["children"], given.get("children", ()), "table", lambda e: "key" in e),
            "user_state": _merged(
                keys["user_state"],
                given.get("user_state", ()),
                "table",
                lambda e: "owner" in e and "time" in e,
            ),
        }
        lists["leave"] = _added(file.about.leave, given.get("leave", ()))
        lists["may_change"] = _added(keys.get("may_change", ()), given.get("may_change", ()))
        return keys | given | lists

    @field_validator("tables")
    @classmethod
    def _known_tables(cls, tables: dict[str, str]) -> dict[str, str]:
        """`_names` has checked them against the preset."""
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
        return self.about.outside

    def why_left(self, table: str) -> str | None:
        return self.about.leave.get(table)

    def units(self, catalog: Catalog) -> list[Unit]:
        if self.about.time_can_be_added:
            self._ask_for_a_time(catalog)
        return super().units(catalog)

    def _ask_for_a_time(self, catalog: Catalog) -> None:
        table = catalog.named(self.table, Shape(" ".join(self.key)))
        own = preset_files()[self.kind][self.variant].keys["time"]
        if [time.column for time in self.time] == [own] and own not in table.c:
            catalog.ask_for(
                f"{self.table!r} does not say when a row was written. With a column that does, the "
                "application works as before, and its present rows are dated from now.",
                catalog.add_time_column(table, own),
            )


def _names(file: PresetFile, given: _Keys) -> dict[str, str]:
    """The preset's tables that have another name here."""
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
    """The preset's keys, less those rules and tables, and all that depends on those tables."""
    keys: _Keys = {"keep": [], "children": [], "user_state": []} | file.keys
    known = [*(Keep.model_validate(rule).label for rule in keys["keep"]), *file.tables[1:]]
    known += [name for name in ("lookup", "copies") if name in keys]
    if not isinstance(unwanted, list | tuple):
        raise ValueError('`without` must be a list, such as ["shared"]')
    for name in (each for each in unwanted if each not in known):
        raise ValueError(f"`without`: this layout has no rule or table {name!r}: {nearest(str(name), known)}")
    gone = set(unwanted)
    gone |= {child["table"] for child in keys["children"] if child.get("parent") in gone}
    for name in ("keep", "children", "user_state"):
        keys[name] = [each for each in keys[name] if not {each.get("name"), each.get("table")} & gone]
    return {name: value for name, value in keys.items() if name not in gone}


def _renamed(keys: _Keys, names: Mapping[str, str]) -> _Keys:
    def rename(entry: _Keys) -> _Keys:
        return entry | {key: names[entry[key]] for key in ("table", "parent") if entry.get(key) in names}

    return rename(keys) | {name: list(map(rename, keys[name])) for name in ("keep", "children", "user_state")}


def _added(own: Collection[str], given: Any) -> Any:
    """The preset's table names, and then those that the policy adds."""
    if not isinstance(given, list | tuple):
        return given
    return [*own, *(name for name in given if not isinstance(name, str) or name not in own)]


def _merged(own: list[_Keys], given: Any, by: str, is_whole: Callable[[_Keys], bool]) -> Any:
    """The preset's entries and then the policy's. One of the same name replaces or amends."""
    if not isinstance(given, list | tuple):
        return given
    merged: list[Any] = list(own)
    unmatched = dict(enumerate(own))
    for entry in given:
        name = entry.get(by) if isinstance(entry, dict) else None
        if (
            place := next((place for place, each in unmatched.items() if each[by] == name), None)
        ) is not None:
            del unmatched[place]
            merged[place] = entry if is_whole(entry) else own[place] | entry
        else:
            merged.append(entry)
    return merged
