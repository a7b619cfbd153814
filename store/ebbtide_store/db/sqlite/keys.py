"""Foreign keys on SQLite, where names ignore case and a value is converted to suit what it is compared to."""

import json
from collections.abc import Collection
from itertools import groupby

import sqlalchemy as sa
from sqlalchemy import CTE, Connection, TableClause
from sqlalchemy.sql import operators
from sqlalchemy.sql.elements import UnaryExpression

from ebbtide_store.db.copies import TableName
from ebbtide_store.db.keys import ForeignKey, Keys, column_of
from ebbtide_store.db.values import Expr

from .conversions import affinity

_ROOTS = sa.text("""
    SELECT given.key, tables.name FROM json_each(:names) AS given
    JOIN sqlite_master AS tables ON tables.name = given.value COLLATE NOCASE
    WHERE tables.type IN ('table', 'view')
""")
# A virtual table has no keys, and cannot be looked into unless its module is loaded.
# No pragma gives a column's collation, so any table that names one is taken to differ.
_KEYS = """
    SELECT child.name AS child, keys.id, parent.name AS parent, keys.on_delete, keys.on_update,
           ours.name AS own, theirs.name AS referred,
           ours.type AS own_type, theirs.type AS referred_type,
           child.sql || parent.sql NOT LIKE '%COLLATE%' AS uncollated
    FROM (SELECT name, sql FROM sqlite_master WHERE type = 'table' AND rootpage > 0) AS child
    CROSS JOIN pragma_foreign_key_list(child.name) AS keys
    CROSS JOIN sqlite_master AS parent
        ON parent.name = keys."table" COLLATE NOCASE AND parent.type = 'table'
    CROSS JOIN pragma_table_xinfo(child.name) AS ours ON ours.name = keys."from" COLLATE NOCASE
    CROSS JOIN pragma_table_xinfo(parent.name) AS theirs
        ON coalesce(theirs.name = keys."to" COLLATE NOCASE, theirs.pk = keys.seq + 1)
    WHERE {side} COLLATE NOCASE IN (SELECT value FROM json_each(:names))
    ORDER BY child.name, keys.id, keys.seq
"""


class SqliteKeys(Keys):
    def roots(self, connection: Connection, tables: Collection[TableName]) -> dict[TableName, TableName]:
        given = list(tables)
        rows = connection.execute(_ROOTS, {"names": json.dumps([name for _, name in given])})
        return {given[place]: (None, name) for place, name in rows}

    def referring_to(self, connection: Connection, roots: Collection[TableName]) -> list[ForeignKey]:
        return self._keys(connection, 'keys."table"', roots)

    def declared_on(self, connection: Connection, roots: Collection[TableName]) -> list[ForeignKey]:
        return self._keys(connection, "child.name", roots)

    def _keys(self, connection: Connection, side: str, roots: Collection[TableName]) -> list[ForeignKey]:
        found = []
        rows = connection.execute(
            sa.text(_KEYS.format(side=side)), {"names": json.dumps([name for _, name in roots])}
        )
        for _, group in groupby(rows, lambda row: (row.child, row.id)):
            pairs = list(group)
            first, columns = pairs[0], tuple(pair.own for pair in pairs)
            found.append(
                ForeignKey(
                    None,
                    (None, first.child),
                    columns,
                    (None, first.parent),
                    (None, first.child),
                    tuple(pair.referred for pair in pairs),
                    first.on_delete,
                    first.on_update,
                    cleared=columns,
                    alike=all(
                        p.uncollated and affinity(p.own_type) == affinity(p.referred_type) for p in pairs
                    ),
                )
            )
        return found

    def refers(self, key: ForeignKey, child: TableClause, parents: CTE) -> Expr:
        columns = [column_of(child, name) for name in key.columns]
        related = (_related(parents.c[name], own) for name, own in zip(key.referred, columns, strict=True))
        referring = sa.select(*columns).join_from(parents, child, sa.and_(*related)).correlate(None)
        return sa.tuple_(*(column.collate("BINARY") for column in columns)).in_(referring)


def _related(parent: Expr, child: Expr) -> Expr:
    """The parent goes on the left, so that its collation counts.

    A key is checked by the parent's type, but a cascade can convert by the child's. `+` takes a type away.
    """
    return (parent == child) | (UnaryExpression(parent, operator=operators.custom_op("+")) == child)
