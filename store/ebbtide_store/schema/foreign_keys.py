"""Follows every foreign key that deleting a unit can set off, to any depth."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import ColumnClause, TableClause
from sqlalchemy.sql import visitors

from ebbtide_store.db.copies import TableName
from ebbtide_store.db.keys import ForeignKey
from ebbtide_store.db.values import Expr
from ebbtide_store.sweep.copy_plan import name_of
from ebbtide_store.sweep.model import Part, Unit

from .catalog import Catalog
from .effects import Forecaster

# How many tables outside the layouts a cascade may pass through, one after another.
DEEPEST_CASCADE = 20


@dataclass(frozen=True)
class Link:
    """A foreign key that refers to rows which go with the unit."""

    key: ForeignKey
    parent: TableName
    child: TableName
    # The child is one of the unit's tables, a table with other units' rows, or in no layout.
    place: Literal["own", "other", "outside"]
    # Whether the child is a table outside that the cascade has already passed through on its way here.
    loops: bool = False

    @property
    def action(self) -> Literal["CASCADE", "SET"] | None:
        """What becomes of a row that refers to a deleted one. With None, it stops the deletion."""
        on_delete = self.key.on_delete
        return "CASCADE" if on_delete == "CASCADE" else "SET" if on_delete.startswith("SET") else None

    @property
    def inside(self) -> bool:
        return self.place != "outside"

    @property
    def is_notable(self) -> bool:
        """Whether an operator should know of it. One that only orders a layout's own rows is routine.

        One that deletes or resets rows outside the layouts is in `Reach`, which asks the policy about it.
        """
        if self.place == "outside":
            return self.key.on_delete not in ("CASCADE", "SET DEFAULT")
        return self.place != "own" or self.action is not None

    def __str__(self) -> str:
        if self.inside and self.action == "CASCADE":
            return f"{self.key}: a conversation stays while a row of another refers to it"
        effect = "also changes the rows that refer to it" if self.action else "fails while a row refers to it"
        return f"{self.key}: deleting a row there {effect}"


class Schema:
    """The foreign keys around one layout, read as they are needed."""

    def __init__(self, catalog: Catalog, units: Sequence[Unit], others: Iterable[TableName]) -> None:
        self._catalog, self._keys = catalog, catalog.dialect.keys
        own = {name_of(part.table) for unit in units for part in unit.parts}
        self.roots = self._keys.roots(catalog.connection, own | set(others))
        self._parts = [part for unit in units for part in unit.parts]
        self._referring: dict[TableName, list[ForeignKey]] = {}
        self._read({self.roots[name] for name in own})
        self.forecaster = Forecaster(catalog.connection, catalog.dialect, self.set_off_by)

    def referring_to(self, root: TableName) -> list[ForeignKey]:
        if root not in self._referring:
            self._read([root])
        return self._referring[root]

    def set_off_by(self, root: TableName) -> list[ForeignKey]:
        """The keys that refer to a table, less those for whose sake every unit spares the row referred to."""
        parts = [part for part in self._parts if self.roots[name_of(part.table)] == root]
        return [key for key in self.referring_to(root) if not self.keeps_in_use(key, parts)]

    def keeps_in_use(self, key: ForeignKey, parents: Sequence[Part]) -> bool:
        """Whether a row of these parts stays while this key refers to it, by `via` or by `used_by`."""
        is_user = any(
            table.name == key.child_root[1] and set(columns) == set(key.columns)
            for table, columns in self._catalog.referring
        )
        return bool(parents) and all(part.via or (is_user and part.where is not None) for part in parents)

    def changed_with(self, tables: Iterable[TableName]) -> set[TableName]:
        """The given tables that exist, and every table that deleting from them can change."""
        found: set[TableName] = set()
        new = {self.roots[name] for name in tables if name in self.roots}
        while new:
            found |= new
            keys = (key for root in new for key in self.referring_to(root))
            new = {key.child_root for key in keys if key.on_delete not in ("RESTRICT", "NO ACTION")} - found
        return found

    def is_in_a_layout(self, root: TableName) -> bool:
        return root in self.roots.values() or root[1].startswith("ebbtide_")

    def _read(self, roots: Collection[TableName]) -> None:
        found = self._keys.referring_to(self._catalog.connection, roots)
        self._referring |= {root: [key for key in found if key.parent_root == root] for root in roots}


class Cascade:
    """Where deleting one kind of unit leads."""

    def __init__(self, catalog: Catalog, schema: Schema, unit: Unit) -> None:
        self._catalog, self._schema, self._kind = catalog, schema, unit.kind
        # The unit's tables, in the order that they are deleted from.
        self.parts: dict[TableName, list[Part]] = {}
        for part in (part for part in unit.parts if part.reset is None):
            self.parts.setdefault(schema.roots[name_of(part.table)], []).append(part)
        # The tables outside every layout that lose rows, parents first.
        self.outside: list[TableName] = []
        # Every key but those by which the layout itself finds a unit's rows.
        self.links: list[Link] = []
        for table in self.parts:
            self._follow(table, table, [])
        backwards = [link for link in self.links if self._leads_backwards(link)]
        for link in backwards:
            self._refuse_if_unsound(link)
        self.circular = bool(backwards)

    def upstream(self, table: TableName) -> list[TableName]:
        """The table, after all those through which a cascade reaches it."""
        found = {table}
        for child in reversed(self.outside):
            if child in found:
                found |= {link.parent for link in self.cascades_into(child)}
        return [each for each in (*reversed(self.parts), *self.outside) if each in found]

    def cascades_into(self, table: TableName) -> list[Link]:
        into = (link for link in self.links if link.child == table and link.place == "outside")
        return [link for link in into if link.action == "CASCADE" and not link.loops]

    def only_clears_a_link(self, link: Link) -> bool:
        """Whether the key only sets to NULL some columns that neither the layout nor another key reads."""
        read = _columns_read(self.parts[link.child]) if link.place == "own" else set()
        matters = bool(read.intersection(link.key.cleared)) or self.passes_changes_on(link)
        return link.key.on_delete == "SET NULL" and not matters

    def passes_changes_on(self, link: Link) -> bool:
        """Whether a further key's ON UPDATE acts on the columns that this one changes."""
        return any(
            key.on_update not in ("RESTRICT", "NO ACTION") and {*key.referred} & {*link.key.cleared}
            for key in self._schema.referring_to(link.key.child_root)
        )

    def leads_into_a_layout(self, table: TableName) -> bool:
        """Whether deleting from this table outside can go on to delete or change a layout's rows."""
        below, size = {table}, 0
        while len(below) > size:
            size = len(below)
            onward = [link for link in self.links if link.parent in below and link.action]
            below |= {link.child for link in onward if link.action == "CASCADE"}
        return any(link.inside or (link.action == "SET" and self.passes_changes_on(link)) for link in onward)

    def _follow(self, table: TableName, root: TableName, path: list[TableName]) -> None:
        if len(path) > DEEPEST_CASCADE:
            self._catalog.refuse(
                f"a deletion cascades through more than {DEEPEST_CASCADE} tables in a row, to {table[1]}. "
                "Make one of those keys ON DELETE SET NULL."
            )
        for key in self._schema.referring_to(root):
            if self._schema.is_in_a_layout(key.child_root):
                if not self._is_declared(key, table):
                    self.links.append(Link(key, table, key.child_root, self._place(key.child_root)))
                continue
            link = Link(key, table, key.child, "outside", loops=key.child in path)
            self.links.append(link)
            if link.action == "CASCADE" and not link.loops and key.child not in self.outside:
                self._follow(key.child, key.child_root, [*path, key.child])
                self.outside.insert(0, key.child)

    def _place(self, root: TableName) -> Literal["own", "other"]:
        # Where the layout names one partition, the others' rows are not the unit's.
        whole = root in self.parts and self.parts[root][0].table.name.lower() == root[1].lower()
        return "own" if whole else "other"

    def _is_declared(self, key: ForeignKey, parent: TableName) -> bool:
        """Whether every row that refers to the unit by this key is, for that reason, in the unit."""
        if self._schema.keeps_in_use(key, self.parts.get(parent, ())):
            return True
        pairs = set(zip(key.columns, key.referred, strict=True))

        def follows(child: Part, above: Part) -> bool:
            if child.where is not None or not (child.parent is above or child.parent is above.parent is None):
                return False
            linked = zip(child.key, above.id if child.parent else above.key, strict=True)
            return {(_name(own), _name(theirs)) for own, theirs in linked} <= pairs

        children = self.parts.get(key.child_root, [])
        return (
            key.alike
            and parent in self.parts
            and all(any(follows(child, above) for child in children) for above in self.parts[parent])
        )

    def _first_source(self, link: Link) -> int:
        """The place, in the order of deleting, of the first table whose deletion sets this key off."""
        return min(self._order(table) for table in self.upstream(link.parent) if table in self.parts)

    def _order(self, table: TableName) -> int:
        return list(self.parts).index(table)

    def _leads_backwards(self, link: Link) -> bool:
        """Whether the key cascades into rows of the unit that have not yet been deleted and judged."""
        if link.place != "own" or (link.child == link.parent and link.key.on_delete == "NO ACTION"):
            return False
        return self._first_source(link) <= self._order(link.child)

    def _refuse_if_unsound(self, link: Link) -> None:
        parts, first, refuse = self.parts[link.child], self._first_source(link), self._catalog.refuse
        if link.action == "CASCADE" and link.parent in self.parts:
            # An orphan is no conversation, and a guard keeps it while another unit's row refers to it.
            if self._kind != "orphan" and any(part.anchor for part in parts):
                refuse(
                    f"{link.key}: deleting a row there also deletes the rows that refer to it. "
                    "That could be a live conversation: make the key ON DELETE SET NULL."
                )
            if link.child != link.parent and not self._hangs_from(link.parent, link.child):
                refuse(f"{link.key}. In `children`, list {link.child[1]} after {link.parent[1]}.")
        if self._catalog.dialect.reads_deleted_rows or first == self._order(link.child):
            return
        # SQLite deletes one table after another, so this key could hide rows from a later statement.
        later = (part for table in list(self.parts)[first + 1 :] for part in self.parts[table])
        loses_parent = link.action == "CASCADE" and any(part.parent in parts for part in later)
        if loses_parent or (link.action == "SET" and not self.only_clears_a_link(link)):
            refuse(f"{link.key}, which would cut rows off before their turn. Make it ON DELETE NO ACTION.")

    def _hangs_from(self, table: TableName, other: TableName) -> bool:
        """Whether the layout or a key puts the table below the other, so that no order suits both."""
        part: Part | None = self.parts[table][0]
        while part and part not in self.parts[other]:
            part = part.parent
        keys = self._schema.referring_to(other)
        return bool(part) or self.parts[other][0].anchor or any(key.child_root == table for key in keys)


def _name(column: Expr) -> str | None:
    return column.name if isinstance(column, ColumnClause) else None


def _columns_read(parts: Sequence[Part]) -> set[str]:
    """The columns that say which unit a row is in, whose that is, and whether it may go."""
    table: TableClause = parts[0].table
    found = set()
    for part in parts:
        single = (each for each in (part.where, part.time, part.state) if each is not None)
        for expression in (*part.key, *part.id, *single, *part.keep.values(), *part.attributes.values()):
            columns = (each for each in visitors.iterate(expression) if isinstance(each, ColumnClause))
            found |= {column.name for column in columns if column.table is table}
    return found
