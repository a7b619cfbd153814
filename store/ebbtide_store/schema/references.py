"""Finds the columns of any table that name a conversation, a person, or a row of a layout's table.

A foreign key settles it. Without one, a column is a candidate by its name, and its values confirm it.
"""

import re
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import sqlalchemy as sa

from ebbtide_store.db.copies import TableName
from ebbtide_store.db.database import SCAN_SECONDS, Database, chunks
from ebbtide_store.db.introspection import Family, TableInfo
from ebbtide_store.db.keys import ForeignKey

Role = Literal["context", "owner", "row"]
Evidence = Literal["foreign key", "values", "name"]
Column = tuple[TableName, str]

# What applications call such a column, whatever the layout's own tables call it.
USUAL_NAMES: Mapping[Role, Collection[str]] = {
    "context": [f"{noun}_id" for noun in ("chat", "context", "conversation", "session", "thread")],
    "owner": [
        f"{noun}{ending}"
        for noun in ("actor", "author", "creator", "member", "owner", "person", "sender", "user")
        for ending in ("", "_id")
    ]
    + ["created_by", "created_by_id", "updated_by", "updated_by_id"],
    "row": [],
}
_SAMPLED_ROWS, _SAMPLED_VALUES, _LONGEST_ID = 1000, 50, 300
# One transaction locks each table that it samples, and PostgreSQL has room for only so many locks.
_SAMPLED_AT_ONCE = 50


@dataclass(frozen=True)
class Reference:
    """How a table's rows concern a conversation or a person."""

    # For "context" and "owner", the last of `columns` holds that id. For "row", they match a row of `parent`.
    role: Role
    columns: tuple[str, ...]
    layout: str
    parent: TableName
    parent_columns: tuple[str, ...]
    evidence: Evidence


@dataclass(frozen=True)
class Target:
    """An id that other tables may hold."""

    role: Role
    layout: str
    # The columns that are known to hold it. The first is its home.
    columns: tuple[Column, ...]
    # The names that the layout's own tables suggest for such a column.
    names: frozenset[str]


@dataclass(frozen=True)
class _Candidate:
    table: TableInfo
    column: str
    target: Target
    # Whether its name is one that the layout itself suggests, and not only a usual one or a longer one.
    close: bool

    @property
    def is_number(self) -> bool:
        return self.table.columns[self.column] == "number"


def names_for(table: str, key: str) -> set[str]:
    """What a column that refers to `table.key` is likely to be called."""
    plural = snake_case(table)
    singular = re.sub(r"ies$", "y", plural) if plural.endswith("ies") else plural.removesuffix("s")
    names = {f"{noun}_{ending}" for noun in (singular, plural) for ending in ("id", snake_case(key))}
    return names | {snake_case(key)} - {"id", "uuid", "key", "pk", "name", "slug"}


@lru_cache(maxsize=65536)
def snake_case(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name))).lower()


def by_name_and_values(
    database: Database,
    tables: Mapping[TableName, TableInfo],
    searched: Iterable[TableInfo],
    targets: Sequence[Target],
    *,
    confirm: bool,
) -> Iterator[tuple[TableName, Reference]]:
    """Without `confirm`, values are read only where numbers could match by chance."""
    candidates = list(_candidates(tables, searched, targets))
    with database.read() as connection:
        keys = database.dialect.keys.declared_on(connection, {each.table.name for each in candidates})
    by_table = defaultdict[TableName, list[ForeignKey]](list)
    for key in keys:
        by_table[key.child_root].append(key)
    candidates = [each for each in candidates if not _has_its_own_key(each, by_table[each.table.name])]
    sampled = [c for c in candidates if c.table.readable and (confirm or (c.is_number and not c.close))]
    samples = _samples(database, {(each.table.name, each.column) for each in sampled})
    known = {
        target: _known_among(
            database, tables, target, {v for c in sampled if c.target is target for v in samples[_at(c)]}
        )
        for target in targets
    }
    for each in candidates:
        if evidence := _evidence(each, samples.get(_at(each), set()), known[each.target]):
            (parent, parent_column), target = each.target.columns[0], each.target
            reference = Reference(
                target.role, (each.column,), target.layout, parent, (parent_column,), evidence
            )
            yield each.table.name, reference


def _at(candidate: _Candidate) -> Column:
    return candidate.table.name, candidate.column


