"""Copies on SQLite. Any column can hold any kind of value, so each cell says which kind it is.

A piece is a JSON array of rows. A cell is null, an integer, or a string whose first letter is `t` for text,
`r` for a real number or `b` for a blob in hexadecimal. Text that is not UTF-8 passes through as it is.
"""

import json
import sqlite3
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, LargeBinary, Select, Text, case, cast, func
from sqlalchemy.exc import DBAPIError

from ebbtide_store.db.copies import (
    Column,
    Copies,
    Copy,
    Definition,
    Group,
    Reference,
    TableName,
    quoted,
)
from ebbtide_store.db.values import Expr

# `hidden` is 1 for a virtual table's own columns, and more for generated ones.
_COLUMNS = sa.text("""
    SELECT pk, name, type, type, NOT "notnull", dflt_value IS NOT NULL, hidden > 1
    FROM pragma_table_xinfo(:name) WHERE hidden <> 1 ORDER BY cid
""")
# Only a table WITHOUT ROWID answers to the name of an index.
_HAS_NO_ROWID = sa.text("SELECT count(*) FROM pragma_index_info(:name)")
# A primary key with no index of its own is the rowid.
_KEY_INDEXES = sa.text("SELECT count(*) FROM pragma_index_list(:name) WHERE origin = 'pk'")
_REFERENCES = sa.text("""
    SELECT keys.id, ours.name AS own, keys."table" AS parent, theirs.name AS referred
    FROM pragma_foreign_key_list(:name) AS keys
    CROSS JOIN pragma_table_xinfo(:name) AS ours ON ours.name = keys."from" COLLATE NOCASE
    CROSS JOIN pragma_table_xinfo(keys."table") AS theirs
        ON coalesce(theirs.name = keys."to" COLLATE NOCASE, theirs.pk = keys.seq + 1)
    ORDER BY keys.id, keys.seq
""")
_TRIGGERS = sa.text("""
    SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = :name COLLATE NOCASE
""")
_HAS_CONFLICT_CLAUSE = sa.text("""
    SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name = :name COLLATE NOCASE
        AND sql LIKE '%ON%CONFLICT%'
""")
_PIECES = """
    SELECT cells FROM ebbtide_trash_pieces
    WHERE batch = ? AND position IN (SELECT value FROM json_each(?)) AND part = ? ORDER BY position, number
"""
# Takes the two parameters that `as_parameters` gives.
VALUE = "coalesce(CAST(? AS TEXT), ?)"
_READERS: dict[str, Callable[[str], Any]] = {"t": str, "r": float, "b": bytes.fromhex}


