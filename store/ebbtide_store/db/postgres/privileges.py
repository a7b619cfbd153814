"""Grants and row-level security on PostgreSQL."""

from collections.abc import Iterable, Mapping, Sequence

import sqlalchemy as sa
from sqlalchemy import URL, Connection

from ebbtide_store.db.privileges import Privileges

# Row-level security hides rows unless one policy lets this role do everything and none restricts it.
_HIDES_ROWS = sa.text("""
    SELECT name FROM unnest(CAST(:names AS text[])) AS name
    WHERE row_security_active(name) AND NOT coalesce((
        SELECT bool_or(polcmd = '*' AND pg_get_expr(polqual, polrelid) = 'true') AND bool_and(polpermissive)
        FROM pg_policy
        WHERE polrelid = CAST(name AS regclass)
          AND EXISTS (SELECT FROM unnest(polroles) AS role WHERE role = 0 OR pg_has_role(role, 'USAGE'))
    ), false)
""")
_GRANTS = sa.text("""
    SELECT 'GRANT ' || string_agg(privilege, ', ' ORDER BY place) || ' ON ' || name
           || ' TO ' || quote_ident(current_user) || ';'
    FROM unnest(CAST(:names AS text[]), CAST(:privileges AS text[]))
         WITH ORDINALITY AS wanted (name, privilege, place)
    WHERE NOT CASE privilege WHEN 'UPDATE' THEN has_any_column_privilege(name, privilege)
                             ELSE has_table_privilege(name, privilege) END
    GROUP BY name ORDER BY name
""")
_GRANTS_IN_CLOSED_SCHEMA = sa.text("""
    SELECT 'GRANT ' || what || ' TO ' || quote_ident(current_user) || ';'
    FROM pg_namespace, LATERAL (
        SELECT 'USAGE ON SCHEMA ' || quote_ident(nspname)
        UNION ALL
        SELECT privileges || ' ON ' || quote_ident(nspname) || '.' || quote_ident(name)
        FROM unnest(CAST(:names AS text[]), CAST(:privileges AS text[])) AS wanted (name, privileges)
    ) AS statements (what)
    WHERE nspname = :schema AND NOT has_schema_privilege(pg_namespace.oid, 'USAGE')
""")
_SEQUENCE_GRANT = sa.text("""
    SELECT 'GRANT USAGE ON SEQUENCE ' || name || ' TO ' || quote_ident(current_user) || ';'
    FROM pg_get_serial_sequence('ebbtide_holds', 'id') AS name WHERE NOT has_sequence_privilege(name, 'USAGE')
""")
# A sequence changes hands with its table.
_TAKE_OWNERSHIP = sa.text("""
    SELECT statement FROM pg_class, LATERAL (
        SELECT 1, 'ALTER TABLE ' || quote_ident(relname) || ' OWNER TO ' || quote_ident(current_user) || ';'
        WHERE relkind = 'r'
        UNION ALL
        SELECT 2, 'GRANT ALL ON ' || quote_ident(relname) || ' TO ' || CAST(relowner AS regrole) || ';'
    ) AS statements (step, statement)
    WHERE relkind IN ('r', 'S') AND starts_with(relname, 'ebbtide_') AND pg_table_is_visible(oid)
      AND NOT pg_has_role(relowner, 'USAGE')
    ORDER BY step, relname
""")
_FIRST_SCHEMA = sa.text("""
    SELECT quote_ident(current_schema()), quote_ident(current_user),
           has_schema_privilege(current_schema(), 'CREATE')
""")


class PostgresPrivileges(Privileges):
    def missing_grants(self, connection: Connection, wanted: Iterable[tuple[str, str]]) -> tuple[str, ...]:
        pairs = dict.fromkeys(wanted)
        values = {"names": [name for name, _ in pairs], "privileges": [privilege for _, privilege in pairs]}
        return tuple(connection.scalars(_GRANTS, values))

    def with_hidden_rows(self, connection: Connection, tables: Sequence[str]) -> Sequence[str]:
        return connection.scalars(_HIDES_ROWS, {"names": list(tables)}).all()

    def grants_in_closed_schema(
        self, connection: Connection, schema: str, wanted: Mapping[str, str]
    ) -> tuple[str, ...]:
        values = {"schema": schema, "names": list(wanted), "privileges": list(wanted.values())}
        return tuple(connection.scalars(_GRANTS_IN_CLOSED_SCHEMA, values))

    def grant_to_create_tables(self, connection: Connection) -> str | None:
        schema, role, may_create = connection.execute(_FIRST_SCHEMA).one()
        return None if may_create else f"GRANT USAGE, CREATE ON SCHEMA {schema or 'public'} TO {role};"

    def statements_to_own_tables(self, connection: Connection) -> Sequence[str]:
        return connection.scalars(_TAKE_OWNERSHIP).all()

    def grants_for_ids(self, connection: Connection) -> Sequence[str]:
        return connection.scalars(_SEQUENCE_GRANT).all()

    def why_no_writing(self, url: URL) -> None:
        return None
