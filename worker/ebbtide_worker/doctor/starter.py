"""A first policy for the layouts that were found. It deletes nothing until a window is set."""

import json
import re
import textwrap
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any

from ebbtide_store.layouts.options import LayoutOptions

_WIDTH = 80
ASK_FOR_A_ZONE = ['# timezone = "UTC"  # the zone of times that are stored with no offset']


@dataclass
class Section:
    """A layout's section of the policy, with the comments that a reader needs."""

    options: LayoutOptions
    # The lines under its heading.
    lines: list[str] = field(default_factory=list)


def name_each(found: Iterable[LayoutOptions], taken: Iterable[str]) -> dict[str, LayoutOptions]:
    """Calls each section after its kind, and a second one of a kind after its variant too."""
    named: dict[str, LayoutOptions] = {}
    names = set(taken)
    for options in found:
        variant = options.kind in names and getattr(options, "variant", None)
        name = free_name(f"{options.kind}-{variant}" if variant else options.kind, names)
        names.add(name)
        named[name] = options
    return named


def free_name(wanted: str, taken: Container[str]) -> str:
    """`wanted`, with a number if that name is in use."""
    return next(name for name in chain([wanted], (f"{wanted}-{n}" for n in count(2))) if name not in taken)


def section(name: str, options: LayoutOptions) -> Section:
    keys = {key: value for key, value in options.as_written.items() if (key, value) != ("kind", name)}
    return Section(options, [line for key, value in keys.items() for line in setting(key, value)])


def policy(sections: Mapping[str, Section], *, whole: bool, with_trash: bool) -> str:
    """A whole file, or only the sections to add to one."""
    defaults = ["[defaults]", *setting("keep_contexts", "forever", 'set a window, such as "30d"')]
    if with_trash:
        defaults += setting("keep_deleted", "7d", "what is swept can be restored for this long")
    if any(each.options.kind == "langgraph" for each in sections.values()):
        defaults += comment('keep_history = "7d"  # removes the old checkpoints of threads in use')
    blocks = [[f"[layouts.{toml_key(name)}]", *each.lines] for name, each in sections.items()]
    return "\n".join("\n".join(block) + "\n" for block in ([defaults, *blocks] if whole else blocks))


def setting(key: str, value: Any, note: str = "") -> list[str]:
    """The lines that set a key. Its note goes beside it if that fits, and otherwise above."""
    line = f"{key} = {toml(value)}"
    if not note:
        return [line]
    beside = f"{line}  # {_escaped(note)}"
    return [beside] if len(beside) <= _WIDTH else [*comment(note), line]


def comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(_escaped(text), _WIDTH - 2, break_long_words=False)]


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml(name)


def toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{toml_key(key)} = {toml(each)}' for key, each in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml, value))}]"
    return _escaped(json.dumps(value, ensure_ascii=False))


def _escaped(text: str) -> str:
    """A name from the database must not end its line or its comment, and so become a setting."""
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
