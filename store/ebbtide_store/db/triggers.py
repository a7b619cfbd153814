"""A database's triggers and rules, and what their source text says that they write to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from .copies import TableName

Event = Literal["INSERT", "UPDATE", "DELETE"]
EVENTS: tuple[Event, ...] = get_args(Event)

# An identifier, bare or in any of the quotes that either database accepts.
IDENTIFIER = r"""(?:"(?:[^"]|"")+"|`(?:[^`]|``)+`|\[[^\]]+\]|'(?:[^']|'')+'|[\w$\x80-\U0010ffff]+)"""
_QUOTED_OR_COMMENT = re.compile(r"""("[^"]*"|'[^']*'|`[^`]*`|\[[^\]\n]*\])|--[^\n]*|/\*.*?\*/""", re.DOTALL)
# It is a lookahead so that one match cannot swallow the start of the next.
_WRITE = re.compile(
    r"\b(?=(INSERT\s+(?:OR\s+\w+\s+)?INTO|(?:REPLACE|MERGE)\s+INTO|UPDATE(?:\s+OR\s+\w+)?|DELETE\s+FROM"
    rf"|TRUNCATE(?:\s+TABLE)?)\b\s*(?:ONLY\s+)?(?:({IDENTIFIER})\s*\.\s*)?({IDENTIFIER}))",
    re.IGNORECASE,
)
_EVENTS_OF: dict[str, tuple[Event, ...]] = {
    "REPLACE": ("INSERT", "DELETE"),
    "MERGE": EVENTS,
    "TRUNCATE": ("DELETE",),
    **{event: (event,) for event in EVENTS},
}


class Write(NamedTuple):
    """A statement in a trigger that writes to a table."""

    table: TableName
    event: Event
    # The source text that follows the table's name.
    rest: str


@dataclass(frozen=True)
class Trigger:
    name: str
    kind: Literal["trigger", "rule"]
    # The top of the tree of partitions that it is in.
    table: TableName
    events: frozenset[Event]
    # The trigger's text, followed by that of the functions that it calls.
    source: str
    # Whether it may run statements that `source` does not show.
    opaque: bool = False
    # Whether its statements need privileges of the role that sets it off.
    runs_as_caller: bool = False

    def __str__(self) -> str:
        return f"the {self.kind} {self.name} on {self.table[1]}"

    def writes(self) -> Iterator[Write]:
        """Complete on SQLite. On PostgreSQL it is a forecast, since a function can build SQL as it runs."""
        text = without_comments(self.source)
        for found in _WRITE.finditer(text):
            verb, schema, name = found.groups()
            for event in _EVENTS_OF[verb.split()[0].upper()]:
                yield Write((schema and unquoted(schema), unquoted(name)), event, text[found.end(3) :])


def without_comments(source: str) -> str:
    return _QUOTED_OR_COMMENT.sub(lambda found: found[1] or " ", source)


def unquoted(identifier: str) -> str:
    """The name that an identifier stands for. A bare one is folded as both databases do, in ASCII only."""
    if identifier[0] not in "\"'`[":
        return identifier.encode(errors="surrogateescape").lower().decode(errors="surrogateescape")
    return identifier[1:-1].replace(identifier[0] * 2, identifier[0])
