"""Finds the tables that hang from a conversation, and decides which of them are part of it.

A foreign key proposes a link, whatever its ON DELETE says, and so does a column's name if the data bears it
out. A linked table becomes a child only if nothing suggests that it is meant to outlive the conversation.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter

from ebbtide_store.db.keys import Action
from ebbtide_store.schema import naming

from . import hints
from .tables import Match, Tables

MOST_CHILDREN = 50
# A table of uploads with more unused rows than this is a library, and not part of any conversation.
_LEAST_SHARE_IN_USE = 0.8


@dataclass(frozen=True)
class Link:
    """How a table's rows refer to a table that is in the draft."""

    table: str
    parent: str
    key: tuple[str, ...]
    # The evidence for it, in words.
    because: str
    # None where there is no foreign key.
    on_delete: Action | None = None
    # Why the table may be no part of a conversation. With None, it is drafted as a child.
    doubt: str | None = None


@dataclass(frozen=True)
class Via:
    """A table of uploads or runs, which the rows of a conversation point to."""

    table: str
    parent: str
    column: str
    # Other columns that refer to it with no foreign key, each with its table.
    used_by: tuple[tuple[str, str], ...]
    doubt: str | None


@dataclass
class Family:
    # Parents come first, and each table comes after those that it has a foreign key to.
    children: list[Link] = field(default_factory=list)
    vias: list[Via] = field(default_factory=list)
    # The linked tables that the operator must decide about.
    questions: list[Link] = field(default_factory=list)


def family_of(tables: Tables, root: str, key: tuple[str, ...], taken: Collection[str]) -> Family:
    """`taken` has the tables of other layouts."""
    return _Search(tables, root, key, taken).family()


