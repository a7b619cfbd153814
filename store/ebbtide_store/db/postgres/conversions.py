"""How PostgreSQL reads a value as a key of another type. No conversion can fail on a junk value."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnClause, Connection, Text, cast, func
from sqlalchemy.dialects.postgresql import CITEXT, DOMAIN
from sqlalchemy.types import TypeEngine

from ebbtide_store.db.conversions import Conversion, Conversions, Unrelated
from ebbtide_store.db.values import Expr, as_text, is_number, is_text

from .values import PostgresValues

_UUID = "^[0-9a-fA-F]{8}(?:-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}$"
# With 19 digits it stops just short of the greatest bigint, so the cast cannot overflow.
_INTEGER = "^-?(?:[0-9]{1,18}|[1-8][0-9]{18}|9[01][0-9]{17}|92[01][0-9]{16}|922[0-2][0-9]{15})$"
_IS_EXACT = sa.text("SELECT bool_and(collisdeterministic) FROM pg_collation WHERE collname = :name")


class PostgresConversions(Conversions):
    def describe(self, connection: Connection, column: ColumnClause[Any]) -> bool:
        """Whether its collation calls two texts equal only when they are the same."""
        name, _ = _collation(column.type)
        return name == "default" or bool(connection.scalar(_IS_EXACT, {"name": name}))

    def convert(self, value: Expr, own: bool | None, key: ColumnClause[Any], theirs: bool) -> Conversion:
        source, target = _family(value.type), _family(key.type)
        if target == "text" and (source in ("text", "uuid", "number") or isinstance(value.type, sa.Enum)):
            return _as_text_key(value, key, exact=theirs)
        if source == target:
            return Conversion(value)
        if source == "text" and target in ("uuid", "number"):
            return Conversion(_parsed(value, key.type), lambda given: value.in_(_spellings(given, target)))
        raise Unrelated(f"cannot be compared: one is {source}, and the other {target}")

    def compares_exactly(self, connection: Connection, column: ColumnClause[Any]) -> bool:
        # A domain may have a collation of its own, and as numerics 1.0 and 1.00 are equal.
        return not isinstance(column.type, CITEXT | DOMAIN | sa.Numeric) and self.describe(connection, column)

    def json_key(self, document: Expr, name: str) -> Expr:
        return PostgresValues().json_value(document, name)


def _as_text_key(value: Expr, key: Expr, *, exact: bool) -> Conversion:
    source, collation = _family(value.type), _collation(key.type)
    same_collation = _collation(value.type) == collation
    if source == "text" and same_collation and (is_text(value) or not is_text(key)):
        return Conversion(value)
    text = as_text(value) if same_collation else as_text(value).collate(*collation)
    if source not in ("uuid", "number"):
        comparable = exact and is_text(value)
        own_collation = _collation(value.type)
        return Conversion(
            text, (lambda given: value == given.collate(*own_collation)) if comparable else None
        )
    return Conversion(
        text, lambda given: value == _parsed(given, value.type), cast(_parsed(key, value.type), Text) != key
    )


def _parsed(text: Expr, kind: TypeEngine[Any]) -> Expr:
    """Text as a uuid or a number, or NULL."""
    # A pattern cannot be matched under a collation that ignores case.
    plain = as_text(text).collate("C")
    if _family(kind) == "uuid":
        return cast(func.substring(plain, _UUID), sa.Uuid)
    if isinstance(_base(kind), sa.Integer):
        return cast(func.substring(plain, _INTEGER), sa.BigInteger)
    return PostgresValues().number(plain)


def _spellings(key: Expr, family: str) -> list[Expr]:
    """The ways in which programs write a uuid or a number as text."""
    text = cast(key, Text)
    if family == "number":
        return [text]
    bare = func.replace(text, "-", "")
    return [text, func.upper(text), bare, func.upper(bare)]


def _base(kind: TypeEngine[Any]) -> TypeEngine[Any]:
    """The type under a domain."""
    return _base(kind.data_type) if hasattr(kind, "data_type") else kind


def _family(kind: TypeEngine[Any]) -> str:
    kind = _base(kind)
    if isinstance(kind, sa.Enum):
        return f"the enum {kind.name}"
    if isinstance(kind, sa.String):
        return "text"
    if isinstance(kind, sa.Uuid):
        return "uuid"
    return "number" if is_number(kind) else type(kind).__name__.lower()


def _collation(kind: TypeEngine[Any]) -> tuple[str, str | None]:
    return getattr(kind, "collation", None) or "default", getattr(kind, "collation_schema", None)
