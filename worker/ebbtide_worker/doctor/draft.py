"""Drafts a `custom` section from a table's columns and foreign keys, and marks each guess."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from ebbtide_schedules.policy import policy_file
from ebbtide_store import InvalidInput
from ebbtide_store.db.database import Database

from . import draft_facts, names
from .starter import ASK_FOR_A_ZONE, Section, comment, setting, toml_key

# A count of seconds since 1970 stays below the first of these until the year 5138.
_UNITS_BELOW = {"s": 1e11, "ms": 1e14, "us": 1e17, "ns": float("inf")}
_MOST_CHILDREN = 50


class _Link(NamedTuple):
    """How a table's rows hang from a table that is already in the draft."""

    parent: str
    key: tuple[str, ...]
    # Whether the rows seem to be part of the conversation, and why.
    belongs: bool
    because: str


def likely_tables(tables: Mapping[str, draft_facts.Table]) -> list[str]:
    """The tables that seem to hold conversations or, if there is none, messages."""
    return list(filter(names.holds_conversations, tables)) or list(filter(names.holds_messages, tables))


def draft(database: Database, given: str, name: str) -> Section:
    """The section called `name`, for the table `given` as TABLE or SCHEMA.TABLE."""
    schema, table, tables = None, given, draft_facts.tables(database, None)
    if given not in tables and "." in given:
        schema, _, table = given.partition(".")
        tables = draft_facts.tables(database, schema)
    if table not in tables:
        close = get_close_matches(table, tables, n=3) or likely_tables(tables)[:3]
        hint = f"did you mean {' or '.join(map(repr, close))}?" if close else "write TABLE or SCHEMA.TABLE"
        raise InvalidInput(f"--table: there is no table {given!r}: {hint}")
    lines = list(_Draft(database, schema, tables, tables[table]).lines(f"layouts.{toml_key(name)}"))
    text = "\n".join([f"[layouts.{toml_key(name)}]", *lines])
    return Section(policy_file.parse(text, "the draft").policy.layouts[name], lines)


