"""Reads a policy file, and says everything that is wrong with it at once."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from ebbtide_store import InvalidInput
from ebbtide_store.layouts.options import nearest

from .model import Policy, TenantPolicy, dotted, layout_class

DEFAULT_PATH = Path("ebbtide.toml")
MAX_BYTES = 4 * 2**20
_MOST_PROBLEMS = 20
# The memory that tomllib needs grows with the square of a key's parts, so a long one must not reach it.
_MOST_KEY_PARTS = 32
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY_PART}\.){{{_MOST_KEY_PARTS}}}", re.MULTILINE)
_BELONGS_TO_A_TENANT = "belongs under [defaults] or [tenants.NAME]"

_Place = Sequence[str | int]
_Problem = tuple[_Place, str]


class PolicyInvalid(InvalidInput):
    """The policy cannot be used, so nothing is deleted by it."""


@dataclass(frozen=True)
class PolicyFile:
    policy: Policy
    text: str
    # None when there is no file, which keeps everything.
    name: str | None

    def line(self, tenant: str, key: str) -> str:
        """Where the tenant's value for `key` comes from."""
        policy, value = self.policy, getattr(self.policy.of(tenant), key)
        sections = (
            ("tenants", name, key)
            for name in (tenant, *policy.other_spellings(tenant))
            if policy.sets(name, key) and getattr(policy.of(name), key) == value
        )
        place = next(sections, ("defaults", key))
        if place not in self._lines:
            return f"no line sets {key}, so it is forever"
        return f"{self.name}:{self._lines[place]} ({dotted(place)})"

    def line_of_table(self, window: str) -> str:
        """Where the column is named in which tenants choose this window."""
        place = "windows_from", window
        return f"{self.name}:{self._lines.get(place, 1)} ({dotted(place)})"

    @cached_property
    def _lines(self) -> dict[tuple[str | int, ...], int]:
        return _line_numbers(self.text)


def read(path: Path | None) -> tuple[str, str | None]:
    """The text and name of the file. Only the default, asked for with None, may be absent."""
    source = path or DEFAULT_PATH
    try:
        with source.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise PolicyInvalid(f"{source} is over {MAX_BYTES >> 20} MiB: list only tenants that differ")
        return content.decode("utf-8-sig"), str(source)
    except UnicodeDecodeError:
        raise PolicyInvalid(f"{source} is not UTF-8 text: save it as UTF-8") from None
    except OSError as error:
        # A link that leads nowhere is a broken mount, not a choice to keep everything.
        if path is None and isinstance(error, FileNotFoundError) and not source.is_symlink():
            return "", None
        raise PolicyInvalid(
            f"cannot read the policy file {source}: {error.strerror}. Check its path."
        ) from None


def load(path: Path | None) -> PolicyFile:
    return parse(*read(path))


def parse(text: str, name: str | None) -> PolicyFile:
    if deep := _DEEP_KEY.search(text):
        line = text.count("\n", 0, deep.start()) + 1
        raise PolicyInvalid(
            f"{name} is not a valid policy: line {line} has a key of over {_MOST_KEY_PARTS} dotted parts"
        )
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise PolicyInvalid(f"{name} is not valid TOML: {_syntax_problem(text, error)}") from None
    problems: list[_Problem] = []
    sections = document.pop("layouts", {})
    if not isinstance(sections, dict):
        problems.append((["layouts"], "write each as a section, such as [layouts.adk]"))
    elif layouts := dict(_layouts(sections, problems)):
        document["layouts"] = layouts
    policy = _validated(Policy, document, [], problems)
    if problems:
        raise PolicyInvalid(_report(name, text, problems))
    return PolicyFile(policy, text, name)


def _syntax_problem(text: str, error: Exception) -> str:
    """Describes a syntax error. It quotes no line, because a file named by mistake may hold secrets."""
    if not isinstance(error, tomllib.TOMLDecodeError):
        return "a value is too long or too deeply nested"
    where = re.search(r"at line (\d+), column (\d+)", str(error))
    found = text.split("\n")[int(where[1]) - 1][int(where[2]) - 1 :][:1] if where else ""
    if not found.isascii():
        character = unicodedata.name(found, ascii(found))
        return f'{error}. That is a {character}: outside straight quotes ("), use only plain ASCII.'
    if found == "\r":
        return f"{error}. Save it with LF or CRLF line endings."
    return f'{error}. Give each key and section once, and put text in quotes, as in keep_contexts = "30d".'


