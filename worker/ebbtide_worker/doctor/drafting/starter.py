"""The sections that a policy lacks, or a whole first policy. It deletes nothing until a window is set."""

import tomllib
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from itertools import chain, count

from pydantic import ValidationError

from ebbtide_schedules.policy.model import Policy
from ebbtide_store import InvalidInput, LayoutMismatch, ReadOnlyStore
from ebbtide_store.db.copies import TableName
from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.findings import Finding
from ebbtide_store.layouts import discovery
from ebbtide_store.layouts.binding import Binder, Layout
from ebbtide_store.layouts.custom.dating import DATED_BY_CREATION
from ebbtide_store.layouts.kinds import KINDS
from ebbtide_store.layouts.options import LayoutOptions
from ebbtide_store.layouts.part_of.unlinked import Overlap, overlaps
from ebbtide_store.people import People
from ebbtide_store.schema.inventory import RelatedTable

from . import hints
from .custom import Draft, likely_tables
from .lines import ASK_FOR_A_ZONE, Section, comment, commented_out, offer, setting
from .people import people_section
from .tables import Tables
from .threads import whose_threads

_MOST_TABLES_TRIED = 3


def name_each(found: Iterable[LayoutOptions], taken: Iterable[str]) -> dict[str, LayoutOptions]:
    """Calls each section after its kind, and a second one of a kind after its variant too."""
    named: dict[str, LayoutOptions] = {}
    names = set(taken)
    for options in found:
        variant = options.kind in names and getattr(options, "variant", None)
        name = _free_name(f"{options.kind}-{variant}" if variant else options.kind, names)
        names.add(name)
        named[name] = options
    return named


def _free_name(wanted: str, taken: Container[str]) -> str:
    """`wanted`, with a number if that name is in use."""
    return next(name for name in chain([wanted], (f"{wanted}-{n}" for n in count(2))) if name not in taken)


