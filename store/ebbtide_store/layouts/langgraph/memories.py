"""LangGraph's long-term store. The namespaces that `memories` names are their owner's user state."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import AfterValidator, Field
from sqlalchemy import Connection, TableClause, Text, case, func, select

from ebbtide_store.db.dialect import Dialect
from ebbtide_store.db.dialects import dialect_of
from ebbtide_store.db.values import Expr
from ebbtide_store.layouts.options import Name
from ebbtide_store.schema.catalog import Catalog, Shape
from ebbtide_store.sweep.model import Part, Unit, variable

# The column that holds a namespace, in Python's store and in JavaScript's, and what joins its labels.
_SEPARATORS = {"prefix": ".", "namespace_path": ":"}
# The column of `store_vectors` that names the embedded field, in each of the two.
_FIELDS = {"prefix": "field_name", "namespace_path": "field_path"}
_OWNER, _TENANT = "{owner}", "{tenant}"


def _pattern(pattern: str) -> str:
    labels = pattern.split(".")
    for label in labels:
        if not label or (label not in (_OWNER, _TENANT) and {*label} & {*"{}*"}):
            raise ValueError(
                f"{pattern!r} has the label {label!r}: between the periods write plain text, {_TENANT} or "
                f'{_OWNER}, as in "memories.{_TENANT}.{_OWNER}". A pattern covers all below it'
            )
    if labels.count(_OWNER) != 1 or labels.count(_TENANT) > 1:
        raise ValueError(f"{pattern!r} must have {_OWNER} once, and {_TENANT} at most once")
    return pattern


def _each_adds_something(patterns: tuple[str, ...]) -> tuple[str, ...]:
    for wide, narrow in permutations(patterns, 2):
        labels, others = wide.split("."), narrow.split(".")
        pairs = zip(labels, others, strict=False)
        if len(labels) <= len(others) and all(label in (_OWNER, _TENANT, other) for label, other in pairs):
            raise ValueError(f"{wide!r} already covers every namespace of {narrow!r}: keep one of them")
    return patterns


Patterns = Annotated[
    tuple[Annotated[Name, AfterValidator(_pattern)], ...],
    Field(max_length=20),
    AfterValidator(_each_adds_something),
]


def store_table(catalog: Catalog) -> TableClause:
    """The table `store`, as the Python or the JavaScript library makes it. Any other is refused."""
    path = _path_of(catalog.named("store", Shape("")))
    return catalog.named("store", Shape(f"{path} key value updated_at", f"{path} key"))


def _path_of(table: TableClause) -> str:
    return next((name for name in _SEPARATORS if name in table.c), "prefix")


def memories(catalog: Catalog, patterns: Sequence[str], *, has_tenants: bool, **tenancy: Any) -> Unit:
    """The unit of one owner's items, with their vectors. With `has_tenants`, an owner needs a tenant too."""
    named = has_tenants or any(_TENANT in pattern for pattern in patterns)
    roles = ("owner", "tenant") if named else ("owner",)

    def part(table: TableClause, **declared: Any) -> Part:
        namespaces = _Namespaces(catalog.dialect, table, patterns)
        return Part(
            table,
            tuple(map(namespaces.role, roles)),
            anchor=True,
            time=catalog.values.time(table.c.updated_at),
            narrow=lambda key: namespaces.under(dict(zip(roles, key, strict=True))),
            index=(_path_of(table),),
            **declared,
        )

    store = store_table(catalog)
    path = _path_of(store)
    items = part(store, id=(store.c[path], store.c.key), counts={"state_keys": 1})
    vectors = []
    if catalog.has("store_vectors"):
        table = catalog.named("store_vectors", Shape("embedding", f"{path} key {_FIELDS[path]}"))
        vectors = [Part(table, (table.c[path], table.c.key), parent=items)]
        if not catalog.dialect.enforces_foreign_keys:
            # SqliteStore leaves foreign keys off, so the vectors of an item that it deletes stay behind.
            catalog.require(table, ["updated_at"])
            item = store.alias("item").c
            alone = ~sa.exists().where(item.prefix == table.c.prefix, item.key == table.c.key)
            left = part(table, where=alone, orphans=True)
            vectors = [left, replace(vectors[0], time=left.time)]
    return Unit("user_state", roles, (*vectors, items), locks=(items,), open_to_inserts=(items,), **tenancy)


