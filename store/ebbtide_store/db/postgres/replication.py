"""Logical replication on PostgreSQL: what ebbtide's tables and deletions must not do to a subscriber.

A subscriber stops at the first row of a table, or of a column, that it lacks. Its slot then keeps the primary
from removing any write-ahead log, until the disk is full.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Row
from sqlalchemy.exc import DBAPIError

from ebbtide_store.db.driver_errors import DriverError
from ebbtide_store.db.installation import Refusal

from .access import OWN_SCHEMA

_HAS_SLOT = (
    "EXISTS (SELECT FROM pg_replication_slots WHERE slot_type = 'logical' AND database = current_database())"
)
# Publications of a whole schema came with PostgreSQL 15.
_HAS_SCHEMA_PUBLICATIONS = sa.text("SELECT to_regclass('pg_catalog.pg_publication_namespace') IS NOT NULL")
_OF_OWN_SCHEMA = f"oid IN (SELECT pnpubid FROM pg_publication_namespace WHERE pnnspid = {OWN_SCHEMA})"
_TAKING_NEW_TABLES = """
    SELECT quote_ident(pubname) AS name, puballtables AS of_all_tables,
           concat_ws(', ', CASE WHEN pubinsert THEN 'insert' END, CASE WHEN pubupdate THEN 'update' END,
                     CASE WHEN pubdelete THEN 'delete' END, CASE WHEN pubtruncate THEN 'truncate' END
           ) AS actions,
           pubviaroot AS by_root,
           (SELECT string_agg(format('%I.%I', schemaname, tablename), ', ' ORDER BY schemaname, tablename)
            FROM pg_publication_tables AS published
            WHERE published.pubname = pg_publication.pubname AND NOT starts_with(tablename, 'ebbtide_')
           ) AS tables
    FROM pg_publication WHERE (puballtables OR {or_of_schema}) AND {has_slot} ORDER BY 1
"""
_PUBLISHED = """
    pg_publication_tables JOIN pg_publication USING (pubname)
    JOIN pg_namespace ON nspname = schemaname
    JOIN pg_class ON relnamespace = pg_namespace.oid AND relname = tablename"""
_PUBLISHED_COLUMNS = sa.text(f"""
    SELECT quote_ident(pubname), quote_ident(relname), ARRAY(
        SELECT attname FROM pg_attribute WHERE attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
        ORDER BY attnum)
    FROM {_PUBLISHED}
    WHERE relnamespace = {OWN_SCHEMA} AND starts_with(relname, 'ebbtide_') AND {_HAS_SLOT}
""")
_PUBLICATIONS_OF = sa.text(f"""
    SELECT quote_ident(pubname) FROM {_PUBLISHED}
    WHERE pg_class.oid = to_regclass(:table) AND pubinsert ORDER BY 1
""")
# A partition is published under its own name, or under that of a table above it. A column that a later
# PostgreSQL added is read through JSON, and is NULL on an earlier one.
_PUBLISHED_LEAVES = sa.text(f"""
    WITH ours AS (
        SELECT name, updated, coalesce(leaf.relid, CAST(name AS regclass)) AS oid
        FROM unnest(CAST(:names AS text[]), CAST(:updated AS boolean[])) AS given (name, updated)
        LEFT JOIN pg_partition_tree(CAST(name AS regclass)) AS leaf ON leaf.isleaf
    ), published AS (
        SELECT pg_class.oid, pubname, pubdelete, pubupdate,
               to_jsonb(pg_publication_tables) ->> 'rowfilter' IS NOT NULL AS filtered,
               to_jsonb(pg_publication) ->> 'pubgencols' = 'n' AS omits_generated
        FROM {_PUBLISHED}
    )
    SELECT name, CAST(CAST(leaf.oid AS regclass) AS text) AS leaf, quote_ident(pubname) AS publication,
           filtered, relreplident = 'f' AS is_full,
           relreplident = 'f' OR EXISTS (
               SELECT FROM pg_index WHERE indrelid = leaf.oid AND indimmediate
                   AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END
           ) AS has_identity,
           omits_generated AND EXISTS (
               SELECT FROM pg_attribute WHERE attrelid = leaf.oid AND attgenerated = 's') AS omits_generated
    FROM ours JOIN pg_class AS leaf USING (oid)
    JOIN published ON published.oid = leaf.oid
        OR published.oid IN (SELECT relid FROM pg_partition_ancestors(leaf.oid))
    WHERE CASE WHEN updated THEN pubupdate ELSE pubdelete END
    ORDER BY 2, 3
