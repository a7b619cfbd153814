"""Lets a read-only command query ebbtide's tables as this release declares them, before they are upgraded.

`doctor`, `plan` and the listings must change nothing, so they cannot migrate. In their queries a table that
is not there yet reads as empty, and a column that is not there yet reads as NULL. A column can name another
value, as SQL text or an expression over the older table, with `info={BEFORE_UPGRADE: ...}`.
"""

from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from .tables import metadata

BEFORE_UPGRADE = "before_upgrade"

# The columns that each of ebbtide's tables really has. Every engine has a dialect object of its own.
_STORED_COLUMNS = WeakKeyDictionary[sa.Dialect, Mapping[str, set[str]]]()


def use_for(connection: sa.Connection) -> None:
    """From now on, the queries of this connection's engine read stand-ins for what the database lacks."""
    inspector = sa.inspect(connection)
    names = [name for name in inspector.get_table_names() if name.startswith("ebbtide_")]
    _STORED_COLUMNS[connection.dialect] = {
        name: {column["name"] for column in inspector.get_columns(name)} for name in names
    }


@compiles(sa.Table)
def _table_or_stand_in(table: sa.Table, compiler: SQLCompiler, **options: Any) -> str:
    stored = _STORED_COLUMNS.get(compiler.dialect)
    is_read = options.get("asfrom") and not options.get("iscrud") and table.metadata is metadata
    if stored is None or not is_read or stored.get(table.name, set()) >= {each.name for each in table.c}:
        return str(compiler.visit_table(table, **options))  # type: ignore[no-untyped-call]

    def value(column: sa.Column[Any]) -> str:
        if column.name in stored.get(table.name, ()):
            return compiler.preparer.quote(column.name)
        instead = column.info.get(BEFORE_UPGRADE, "NULL") if table.name in stored else "NULL"
        if not isinstance(instead, str):
            instead = compiler.process(instead, literal_binds=True)
        kind = column.type.compile(compiler.dialect).partition(" COLLATE ")[0]
        return f"CAST({instead} AS {kind}) AS {compiler.preparer.quote(column.name)}"

    source = f"FROM {table.name}" if table.name in stored else "WHERE 1 = 0"
    query = f"(SELECT {', '.join(map(value, table.c))} {source})"
    alias = options.get("enclosing_alias")
    return query if alias is not None and alias.element is table else f"{query} AS {table.name}"
