"""Reads PostgreSQL's catalog. No query here needs a privilege on the tables that it describes."""

import json
import re
from collections.abc import Collection, Iterable

import sqlalchemy as sa
from sqlalchemy import Connection

from ebbtide_store.db.copies import TableName
from ebbtide_store.db.introspection import Introspection, TableInfo
from ebbtide_store.db.triggers import IDENTIFIER, Event, Trigger, unquoted

# The tables in :tables, which is a JSON array of [schema, name], each with its partitions at any depth.
# They are looked up by name, because a cast to regclass fails for a schema that the role may not use.
FAMILIES = """
    WITH RECURSIVE family (member, schema_name, table_name) AS (
        SELECT pg_class.oid, nspname, relname
        FROM json_array_elements(CAST(:ebbtide_tables AS json)) AS given
        JOIN pg_class ON relname = CAST(given ->> 1 AS name)
        JOIN pg_namespace ON pg_namespace.oid = relnamespace AND nspname = given ->> 0
        UNION SELECT inhrelid, schema_name, table_name FROM pg_inherits JOIN family ON inhparent = member
    )
"""
# Row-level security hides rows unless one policy lets this role do everything and none restricts it.
HIDES_ROWS = """
    row_security_active(pg_class.oid) AND NOT coalesce((
        SELECT bool_or(polcmd = '*' AND pg_get_expr(polqual, polrelid) = 'true') AND bool_and(polpermissive)
        FROM pg_policy
        WHERE polrelid = pg_class.oid
          AND EXISTS (SELECT FROM unnest(polroles) AS role WHERE role = 0 OR pg_has_role(role, 'USAGE'))
    ), false)
"""
# Tables that belong to an extension, such as PostGIS, are not the application's.
_TABLES = sa.text(f"""
    SELECT nspname, relname, columns.names, columns.families, relkind <> 'm' AS writable,
           (SELECT array_agg(CAST(attname AS text) ORDER BY array_position(conkey, attnum))
            FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
            WHERE conrelid = pg_class.oid AND contype = 'p') AS primary_key,
           has_schema_privilege(relnamespace, 'USAGE') AS in_sight,
           has_table_privilege(pg_class.oid, 'SELECT') AND NOT ({HIDES_ROWS}) AS readable
    FROM pg_class
    JOIN pg_namespace ON pg_namespace.oid = relnamespace
    CROSS JOIN LATERAL (
        SELECT string_agg(CAST(to_json(attname) AS text), ',' ORDER BY attnum) AS names,
               string_agg(CASE WHEN typcategory = 'S' THEN 'text' WHEN typcategory = 'N' THEN 'number'
                               WHEN CAST('uuid' AS regtype) IN (pg_type.oid, typbasetype) THEN 'uuid'
                               ELSE 'other' END, ',' ORDER BY attnum) AS families
        FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
        WHERE attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
    ) AS columns
    WHERE relkind IN ('r', 'p', 'm') AND relispopulated AND columns.names IS NOT NULL
      AND nspname <> 'information_schema' AND NOT starts_with(nspname, 'pg_')
      AND pg_class.oid NOT IN (SELECT inhrelid FROM pg_inherits)
      AND pg_class.oid NOT IN (
          SELECT objid FROM pg_depend WHERE classid = CAST('pg_class' AS regclass) AND deptype = 'e')
    ORDER BY nspname, relname
""")
# In `tgtype`, 4 is INSERT, 8 is DELETE and 16 is UPDATE. A partition's copy of a trigger adds nothing.
_TRIGGERS = sa.text(f"""{FAMILIES}
    SELECT DISTINCT tgname AS name, 'trigger' AS kind, schema_name, table_name, tgtype & 28 AS events,
           prosrc AS source, prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql') AS is_plpgsql,
           NOT prosecdef AS runs_as_caller
    FROM family JOIN pg_trigger ON tgrelid = member JOIN pg_proc ON pg_proc.oid = tgfoid
    WHERE tgenabled <> 'D' AND NOT starts_with(proname, 'RI_FKey_') AND proname <> 'unique_key_recheck'
    UNION ALL
    SELECT rulename, 'rule', schema_name, table_name,
           CASE ev_type WHEN '2' THEN 16 WHEN '3' THEN 4 ELSE 8 END, pg_get_ruledef(pg_rewrite.oid),
           false, false
    FROM family JOIN pg_rewrite ON ev_class = member
    WHERE ev_type <> '1' AND ev_enabled <> 'D'
    ORDER BY schema_name, table_name, name
""")
_EVENT_BITS: dict[Event, int] = {"INSERT": 4, "DELETE": 8, "UPDATE": 16}
_FUNCTIONS = sa.text("""
    SELECT pg_get_functiondef(oid) FROM pg_proc
    WHERE proname = ANY (CAST(:names AS name[])) AND prokind IN ('f', 'p')
      AND pronamespace <> CAST('pg_catalog' AS regnamespace)
    ORDER BY oid
""")
_CALL = re.compile(rf"({IDENTIFIER})\s*\(")
_BUILDS_SQL = re.compile(r"\bEXECUTE\b", re.IGNORECASE)
_SCHEMAS = sa.text("""
    SELECT relname, nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relname = ANY (CAST(:names AS name[])) AND pg_table_is_visible(pg_class.oid)
""")
_CATALOGS = (
    "attribute auth_members class constraint index inherits namespace policy proc publication "
    "publication_rel rewrite trigger type"
)
# Every change to a catalog adds a row, removes one, or gives one a new `xmin`.
_STATE_OF = "(SELECT ARRAY[count(*), sum(CAST(CAST(xmin AS text) AS bigint))] FROM pg_{})"
_CATALOG_VERSION = sa.text(f"""
    SELECT {", ".join(map(_STATE_OF.format, _CATALOGS.split()))},
           (SELECT oid FROM pg_database WHERE datname = current_database()),
           (SELECT CAST(pg_roles AS text) FROM pg_roles WHERE rolname = current_user),
           current_setting('search_path'), current_setting('track_counts'),
           current_setting('session_replication_role')
""")


