"""Writes names and values as TOML, for the policy lines that ebbtide prints."""

import json
import re
from typing import Any


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml(name)


def toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{toml_key(key)} = {toml(each)}' for key, each in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml, value))}]"
    return on_one_line(json.dumps(value, ensure_ascii=False))


def on_one_line(text: str) -> str:
    """Escapes control characters. A name from the database must not end its line and become a setting."""
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
