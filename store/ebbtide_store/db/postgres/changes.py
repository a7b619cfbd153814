"""Counts a transaction's changes on PostgreSQL, with no privilege and no object in the database.

The backend's own locks name the tables that it may have written to, and its statistics counters give the
amounts. The counters do not reset at a commit, so they are read before and after.
"""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import BigInteger, Connection, Executable, Subquery, TableClause, Text, cast, func

from ebbtide_store.db.changes import Changes, SchemaCheck
from ebbtide_store.db.copies import Definition, TableName, quoted
from ebbtide_store.db.values import Expr

from .introspection import FAMILIES, as_json

_WRITE_LOCKS = """
    FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation'
        AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
"""
_BASELINE = f"""{FAMILIES}
    SELECT CAST(jsonb_object_agg(member, ARRAY[pg_stat_get_xact_tuples_inserted(member),
        pg_stat_get_xact_tuples_updated(member), pg_stat_get_xact_tuples_deleted(member)]) AS text)
    FROM (SELECT member FROM family UNION SELECT relation {_WRITE_LOCKS}) AS watched
"""
# A table that the baseline lacks is charged with its whole count, which errs on the side of rolling back.
# No counter sees a TRUNCATE, or a write to a foreign table. Large objects are in pg_catalog, and pass.
_SINCE = f"""
    SELECT CAST(nspname AS text) AS schema_name, CAST(top.relname AS text) AS table_name,
        sum(pg_stat_get_xact_tuples_inserted(own.oid) - coalesce(CAST(before -> 0 AS bigint), 0)) AS inserted,
        sum(pg_stat_get_xact_tuples_updated(own.oid) - coalesce(CAST(before -> 1 AS bigint), 0)) AS updated,
        sum(CASE WHEN truncated OR own.relkind = 'f' THEN 1000000000000 ELSE
            pg_stat_get_xact_tuples_deleted(own.oid) - coalesce(CAST(before -> 2 AS bigint), 0)
        END) AS deleted
    FROM (SELECT relation, bool_or(mode = 'AccessExclusiveLock') AS truncated,
            CAST(:ebbtide_baseline AS jsonb) -> CAST(relation AS text) AS before
        {_WRITE_LOCKS} GROUP BY relation) AS locked
    JOIN pg_class AS own ON own.oid = relation AND own.relkind IN ('r', 'f') AND own.relpersistence <> 't'
    JOIN pg_class AS top ON top.oid = (
        WITH RECURSIVE above (oid, depth) AS (
            SELECT own.oid, 0
            UNION ALL SELECT inhparent, depth + 1 FROM pg_inherits JOIN above ON inhrelid = above.oid)
        SELECT oid FROM above ORDER BY depth DESC LIMIT 1)
    JOIN pg_namespace ON pg_namespace.oid = top.relnamespace AND nspname <> 'pg_catalog'
    GROUP BY nspname, top.relname
"""
# A visible row whose writer has not committed is this transaction's. `age` counts back from this
# transaction's id, and its subtransactions come shortly after it.
WRITTEN_HERE = """
    CASE WHEN age(xmin) BETWEEN -10000000 AND 0 THEN 'in progress' = pg_xact_status(
        CAST(CAST(CAST(CAST(pg_current_xact_id() AS text) AS bigint) - age(xmin) AS text) AS xid8)) END
"""
# A foreign key is a trigger on the table that it refers to. One that is disabled and enabled
# again in one transaction, as a restore or a redaction may do, has not changed.
_KNOWN_TABLES = "ANY (CAST(CAST(:ebbtide_known_tables AS regclass[]) AS oid[]))"
_XMIN = "CAST(CAST(xmin AS text) AS bigint)"
_FINGERPRINT = f"""
    SELECT CAST(coalesce(sum(version), 0) AS text) FROM (
        SELECT {_XMIN}
            + CASE WHEN tgisinternal THEN 0 ELSE (SELECT {_XMIN} FROM pg_proc WHERE oid = tgfoid) END
        FROM pg_trigger WHERE tgrelid = {_KNOWN_TABLES}
        UNION ALL SELECT {_XMIN} FROM pg_rewrite WHERE ev_class = {_KNOWN_TABLES}
    ) AS triggers_and_rules (version)
"""
_OIDS = sa.text(f"{FAMILIES} SELECT CAST(member AS text) FROM family ORDER BY member")


class _Tables(sa.types.UserDefinedType[str]):
    """An array of tables, given as text. The server-side loop looks the names up once for each batch."""

    cache_ok = True

    def get_col_spec(self, **_: Any) -> str:
        return "regclass[]"


class PostgresChanges(Changes):
    scans_for_written_rows = True

    def why_blind(self, connection: Connection) -> str | None:
        if connection.scalar(sa.select(func.current_setting("track_counts"))) == "on":
            return None
        return "the server's track_counts is off: set it to on, as it is by default"

    def unwatchable(self, connection: Connection, tables: Collection[TableName]) -> set[TableName]:
        return set()

    def start(self, connection: Connection, tables: Collection[TableName]) -> Sequence[str]:
        return []

    def baseline(self, tables: Collection[TableName]) -> Expr:
        names = sa.bindparam("ebbtide_tables", as_json(tables), type_=Text)
        return _scalar(sa.text(_BASELINE).bindparams(names))

    def fire_deferred_triggers(self) -> Sequence[Executable]:
        return [sa.text("SET CONSTRAINTS ALL IMMEDIATE")]

    def since(self, baseline: sa.BindParameter[str]) -> Subquery:
        names = (sa.column(name, Text) for name in ("schema_name", "table_name"))
        amounts = (sa.column(name, BigInteger) for name in ("inserted", "updated", "deleted"))
        return sa.text(_SINCE).bindparams(baseline).columns(*names, *amounts).subquery("changes")

    def rows_written(self, table: TableName) -> Expr:
        rows = sa.table(table[1], schema=table[0]).alias("written")
        return sa.select(func.count()).select_from(rows).where(sa.text(WRITTEN_HERE)).scalar_subquery()

    def is_written(self, table: TableClause, definition: Definition) -> Expr:
        return sa.literal_column(WRITTEN_HERE, sa.Boolean)

    def stop(self) -> Sequence[Executable]:
        return []

    def schema_check(
        self, connection: Connection, own: Collection[TableName], reached: Collection[TableName]
    ) -> SchemaCheck:
        # Own tables go by name, so that one that is swapped for another is noticed. The others go by oid,
        # which needs no privilege on their schema and is no error once they are dropped.
        oids = connection.scalars(_OIDS, {"ebbtide_tables": as_json({*own, *reached})}).all()
        tables = _array([*sorted(quoted(*table) for table in own), *oids])
        query = sa.text(_FINGERPRINT).bindparams(
            sa.bindparam("ebbtide_known_tables", tables, type_=_Tables())
        )
        known = connection.scalar(query)
        changed = _scalar(query) != cast(sa.bindparam("ebbtide_known_fingerprint", known, type_=Text), Text)
        return SchemaCheck(f"{tables} {known}", changed)


def _scalar(query: sa.TextClause) -> Expr:
    return query.columns(sa.column("value", Text)).scalar_subquery()


def _array(items: Sequence[str]) -> str:
    escaped = (item.replace("\\", "\\\\").replace('"', '\\"') for item in items)
    return "{" + ",".join(f'"{item}"' for item in escaped) + "}"