""")
# The code with which PostgreSQL refuses a change that a publication's filter or columns cannot describe.
_NOT_IN_REPLICA_IDENTITY = "42P10"

# The columns of each published table, by the publication and the table.
_Columns = dict[tuple[str, str], list[str]]


def why_no_new_tables(connection: Connection) -> Refusal | None:
    or_of_schema = _OF_OWN_SCHEMA if connection.scalar(_HAS_SCHEMA_PUBLICATIONS) else "false"
    query = sa.text(_TAKING_NEW_TABLES.format(or_of_schema=or_of_schema, has_slot=_HAS_SLOT))
    if not (publications := connection.execute(query).all()):
        return None
    return Refusal(
        f"ebbtide needs to make or change its own tables, and the publication "
        f"{', '.join(each.name for each in publications)} would send them to a subscriber that lacks them. "
        "That halts replication, and the write-ahead log then fills the disk, so nothing was made. "
        "Publish a list of your own tables instead:",
        tuple(map(_as_list_of_tables, publications)),
    )


def published_columns(connection: Connection) -> _Columns:
    """The columns of ebbtide's own tables that a subscriber receives."""
    return {
        (publication, table): columns
        for publication, table, columns in connection.execute(_PUBLISHED_COLUMNS)
    }


def why_not_changed(before: _Columns, after: _Columns) -> Refusal | None:
    if not (changed := sorted(each for each, columns in after.items() if columns != before.get(each))):
        return None
    return Refusal(
        "the upgrade adds columns to published tables, which would halt a subscriber that lacks them, so "
        "nothing was changed. Take the tables out of the publication until the subscriber has the columns:",
        tuple(f"ALTER PUBLICATION {publication} DROP TABLE {table};" for publication, table in changed),
    )


def publications_of(connection: Connection, table: str) -> list[str]:
    return list(connection.scalars(_PUBLICATIONS_OF, {"table": table}))


def why_changes_fail(connection: Connection, tables: Mapping[str, str | None]) -> Refusal | None:
    given = {"names": list(tables), "updated": [column is not None for column in tables.values()]}
    published = connection.execute(_PUBLISHED_LEAVES, given).all()
    if nameless := [each for each in published if not each.has_identity]:
        return _refusal(nameless, "a published table needs a primary key or another replica identity.")
    refused = {
        name for name in {each.name for each in published} if _is_refused(connection, name, tables[name])
    }
    if not refused:
        return None
    return _refusal(
        [each for each in published if each.name in refused],
        "a publication must send each column of a table's replica identity, and may filter only by those.",
    )


def _is_refused(connection: Connection, table: str, updated_column: str | None) -> bool:
    """Asks the server, which makes the same check when it only explains a statement."""
    update = f"UPDATE {table} SET {updated_column} = {updated_column}"
    connection.exec_driver_sql("SAVEPOINT ebbtide_explain")
    try:
        statement = f"EXPLAIN {update if updated_column else f'DELETE FROM {table}'}"
        connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
    except DBAPIError as error:
        if error.connection_invalidated:
            raise
        # A missing privilege is reported elsewhere.
        return DriverError.of(error).code == _NOT_IN_REPLICA_IDENTITY
    finally:
        if not connection.invalidated:
            # This also gives up the lock that the statement took.
            connection.exec_driver_sql("ROLLBACK TO ebbtide_explain")
    return False


def _refusal(published: Sequence[Row[Any]], rule: str) -> Refusal:
    cures = []
    for each in published:
        becomes_full = not each.is_full and (each.filtered or not each.has_identity)
        if becomes_full:
            cures.append(f"ALTER TABLE {each.leaf} REPLICA IDENTITY FULL;")
        if each.omits_generated and (becomes_full or each.is_full):
            cures.append(f"ALTER PUBLICATION {each.publication} SET (publish_generated_columns = stored);")
    tables, publications = (", ".join(dict.fromkeys(row[n] for row in published)) for n in (1, 2))
    advice = "" if cures else f" Add those columns to the publication {publications}."
    return Refusal(f"PostgreSQL refuses to delete from {tables}: {rule}{advice}", tuple(dict.fromkeys(cures)))


def _as_list_of_tables(publication: Row[Any]) -> str:
    name, tables = publication.name, f"TABLE {publication.tables}" if publication.tables else ""
    options = f"publish = '{publication.actions}', publish_via_partition_root = {publication.by_root}"
    # In one transaction, so that a subscriber never finds the publication missing.
    create = f"CREATE PUBLICATION {name} {tables and f'FOR {tables} '}WITH ({options});"
    if publication.of_all_tables or not tables:
        return f"BEGIN; DROP PUBLICATION {name}; {create} COMMIT;"
    return f"ALTER PUBLICATION {name} SET {tables};"
