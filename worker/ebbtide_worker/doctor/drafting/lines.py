"""The lines of a drafted policy: settings, with notes that say which of them are guesses."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ebbtide_store.layouts.options import LayoutOptions
from ebbtide_store.toml_text import on_one_line, toml, toml_key

_WIDTH = 80
ASK_FOR_A_ZONE = ['# timezone = "UTC"  # the zone of times that are stored with no offset']


@dataclass
class Section:
    """A layout's section of the policy."""

    name: str
    # The lines under its heading. `blocks` are the `[[...]]` tables, which TOML wants after the plain keys.
    keys: list[str] = field(default_factory=list)
    blocks: list[str] = field(default_factory=list)
    # Whether it describes an application's own tables, and not a store that ebbtide knows.
    is_drafted: bool = False
    # For each table that refers to a conversation and was not made a child, why not.
    questions: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, options: LayoutOptions) -> "Section":
        keys = {key: value for key, value in options.as_written.items() if (key, value) != ("kind", name)}
        return cls(name, [line for key, value in keys.items() for line in setting(key, value)])

    @property
    def heading(self) -> str:
        return f"layouts.{toml_key(self.name)}"

    @property
    def lines(self) -> list[str]:
        return [f"[{self.heading}]", *self.keys, *self.blocks]


def setting(key: str, value: Any, note: str = "") -> list[str]:
    """The lines that set a key. Its note goes beside it if that fits, and otherwise above."""
    line = f"{key} = {toml(value)}"
    if not note:
        return [line]
    beside = f"{line}  # {on_one_line(note)}"
    return [beside] if len(beside) <= _WIDTH else [*comment(note), line]


def offer(key: str, value: Any, note: str = "") -> list[str]:
    """A setting that is commented out, for the operator to turn on."""
    return commented_out(setting(key, value, note))


def commented_out(lines: Iterable[str]) -> list[str]:
    return [f"# {line}" if line and not line.startswith("#") else line for line in lines]


def comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(on_one_line(text), _WIDTH - 2, break_long_words=False)]