def _layouts(sections: dict[str, Any], problems: list[_Problem]) -> Iterator[tuple[str, Any]]:
    for name, section in sections.items():
        try:
            model = layout_class(name, section)
        except ValueError as error:
            problems.append((["layouts", name], str(error)))
            continue
        section = {"kind": name} | section if isinstance(section, dict) else section
        if options := _validated(model, section, ["layouts", name], problems):
            yield name, options


def _validated(model: type[BaseModel], value: Any, place: _Place, problems: list[_Problem]) -> Any:
    try:
        return model.model_validate(value)
    except ValidationError as invalid:
        for error in invalid.errors():
            message = re.sub("^(Input|String) should", "must", error["msg"].removeprefix("Value error, "))
            where = [*place, *error["loc"]]
            if where[-1:] == ["[key]"] and error["type"].startswith("string"):
                where, message = where[:-1], f"the name {message}"
            elif where[:1] == ["tenants"] and len(where) == 2 and where[1] in TenantPolicy.model_fields:
                message = _BELONGS_TO_A_TENANT
            elif error["type"] == "extra_forbidden":
                message = _unknown_key(model, error["loc"], error["input"])
            elif error["type"] in ("model_type", "dict_type"):
                message = f"must be a section, written [{dotted(where)}]"
            elif error["type"] == "missing":
                message = "is missing: add it"
            problems.append((where, message))
        return None


def _unknown_key(model: type[BaseModel], place: _Place, value: Any) -> str:
    key = str(place[-1])
    if model is Policy and len(place) == 1 and key in TenantPolicy.model_fields:
        return _BELONGS_TO_A_TENANT
    if key in Policy.model_fields:
        home = f"in a section of its own, [{key}]" if isinstance(value, dict) else "before the first section"
        return f"is the same for all tenants, and belongs {home}"
    if place[0] == "tenants" and isinstance(value, dict):
        return f'a name with a dot needs quotes: [tenants."{place[1]}.{key}"]'
    for step in place[:-1]:
        # A step that names no field is a position in a list, a tenant's name or a member of a union.
        model = next(_sections_in(_keys(model).get(str(step))), model)
    return f"unknown key: {nearest(key, _keys(model))}"


def _keys(model: type[BaseModel]) -> dict[str, Any]:
    """The type of each key of a section."""
    return {each.alias or name: each.annotation for name, each in model.model_fields.items()}


def _sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if not get_args(annotation) and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from _sections_in(inner)


def _report(name: str | None, text: str, problems: list[_Problem]) -> str:
    numbers = _line_numbers(text)

    def line_of(place: _Place) -> int:
        """The line of a key. A missing key is reported at its section's line."""
        return numbers.get(tuple(place)) or (line_of(place[:-1]) if place else 0)

    lines = [f"{name} is not a valid policy:"]
    for place, message in sorted(problems, key=lambda problem: line_of(problem[0]))[:_MOST_PROBLEMS]:
        number = line_of(place)
        lines.append(
            f"  {f'line {number}: ' if number else ''}{dotted(place) + ': ' if place else ''}{message}"
        )
    if len(problems) > _MOST_PROBLEMS:
        lines.append(f"  and {len(problems) - _MOST_PROBLEMS} more")
    return "\n".join(lines)


def _line_numbers(text: str) -> dict[tuple[str | int, ...], int]:
    """The line of each key. tomllib reports no positions, so each line is parsed again by itself."""

    def places(value: Any, above: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        for key, inner in value.items() if isinstance(value, dict) else ():
            yield (*above, key)
            yield from places(inner, (*above, key))

    numbers: dict[tuple[str | int, ...], int] = {}
    section: tuple[str, ...] = ()
    for number, line in enumerate(text.split("\n"), 1):
        is_header = line.lstrip().startswith("[")
        with suppress(ValueError, RecursionError):
            for place in places(tomllib.loads(line.strip()), () if is_header else section):
                numbers.setdefault(place, number)
                section = place if is_header else section
    return numbers
