"""How the rows of two layouts that hold the same conversations find each other.

Here the layout that says `part_of` holds *threads*, and the layout that it names holds *chats*, whatever
their programs call them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnClause, Select, TableClause, func
from sqlalchemy.sql.util import ClauseAdapter

from ebbtide_store.db.conversions import Conversion
from ebbtide_store.db.derived import Derived
from ebbtide_store.db.values import Expr, as_text
from ebbtide_store.schema.catalog import Catalog
from ebbtide_store.sweep.model import BoundUnit, Part, Unit, equal, rows_of, shared_value
from ebbtide_store.sweep.summaries import roles_of
from ebbtide_store.sweep.verdict import tenant_label

_UUID_DIGITS = 32
_UUID_GROUPS = ((1, 8), (9, 4), (13, 4), (17, 4), (21, 12))


@dataclass(frozen=True, eq=False)
class Side:
    """One of the two layouts, with its unit of whole contexts."""

    layout: str
    unit: Unit
    catalog: Catalog

    def records(self, role: str) -> bool:
        return self.unit.records(self.unit.tenant_role if role == "tenant" else role)

    def label(self, part: Part, role: str) -> Expr | None:
        """The "tenant", "owner" or "context" that a top-level row names. None if such rows name none."""
        bound_unit = BoundUnit(self.unit, self.catalog.dialect, holds_exist=False, indexed=False)
        roles = roles_of(bound_unit, part)
        found = tenant_label(bound_unit, roles) if role == "tenant" else roles.get(role)
        return None if found is None else as_text(found)


@dataclass(frozen=True, eq=False)
class Link:
    """How a thread is matched to its chat."""

    chats: Side
    threads: Side
    # The chat's column that holds its thread's id. With None, the two have the same id.
    column: str | None = None
    # False where the threads' tenant is really the name of a program, and says nothing about the customer.
    same_tenants: bool = True

    def check(self) -> None:
        """Refuses a link that these tables cannot have."""
        refuse, name = self.threads.catalog.refuse, f"[layouts.{self.chats.layout}]"
        for side in (self.threads, *([] if self.column else [self.chats])):
            if side.unit.context_roles != ("context",) or "context" not in side.unit.key:
                refuse(
                    f'`part_of` needs the id of a context: give [layouts.{side.layout}] context = "COLUMN".'
                )
        if self.column:
            root, *others = self.chats.unit.anchors
            if others or not root.single:
                refuse(f"`part_of` can name a `column` only if {name} has one row for each conversation.")
            self.threads.catalog.require(root.table, [self.column])
        theirs = [part.table for part in self.chats.unit.parts]
        for table in (part.table for part in self.threads.unit.parts):
            if any(self.chats.catalog.is_same_table(table, other) for other in theirs):
                refuse(f"{table.name!r} is in {name} too. With `part_of`, remove it from there.")

    @cached_property
    def roles(self) -> tuple[str, ...]:
        """The roles that must be equal. An id that is unique only for its owner or tenant needs those too."""
        names = ["owner", *["tenant"] * self.same_tenants] if self.column is None else []
        keys = self.chats.unit.key, self.threads.unit.key
        return (*(role for role in names if all(role in key for key in keys)), "context")

    @cached_property
    def chat_roles(self) -> tuple[str, ...]:
        """`roles`, as the chat's unit calls them."""
        if self.column is None:
            return self.roles
        return (f"column_{self.chats.unit.anchors[0].table.c.keys().index(self.column)}",)

    @cached_property
    def is_one_to_one(self) -> bool:
        """Whether the tables' keys already rule out two chats with the same thread."""
        return self.column is None and len(self.chats.unit.key) == len(self.roles)

    @property
    def chat_columns(self) -> dict[TableClause, str]:
        """The tables of the chats that are searched for a thread's id, each with its column."""
        ids = ((anchor.table, self.of_chat(anchor)[-1]) for anchor in self.chats.unit.anchors)
        return {table: id.name for table, id in ids if isinstance(id, ColumnClause)}

    def of_chat(self, anchor: Part) -> tuple[Expr, ...]:
        """The values of `roles` in a row of the chats."""
        if self.column:
            return (anchor.table.c[self.column],)
        return tuple(anchor.key[self.chats.unit.key.index(role)] for role in self.roles)

    def of_thread(self, unit: Unit, part: Part) -> tuple[Expr, ...]:
        """The values of `roles` in a row of the threads, converted to the chats' types."""
        own = dict(zip(unit.key, part.key, strict=True)) | dict(part.attributes)
        return self.as_chats([own[role] for role in self.roles])

    def as_chats(self, values: Sequence[Expr]) -> tuple[Expr, ...]:
        return tuple(map(self._converted, values, self.of_chat(self.chats.unit.anchors[0])))

    def given(self, roles: Sequence[str]) -> tuple[Expr, ...]:
        """The values that a transaction or a restore has noted for these roles, in the chats' types."""
        return self.as_chats([shared_value(role) for role in roles])

    @cached_property
    def chat_ids(self) -> Part:
        """A parent for the threads' rows, with one row for each chat. Nothing is deleted from it."""
        root, *others = anchors = self.chats.unit.anchors
        if root.single and not others:
            return Part(root.table, root.key, id=self.of_chat(root), where=root.where)
        keys = [rows_of(a).add_columns(*(c.label(f"k{n}") for n, c in enumerate(a.key))) for a in anchors]
        table: Any = (sa.union(*keys) if others else keys[0].distinct()).subquery("ebbtide_chats")
        rows = Part(table, tuple(table.c))
        return Part(table, rows.key, id=self.of_chat(rows))

    def chats_with(self, values: Sequence[Expr]) -> list[tuple[Part, Select[Any]]]:
        """For each anchor of the chats, a subquery with no columns of the rows that have these values."""
        return [
            (anchor, rows_of(anchor, equal(self.of_chat(anchor), values)).correlate_except(anchor.table))
            for anchor in self.chats.unit.anchors
        ]

    def has_chat(self, values: Sequence[Expr]) -> Expr:
        return sa.or_(*(rows.add_columns(sa.true()).exists() for _, rows in self.chats_with(values)))

    def threads_with(self, values: Sequence[Expr], parts: Sequence[Part]) -> list[tuple[Part, Select[Any]]]:
        """The same as `chats_with`, for these top-level parts of the threads."""
        unit = self.threads.unit
        return [
            (part, rows_of(part, equal(self.of_thread(unit, part), values)).correlate_except(part.table))
            for part in parts
        ]

    def has_thread(self, values: Sequence[Expr], parts: Sequence[Part]) -> Expr:
        return sa.or_(*(rows.add_columns(sa.true()).exists() for _, rows in self.threads_with(values, parts)))

    def chat_label(self, role: str, values: Sequence[Expr], fold: str = "max") -> Expr | None:
        """The tenant, owner or id of the chat that has these values. None if no chat can name one."""
        return _label(self.chats, self.chats_with(values), role, getattr(func, fold))

    def thread_label(self, role: str, values: Sequence[Expr]) -> Expr | None:
        return _label(self.threads, self.threads_with(values, self.threads.unit.anchors), role, func.max)

    def tenant_of_owner(self, owner: Expr) -> Expr | None:
        """The tenant of a person's chats, or NULL unless there is exactly one. None if chats cannot say."""
        root = self.chats.unit.anchors[-1]
        column = (dict(zip(self.chats.unit.key, root.key, strict=True)) | dict(root.attributes)).get("owner")
        if not isinstance(column, ColumnClause) or (label := self.chats.label(root, "tenant")) is None:
            return None
        tenant = func.coalesce(label, "", type_=sa.Text)
        only = sa.case((func.min(tenant) == func.max(tenant), func.max(tenant)))
        theirs = rows_of(root, column == self._converted(owner, column)).correlate_except(root.table)
        return theirs.add_columns(only).scalar_subquery()

    def _converted(self, value: Expr, model: Expr) -> Expr:
        while isinstance(model, Derived):
            model = model.source
        assert isinstance(model, ColumnClause)
        catalog = self.chats.catalog
        assert isinstance(model.table, TableClause)
        declared = catalog.declared_type(model.table, model.name)
        is_bare_uuid = isinstance(declared, sa.CHAR) and declared.length == _UUID_DIGITS
        found = _without_dashes(value) if is_bare_uuid else catalog.convert(value, model)
        if found.value is value or not isinstance(value, ColumnClause):
            return found.value
        return Derived(found.value, value, found.narrow)


