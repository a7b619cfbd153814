"""Whether a hosted API in front of the database, such as Supabase's, could reach ebbtide's own tables."""

from typing import NamedTuple

import sqlalchemy as sa

from ebbtide_store.db.database import Database

# The roles as which Supabase's API runs a caller's queries. It serves the schema `public` by default.
_API_ROLES = sa.text("""
    SELECT string_agg(quote_ident(rolname), ', ' ORDER BY rolname) FROM pg_roles
    WHERE rolname IN ('anon', 'authenticated') AND current_schema() = 'public'
""")
_OPEN_TABLES = sa.text("""
    SELECT DISTINCT quote_ident(relname) FROM pg_class, pg_roles
    WHERE relnamespace = to_regnamespace('public') AND relkind = 'r' AND starts_with(relname, 'ebbtide_')
      AND rolname IN ('anon', 'authenticated') AND NOT relrowsecurity
      AND has_table_privilege(pg_roles.oid, pg_class.oid, 'SELECT, INSERT, UPDATE, DELETE')
    ORDER BY 1
""")


class Exposure(NamedTuple):
    # The statements that close the tables. There are none before the tables have been made.
    revokes: tuple[str, ...]


def to_an_api(database: Database) -> Exposure | None:
    """None if there is no such API, or the tables are closed to it."""
    if database.dialect.name != "postgresql":
        return None
    with database.read() as connection:
        roles, tables = connection.scalar(_API_ROLES), connection.scalars(_OPEN_TABLES).all()
    if not roles or (database.installed and not tables):
        return None
    return Exposure(tuple(f"REVOKE ALL ON {table} FROM PUBLIC, {roles};" for table in tables))