class Starter:
    """Starts from the known stores that the policy leaves out. Call `draft`, `link` and `ask` in turn."""

    def __init__(self, database: Database, policy: Policy | None) -> None:
        self._database, self._policy = database, policy
        self._named = dict(policy.layouts) if policy else {}
        # The layouts to add, and each one's lines.
        self.layouts = name_each(discovery.unnamed(database, self._named.values()), self._named)
        self._sections = {name: Section.of(name, options) for name, options in self.layouts.items()}
        self.people: People | None = None
        # The tables outside its section that a draft needed to look into, and that this role cannot read.
        self.unread = set[TableName]()
        # Unreadable tables that may hold the application's side of a framework's conversations.
        self.possible_chats = set[TableName]()

    def draft(self, given: str) -> tuple[str, list[str]]:
        """Adds a section for TABLE or SCHEMA.TABLE. Returns its name, and the presets that it displaces."""
        with self._database.read(SCAN_SECONDS) as connection:
            tables, table = Tables(connection, None), given
            if given not in tables and "." in given:
                schema, _, table = given.partition(".")
                tables = Tables(connection, schema)
            if table not in tables:
                raise InvalidInput(f"--table: there is no table {given!r}: {_did_you_mean(table, tables)}")
            for name in _with_root(self._named, tables.schema, table):
                raise InvalidInput(f"--table: [layouts.{name}] sweeps {table!r} already: run this without it")
            # Two sections may not sweep one table, and the draft is the one that was asked for.
            displaced = _with_root(self.layouts, tables.schema, table)
            draft = Draft(tables, table, self._database.now(), self._taken(tables.schema, displaced))
            kinds = [self.layouts[name].kind for name in displaced]
            for name in displaced:
                del self.layouts[name], self._sections[name]
            return self._add(draft, tables), kinds

    def draft_chats(self) -> None:
        """Adds the application's own table of conversations, if it has the ids of a framework's threads."""
        layouts = {**self._named, **self.layouts}
        if all(each.kind == "custom" or each.part_of is not None for each in layouts.values()):
            return
        others = self._readable(layouts)
        with self._database.read(SCAN_SECONDS) as connection:
            tables = Tables(connection, None)
            taken = self._taken(None)
            for table in [each for each in likely_tables(tables) if each not in taken][:_MOST_TABLES_TRIED]:
                with suppress(InvalidInput, LayoutMismatch):
                    draft = Draft(tables, table, self._database.now(), taken)
                    if tables.is_readable(table) and self._shares_ids(draft, others):
                        self._add(draft, tables)
                        self.possible_chats.clear()
                        return
                    if not tables.is_readable(table) and hints.plainly_holds_conversations(table):
                        section = _options_of([draft.section(table)])[table]
                        self.possible_chats |= {(None, name) for name in section.table_names}

    def link(self) -> None:
        """Drafts `part_of` for layouts that share conversations, and a `lookup` for the others."""
        layouts = self._readable({**self._named, **self.layouts})
        found = overlaps(self._database, {name: layout.options for name, layout in layouts.items()})
        links = {each.link.threads.layout: each for each in sorted(found, key=lambda each: each.is_plain)}
        for name in (each for each in self._sections if each in layouts):
            section, threads = self._sections[name], layouts[name].units.get("context")
            if section.is_drafted or threads is None:
                continue
            section.keys += ASK_FOR_A_ZONE * threads.unit.zone_unknown
            section.keys += self._part_of(name, links)
            if layouts[name].options.kind == "langgraph":
                has_chats = name in links and links[name].is_plain
                section.keys += whose_threads(self._database, threads, has_chats=has_chats)
        self.layouts = _options_of(self._sections.values())

    def ask(self, findings: Iterable[Finding], inventory: Sequence[RelatedTable]) -> None:
        """Adds, as comments, the lines that answer what the checks of these sections left open."""
        found = {(each.layout, kind) for each in findings for kind in (each.code, each.check)}
        for name, section in self._sections.items():
            if (name, DATED_BY_CREATION) in found:
                section.keys += comment("Open question: nothing here moves with a write, so all is kept.")
                section.keys += offer("age_from", "creation", "expires conversations in use too")
            if (name, "orphans") in found:
                section.keys += offer("sweep_orphans", True, "rows whose conversation is gone expire too")
            _ask_about_tables(section, [each for each in inventory if each.layout == name])

    def has_read_everything(self) -> bool:
        """False if a missing grant or row-level security hid rows that the draft needed to sample."""
        with self._database.read() as connection:
            for options in self.layouts.values():
                tables = Tables(connection, options.schema_name)
                if not all(tables.is_readable(each) for each in options.table_names if each in tables):
                    return False
        return not (self.unread or self.possible_chats)

    def text(self, *, with_trash: bool) -> str | None:
        """A whole file or, where there is a policy, the sections to add to it."""
        blocks = [] if self._policy else [self._defaults(with_trash)]
        blocks += [people_section(self.people)] if self.people else []
        blocks += [section.lines for section in self._sections.values()]
        return "\n".join("\n".join(block) + "\n" for block in blocks) or None

    def _defaults(self, with_trash: bool) -> list[str]:
        lines = ["[defaults]", *setting("keep_contexts", "forever", 'set a window, such as "30d"')]
        if with_trash:
            lines += setting("keep_deleted", "7d", "what is swept can be restored for this long")
        if any(each.kind == "langgraph" for each in self.layouts.values()):
            lines += offer("keep_history", "7d", "removes the old checkpoints of threads in use")
        if any(line.startswith("# redact =") for each in self._sections.values() for line in each.lines):
            lines += offer("redact_after", "14d", "empties the columns in each `redact`")
        return lines

    def _add(self, draft: Draft, tables: Tables) -> str:
        name = _free_name(draft.root, {*self._named, *self.layouts})
        section = draft.section(name)
        self.layouts[name] = _options_of([section])[name]
        self._sections = {name: section, **self._sections}
        self.people = None if self._policy and self._policy.people else draft.people()
        self.unread |= {(tables.schema, table) for table in tables.unread - self.layouts[name].table_names}
        return name

    def _taken(self, schema: str | None, besides: Container[str] = ()) -> set[str]:
        layouts = {**self._named, **self.layouts}
        here = (each for name, each in layouts.items() if each.schema_name == schema and name not in besides)
        return {table for each in here for table in each.table_names}

    def _readable(self, layouts: Mapping[str, LayoutOptions]) -> dict[str, Layout]:
        bound = {}
        for name, options in layouts.items():
            # The checks of each layout say why its tables cannot be read.
            with suppress(LayoutMismatch, ReadOnlyStore):
                bound[name] = Binder(self._database).bind(name, options)
        return bound

    def _shares_ids(self, draft: Draft, others: Mapping[str, Layout]) -> bool:
        name = _free_name(draft.root, others)
        layouts = {other: each.options for other, each in others.items()} | _options_of([draft.section(name)])
        return any(o.is_plain and o.link.chats.layout == name for o in overlaps(self._database, layouts))

    def _part_of(self, name: str, links: Mapping[str, Overlap]) -> Iterator[str]:
        link = links.get(name)
        if link and link.is_plain:
            # A layout that is itself part of another cannot be the whole.
            outer = links.get(link.part_of.layout)
            part_of = outer.part_of if outer and outer.is_plain else link.part_of
            note = f"guess: they share ids, such as {link.example[:40]!r}"
            yield from setting("part_of", part_of.as_written, note)
        elif link:
            yield from comment(
                f"Open question: some ids here are also in [layouts.{link.part_of.layout}], perhaps by "
                "chance. If they are the same conversations, this makes them stay and go together:"
            )
            yield from offer("part_of", link.part_of.as_written)
        elif chats := next((other for other, each in self._sections.items() if each.is_drafted), None):
            yield from offer("part_of", chats, "if a context here has the id of its chat")


