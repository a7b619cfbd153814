"""How SQLite reads a value as a key of another type. It takes no function of ours, so it can be indexed."""

import re
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from sqlalchemy import ColumnClause, Connection, LargeBinary, Numeric, Text, case, cast, func, select

from ebbtide_store.db.conversions import Conversion, Conversions, Unrelated
from ebbtide_store.db.values import Expr

Kind = Literal["number", "text"]

_DECLARED_TYPE = sa.text("SELECT type FROM pragma_table_xinfo(:table) WHERE name = :column")


class Storage(NamedTuple):
    # What the column turns a value into where it can. One with no declared type leaves each as it is.
    affinity: Kind | None
    collation: str


class SqliteConversions(Conversions):
    def describe(self, connection: Connection, column: ColumnClause[Any]) -> tuple[Storage, frozenset[Kind]]:
        """How it stores and compares values, and the kinds of value that its keys are."""
        assert isinstance(column.table, sa.TableClause)
        declared = connection.scalar(_DECLARED_TYPE, {"table": column.table.name, "column": column.name})
        storage = Storage(affinity(declared or ""), _collation(connection, column))
        return storage, frozenset([storage.affinity] if storage.affinity else _kinds_held(connection, column))

    def convert(self, value: Expr, own: Any, key: ColumnClause[Any], theirs: Any) -> Conversion:
        source, (target, kinds) = own[0] if own else Storage("text", "BINARY"), theirs
        if len(kinds) > 1 and source.affinity:
            raise Unrelated("cannot be compared: the second holds both numbers and text, so declare its type")
        if len(kinds) != 1 or source.affinity in kinds:
            found = Conversion(value, lambda given: value == given)
        elif "number" in kinds:
            found = Conversion(_as_number(value), lambda given: _may_spell(value, given))
        else:
            respelt = cast(_as_number(key), Text) != key if source.affinity else None
            found = Conversion(cast(value, Text), lambda given: value.in_(_stored_forms(given)), respelt)
        if source.collation == target.collation:
            return Conversion(value) if found.value is value else found
        narrow = found.narrow if target.collation == "BINARY" else None
        return Conversion(found.value.collate(target.collation), narrow, found.loses_key)

    def compares_exactly(self, connection: Connection, column: ColumnClause[Any]) -> bool:
        return _collation(connection, column) == "BINARY"

    def json_key(self, document: Expr, name: str) -> Expr:
        # An index serves an expression only if it has no parameters.
        assert re.fullmatch(r"[A-Za-z0-9_-]+", name)
        text = cast(document, Text)
        found = func.json_extract(text, _constant(f'$."{name}"'))
        return case((func.json_valid(text), cast(found, Text)))


def affinity(declared: str) -> Kind | None:
    """By the rules of SQLite's manual, "Determination Of Column Affinity"."""
    declared = declared.upper()
    if "INT" in declared:
        return "number"
    if re.search("CHAR|CLOB|TEXT", declared):
        return "text"
    return None if declared in ("", "ANY") or "BLOB" in declared else "number"


def _collation(connection: Connection, column: Expr) -> str:
    """No catalog records it, but a union compares by the collation of its first query."""
    for name, alike in {"NOCASE": "A", "RTRIM": "a "}.items():
        texts = sa.union(select(column).where(sa.false()), select(_constant("a")), select(_constant(alike)))
        if connection.scalar(select(func.count()).select_from(texts.subquery())) == 1:
            return name
    return "BINARY"


def _kinds_held(connection: Connection, column: Expr) -> set[Kind]:
    """Numbers sort before text, so the two ends of the column tell."""
    ends = (connection.scalar(select(func.typeof(end(column)))) for end in (func.min, func.max))
    return {"number" if each in ("integer", "real") else "text" for each in ends if each != "null"}


def _as_number(value: Expr) -> Expr:
    """The number that a value spells, or else the value. The comparison converts only what is wholly one."""
    number = cast(value, Numeric)
    return case((value == number, sa.type_coerce(number, sa.types.NullType())), else_=value)


def _may_spell(column: Expr, key: Expr) -> Expr:
    """The key itself, text such as '2' and '2.0', and text that is padded, such as '02'."""
    text = cast(key, Text)
    padded_until = case((func.typeof(key) == _constant("text"), _constant("")), else_=_constant("1"))
    return sa.or_(
        column == key,
        column.between(text, text + _constant("/")),
        column.between(_constant(""), padded_until),
    )


def _stored_forms(text: Expr) -> list[Expr]:
    return [text, cast(text, Numeric), cast(text, LargeBinary)]


def _constant(text: str) -> Expr:
    return sa.literal_column(f"'{text}'", Text)
