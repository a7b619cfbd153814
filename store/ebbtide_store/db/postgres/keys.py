"""Foreign keys on PostgreSQL, which compares by the operator and collation of the column referred to."""

from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa
from sqlalchemy import CTE, Connection, TableClause

from ebbtide_store.db.copies import TableName
from ebbtide_store.db.keys import Action, ForeignKey, Keys, column_of
from ebbtide_store.db.values import Expr

# Every table, with the top of its tree of partitions or of inheritance. Those that are wanted are looked up
# by name, because a cast to regclass fails for a schema that the role may not use.
_TABLES = """
    WITH RECURSIVE family (member, root) AS (
        SELECT inhrelid, inhparent FROM pg_inherits WHERE inhparent NOT IN (SELECT inhrelid FROM pg_inherits)
        UNION SELECT inhrelid, root FROM pg_inherits JOIN family ON inhparent = member
    ), tables AS NOT MATERIALIZED (
        SELECT own.oid, top.oid AS top,
               ARRAY[own_schema.nspname, own.relname] AS name, ARRAY[top_schema.nspname, top.relname] AS root
        FROM pg_class AS own
        LEFT JOIN family ON member = own.oid
        JOIN pg_class AS top ON top.oid = coalesce(family.root, own.oid)
        JOIN pg_namespace AS own_schema ON own_schema.oid = own.relnamespace
        JOIN pg_namespace AS top_schema ON top_schema.oid = top.relnamespace
    ), wanted AS (
        SELECT pg_class.oid, place
        FROM unnest(CAST(:schemas AS name[]), CAST(:names AS name[]))
             WITH ORDINALITY AS given (home, name, place)
        JOIN pg_class ON relname = name AND relkind IN ('r', 'p', 'f', 'v', 'm')
        JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE coalesce(nspname = home, pg_table_is_visible(pg_class.oid))
    )
"""
_ROOTS = sa.text(f"{_TABLES} SELECT place, root FROM wanted JOIN tables USING (oid)")
# `confdelsetcols` came with PostgreSQL 15, so it is read in a way that older servers accept.
_KEYS = f"""{_TABLES}
    SELECT conname AS name, child.name AS child, child.root AS child_root, parent.root AS parent_root,
           confdeltype, confupdtype, pairs.*
    FROM pg_constraint AS key
    JOIN tables AS parent ON parent.oid = confrelid
    JOIN tables AS child ON child.oid = conrelid
    CROSS JOIN LATERAL (
        SELECT array_agg(ours.attname ORDER BY n) AS columns,
            array_agg(theirs.attname ORDER BY n) AS referred,
               array_agg(ours.attname) FILTER (
                   WHERE to_jsonb(key) -> 'confdelsetcols' @> to_jsonb(ours.attnum)) AS cleared,
               array_agg(CASE WHEN ours.atttypid <> theirs.atttypid AND oprright <> ours.atttypid
                               AND oprright <> CAST('text' AS regtype) AND typtype <> 'p'
                              THEN format_type(oprright, -1) END ORDER BY n) AS types,
               array_agg(CASE WHEN ours.attcollation <> theirs.attcollation AND theirs.attcollation <> 0
                              THEN CAST(CAST(theirs.attcollation AS regcollation) AS text)
                         END ORDER BY n) AS collations
        FROM unnest(conkey, confkey, conpfeqop) WITH ORDINALITY AS pair (own, other, operator, n)
        JOIN pg_attribute AS ours ON (ours.attrelid, ours.attnum) = (conrelid, own)
        JOIN pg_attribute AS theirs ON (theirs.attrelid, theirs.attnum) = (confrelid, other)
        JOIN pg_operator ON pg_operator.oid = operator
        JOIN pg_type ON pg_type.oid = oprright
    ) AS pairs
    WHERE contype = 'f' AND conparentid = 0 AND {{side}}.top IN (SELECT oid FROM wanted)
      -- A key acts through its triggers. One that is NOT ENFORCED has none, and they can be disabled.
      AND EXISTS (
          SELECT FROM pg_trigger WHERE tgconstraint = key.oid AND tgrelid = confrelid AND tgtype & 8 > 0
             AND tgenabled IN ('A', CASE current_setting('session_replication_role')
                                    WHEN 'replica' THEN CAST('R' AS "char") ELSE 'O' END))
    ORDER BY child.name, conname
"""
_ACTIONS: Mapping[str, Action] = {
    "c": "CASCADE",
    "n": "SET NULL",
    "d": "SET DEFAULT",
    "r": "RESTRICT",
    "a": "NO ACTION",
}


class NamedType(sa.types.UserDefinedType[Any]):
    """A type as the server's catalog spells it."""

    cache_ok = True

    def __init__(self, name: str) -> None:
        self.name = name

    def get_col_spec(self, **_: Any) -> str:
        return self.name.replace("%", "%%")


class PostgresKeys(Keys):
    def roots(self, connection: Connection, tables: Collection[TableName]) -> dict[TableName, TableName]:
        given = list(tables)
        rows = connection.execute(_ROOTS, _wanted(given))
        return {given[place - 1]: tuple(root) for place, root in rows}

    def referring_to(self, connection: Connection, roots: Collection[TableName]) -> list[ForeignKey]:
        return self._keys(connection, "parent", roots)

    def declared_on(self, connection: Connection, roots: Collection[TableName]) -> list[ForeignKey]:
        return self._keys(connection, "child", roots)

    def _keys(self, connection: Connection, side: str, roots: Collection[TableName]) -> list[ForeignKey]:
        return [
            ForeignKey(
                row.name,
                tuple(row.child),
                tuple(row.columns),
                tuple(row.parent_root),
                tuple(row.child_root),
                tuple(row.referred),
                _ACTIONS[row.confdeltype],
                _ACTIONS[row.confupdtype],
                cleared=tuple(row.cleared or row.columns),
                alike=not any([*row.types, *row.collations]),
                compared_as=tuple(zip(row.types, row.collations, strict=True)),
            )
            for row in connection.execute(sa.text(_KEYS.format(side=side)), _wanted(roots))
        ]

    def refers(self, key: ForeignKey, child: TableClause, parents: CTE) -> Expr:
        columns = []
        for name, (kind, collation) in zip(key.columns, key.compared_as, strict=True):
            column = column_of(child, name)
            column = sa.cast(column, NamedType(kind)) if kind else column
            columns.append(column.op("COLLATE")(sa.literal_column(collation)) if collation else column)
        return sa.tuple_(*columns).in_(sa.select(*(parents.c[name] for name in key.referred)))


def _wanted(tables: Collection[TableName]) -> dict[str, list[str | None]]:
    return {"schemas": [schema for schema, _ in tables], "names": [name for _, name in tables]}