def _evidence(candidate: _Candidate, sample: set[str], known: set[str]) -> Evidence | None:
    matches = len(sample & known)
    # Small numbers match by chance, so most of them must.
    if matches and (matches * 2 > len(sample) or not all(value.isdecimal() for value in sample)):
        return "values"
    # A sample can miss, and an archive holds only ids that are gone, so an erasure still looks there.
    return "name" if candidate.close or (candidate.table.readable and not candidate.is_number) else None


def _candidates(
    tables: Mapping[TableName, TableInfo], searched: Iterable[TableInfo], targets: Sequence[Target]
) -> Iterator[_Candidate]:
    by_name = defaultdict[str, list[tuple[TableInfo, str]]](list)
    for table in (each for each in searched if each.in_sight):
        for column in (name for name, family in table.columns.items() if family != "other"):
            by_name[snake_case(column)].append((table, column))
    for target in targets:
        home, key = target.columns[0]
        family, names = tables[home].columns[key], {*target.names, *USUAL_NAMES[target.role]}
        endings = tuple(f"_{name}" for name in names if "_" in name)
        close, usual = ({name.replace("_", "") for name in each} for each in (target.names, names))
        for name, columns in by_name.items():
            # An archive such as `deleted_chats` keeps the id under its old name.
            is_copy = target.role == "context" and name == snake_case(key) and family != "number"
            is_named = name.replace("_", "") in usual or name.endswith(endings)
            for table, column in columns if is_named or is_copy else ():
                fits = {family, table.columns[column]} != {"number", "uuid"}
                if fits and (is_named or snake_case(home[1]).removesuffix("s") in snake_case(table.name[1])):
                    yield _Candidate(table, column, target, name.replace("_", "") in close)


def _has_its_own_key(candidate: _Candidate, keys: Sequence[ForeignKey]) -> bool:
    """Whether a foreign key says the same already, or says that these numbers are another table's."""
    referred = {
        (key.parent_root, theirs)
        for key in keys
        for ours, theirs in zip(key.columns, key.referred, strict=True)
        if ours == candidate.column
    }
    # The table that a person's id refers to may be one that the layout's own column has no key to.
    is_another_id = candidate.is_number and (candidate.target.role != "owner" or not candidate.close)
    return candidate.target.columns[0] in referred or (bool(referred) and is_another_id)


def _samples(database: Database, columns: Collection[Column]) -> dict[Column, set[str]]:
    """Some values of each column, from its first rows only, so that a large table costs no more."""
    samples: dict[Column, set[str]] = {column: set() for column in sorted(columns)}
    ordered = list(samples)
    for start in range(0, len(ordered), _SAMPLED_AT_ONCE):
        queries: list[sa.Select[Any, Any]] = []
        for number, ((schema, name), column) in enumerate(ordered[start : start + _SAMPLED_AT_ONCE], start):
            table = sa.table(name, sa.column(column), schema=schema)
            text = sa.func.substr(sa.cast(table.c[column], sa.Text), 1, _LONGEST_ID).label("value")
            rows = sa.select(text).limit(_SAMPLED_ROWS).subquery()
            values = sa.select(rows).where(rows.c.value != "").distinct().limit(_SAMPLED_VALUES).subquery()
            queries.append(sa.select(sa.literal_column(f"{number:d}"), values.c.value))
        with database.read() as connection:
            for number, value in connection.execute(sa.union_all(*queries)):
                samples[ordered[number]].add(value)
    return samples


def _known_among(
    database: Database, tables: Mapping[TableName, TableInfo], target: Target, texts: set[str]
) -> set[str]:
    """Filters the texts to those that are ids of the target.

    They are compared in its type, so an index serves.
    """
    readable = [(tables[name], column) for name, column in target.columns if tables[name].readable]
    if not (texts and readable):
        return set()
    (info, name), spellings = readable[0], defaultdict[Any, set[str]](set)
    for text in texts:
        for value in _as_family(text, info.columns[name]):
            spellings[value].add(text)
    column = sa.table(info.name[1], sa.column(name), schema=info.name[0]).c[name]
    with database.read(SCAN_SECONDS) as connection:
        queries = (sa.select(column).where(column.in_(some)).distinct() for some in chunks(spellings))
        return {text for query in queries for value in connection.scalars(query) for text in spellings[value]}


def _as_family(text: str, family: Family) -> Iterator[object]:
    if family in ("text", "any") and text.isprintable():
        yield text
    if family in ("number", "any") and re.fullmatch(r"-?[0-9]{1,18}", text):
        yield int(text)
    if family == "uuid":
        with suppress(ValueError):
            yield uuid.UUID(text)
