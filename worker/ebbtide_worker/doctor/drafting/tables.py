"""The facts that a draft is made from: one schema's tables and keys, and samples of their values."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection, TableClause, func, select

from ebbtide_store.db.keys import ForeignKey
from ebbtide_store.db.values import as_text
from ebbtide_store.errors import LayoutMismatch
from ebbtide_store.schema.catalog import Catalog, Shape

# Samples come from a table's first rows, so that a large table costs no more than a small one.
_SAMPLED_ROWS = 1000
_LONGEST_VALUE = 200
_SMALL_NUMBER = re.compile(r"-?[0-9]{1,9}")

Kind = Literal["time", "number", "text", "uuid", "boolean", "json", "other"]


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    nullable: bool
    # Whether its type stores an offset with each time.
    has_offset: bool


class Match(NamedTuple):
    """How many of a column's sampled values are keys of another table."""

    sampled: int
    found: int
    # Whether the values are all small numbers, which any two tables can share by chance.
    small_numbers: bool

    @property
    def share(self) -> float:
        return self.found / self.sampled if self.sampled else 0

    @property
    def confirms(self) -> bool:
        return self.share > 0.5 or (self.found > 0 and not self.small_numbers)

    def __str__(self) -> str:
        return f"{self.found} of {self.sampled} sampled values match" if self.sampled else "no rows to check"


NO_ROWS = Match(0, 0, small_numbers=False)


class Tables:
    """A table that the role cannot read looks empty here, and is noted in `unread`."""

    def __init__(self, connection: Connection, schema: str | None) -> None:
        self.schema, self.unread = schema, set[str]()
        self.catalog = Catalog(connection, "draft", schema, {}, {})
        self._connection, dialect = connection, self.catalog.dialect
        homes = {schema} if schema else {None, sa.inspect(connection).default_schema_name}
        self._tables = {
            each.name[1]: each
            for each in sorted(dialect.introspection.tables(connection), key=lambda each: each.name[1])
            if each.name[0] in homes and each.writable and not each.name[1].startswith("ebbtide_")
        }
        self._keys = defaultdict[str, list[ForeignKey]](list)
        for key in dialect.keys.declared_on(connection, [each.name for each in self._tables.values()]):
            self._keys[key.child_root[1]].append(key)
        self._columns: dict[str, dict[str, Column]] = {}
        self._samples: dict[tuple[str, str], list[str]] = {}

    @property
    def names(self) -> list[str]:
        return list(self._tables)

    def __contains__(self, table: object) -> bool:
        return table in self._tables

    def column_names(self, table: str) -> list[str]:
        """Unlike `columns`, it asks the database nothing, so it suits a search of every table."""
        return list(self._tables[table].columns)

    def columns(self, table: str) -> dict[str, Column]:
        if table not in self._columns:
            self._columns[table] = {
                each["name"]: Column(
                    each["name"],
                    _kind(each["type"]),
                    each["nullable"] and each["name"] not in self.primary_key(table),
                    bool(getattr(each["type"], "timezone", False)),
                )
                for each in sa.inspect(self._connection).get_columns(table, self.schema)
            }
        return self._columns[table]

    def primary_key(self, table: str) -> tuple[str, ...]:
        return self._tables[table].primary_key

    def keys(self, table: str) -> list[ForeignKey]:
        """The table's foreign keys, to any schema."""
        return self._keys[table]

    def parent_of(self, key: ForeignKey) -> str | None:
        """The table that a key refers to, if it is in this schema."""
        name = key.parent_root[1]
        return name if name in self._tables and self._tables[name].name == key.parent_root else None

    def is_readable(self, table: str) -> bool:
        return self._tables[table].readable

    def _may_read(self, table: str) -> bool:
        if not self.is_readable(table):
            self.unread.add(table)
        return self.is_readable(table)

    def clause(self, table: str) -> TableClause:
        return self.catalog.named(table, Shape(""))

    def sample(self, table: str, column: str) -> list[str]:
        """The start of some values that are not NULL, as text."""
        if (table, column) not in self._samples:
            value = self.clause(table).c[column]
            query = select(func.substr(sa.cast(value, sa.Text), 1, _LONGEST_VALUE)).where(value.is_not(None))
            self._samples[table, column] = [str(each) for (each,) in self.rows(table, query)]
        return self._samples[table, column]

    def rows(self, table: str, query: sa.Select[*tuple[Any, ...]]) -> list[sa.Row[*tuple[Any, ...]]]:
        """The first rows of a query that reads this table."""
        return list(self._connection.execute(query.limit(_SAMPLED_ROWS))) if self._may_read(table) else []

    def has_nulls(self, table: str, column: str) -> bool:
        if not self.columns(table)[column].nullable:
            return False
        return any(each for (each,) in self.rows(table, select(self.clause(table).c[column].is_(None))))

    def match(self, table: str, column: str, parent: str, key: str) -> Match | None:
        """Compares a column with another table's key as a layout would. None if their types rule it out."""
        own, theirs = self.clause(table).c[column], self.clause(parent).c[key]
        try:
            value = self.catalog.convert(own, theirs).value
        except LayoutMismatch:
            return None
        if not (self._may_read(table) & self._may_read(parent)):
            return NO_ROWS
        first = select(as_text(own).label("text"), value.label("value")).where(own.is_not(None))
        sample = select(first.limit(_SAMPLED_ROWS).subquery()).distinct().subquery()
        texts = self._connection.scalars(select(sample.c.text)).all()
        found = select(func.count(sample.c.text.distinct())).where(theirs == sample.c.value)
        small = all(_SMALL_NUMBER.fullmatch(str(text)) for text in texts)
        return Match(len(texts), self._connection.execute(found).scalar_one(), small)


def _kind(declared: sa.types.TypeEngine[Any]) -> Kind:
    kinds: list[tuple[Any, Kind]] = [
        (sa.DateTime, "time"),
        (sa.Boolean, "boolean"),
        (sa.Integer | sa.Float, "number"),
        (sa.Uuid, "uuid"),
        (sa.JSON, "json"),
        (sa.Enum, "other"),
        # SQLite calls any type that it does not know numeric, `timestamptz` among them.
        (sa.String | sa.Numeric | sa.types.NullType, "text"),
    ]
    return next((kind for types, kind in kinds if isinstance(declared, types)), "other")
