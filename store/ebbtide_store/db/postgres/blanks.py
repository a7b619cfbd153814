"""Blanks on PostgreSQL. Values are compared as text, because `json` and `xml` have no equality."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa
from sqlalchemy import Connection, Text, cast
from sqlalchemy.exc import DataError, IntegrityError, ProgrammingError

from ebbtide_store.db.blanks import Blanks
from ebbtide_store.db.copies import Column, Copy, Definition, Group, quoted
from ebbtide_store.db.values import Expr

from .copies import cell_values, copied_rows, escaped, sql_name
from .keys import NamedType

# The first that a type can read: text and bytes, then JSON and arrays, then numbers and truth values.
_EMPTY = ("", "{}", "0")
_GRANT = sa.text("""
    SELECT format('GRANT UPDATE (%s) ON %s TO %I;', string_agg(quote_ident(name), ', '), to_regclass(:table),
                  current_user)
    FROM unnest(CAST(:columns AS text[])) AS name
    WHERE NOT has_column_privilege(to_regclass(:table), name, 'UPDATE') HAVING count(*) > 0
""")


class PostgresBlanks(Blanks):
    def empty_value(self, connection: Connection, column: Column) -> str | None:
        return next((each for each in _EMPTY if self.fits(connection, column, each)), None)

    def fits(self, connection: Connection, column: Column, blank: str) -> bool:
        connection.exec_driver_sql("SAVEPOINT ebbtide_blank")
        try:
            connection.execute(sa.select(self.value(column, sa.literal(blank, Text)).is_(None)))
        except (DataError, IntegrityError, ProgrammingError):
            connection.exec_driver_sql("ROLLBACK TO ebbtide_blank")
            return False
        return True

    def value(self, column: Column, blank: Expr) -> Expr:
        return cast(cast(blank, Text), NamedType(column.type))

    def differs(self, stored: Expr, value: Expr) -> Expr:
        return cast(stored, Text).collate("C") != cast(value, Text)

    def grants_needed(self, connection: Connection, table: Definition, columns: Sequence[str]) -> list[str]:
        return list(
            connection.scalars(_GRANT, {"table": quoted(table.schema, table.name), "columns": list(columns)})
        )

    def write_back(
        self,
        connection: Connection,
        group: Group,
        copy: Copy,
        blanks: Mapping[str, str | None],
        same: Sequence[str],
    ) -> int:
        values, parameters = cell_values(copy), group._asdict()
        types = {column.name: escaped(column.type) for column in copy.table.columns}
        tests = [f"stayed.{sql_name(name)} = {values[name]}" for name in same]
        for number, (name, blank) in enumerate(blanks.items()):
            parameters[f"blank{number}"] = blank
            as_stored = f"CAST(CAST(CAST(%(blank{number})s AS text) AS {types[name]}) AS text)"
            tests.append(
                f"(stayed.{sql_name(name)} IS NULL OR CAST(stayed.{sql_name(name)} AS text) = {as_stored})"
            )
        changes = ", ".join(f"{sql_name(name)} = {values[name]}" for name in blanks)
        table = sql_name(copy.table.schema, copy.table.name)
        update = (
            f"UPDATE {table} AS stayed SET {changes} FROM {copied_rows(copy)} WHERE {' AND '.join(tests)}"
        )
        return connection.exec_driver_sql(update, parameters).rowcount