def _options_of(sections: Collection[Section]) -> dict[str, LayoutOptions]:
    """Reads the options back from the lines, so that what is checked is what is printed."""
    text = "\n".join(line for section in sections for line in section.lines)
    written = ({"kind": name} | keys for name, keys in tomllib.loads(text).get("layouts", {}).items())
    try:
        return {
            section.name: KINDS[keys["kind"]].model_validate(keys)
            for section, keys in zip(sections, written, strict=True)
        }
    except ValidationError as error:
        why = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InvalidInput(f"--table: no section can be drafted ({why}): write it by hand") from None


def _with_root(layouts: Mapping[str, LayoutOptions], schema: str | None, table: str) -> list[str]:
    root = schema, table
    return [
        name for name, each in layouts.items() if (each.schema_name, getattr(each, "table", None)) == root
    ]


def _did_you_mean(table: str, tables: Tables) -> str:
    close = get_close_matches(table, tables.names, n=3) or likely_tables(tables)[:3]
    return f"did you mean {' or '.join(map(repr, close))}?" if close else "write TABLE or SCHEMA.TABLE"


def _ask_about_tables(section: Section, related: Sequence[RelatedTable]) -> None:
    """An open question for each table that names a conversation or a person, and is in no layout."""
    unsettled = {each.label: each for each in related if "leave" in each.policy_lines}
    for question in section.questions.values():
        section.keys += comment(f"Open question: {question}")
    if others := [table for table in unsettled if table not in section.questions]:
        section.keys += comment(f"Open question: a person or conversation is also in {', '.join(others)}.")
    if tables := sorted({*section.questions, *unsettled}):
        section.keys += comment(
            "Until you leave these or list them, an erasure that they concern is partial."
        )
        section.keys += offer("leave", tables)
    if changed := [each.label for each in related if "may_change" in each.policy_lines]:
        section.keys += comment("Open question: may the database change these when a conversation goes?")
        section.keys += offer("may_change", changed)
    for table in others:
        if lines := unsettled[table].policy_lines.get("erase"):
            section.blocks += ["", *commented_out(lines.splitlines())]
