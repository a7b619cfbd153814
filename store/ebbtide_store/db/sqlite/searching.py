"""Searching on SQLite, where any column can hold a name as text, as a number or as bytes."""

import re
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnClause, Connection, LargeBinary, Select, TableClause
from sqlalchemy.types import NullType

from ebbtide_store.db.searching import Explained, Searching
from ebbtide_store.db.values import NUMBER, Expr

_DECLARED_TYPE = sa.text("SELECT type FROM pragma_table_xinfo(:table) WHERE name = :column")


class SqliteSearching(Searching):
    reuses_ids = True

    def equals(self, connection: Connection, column: Expr, name: str) -> Expr:
        forms: list[Expr] = [sa.literal(name, sa.Text), sa.cast(sa.literal(name, sa.Text), LargeBinary)]
        # A column with no declared type does not convert the text, so the number is given too.
        if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name):
            forms.append(sa.literal(int(name), sa.BigInteger))
        return sa.type_coerce(column, NullType()).in_(forms)

    def can_hold(self, connection: Connection, column: ColumnClause[Any], name: str) -> bool:
        assert isinstance(column.table, TableClause)
        declared = connection.scalar(_DECLARED_TYPE, {"table": column.table.name, "column": column.name})
        if "INT" not in (declared or "").upper() or re.fullmatch(NUMBER, name.strip().removeprefix("+")):
            return True
        # A column of integers stores what is no number as text. Text sorts after every number.
        holds_text = sa.select(column).where(sa.type_coerce(column, NullType()) >= "").exists()
        return bool(connection.scalar(sa.select(holds_text)))

    def reads_in_index_order(self, connection: Connection, query: Select[Any]) -> bool:
        steps = [row[-1] for row in connection.execute(Explained("EXPLAIN QUERY PLAN", query))]
        return all(step.startswith("SEARCH") for step in steps)

    def rules_out_orphans(
        self, connection: Connection, child: TableClause, columns: Sequence[str], parent: TableClause
    ) -> bool:
        # Keys are off unless each of the application's connections turns them on.
        return False

    def readable(self, column: Expr) -> Expr:
        return sa.type_coerce(column, NullType())
