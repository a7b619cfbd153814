"""Drafts a `custom` section for an application's own table of conversations, and marks each guess."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any

from ebbtide_store import InvalidInput
from ebbtide_store.people import People
from ebbtide_store.schema import naming

from . import contents, hints, people
from .children import Link, Via, family_of
from .lines import ASK_FOR_A_ZONE, Section, comment, commented_out, offer, setting
from .tables import Tables
from .times import TimeColumn, time_columns

_MOST_TIMES = 8


def likely_tables(tables: Tables) -> list[str]:
    """The tables that seem to hold conversations or, if there is none, messages."""
    names = tables.names
    found = [name for name in names if not hints.holds_messages(name, tables.column_names(name))]
    # A table called `sessions` is as likely to hold logins.
    chats = sorted(filter(naming.holds_conversations, found), key=lambda name: "session" in name.lower())
    return chats or [name for name in names if name not in found]


class Draft:
    def __init__(self, tables: Tables, root: str, now: datetime, taken: Collection[str]) -> None:
        """`taken` has the tables of other layouts."""
        self._tables, self.root, self._now = tables, root, now
        columns = tables.column_names(root)
        self._key, self._why_key = self._choose_key()
        tenant, owner = naming.tenant_among(columns), naming.owner_among(columns) or self._owner_by_key()
        self._ids = [column for column in self._key if column not in (tenant, owner)]
        # With one conversation for each user, the user's id is the conversation's.
        self._tenant, self._owner = (e if self._ids or e != self._key[-1] else None for e in (tenant, owner))
        # On SQLite, Prisma writes milliseconds into columns of the type DATETIME.
        prisma = "_prisma_migrations" in tables
        self._root_times = time_columns(tables, root, now, numbers_elsewhere=prisma)[:_MOST_TIMES]
        if not self._root_times:
            raise InvalidInput(
                f"--table: no column of {root!r} seems to say when a row was written. "
                "Add created_at, with the current time as its default, or write the section by hand."
            )
        self._family = family_of(tables, root, self._key, taken)
        self._members = [root, *(link.table for link in self._family.children)]
        self._members += [via.table for via in self._family.vias if not via.doubt]
        self._times = {table: self._times_of(table) for table in self._members[1:]}

    def section(self, name: str) -> Section:
        section = Section(name, is_drafted=True)
        section.questions = {link.table: _question(link) for link in self._family.questions}
        section.keys += [*self._identity(), *self._dating(), *self._of_rows(self.root), *self._questions()]
        section.blocks += self._keep_rules(f"[[{section.heading}.keep]]")
        heading = f"[[{section.heading}.children]]"
        for link in self._family.children:
            section.blocks += ["", heading, *self._child(link)]
        for via in self._family.vias:
            lines = [heading, *self._via(via)]
            doubt = comment(
                f"Open question: {via.table} is left, since {via.doubt}. To delete what is unused:"
            )
            section.blocks += ["", *doubt, *commented_out(lines)] if via.doubt else ["", *lines]
        return section

    def people(self) -> People | None:
        return people.accounts_of(self._tables, self.root, self._owner, self._tenant) if self._owner else None

    def _choose_key(self) -> tuple[tuple[str, ...], str]:
        tables, root = self._tables, self.root
        primary_key, columns = tables.primary_key(root), tables.column_names(root)
        conversation = naming.conversation_among(columns)
        per_message = hints.holds_messages(root, columns) or not primary_key
        if conversation and per_message and primary_key != (conversation,):
            for key in (each for each in tables.keys(root) if conversation in each.columns):
                parent = key.parent_root[1]
                raise InvalidInput(
                    f"--table: {root!r} hangs from {parent!r}: run `ebbtide doctor --table {parent}`"
                )
            return (conversation,), "guess: the rows that share it are one conversation"
        if not primary_key:
            raise InvalidInput(
                f"--table: {root!r} has no primary key, and no column that seems to name a "
                "conversation: write the section by hand"
            )
        referred = {
            frozenset(key.referred): key.referred
            for table in tables.names
            for key in tables.keys(table)
            if tables.parent_of(key) == root and table != root
        }
        if len(referred) == 1 and frozenset(primary_key) not in referred:
            return next(iter(referred.values())), "its children refer to this, and not to the primary key"
        return primary_key, ""

    def _owner_by_key(self) -> str | None:
        keys = self._tables.keys(self.root)
        return next((key.columns[-1] for key in keys if hints.holds_accounts(key.parent_root[1])), None)

    def _identity(self) -> Iterator[str]:
        yield from setting("kind", "custom")
        yield from setting("schema", self._tables.schema) if self._tables.schema else ()
        yield from setting("table", self.root)
        yield from setting("key", _one_or_list(self._key), self._why_key)
        if len(ids := self._ids) > 1:
            context = naming.conversation_among(ids) or ("id" if "id" in ids else ids[-1])
            yield from setting("context", context, "guess: the id that --context means")
        if self._tenant:
            yield from setting("tenant", self._tenant, "guess: the customer whose windows apply")
        else:
            yield from comment('Without tenant = "COLUMN", every conversation is in the tenant default.')
            yield from self._tenant_lookup()
        if self._owner:
            yield from setting("owner", self._owner, "guess: the person, for holds and erasure")
        else:
            yield from comment('Without owner = "COLUMN", nothing can be erased by its owner.')
        if self._root_has_messages:
            yield from setting("counts", "messages", "each row is a message")

    @property
    def _root_has_messages(self) -> bool:
        per_message = self._key != self._tables.primary_key(self.root)
        return per_message and hints.holds_messages(self.root, self._tables.column_names(self.root))

    def _tenant_lookup(self) -> list[str]:
        """Offers the tenant of a table that the conversation belongs to, such as its user's."""
        tables = self._tables
        declared = {key.columns: tables.parent_of(key) for key in tables.keys(self.root)}
        for column in tables.column_names(self.root):
            for table in (each for each in tables.names if each != self.root):
                is_linked = declared.get((column,)) == table or naming.refers_to(column, table)
                key = tables.primary_key(table)
                if (
                    is_linked
                    and len(key) == 1
                    and (tenant := naming.tenant_among(tables.column_names(table)))
                ):
                    return offer("lookup", {"by": column, "table": table, "key": key[0], "tenant": tenant})
        return []

    def _times_of(self, table: str) -> list[TimeColumn]:
        numbers = any(each.unit for each in self._root_times)
        times = time_columns(self._tables, table, self._now, numbers_elsewhere=numbers)[:_MOST_TIMES]
        # A row with no time keeps its conversation for ever, which is right only for a message.
        return times if self._holds_messages(table) or any(each.always_set for each in times) else []

    def _holds_messages(self, table: str) -> bool:
        return hints.holds_messages(table, self._tables.column_names(table))

    def _dating(self) -> Iterator[str]:
        yield from setting("time", _written(self._root_times), "guess: when it was last written")
        if any(each.needs_zone for times in (self._root_times, *self._times.values()) for each in times):
            yield from ASK_FOR_A_ZONE

    def _of_rows(self, table: str) -> Iterator[str]:
        """The keys that the root and a child have in common."""
        if files := contents.file_columns(self._tables, table):
            yield from setting("files", {"column": files[0]}, "guess: it names a stored file")
        if words := contents.text_columns(self._tables, table, {*self._key, self._tenant, self._owner}):
            yield from offer("redact", words, "what redact_after would empty")

    def _questions(self) -> Iterator[str]:
        """What only the operator can know. Each is a comment, with the lines that answer it."""
        if any(contents.file_columns(self._tables, table) for table in self._members):
            yield from comment(
                "Files stay where they are until you say where that is, with file:// or s3://."
            )
            yield from offer("files_at", "file:///srv/uploads")
        if any(self._author(link.table) for link in self._family.children):
            yield from comment(
                'Erasing the owner of a conversation that others wrote in: "leave" takes only the owner\'s '
                'rows, and "erase" takes it whole. Until you choose, such an erasure is partial.'
            )
            yield from offer("when_shared", "leave")

    def _keep_rules(self, heading: str) -> Iterator[str]:
        for column in self._tables.columns(self.root).values():
            rule = setting("column", column.name, "guess: people expect these to stay")
            if hints.is_keep_flag(column.name) and column.kind in ("boolean", "number"):
                yield from ("", heading, *rule, *setting("is", True if column.kind == "boolean" else [1]))
            elif hints.is_set_when_kept(column.name):
                yield from ("", heading, *rule, *setting("is_set", True))
            elif naming.words(column.name) == "visibility":
                yield from ("", *commented_out([heading, *rule, *setting("is", "public")]))

    def _child(self, link: Link) -> Iterator[str]:
        yield from setting("table", link.table, f"guess: its rows go too ({link.because})")
        yield from setting("key", _one_or_list(link.key))
        yield from setting("parent", link.parent) if link.parent != self.root else ()
        yield from self._child_time(link.table)
        yield from () if self._holds_messages(link.table) else setting("counts", "nothing")
        if (author := self._author(link.table)) and self._owner:
            programs = people.programs_among(self._tables, link.table, author, (self.root, self._owner))
            if programs:
                yield from setting("author", {"column": author, "except": programs}, "guess: not people")
        yield from self._of_rows(link.table)

    def _author(self, table: str) -> str | None:
        if not self._owner or self._owner in self._key:
            return None
        return people.author_of(self._tables, table, (self.root, self._owner))

    def _child_time(self, table: str) -> list[str]:
        times = self._times.get(table)
        return setting("time", _written(times), "guess: a write here keeps the conversation") if times else []

    def _via(self, via: Via) -> Iterator[str]:
        yield from setting("table", via.table, "guess: a row goes once nothing refers to it")
        yield from setting("parent", via.parent) if via.parent != self.root else ()
        yield from setting("via", via.column)
        if via.used_by:
            yield from setting(
                "used_by", [{"table": table, "column": column} for table, column in via.used_by]
            )
        # A table that several of the conversation's columns lead to cannot date it.
        if not any(table in self._members for table, _ in via.used_by):
            yield from self._child_time(via.table)
        yield from self._of_rows(via.table)


def _question(link: Link) -> str:
    effect = ""
    if link.on_delete == "CASCADE":
        effect = " Its foreign key cascades, so nothing is swept until you decide."
    elif link.on_delete in ("RESTRICT", "NO ACTION"):
        effect = " Its foreign key keeps the conversations that it refers to."
    refers = f"{link.table} ({', '.join(link.key)}) refers to {link.parent}"
    return f"{refers}. It is not a child, since {link.doubt}.{effect}"


def _written(times: Sequence[TimeColumn]) -> Any:
    return _one_or_list([each.as_written for each in times])


def _one_or_list(values: Sequence[Any]) -> Any:
    return values[0] if len(values) == 1 and isinstance(values[0], str) else list(values)
