"""A first policy for the layouts that were found. It deletes nothing until a window is set."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from ebbtide_store.engine import LayoutOptions

_DEFAULTS = '[defaults]\nkeep_contexts = "forever"  # set a window, such as "30d"\n'


def name_each(found: Iterable[LayoutOptions], taken: Iterable[str]) -> dict[str, LayoutOptions]:
    """A section is called after its kind, with a number if that name is in use."""
    named, names, tried = {}, set(taken), Counter[str]()
    for options in found:
        name = options.kind
        while name in names:
            tried[options.kind] += 1
            name = f"{options.kind}-{tried[options.kind] + 1}"
        names.add(name)
        named[name] = options
    return named


def section(options: LayoutOptions) -> dict[str, Any]:
    return {"kind": options.kind} | options.model_dump(by_alias=True, exclude_defaults=True)


def policy(layouts: Mapping[str, LayoutOptions], *, whole: bool) -> str:
    """A whole file, or only the sections to add to one."""
    blocks = [_DEFAULTS] * whole
    for name, options in layouts.items():
        keys = {key: value for key, value in section(options).items() if (key, value) != ("kind", name)}
        blocks.append(f"[layouts.{name}]\n" + "".join(f"{k} = {_toml(v)}\n" for k, v in keys.items()))
    return "\n".join(blocks)


def _toml(value: str | dict[str, str]) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_toml(each)}' for key, each in value.items())} }}"
    escaped = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in escaped)