class _Search:
    def __init__(self, tables: Tables, root: str, key: tuple[str, ...], taken: Collection[str]) -> None:
        self._tables, self._root = tables, root
        self._others = [name for name in tables.names if name != root and name not in taken]
        # The key of each table in the draft, in the order in which they were found.
        self._keys = {root: key}
        self._above = self._referred_to_by(root)

    def family(self) -> Family:
        links: dict[str, list[Link]] = {}
        parents = [self._root]
        for parent in parents:
            for table in (each for each in self._others if each != parent):
                found = [self._judged(link) for link in self._links(table, parent)]
                links.setdefault(table, []).extend(found)
                is_new = table not in self._keys and len(self._keys) <= MOST_CHILDREN
                if is_new and any(link.doubt is None for link in found):
                    self._keys[table] = self._tables.primary_key(table)
                    parents += [table] if self._keys[table] else []
        children = self._in_order({table: self._best(links[table]) for table in list(self._keys)[1:]})
        questions = [
            replace(found[0], doubt=found[0].doubt or f"a layout has at most {MOST_CHILDREN} children")
            for table, found in links.items()
            if found and table not in self._keys
        ]
        vias = [via for parent in self._keys for via in self._vias(parent)]
        vias = list({via.table: via for via in reversed(vias)}.values())[: MOST_CHILDREN - len(children)]
        return Family(children, vias, questions)

    def _referred_to_by(self, table: str) -> set[str]:
        """The tables that a conversation itself belongs to, such as its user and their organization."""
        found, new = set[str](), {table}
        while new:
            found |= new
            keys = (key for each in new for key in self._tables.keys(each))
            owning = (key for key in keys if not hints.is_a_pointer(key.columns[-1]))
            new = {parent for key in owning if (parent := self._tables.parent_of(key))} - found
        return {each for each in found if not hints.holds_messages(each, self._tables.column_names(each))}

    def _links(self, table: str, parent: str) -> Iterator[Link]:
        tables, parent_key = self._tables, self._keys[parent]
        for key in (each for each in tables.keys(table) if tables.parent_of(each) == parent):
            own = dict(zip(key.referred, key.columns, strict=True))
            if own.keys() == set(parent_key):
                columns = tuple(own[column] for column in parent_key)
                because = "its foreign key cascades" if key.on_delete == "CASCADE" else "it has a foreign key"
                yield Link(table, parent, columns, because, key.on_delete)
            else:
                doubt = f"its foreign key is not to the key of {parent}"
                yield Link(table, parent, key.columns, "a foreign key", key.on_delete, doubt)
        if not any(tables.parent_of(key) == parent for key in tables.keys(table)):
            yield from self._links_by_name(table, parent)

    def _links_by_name(self, table: str, parent: str) -> Iterator[Link]:
        tables, (*scope, id) = self._tables, self._keys[parent]
        columns = tables.column_names(table)
        declared = {column for key in tables.keys(table) for column in key.columns}
        # The rest of a key of several columns, such as the tenant, must be there under the same names.
        for column in (each for each in columns if each not in declared and {*scope} <= {*columns}):
            is_named = self._is_named_after(column, parent, id)
            if not (is_named or (parent == self._root and self._could_name_a_conversation(table, column))):
                continue
            match = tables.match(table, column, parent, id)
            if match is None or self._fits_another_table_better(table, column, parent, match):
                continue
            link = Link(table, parent, (*scope, column), f"no foreign key, {match}")
            if match.confirms and (is_named or not match.small_numbers or match.share == 1):
                is_sure = is_named or hints.holds_messages(table, columns) or hints.is_part_of(table, parent)
                yield link if is_sure else replace(link, doubt="only its values suggest the link")
            elif is_named and not match.sampled and self._has_the_keys_type(table, column, parent, id):
                yield link
            elif is_named and match.sampled and not match.small_numbers and parent == self._root:
                yield replace(link, doubt=f"none of its sampled values is in {parent}")
            elif is_named and match.found:
                yield replace(link, doubt=f"only {match}")

    def _is_named_after(self, column: str, parent: str, id: str) -> bool:
        shares_name = (
            naming.words(column) == naming.words(id) and naming.names_a_thread(id) and "_" in naming.words(id)
        )
        return shares_name or naming.refers_to(column, parent)

    def _could_name_a_conversation(self, table: str, column: str) -> bool:
        if self._tables.primary_key(table) == (column,) == ("id",):
            return False
        is_an_id = naming.words(column).endswith(("_id", "_uuid", "_ref"))
        is_a_person = column in (naming.owner_among([column]), naming.tenant_among([column]))
        in_messages = is_an_id and not is_a_person and naming.holds_messages(table)
        return in_messages or naming.conversation_among([column]) is not None

    def _fits_another_table_better(self, table: str, column: str, parent: str, match: Match) -> bool:
        """`session_id` may mean `sessions`, of logins, and not `chat_sessions`."""
        for other in self._tables.names:
            key = self._tables.primary_key(other)
            if other in (table, parent) or len(key) != 1 or not naming.refers_to(column, other):
                continue
            theirs = self._tables.match(table, column, other, key[0])
            is_closer = naming.words(column).startswith(naming.noun(other))
            if theirs and (theirs.share > match.share or (theirs.share == match.share and is_closer)):
                return True
        return False

    def _has_the_keys_type(self, table: str, column: str, parent: str, id: str) -> bool:
        kinds = self._tables.columns(table)[column].kind, self._tables.columns(parent)[id].kind
        return kinds.count("number") != 1

    def _judged(self, link: Link) -> Link:
        return replace(link, doubt=link.doubt or self._doubt(link))

    def _doubt(self, link: Link) -> str | None:
        tables, table, column = self._tables, link.table, link.key[-1]
        columns = tables.column_names(table)
        if table in self._above or hints.holds_accounts(table):
            return "a conversation belongs to it, and not it to the conversation"
        if hints.outlives_conversations(table) and not naming.holds_messages(table):
            return "its name suggests records that must outlive a conversation"
        if hints.is_a_pointer(column):
            return f"{column} seems only to mention a conversation"
        if hints.holds_messages(table, columns) or hints.is_part_of(table, link.parent):
            return None
        if hints.holds_money(columns):
            return "it seems to record money"
        if link.on_delete in ("SET NULL", "SET DEFAULT"):
            return "its foreign key lets it outlive a conversation"
        if link.on_delete == "CASCADE" or not tables.columns(table)[column].nullable:
            return None
        if tables.has_nulls(table, column) or not tables.sample(table, column):
            return "its rows can exist without a conversation"
        return None

    def _best(self, links: list[Link]) -> Link:
        """The link that reaches the most rows, from the table nearest to the root."""
        order = list(self._keys)

        def is_usable(link: Link) -> bool:
            return link.doubt is None and order.index(link.parent) < order.index(link.table)

        def rank(link: Link) -> tuple[bool, int, bool]:
            misses_rows = self._tables.has_nulls(link.table, link.key[-1])
            return misses_rows, order.index(link.parent), not naming.refers_to(link.key[-1], link.parent)

        return min(filter(is_usable, links), key=rank)

    def _in_order(self, chosen: Mapping[str, Link]) -> list[Link]:
        """Children are deleted last to first, so each must come after every table that it refers to."""
        after = {table: {link.parent} & chosen.keys() for table, link in chosen.items()}
        keys = [(table, key) for table in chosen for key in self._tables.keys(table)]
        # Where keys form a circle, those that only point give way.
        for table, key in sorted(keys, key=lambda each: each[1].on_delete.startswith("SET")):
            parent = self._tables.parent_of(key)
            if parent is None or parent not in chosen or parent == table:
                continue
            if _has_no_circle(after | {table: {*after[table], parent}}):
                after[table].add(parent)
        return [
            chosen[table]
            for table in TopologicalSorter({t: sorted(a) for t, a in after.items()}).static_order()
        ]

    def _vias(self, parent: str) -> Iterator[Via]:
        tables = self._tables
        declared = {key.columns: tables.parent_of(key) for key in tables.keys(parent)}
        for table in (each for each in self._others if each not in self._keys):
            key = tables.primary_key(table)
            if len(key) != 1 or not hints.holds_uploads_or_runs(table):
                continue
            for column in tables.column_names(parent):
                is_linked = (
                    declared.get((column,), table if naming.refers_to(column, table) else None) == table
                )
                match = tables.match(parent, column, table, key[0]) if is_linked else None
                if match and (match.confirms or not match.sampled) and column not in self._keys[parent]:
                    yield Via(
                        table,
                        parent,
                        column,
                        self._users(table, (parent, column)),
                        self._via_doubt(table, parent, column),
                    )

    def _users(self, table: str, besides: tuple[str, str]) -> tuple[tuple[str, str], ...]:
        tables, (key,) = self._tables, self._tables.primary_key(table)
        return tuple(
            (other, column)
            for other in tables.names
            for column in tables.column_names(other)
            if other != table and (other, column) != besides and naming.refers_to(column, table)
            if not any(column in each.columns for each in tables.keys(other))
            if tables.match(other, column, table, key) is not None
        )

    def _via_doubt(self, table: str, parent: str, column: str) -> str | None:
        in_use = self._tables.match(table, self._tables.primary_key(table)[0], parent, column)
        if in_use and in_use.sampled and in_use.share < _LEAST_SHARE_IN_USE:
            return "many of its rows are in no conversation, so it may be a library"
        return None


def _has_no_circle(after: Mapping[str, Collection[str]]) -> bool:
    try:
        TopologicalSorter(after).prepare()
    except CycleError:
        return False
    return True
