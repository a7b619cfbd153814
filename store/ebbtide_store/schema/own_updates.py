"""Recognises the commonest trigger of all: `UPDATE chats SET ... WHERE id = OLD.chat_id`.

PostgreSQL's counters say how many rows were updated, and not which. Finding out takes a scan of the table
for each conversation. It is skipped while the count is no more than such statements explain, since they can
reach only the conversation that is being deleted. Any statement that is not plainly of this form is doubted.
"""

import re
from collections import Counter
from collections.abc import Iterator

from sqlalchemy import ColumnClause

from ebbtide_store.db.copies import TableName
from ebbtide_store.db.triggers import Trigger, unquoted, without_comments
from ebbtide_store.sweep.check_plan import OwnUpdates
from ebbtide_store.sweep.copy_plan import name_of
from ebbtide_store.sweep.model import Part, Unit

from .effects import Effects
from .reach import Reach

_NAME = r'(?:"[^"]+"|\w+)'
_STRING = re.compile(r"'(?:[^']|'')*'")
_EITHER_ROW = re.compile(rf"coalesce\s*\(\s*(?:NEW|OLD)\.({_NAME})\s*,\s*(?:NEW|OLD)\.\1\s*\)", re.IGNORECASE)
_INNERMOST_BRACKETS = re.compile(r"\([^()]*\)")
_WIDENS = re.compile(r"\b(?:OR|FROM|CASE|BETWEEN)\b|[()]", re.IGNORECASE)
_ASSIGNS_TO_ROW = re.compile(
    rf"(?:;|\b(?:BEGIN|THEN|ELSE|LOOP)\b)\s*(?:NEW|OLD)(?:\.{_NAME})?\s*:?="
    r"|\bINTO\s+(?:STRICT\s+)?(?:NEW|OLD)\b",
    re.IGNORECASE,
)
_LINK = re.compile(rf"(?:(?!(?:NEW|OLD)\.){_NAME}\.)?({_NAME})\s*=\s*(?:NEW|OLD)\.({_NAME})", re.IGNORECASE)


def find(unit: Unit, reach: Reach, effects: Effects) -> Iterator[OwnUpdates]:
    """Finds the tables whose triggers only ever update the deleted row's own parent."""
    roots = reach.own
    # "set" is what follows the UPDATE of an upsert.
    known = {"set", *(name for _, name in (*roots, *reach.changeable))}
    if not all(_is_plain(trigger, known) for trigger in effects.triggers):
        return
    statements, doubted = Counter[tuple[TableName, TableName]](), set[TableName]()
    for trigger in effects.triggers:
        children = [part for part in unit.parts if roots[name_of(part.table)] == trigger.table]
        only_loses_rows = {event for table, event in effects.changes if table == trigger.table} == {"DELETE"}
        for write in trigger.writes():
            for parent in (part for part in unit.parts if part.table.name == write.table[1]):
                table, key = roots[name_of(parent.table)], _key_between(children, parent, unit)
                if only_loses_rows and write.event == "UPDATE" and key and key <= _links_in(write.rest):
                    statements[table, trigger.table] += 1
                else:
                    doubted.add(table)
    for (table, child), count in sorted(statements.items()):
        if table not in doubted:
            yield OwnUpdates(table, child, count)


def _is_plain(trigger: Trigger, known_tables: set[str]) -> bool:
    """Whether its text shows all that it writes. Another name could be a view of the parent."""
    if trigger.opaque or _ASSIGNS_TO_ROW.search(without_comments(trigger.source)):
        return False
    return all(write.table[1] in known_tables for write in trigger.writes())


def _key_between(children: list[Part], parent: Part, unit: Unit) -> set[tuple[str, str]]:
    """The parent's and the child's columns, if the child's rows are found by them and nothing else."""
    if len(children) != 1 or parent.where is not None or parent.via_root or parent.reset:
        return set()
    (child,) = children
    if child.parent is not parent and not (
        child.parent is None and child is not parent and parent in unit.anchors
    ):
        return set()
    pairs = list(zip(parent.id if child.parent else parent.key, child.key, strict=True))
    names = {
        (a.name, b.name) for a, b in pairs if isinstance(a, ColumnClause) and isinstance(b, ColumnClause)
    }
    return names if len(names) == len(pairs) else set()


def _links_in(rest: str) -> set[tuple[str, str]]:
    """The pairs `column = OLD.column` that every row must meet, given an UPDATE's text after the table."""
    text = _EITHER_ROW.sub(r"OLD.\1", _STRING.sub("''", rest).partition(";")[0])
    while _INNERMOST_BRACKETS.search(text):
        text = _INNERMOST_BRACKETS.sub(" _ ", text)
    _, *conditions = re.split(r"\bWHERE\b", text, flags=re.IGNORECASE)
    if len(conditions) != 1 or _WIDENS.search(text):
        return set()
    terms = (term.strip() for term in re.split(r"\bAND\b", conditions[0], flags=re.IGNORECASE))
    # The equality may be written either way round.
    links = (
        _LINK.fullmatch(term) or _LINK.fullmatch("=".join(map(str.strip, term.split("=")[::-1])))
        for term in terms
    )
    return {(unquoted(link[1]), unquoted(link[2])) for link in links if link}