class _Draft:
    def __init__(
        self,
        database: Database,
        schema: str | None,
        tables: Mapping[str, draft_facts.Table],
        root: draft_facts.Table,
    ) -> None:
        self._database, self._schema, self._tables, self._root = database, schema, tables, root
        self._tenant, self._owner = names.tenant_among(root.columns), names.owner_among(root.columns)
        self._key, self._why_key = self._choose_key()

    def lines(self, heading: str) -> Iterator[str]:
        yield from setting("kind", "custom")
        yield from setting("schema", self._schema) if self._schema else ()
        yield from setting("table", self._root.name)
        yield from self._identity()
        times = self._times(self._root)
        if not times:
            raise InvalidInput(
                f"--table: no column of {self._root.name!r} seems to say when a row was written. "
                "Add created_at, with the current time as its default, or write the section by hand."
            )
        yield from setting("time", _one_or_list(times), "guess: when it was last written")
        if any(isinstance(each, str) for each in times):
            yield from ASK_FOR_A_ZONE
        yield from self._keep_rules(heading)
        yield from self._children(heading)

    def _choose_key(self) -> tuple[tuple[str, ...], str]:
        root = self._root
        conversation = names.conversation_among(root.columns)
        per_message = names.holds_messages(root.name) or not root.primary_key
        if conversation and per_message and root.primary_key != (conversation,):
            for reference in root.references:
                if conversation in reference.columns:
                    advice = f"run `ebbtide doctor --table {reference.parent}`"
                    raise InvalidInput(f"--table: {root.name!r} hangs from {reference.parent!r}: {advice}")
            return (conversation,), "guess: the rows that share it are one conversation"
        if not root.primary_key:
            raise InvalidInput(
                f"--table: {root.name!r} has no primary key, and no column that seems to name a "
                "conversation: write the section by hand"
            )
        return root.primary_key, ""

    def _identity(self) -> Iterator[str]:
        yield from setting("key", _one_or_list(self._key), self._why_key)
        ids = [column for column in self._key if column not in (self._tenant, self._owner)]
        if len(ids) > 1:
            context = names.conversation_among(ids) or ("id" if "id" in ids else ids[-1])
            yield from setting("context", context, "guess: the id that --context means")
        # With one conversation for each user, the user's id is the conversation's.
        tenant, owner = (
            each if ids or each != self._key[-1] else None for each in (self._tenant, self._owner)
        )
        if tenant:
            yield from setting("tenant", tenant, "guess: the customer whose windows apply")
        else:
            yield from comment('Without tenant = "COLUMN", every conversation is in the tenant default.')
        if owner:
            yield from setting("owner", owner, "guess: the person, for holds and erasure")
        else:
            yield from comment('Without owner = "COLUMN", nothing can be erased by its owner.')

    def _times(self, table: draft_facts.Table) -> list[Any]:
        """Every column that seems to date a write. The newest counts, so one too many only keeps longer."""
        times = [
            name
            for name, kind in table.columns.items()
            if kind == "time" or (kind in ("number", "text") and names.is_time(name))
        ]
        chosen = list(filter(names.is_time_of_write, times))
        chosen = chosen or [name for name in times if not names.is_set_ahead(name)]
        return [self._with_unit(table, name) for name in chosen]

    def _with_unit(self, table: draft_facts.Table, column: str) -> Any:
        if table.columns[column] != "number":
            return column
        largest = draft_facts.largest_number(self._database, self._schema, table.name, column)
        # With no rows to go by it is seconds: a time in a smaller unit then cannot be read, and is kept.
        return {"column": column, "unit": next(u for u, top in _UNITS_BELOW.items() if (largest or 0) < top)}

    def _keep_rules(self, heading: str) -> Iterator[str]:
        for name, kind in self._root.columns.items():
            is_flag = names.is_keep_flag(name) and kind in ("boolean", "number")
            if is_flag or names.is_share_link(name):
                yield from ("", f"[[{heading}.keep]]")
                yield from setting("column", name, "guess: people expect these to stay")
                if is_flag:
                    yield from setting("is", True) if kind == "boolean" else setting("is", [1])
                else:
                    yield from setting("is_set", True)

    def _children(self, heading: str) -> Iterator[str]:
        """Each table that hangs from the root or from one of its children, parents first."""
        keys = {self._root.name: self._key}
        left_out: dict[str, _Link] = {}
        parents = [self._root.name]
        for parent in parents:
            for table in self._tables.values():
                link = None if table.name in keys else self._link(table, parent, keys[parent])
                if link and link.belongs and len(keys) <= _MOST_CHILDREN:
                    keys[table.name] = table.primary_key
                    parents += [table.name] if table.primary_key else []
                    yield from self._child(heading, table, link)
                elif link:
                    left_out.setdefault(table.name, link)
        for name, link in left_out.items():
            if name not in keys:
                yield ""
                yield from comment(f"guess: {name} is no part of a conversation, since {link.because}.")

    def _link(self, table: draft_facts.Table, parent: str, parent_key: tuple[str, ...]) -> _Link | None:
        links = []
        for reference in (each for each in table.references if each.parent == parent):
            own = dict(zip(reference.parent_columns, reference.columns, strict=False))
            if own.keys() == set(parent_key):
                key = tuple(own[column] for column in parent_key)
                links.append(_Link(parent, key, *self._judge(table, reference)))
            else:
                links.append(
                    _Link(parent, reference.columns, False, f"it does not refer to the key of {parent}")
                )
        declared = {column for reference in table.references for column in reference.columns}
        if parent == self._root.name and len(parent_key) == 1:
            for column in sorted(table.columns.keys() - declared):
                if names.refers_to(column, parent):
                    messages = names.holds_messages(table.name)
                    links.append(_Link(parent, (column,), messages, f"{column} has no foreign key"))
        # Of `chat_id` and `forked_from`, the first says whose a row is.
        return max(
            links, key=lambda link: (link.belongs, names.refers_to(link.key[-1], parent)), default=None
        )

    def _judge(self, table: draft_facts.Table, reference: draft_facts.Reference) -> tuple[bool, str]:
        """Whether rows with this foreign key are part of what they refer to, and the reason."""
        if reference.on_delete.startswith("SET") or reference.on_delete == "RESTRICT":
            return False, f"its foreign key says ON DELETE {reference.on_delete}"
        if reference.on_delete == "CASCADE":
            return True, "its foreign key cascades"
        if names.holds_messages(table.name) or names.holds_attachments(table.name):
            return True, "its name and foreign key suggest it"
        return False, "its foreign key does not cascade. If it is, list it among the children"

    def _child(self, heading: str, table: draft_facts.Table, link: _Link) -> Iterator[str]:
        yield from ("", f"[[{heading}.children]]")
        yield from setting("table", table.name, f"guess: its rows go too ({link.because})")
        yield from setting("key", _one_or_list(link.key))
        yield from setting("parent", link.parent) if link.parent != self._root.name else ()
        if times := self._times(table):
            yield from setting("time", _one_or_list(times), "guess: a new row here keeps the conversation")
        yield from () if names.holds_messages(table.name) else setting("counts", "nothing")


def _one_or_list(values: Sequence[Any]) -> Any:
    return values[0] if len(values) == 1 and isinstance(values[0], str) else list(values)
