"""A conversation's rows as who said what and when, for `export --readable`.

The frameworks store messages as JSON or MessagePack. Those are read as plain data: nothing is unpickled, and
a class that a row names is never imported.
"""

import json
import re
import textwrap
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import ormsgpack

from ebbtide_store.times import EARLIEST
from ebbtide_worker.wording import printable

# The fields in which messages are known to have each thing, by preference. Case and underscores are ignored.
_SPEAKER = "role", "author", "sender", "speaker", "fromsource", "type", "userid", "authorid", "senderid"
_TEXT = "content", "parts", "text", "body", "message", "output"
_TIME = (
    *("createdat", "timestamp", "ts", "createtime", "created", "createddate", "insertedat", "sentat"),
    *("starttime", "time", "at", "date", "updatedat"),
)
_ID = "messageid", "id"
# Rows that hold a question and its answer.
_TURNS = ("query", "answer"), ("prompt", "response"), ("question", "answer")
_ROLES = {
    **dict.fromkeys(("human", "humanmessage", "user", "roleuser", "usermessage"), "user"),
    **dict.fromkeys(("ai", "aimessage", "model", "assistant", "roleagent", "assistantmessage"), "assistant"),
    **dict.fromkeys(("tool", "toolmessage"), "tool"),
    **dict.fromkeys(("system", "systemmessage"), "system"),
}
# LangGraph's tables repeat a thread's whole state at each step.
_BOOKKEEPING = {"checkpoints", "checkpoint_blobs", "checkpoint_writes", "writes"}
_DEEPEST = 30


class Line(NamedTuple):
    """One row of an export."""

    layout: str
    table: str
    context: str | None
    in_trash: bool
    row: dict[str, Any]
    # Identifies the row's conversation, or other unit.
    unit: Hashable


class _Said(NamedTuple):
    speaker: str
    text: str
    time: datetime | None
    id: str | None


def conversation(lines: Sequence[Line]) -> str:
    """The text for one unit's rows: its other details first, and then its messages."""
    first, rows = lines[0], [(line.table, _decoded(line.row, 0)) for line in lines]
    saved_at = _times_of_versions([row for _, row in rows])
    said = [list(_messages(row, saved_at.get(str(row.get("version"))), 0)) for _, row in rows]
    title = "Other data" if first.context is None else f"Conversation {first.context}"
    text = [f"\n== {printable(title)} ({printable(first.layout)}{', in the trash' * first.in_trash}) =="]
    of_framework = [table.rpartition(".")[2] in _BOOKKEEPING for table, _ in rows]
    for (table, row), messages, is_bookkeeping in zip(rows, said, of_framework, strict=True):
        is_a_message = len(messages) == 1
        if not is_a_message and not (any(said) and is_bookkeeping):
            shown = {name: value for name, value in row.items() if value not in (None, "", {}, [])}
            details = (f"{name}: {_plain(v)}" for name, v in shown.items() if not any(_messages(v, None, 0)))
            text.append(printable(f"[{table}] {'; '.join(details)}"))
    for each in _in_order(said, of_framework):
        when = f", {each.time:%Y-%m-%d %H:%M:%S} UTC" if each.time else ""
        body = "\n".join(map(printable, each.text.splitlines()))
        text.append(f"\n{printable(each.speaker)}{when}\n{textwrap.indent(body, '    ')}")
    return "\n".join(text) + "\n"


def _in_order(by_row: Sequence[Sequence[_Said]], of_framework: Sequence[bool]) -> list[_Said]:
    """Sorts the messages by time, and drops the repeats that later rows carry.

    A chat and its agent's thread hold the same messages under different ids, so each side numbers its own.
    """
    occurrences = defaultdict[Hashable, dict[Hashable, int]](dict)
    with_id = {(each.speaker, each.text) for row in by_row for each in row if each.id}
    found: dict[Hashable, _Said] = {}
    for number, row in enumerate(by_row):
        for place, each in enumerate(row):
            if not each.id and (each.speaker, each.text) in with_id:
                continue
            # A row with a list of messages may be one more copy of the whole conversation.
            identity = each.id or (place if len(row) > 1 else (number,))
            seen = occurrences[of_framework[number], each.speaker, each.text]
            key = each.speaker, each.text, seen.setdefault(identity, len(seen))
            times = filter(None, (each.time, found.get(key, each).time))
            found[key] = each._replace(time=min(times, default=None))
    said = list(found.values())
    return sorted(said, key=lambda each: each.time or EARLIEST) if all(each.time for each in said) else said