def has_namesake(anchor: Part, anchors: Sequence[Part], shared: Callable[[Part], Sequence[Expr]]) -> Expr:
    """Whether a row of `anchor` has the same `shared` values as a row of another unit of its layout."""
    found = []
    for other in anchors:
        alias = other.table.alias("ebbtide_namesake")
        of_alias = ClauseAdapter(alias).traverse
        same = [of_alias(theirs) == own for theirs, own in zip(shared(other), shared(anchor), strict=True)]
        differs = sa.or_(
            *(of_alias(theirs) != own for theirs, own in zip(other.key, anchor.key, strict=True))
        )
        where = [] if other.where is None else [of_alias(other.where)]
        found.append(sa.exists().where(*same, differs, *where).correlate_except(alias))
    return sa.or_(*found)


def _without_dashes(id: Expr) -> Conversion:
    """Django and SQLAlchemy can store a uuid as CHAR(32), while the agent is given its usual spelling."""

    def spellings(digits: Expr) -> list[Expr]:
        groups = (func.substr(digits, start, length, type_=sa.Text) for start, length in _UUID_GROUPS)
        return [as_text(digits), reduce(lambda text, group: text.concat("-").concat(group), groups)]

    bare = func.replace(as_text(id), "-", "", type_=sa.Text)
    return Conversion(bare, lambda given: as_text(id).in_(spellings(given)))


def _label(
    side: Side, sources: Sequence[tuple[Part, Select[Any]]], role: str, fold: Callable[[Expr], Expr]
) -> Expr | None:
    labels = ((rows, side.label(part, role)) for part, rows in sources)
    found = [rows.add_columns(fold(label)).scalar_subquery() for rows, label in labels if label is not None]
    if len(found) > 1:
        return func.coalesce(*found, type_=sa.Text)
    return sa.type_coerce(found[0], sa.Text) if found else None
