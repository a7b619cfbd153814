"""Finds two layouts that plainly hold the same conversations, where the policy does not say so.

Judged apart, a pinned chat would stay and its agent's memory of it would go. So such contexts are kept until
the policy says `part_of`, one way or the other.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations

import sqlalchemy as sa
from sqlalchemy import Connection

from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.values import as_text
from ebbtide_store.errors import LayoutMismatch
from ebbtide_store.findings import Finding
from ebbtide_store.layouts.options import LayoutOptions, PartOf
from ebbtide_store.schema import naming
from ebbtide_store.schema.catalog import Catalog
from ebbtide_store.sweep.model import equal, rows_of
from ebbtide_store.toml_text import toml, toml_key

from .link import Link, Side
from .units import link_of

# How many rows of each side are read.
_SAMPLE = 2000
# Two counters reach the same small numbers by chance.
_SMALL_NUMBER = re.compile(r"-?[0-9]{1,9}")
# No two programs make up the same id of this length, so one match is enough.
_UNIQUE_LENGTH = 16
# Shorter ids, such as "test", are evidence only if this share of a sample matches.
_PLAIN_SHARE = 0.1
# Of two frameworks, the earlier is the likelier to be running inside the later. Others come after these.
_INNER_FIRST = (
    "langgraph",
    "openai-agents",
    "adk",
    "agno",
    "mastra",
    "langchain",
    "llama-index",
    "spring-ai",
)


@dataclass(frozen=True)
class Overlap:
    """Ids that the threads of one layout share with the chats of another."""

    link: Link
    # One of the ids, to look at.
    example: str
    # False if only small numbers match, or too few ids for it to be more than chance.
    is_plain: bool

    @property
    def part_of(self) -> PartOf:
        return PartOf(layout=self.link.chats.layout, column=self.link.column)

    @property
    def finding(self) -> Finding:
        threads, chats = self.link.threads.layout, self.link.chats.layout
        return Finding(
            level="problem",
            check="part_of",
            code="same_conversations",
            layout=threads,
            message=(
                f"[layouts.{threads}] and [layouts.{chats}] have contexts with the same ids, such as "
                f"{self.example[:80]!r}, and the policy does not link them. Those are kept. If they are "
                "unrelated, write part_of = false. If they are the same conversations, write:"
            ),
            policy_lines=(f"[layouts.{toml_key(threads)}]", f"part_of = {toml(self.part_of.as_written)}"),
        )


def overlaps(database: Database, layouts: Mapping[str, LayoutOptions]) -> Iterator[Overlap]:
    """Yields the likeliest link for each pair of readable layouts that the policy says nothing about.

    A link reads the catalog, so use it before asking for the next one.
    """
    pairs = [(a, b) for a, b in permutations(layouts, 2) if _is_open(layouts[a], b, layouts[b], a)]
    if not pairs:
        return
    with database.read(SCAN_SECONDS) as connection:
        sides = {name: _side(connection, name, layouts[name]) for name in {n for pair in pairs for n in pair}}
        for inner, outer in pairs:
            if (threads := sides[inner]) and (chats := sides[outer]):
                yield from _likeliest(connection, chats, threads, layouts[inner])


def _is_open(inner: LayoutOptions, outer_name: str, outer: LayoutOptions, inner_name: str) -> bool:
    """Whether `inner` could be part of `outer`, and the policy has not ruled it out."""
    if inner.part_of is not None:
        # A link that is written down can still name the wrong column.
        return bool(inner.part_of and inner.part_of.layout == outer_name)
    if inner.kind in ("custom", outer.kind) or outer.part_of:
        return False
    return outer.kind == "custom" or (_rank(inner), inner_name) < (_rank(outer), outer_name)


def _rank(options: LayoutOptions) -> int:
    return _INNER_FIRST.index(options.kind) if options.kind in _INNER_FIRST else len(_INNER_FIRST)


def _side(connection: Connection, name: str, options: LayoutOptions) -> Side | None:
    catalog = Catalog(connection, name, options.schema_name, options.shapes, options.tables)
    unit = next((each for each in options.bound_units(catalog) if each.kind == "context"), None)
    return Side(name, unit, catalog) if unit else None


def _likeliest(connection: Connection, chats: Side, threads: Side, options: LayoutOptions) -> list[Overlap]:
    root = chats.unit.anchors[-1]
    keys = {getattr(column, "name", None) for column in root.key}
    columns = [
        None,
        *(each.name for each in root.table.c if each.name not in keys and naming.names_a_thread(each.name)),
    ]
    if options.part_of:
        columns = [options.part_of.column, *columns]
    found = {}
    for column in dict.fromkeys(columns):
        try:
            found[column] = _compare(connection, link_of(chats, threads, options, column), options)
        except LayoutMismatch:
            # The two cannot be linked in this way, for example because the column is not of an id's type.
            continue
        if options.part_of and found.get(options.part_of.column):
            return []
    ranked = sorted(filter(None, found.values()), key=lambda overlap: not overlap.is_plain)
    return ranked[:1]


def _compare(connection: Connection, link: Link, options: LayoutOptions) -> Overlap | None:
    found = None
    for sampled, shared in _samples(connection, link):
        telling = [id for id in shared if not _SMALL_NUMBER.fullmatch(id)]
        is_plain = any(len(id) >= _UNIQUE_LENGTH for id in telling) or len(telling) >= sampled * _PLAIN_SHARE
        if shared and (is_plain or _looks_up_the_chat(link, options)):
            return Overlap(link, max(telling or shared, key=len), is_plain=True)
        if shared:
            found = Overlap(link, shared[0], is_plain=False)
    return found


def _looks_up_the_chat(link: Link, options: LayoutOptions) -> bool:
    """Whether the threads' `lookup` already joins the two, which settles it even for small numbers."""
    lookup, columns = options.lookup, {(table.name, column) for table, column in link.chat_columns.items()}
    return lookup is not None and lookup.by == "context" and (lookup.table, lookup.key) in columns


def _samples(connection: Connection, link: Link) -> Iterator[tuple[int, list[str]]]:
    """Samples each side in turn, and yields the sample's size and the ids that the other side has too."""
    threads = link.threads.unit
    for chat in link.chats.unit.anchors:
        for thread in threads.anchors:
            ids = {chat: link.of_chat(chat), thread: link.of_thread(threads, thread)}
            for own, other in ((thread, chat), (chat, thread)):
                labelled = (id.label(f"id{n}") for n, id in enumerate(ids[own]))
                rows = rows_of(own).add_columns(*labelled).limit(_SAMPLE).subquery()
                sample = sa.select(rows).distinct().subquery()
                sampled = connection.scalar(sa.select(sa.func.count()).select_from(sample))
                matching = rows_of(other).join(sample, equal(ids[other], list(sample.c)))
                shared = connection.scalars(matching.add_columns(as_text(list(sample.c)[-1])).distinct())
                yield sampled or 0, sorted(map(str, shared))
