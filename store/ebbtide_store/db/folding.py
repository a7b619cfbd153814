"""`names.fold` in SQL. Each dialect says how it is written."""

from typing import Any

from sqlalchemy import Text
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class folded(FunctionElement[str]):
    """The text that all spellings of a name share, for a value of any type. NULL stays NULL.

    Compare it with another `folded`. No index of the application's serves it, so a search by it is a scan.
    """

    type = Text()
    inherit_cache = True


@compiles(folded)
def _write_for_no_database(call: folded, compiler: SQLCompiler, **options: Any) -> str:
    """SQLAlchemy writes a statement like this when it only inspects or prints it."""
    return f"ebbtide_fold({compiler.process(call.clauses, **options)})"