class SqliteCopies(Copies):
    restores_dangling_keys = True

    def define(self, connection: Connection, tables: Collection[TableName]) -> dict[TableName, Definition]:
        found = {table: _define(connection, table[1]) for table in tables}
        return {table: definition for table, definition in found.items() if definition}

    def column_count(self, tables: Collection[Definition]) -> Expr:
        names = func.json_each(json.dumps([table.name for table in tables])).table_valued("value")
        columns = func.pragma_table_xinfo(names.c.value).table_valued("hidden")
        return (
            sa.select(func.count()).select_from(names.join(columns, columns.c.hidden != 1)).scalar_subquery()
        )

    def fix_formats(self) -> Sequence[Select[Any]]:
        return []

    def cells(self, values: Sequence[Expr]) -> Expr:
        # Joined by hand, because json_array takes only so many arguments.
        row = _text("[").concat(_cell(values[0]))
        for value in values[1:]:
            row = row.concat(_text(",")).concat(_cell(value))
        return row.concat(_text("]"))

    def size(self, cells: Expr) -> Expr:
        return func.length(cast(cells, LargeBinary), type_=sa.Integer)

    def pack(self, cells: Expr) -> Expr:
        return self.pack_one(func.group_concat(cells, type_=Text))

    def pack_one(self, cells: Expr) -> Expr:
        return cast(_text("[").concat(cells).concat(_text("]")), LargeBinary)

    def unpack(self, piece: Any) -> list[list[Any]]:
        rows = json.loads(piece.decode(errors="surrogateescape"))
        return [[_READERS[c[0]](c[1:]) if isinstance(c, str) else c for c in row] for row in rows]

    def without_rows(self, piece: Any, places: Collection[int]) -> tuple[Any, int]:
        stored = json.loads(piece.decode(errors="surrogateescape"))
        rows = [row for place, row in enumerate(stored) if place not in places]
        return json.dumps(rows, ensure_ascii=False).encode(errors="surrogateescape"), len(rows)

    def fits(self, connection: Connection, group: Group, copy: Copy, place: int, column: Column) -> bool:
        # A declared type converts some values, such as '007' to 7. A scratch table shows which.
        with closing(sqlite3.connect(":memory:")) as scratch:
            scratch.text_factory = lambda text: text.decode(errors="surrogateescape")
            scratch.execute(f"CREATE TABLE trial (cell {quoted(column.type)})")
            for rows in copied_rows(connection, group, copy):
                cells = [row[place] for row in rows]
                scratch.execute("DELETE FROM trial")
                scratch.executemany(
                    f"INSERT INTO trial VALUES ({VALUE})", (as_parameters([c]) for c in cells)
                )
                pairs = zip(cells, scratch.execute("SELECT cell FROM trial ORDER BY rowid"), strict=True)
                if any(cell != stored and str(cell) != str(stored) for cell, (stored,) in pairs):
                    return False
                if None in cells and not column.nullable:
                    return False
        return True

    def put_back(self, connection: Connection, group: Group, copies: Sequence[Copy]) -> list[int]:
        connection.exec_driver_sql("PRAGMA defer_foreign_keys = ON")
        counts = [0] * len(copies)
        for number, copy in enumerate(copies):
            insert, places = _insert(connection, copy), [place for place, _ in copy.written]
            for rows in copied_rows(connection, group, copy):
                parameters = [as_parameters([row[place] for place in places]) for row in rows]
                counts[number] += connection.exec_driver_sql(insert, parameters).rowcount
        return counts

    def ids_taken(self, connection: Connection, group: Group, copy: Copy) -> bool:
        if (id := copy.table.reused_id) is None or id not in copy.source.names:
            return False
        place, table = copy.source.names.index(id), quoted(copy.table.name)
        query = f"SELECT 1 FROM {table} WHERE {quoted(id)} IN (SELECT value FROM json_each(?)) LIMIT 1"
        ids = [json.dumps([row[place] for row in rows]) for rows in copied_rows(connection, group, copy)]
        return any(connection.exec_driver_sql(query, (some,)).first() for some in ids)

    def forgive_dangling_keys(self, connection: Connection) -> None:
        # SQLite only counts the violations that it has put off, and turning this off resets the count.
        connection.exec_driver_sql("PRAGMA defer_foreign_keys = OFF")

    def dangles(self, connection: Connection, group: Group, copy: Copy, key: Reference) -> bool:
        if not {*copy.source.names} >= {*key.columns}:
            return False
        places = [copy.source.names.index(name) for name in key.columns]
        pieces = copied_rows(connection, group, copy)
        values = {tuple(row[place] for place in places) for rows in pieces for row in rows}
        same = " AND ".join(f"{quoted(name)} = {VALUE}" for name in key.referred)
        query = f"SELECT 1 FROM {quoted(key.parent[1])} WHERE {same}"
        return any(
            None not in each and not connection.exec_driver_sql(query, as_parameters(each)).first()
            for each in values
        )

    def large_objects(self, connection: Connection) -> None:
        return None

    def violation(self, error: DBAPIError) -> str | None:
        code = getattr(error.orig, "sqlite_errorname", "")
        # These messages name columns. A trigger's is the application's own, and could quote a row.
        plain = code.startswith("SQLITE_CONSTRAINT") and code != "SQLITE_CONSTRAINT_TRIGGER"
        return f"a constraint ({error.orig})" if plain else None

    def bytes_used(self, connection: Connection) -> int:
        return int(
            connection.exec_driver_sql("SELECT total(length(cells)) FROM ebbtide_trash_pieces").scalar_one()
        )

    def grants_needed(self, connection: Connection, wanted: Mapping[TableName, Sequence[str]]) -> list[str]:
        return []

    def revokes_needed(self, connection: Connection, tables: Collection[Definition]) -> list[str]:
        # Whoever can read the file can read the swept tables too.
        return []


