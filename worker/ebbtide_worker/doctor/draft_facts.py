"""Reads the facts from which `doctor` drafts a policy: columns, keys, and the names in JSON metadata."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy import Inspector, func, select
from sqlalchemy.exc import NoSuchTableError, OperationalError

from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.sweep.model import BoundUnit

_THREADS_SAMPLED = 1000

ColumnKind = Literal["time", "number", "text", "boolean", "other"]


@dataclass(frozen=True)
class Reference:
    """A foreign key to a table of the same schema."""

    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]
    # "CASCADE", "SET NULL" and so on, or "" if the key does not say.
    on_delete: str


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, ColumnKind]
    primary_key: tuple[str, ...]
    references: tuple[Reference, ...]


@dataclass(frozen=True)
class MetadataKey:
    """A key of LangGraph's metadata. Its values are counted, and never kept."""

    name: str
    # Of the threads sampled, the part that has it.
    share: float
    distinct_values: int


def tables(database: Database, schema: str | None) -> dict[str, Table]:
    """The application's tables in one schema, by name."""
    with database.read() as connection:
        inspector = sa.inspect(connection)
        if schema and schema not in inspector.get_schema_names():
            return {}
        names = [name for name in inspector.get_table_names(schema) if not name.startswith("ebbtide_")]
        found = {}
        for name in sorted(names):
            try:
                found[name] = _table(inspector, schema, name, names)
            except NoSuchTableError:
                continue
            except OperationalError as error:
                # A virtual table of SQLite cannot be described without its extension.
                if "no such module" not in str(error.orig):
                    raise
    return found


def largest_number(database: Database, schema: str | None, table: str, column: str) -> float | None:
    """Its size tells whether a column counts seconds, or a smaller unit."""
    query: sa.Select[Any] = select(func.max(sa.column(column))).select_from(sa.table(table, schema=schema))
    with database.read(SCAN_SECONDS) as connection:
        found = connection.scalar(query)
    return None if found is None or isinstance(found, str | bytes) else float(found)


def metadata_keys(database: Database, bound_unit: BoundUnit) -> list[MetadataKey]:
    """The keys that hold a name or a number in a sample of LangGraph's threads, the commonest first."""
    table = bound_unit.unit.anchors[0].table
    every_thread = select(table.c.thread_id).distinct().subquery()
    threads = select(every_thread).order_by(func.random()).limit(_THREADS_SAMPLED).subquery()
    of_thread = select(table.c.metadata).where(table.c.thread_id == threads.c.thread_id).limit(1)
    sampled, present, values = 0, Counter[str](), defaultdict[str, set[int]](set)
    with database.read(SCAN_SECONDS) as connection:
        for document in connection.scalars(select(of_thread.scalar_subquery()).select_from(threads)):
            sampled += 1
            for key, value in _json_object(document).items():
                if type(value) in (str, int) and value != "":
                    present[key] += 1
                    values[key].add(hash(value))
    found = [MetadataKey(key, count / sampled, len(values[key])) for key, count in present.items()]
    return sorted(found, key=lambda key: (-key.share, key.name))


def _json_object(document: Any) -> dict[str, Any]:
    try:
        value = json.loads(document) if isinstance(document, str | bytes) else document
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _table(inspector: Inspector, schema: str | None, name: str, names: list[str]) -> Table:
    columns = {each["name"]: _kind(each["type"]) for each in inspector.get_columns(name, schema)}
    # SQLite gives the parent's name as the key spells it, in whatever case.
    spellings = {each.lower(): each for each in names} | {each: each for each in names}
    references = tuple(
        Reference(
            tuple(key["constrained_columns"]),
            spellings.get(key["referred_table"]) or spellings.get(key["referred_table"].lower(), ""),
            tuple(key["referred_columns"]),
            key.get("options", {}).get("ondelete", "").upper(),
        )
        for key in inspector.get_foreign_keys(name, schema)
        if key["referred_schema"] in (None, schema)
    )
    return Table(
        name, columns, tuple(inspector.get_pk_constraint(name, schema)["constrained_columns"]), references
    )


def _kind(declared: sa.types.TypeEngine[Any]) -> ColumnKind:
    if isinstance(declared, sa.DateTime):
        return "time"
    if isinstance(declared, sa.Boolean):
        return "boolean"
    if isinstance(declared, sa.Integer | sa.Float):
        return "number"
    # SQLite calls any type that it does not know numeric, `timestamptz` among them.
    return "text" if isinstance(declared, sa.String | sa.Numeric | sa.types.NullType) else "other"