def _messages(value: Any, time: datetime | None, depth: int) -> Iterator[_Said]:
    """The messages anywhere in a value. One that has no time gets that of whatever it is in."""
    if depth > _DEEPEST or not isinstance(value, dict | list):
        return
    if isinstance(value, dict):
        fields = {_word(name): each for name, each in value.items()}
        # LangChain names a message's class beside its fields.
        if isinstance(fields.get("kwargs"), dict) and isinstance(fields.get("id"), list) and fields["id"]:
            fields = {"type": fields["id"][-1]} | {
                _word(name): each for name, each in fields["kwargs"].items()
            }
        time = next(filter(None, (_instant(fields.get(name)) for name in _TIME)), time)
        if said := _as_messages(fields, time, is_row=depth == 0):
            yield from said
            return
    for each in value.values() if isinstance(value, dict) else value:
        yield from _messages(each, time, depth + 1)


def _as_messages(fields: Mapping[str, Any], time: datetime | None, *, is_row: bool) -> list[_Said]:
    id = next((str(fields[name]) for name in _ID if isinstance(fields.get(name), str | int)), None)
    for names in _TURNS:
        if all(texts := [_text_of(fields.get(name), 0) for name in names]):
            return [
                _Said(who, text, time, id) for who, text in zip(("user", "assistant"), texts, strict=True)
            ]
    speakers = (
        _ROLES.get(_word(who), str(who))
        for name in _SPEAKER
        if isinstance(who := fields.get(name), str | int) and (name != "type" or _word(who) in _ROLES)
    )
    text = next(filter(None, (_text_of(fields.get(name), 0) for name in _TEXT)), "")
    speaker = next(speakers, "someone" if is_row and time and isinstance(fields.get("body"), str) else None)
    return [_Said(speaker, text, time, id)] if speaker and text else []


def _text_of(content: Any, depth: int) -> str:
    """The words in a message's content, which may be text or a list of parts."""
    if isinstance(content, str) or depth > _DEEPEST:
        return content if isinstance(content, str) else ""
    if isinstance(content, list):
        return "\n".join(filter(None, (_text_of(each, depth + 1) for each in content)))
    parts = (content.get(name) for name in _TEXT) if isinstance(content, dict) else ()
    return next(filter(None, (_text_of(each, depth + 1) for each in parts)), "")


def _times_of_versions(rows: Sequence[Mapping[str, Any]]) -> dict[str, datetime]:
    """On PostgreSQL, LangGraph's values have no time. The first checkpoint that names one gives it."""
    found: dict[str, datetime] = {}
    for checkpoint in (row.get("checkpoint") for row in rows):
        if isinstance(checkpoint, dict) and (time := _instant(checkpoint.get("ts"))):
            versions = checkpoint.get("channel_versions")
            for version in map(str, versions.values() if isinstance(versions, dict) else ()):
                found[version] = min(time, found.get(version, time))
    return found


def _decoded(row: Mapping[str, Any], depth: int) -> dict[str, Any]:
    return {name: _unpacked(value, depth) for name, value in row.items()}


def _unpacked(value: Any, depth: int) -> Any:
    """A column's JSON or MessagePack as lists and dicts. Anything else stays as it is."""
    # The trash of PostgreSQL has bytes as text.
    if isinstance(value, str) and re.fullmatch(r"\\x(?:[0-9a-f]{2})+", value):
        value = bytes.fromhex(value[2:])
    if isinstance(value, str | bytes) and value[:1] in ("{", "[", b"{", b"["):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    # Each pickle starts with what MessagePack takes for an empty map.
    if isinstance(value, bytes) and depth < _DEEPEST and not value.startswith(b"\x80"):
        with suppress(ValueError, RecursionError):
            options = ormsgpack.OPT_NON_STR_KEYS
            found = ormsgpack.unpackb(
                value, ext_hook=lambda _, data: _unpacked(data, depth + 1), option=options
            )
            return found if isinstance(found, dict | list) or len(str(found)) > 4 else value
    return value


def _instant(value: Any) -> datetime | None:
    """A time in UTC, from ISO 8601 or from seconds or smaller units since 1970. With no offset, it is UTC."""
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(value, int | float) or (isinstance(value, str) and re.fullmatch(r"[0-9.]{10,}", value)):
            seconds = next(
                (float(value) / ticks for ticks in (1, 1e3, 1e6, 1e9) if float(value) / ticks < 1e10), 0
            )
            return datetime.fromtimestamp(seconds, UTC) if seconds > 1e8 else None
        if isinstance(value, str):
            time = datetime.fromisoformat(value)
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    return None


def _plain(value: Any) -> str:
    if isinstance(value, bytes):
        return f"({len(value):,} bytes)"
    try:
        return (
            json.dumps(value, ensure_ascii=False, default=_plain)
            if isinstance(value, dict | list)
            else str(value)
        )
    except (TypeError, RecursionError):
        return "(it cannot be shown here: the export without --readable has it)"


def _word(name: object) -> str:
    return str(name).lower().replace("_", "")
