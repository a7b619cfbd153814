"""Blanks on SQLite, where any column can hold any value, and its declared type only says what is meant."""

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, LargeBinary, cast

from ebbtide_store.db.blanks import Blanks
from ebbtide_store.db.copies import Column, Copy, Definition, Group, quoted
from ebbtide_store.db.values import Expr

from .copies import VALUE, abort_on_conflict, as_parameters, copied_rows

_NUMERIC = ("INT", "REAL", "FLOA", "DOUB", "NUM", "DEC", "BOOL")


class SqliteBlanks(Blanks):
    def empty_value(self, connection: Connection, column: Column) -> str | None:
        declared = column.type.upper()
        if "DATE" in declared or "TIME" in declared:
            return None
        return "{}" if "JSON" in declared else "0" if any(word in declared for word in _NUMERIC) else ""

    def fits(self, connection: Connection, column: Column, blank: str) -> bool:
        return True

    def value(self, column: Column, blank: Expr) -> Expr:
        return cast(blank, LargeBinary) if _holds_bytes(column) else blank

    def differs(self, stored: Expr, value: Expr) -> Expr:
        # The column converts the value for the comparison, as it does to store it.
        return stored.collate("BINARY") != value

    def grants_needed(self, connection: Connection, table: Definition, columns: Sequence[str]) -> list[str]:
        return []

    def write_back(
        self,
        connection: Connection,
        group: Group,
        copy: Copy,
        blanks: Mapping[str, str | None],
        same: Sequence[str],
    ) -> int:
        columns, places = (
            {c.name: c for c in copy.table.columns},
            [copy.source.names.index(n) for n in (*blanks, *same)],
        )
        stored = [
            b.encode() if b is not None and _holds_bytes(columns[name]) else b for name, b in blanks.items()
        ]
        changes = ", ".join(f"{quoted(name)} = {VALUE}" for name in blanks)
        tests = [f"{quoted(name)} = {VALUE}" for name in same]
        tests += [f"({quoted(name)} IS NULL OR {quoted(name)} COLLATE BINARY = {VALUE})" for name in blanks]
        verb = f"UPDATE {abort_on_conflict(connection, copy.table)}"
        update = f"{verb} {quoted(copy.table.name)} SET {changes} WHERE {' AND '.join(tests)}"
        changed = 0
        for rows in copied_rows(connection, group, copy):
            parameters = [as_parameters([*(row[place] for place in places), *stored]) for row in rows]
            changed += connection.exec_driver_sql(update, parameters).rowcount
        return changed


def _holds_bytes(column: Column) -> bool:
    return "BLOB" in column.type.upper()