def copied_rows(connection: Connection, group: Group, copy: Copy) -> Iterator[list[list[Any]]]:
    """The rows of each piece in turn."""
    with connection.exec_driver_sql(_PIECES, (group.batch, json.dumps(group.positions), copy.part)) as pieces:
        yield from (SqliteCopies().unpack(piece) for (piece,) in pieces)


def abort_on_conflict(connection: Connection, table: Definition) -> str:
    """Overrules a table's own ON CONFLICT REPLACE, which would overwrite a newer row.

    It is left out where it can be, because it also overrules the OR IGNORE of every trigger that fires.
    """
    return "OR ABORT" if connection.scalar(_HAS_CONFLICT_CLAUSE, {"name": table.name}) else ""


def _define(connection: Connection, name: str) -> Definition | None:
    def read(query: sa.TextClause) -> Sequence[Any]:
        return connection.execute(query, {"name": name}).all()

    if not (columns := read(_COLUMNS)):
        return None
    key = tuple(row.name for row in columns if row.pk)
    has_rowid = not read(_HAS_NO_ROWID)[0][0]
    references = []
    for _, its_columns in groupby(read(_REFERENCES), lambda row: row.id):
        _, own, parents, referred = zip(*its_columns, strict=True)
        references.append(Reference(name, own, (None, parents[0]), referred, validated=False))
    return Definition(
        None,
        name,
        tuple(Column(*row[1:]) for row in columns),
        key,
        insertion_order="_rowid_" if has_rowid else None,
        references=tuple(references),
        has_triggers=bool(read(_TRIGGERS)),
        reused_id=key[0] if has_rowid and len(key) == 1 and not read(_KEY_INDEXES)[0][0] else None,
    )


def _cell(value: Expr) -> Expr:
    kind = func.typeof(value)
    tagged = case(
        (kind == _text("text"), _text("t").concat(value)),
        (kind == _text("real"), func.printf(_text("r%!.20e"), value)),
        (kind == _text("blob"), _text("b").concat(func.hex(value))),
        else_=value,
    )
    return func.json_quote(tagged, type_=Text)


def _text(constant: str) -> Expr:
    return sa.literal_column(f"'{constant}'", Text)


def as_parameters(values: Sequence[Any]) -> tuple[Any, ...]:
    """Two parameters for each value. Text is bound as bytes, because it may not be UTF-8."""
    pairs = ((v.encode(errors="surrogateescape"), None) if isinstance(v, str) else (None, v) for v in values)
    return tuple(parameter for pair in pairs for parameter in pair)


def _insert(connection: Connection, copy: Copy) -> str:
    names = ", ".join(quoted(column.name) for _, column in copy.written)
    values = ", ".join([VALUE] * len(copy.written))
    verb = f"INSERT {abort_on_conflict(connection, copy.table)}"
    insert = f"{verb} INTO {quoted(copy.table.name)} ({names}) VALUES ({values})"
    if copy.source.reset:
        changes = ", ".join(f"{quoted(name)} = excluded.{quoted(name)}" for name in copy.source.reset)
        return (
            f"{insert} ON CONFLICT ({', '.join(map(quoted, copy.table.primary_key))}) DO UPDATE SET {changes}"
        )
    return f"{insert} ON CONFLICT DO NOTHING" if copy.merges else insert
