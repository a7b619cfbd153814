"""Builds the text of a JSON object from named values, which each database does in its own way."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Text, case, cast, func, literal
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from .values import Expr


def json_object(values: Mapping[str, Expr]) -> Expr:
    return _JsonObject(*(each for name, value in values.items() for each in (literal(name, Text), value)))


class _JsonObject(FunctionElement[str]):
    """A JSON object. The arguments are names and values in turn."""

    type = Text()
    inherit_cache = True


@compiles(_JsonObject, "postgresql")
def _write_for_postgres(element: _JsonObject, compiler: SQLCompiler, **options: Any) -> str:
    return compiler.process(cast(func.json_build_object(*element.clauses), Text), **options)


@compiles(_JsonObject)
def _write_for_sqlite(element: _JsonObject, compiler: SQLCompiler, **options: Any) -> str:
    # SQLite refuses bytes in JSON, so they are spelt as PostgreSQL spells them.
    arguments = (
        case((func.typeof(each) == "blob", literal("\\x") + func.lower(func.hex(each))), else_=each)
        for each in element.clauses
    )
    return compiler.process(func.json_object(*arguments), **options)
