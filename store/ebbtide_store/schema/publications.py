"""Tables from which PostgreSQL refuses to delete, because logical replication could not name the rows."""

import sqlalchemy as sa

from ebbtide_store.sweep.model import Unit

from .catalog import Catalog

# A partition is published under its own name, or under that of a table above it.
_WITHOUT_IDENTITY = sa.text("""
    WITH ours AS (
        SELECT coalesce(leaf.relid, CAST(name AS regclass)) AS oid
        FROM unnest(CAST(:names AS text[])) AS name
        LEFT JOIN pg_partition_tree(CAST(name AS regclass)) AS leaf ON leaf.isleaf
    ), published AS (
        SELECT pg_class.oid FROM pg_publication_tables
        JOIN pg_publication USING (pubname)
        JOIN pg_namespace ON nspname = schemaname
        JOIN pg_class ON relnamespace = pg_namespace.oid AND relname = tablename
        WHERE pubdelete
    )
    SELECT DISTINCT CAST(CAST(oid AS regclass) AS text) FROM ours JOIN pg_class USING (oid)
    WHERE relreplident <> 'f'
      AND EXISTS (
          SELECT FROM published WHERE published.oid = ours.oid
              OR published.oid IN (SELECT relid FROM pg_partition_ancestors(ours.oid)))
      AND NOT EXISTS (
          SELECT FROM pg_index WHERE indrelid = ours.oid AND indimmediate
              AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)
    ORDER BY 1
""")


def refuse_without_identity(catalog: Catalog, units: list[Unit]) -> None:
    if catalog.dialect.name != "postgresql":
        return
    names = sorted({catalog.quoted(part.table) for unit in units for part in unit.parts if not part.reset})
    if tables := catalog.connection.scalars(_WITHOUT_IDENTITY, {"names": names}).all():
        catalog.ask_for(
            f"PostgreSQL refuses to delete from {', '.join(tables)}: a published table needs a primary key "
            "or another replica identity.",
            [f"ALTER TABLE {table} REPLICA IDENTITY FULL;" for table in tables],
        )