class PostgresIntrospection(Introspection):
    def catalog_version(self, connection: Connection) -> object:
        return tuple(connection.execute(_CATALOG_VERSION).one())

    def virtual_tables(self, connection: Connection) -> set[str]:
        return set()

    def tables(self, connection: Connection) -> list[TableInfo]:
        return [
            TableInfo(
                (row.nspname, row.relname),
                dict(zip(json.loads(f"[{row.names}]"), row.families.split(","), strict=True)),
                tuple(row.primary_key or ()),
                row.in_sight,
                row.in_sight and row.readable,
                row.writable,
            )
            for row in connection.execute(_TABLES)
        ]

    def triggers_on(self, connection: Connection, roots: Collection[TableName]) -> list[Trigger]:
        rows = connection.execute(_TRIGGERS, {"ebbtide_tables": as_json(roots)}).all()
        sources = (_with_called_functions(connection, row.source) for row in rows)
        return [
            Trigger(
                row.name,
                row.kind,
                (row.schema_name, row.table_name),
                frozenset(event for event, bit in _EVENT_BITS.items() if row.events & bit),
                source,
                # A function that it calls can be replaced without the schema check's noticing.
                opaque=not row.is_plpgsql or source != row.source or bool(_BUILDS_SQL.search(source)),
                runs_as_caller=row.runs_as_caller,
            )
            for row, source in zip(rows, sources, strict=True)
        ]

    def schemas_of(self, connection: Connection, names: Collection[str]) -> dict[str, str | None]:
        return {row.relname: row.nspname for row in connection.execute(_SCHEMAS, {"names": list(names)})}

    def why_undeletable(self, connection: Connection, quoted_table: str) -> str | None:
        """Always None: extensions are in the server, so every connection has them."""
        return None


def as_json(tables: Iterable[TableName]) -> str:
    """The value of :ebbtide_tables in `FAMILIES`."""
    return json.dumps(sorted(tables), ensure_ascii=False)


def _with_called_functions(connection: Connection, source: str) -> str:
    seen: set[str] = set()
    while names := set(map(unquoted, _CALL.findall(source))) - seen:
        seen |= names
        source = "\n;".join([source, *connection.scalars(_FUNCTIONS, {"names": sorted(names)})])
    return source