def unmatched(
    connection: Connection, store: TableClause, patterns: Sequence[str], most: int
) -> tuple[int, list[str]]:
    """How many namespaces are no one's by these patterns, and the first of them."""
    nobodys = _Namespaces(dialect_of(connection), store, patterns).role("owner").is_(None)
    names = select(store.c[_path_of(store)].label("prefix")).where(nobodys).distinct().subquery()
    rows = connection.execute(
        select(names.c.prefix, func.count().over()).order_by(names.c.prefix).limit(most)
    ).all()
    return (rows[0][1] if rows else 0), [name for name, _ in rows]


def disputed(dialect: Dialect, table: TableClause, patterns: Sequence[str], owner: str) -> Expr:
    """Whether several patterns match a row's namespace, so that it is no one's, and any names this owner."""
    namespaces = _Namespaces(dialect, table, patterns)
    return namespaces.role("owner").is_(None) & namespaces.names(owner)


class _Namespaces:
    """Reads a table's namespaces: their labels, joined by a separator that no label may contain."""

    def __init__(self, dialect: Dialect, table: TableClause, patterns: Sequence[str]) -> None:
        self._values, self._prefix = dialect.values, table.c[_path_of(table)]
        self._separator = _SEPARATORS[self._prefix.name]
        # For each pattern, its labels: a role in braces, or a variable that holds the text.
        self._patterns: list[list[str | Expr]] = [
            [
                label if label in (_OWNER, _TENANT) else variable(f"label_{number}_{place}", Text(), label)
                for place, label in enumerate(pattern.split("."))
            ]
            for number, pattern in enumerate(patterns)
        ]

    def role(self, role: str) -> Expr:
        """A row's "owner" or "tenant". It is NULL unless exactly one pattern matches, since doubt keeps."""
        matches = [self._matches(labels) for labels in self._patterns]
        choices = []
        for number, labels in enumerate(self._patterns):
            places = [
                n for n, label in enumerate(labels) if isinstance(label, str) and label == f"{{{role}}}"
            ]
            others = (~each for n, each in enumerate(matches) if n != number)
            value = self._label(places[0]) if places else sa.literal("", Text)
            choices.append((sa.and_(matches[number], *others), value))
        return sa.type_coerce(case(*choices) if choices else sa.null(), Text)

    def names(self, owner: str) -> Expr:
        """Whether any of the patterns, taken alone, makes a row this owner's."""
        return sa.or_(
            *(
                self._matches(labels) & (self._label(place) == owner)
                for labels in self._patterns
                for place, label in enumerate(labels)
                if isinstance(label, str) and label == _OWNER
            )
        )

    def under(self, roles: dict[str, Expr]) -> Expr:
        """Ranges of `prefix` that hold all of this owner's rows, and some others, for an index to serve."""
        ranges = []
        for labels in self._patterns:
            first, *rest = (roles[label[1:-1]] if isinstance(label, str) else label for label in labels)
            start = first
            for label in rest:
                start = start.concat(self._separator).concat(label)
            end = start.concat(chr(ord(self._separator) + 1))
            ranges.append(self._values.in_byte_range(self._prefix, start, end))
        return sa.or_(*ranges)

    def _matches(self, labels: Sequence[str | Expr]) -> Expr:
        return sa.and_(
            *(
                self._label(place) != "" if isinstance(label, str) else self._label(place) == label
                for place, label in enumerate(labels)
            )
        )

    def _label(self, place: int) -> Expr:
        return self._values.segment(self._prefix, self._separator, place + 1)
