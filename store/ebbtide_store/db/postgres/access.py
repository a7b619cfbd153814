"""Which roles may use ebbtide's records on PostgreSQL.

The records name people and conversations, and whoever can write to them can lift a hold or order an erasure.
Default privileges often give every new table to roles that row-level security keeps from most of the data.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from ebbtide_store.db.installation import VERSION_TABLE, Refusal

# The schema that has ebbtide's tables, or that will.
OWN_SCHEMA = f"""coalesce(
    (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('{VERSION_TABLE}')),
    (SELECT oid FROM pg_namespace WHERE nspname = current_schema()))"""

# The task store's tables hold the agent's data, so access to them is the operator's choice.
_TASK_STORE = [
    *(
        f"ebbtide_{name}"
        for name in ("contexts", "messages", "digests", "context_state", "users", "user_state")
    ),
    *(f"ebbtide_{name}" for name in ("tasks", "task_counts", "push_configs")),
]
_NEEDED_BY_RETENTION = {f"ebbtide_{name}" for name in ("holds", "pauses", "shared", "audit", "batches")}

# PUBLIC is the role 0, and is called `public` by the privilege functions. An agent must read the version.
_GRANTS = sa.text(f"""
    SELECT DISTINCT coalesce(rolname, 'public'), relname, privilege_type
    FROM pg_class
    CROSS JOIN LATERAL (
        SELECT relacl AS acl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = pg_class.oid) AS lists
    CROSS JOIN aclexplode(acl)
    LEFT JOIN pg_roles ON pg_roles.oid = grantee
    WHERE relnamespace = {OWN_SCHEMA} AND relkind IN ('r', 'S') AND starts_with(relname, 'ebbtide_')
      AND grantee <> relowner AND relname <> ALL (CAST(:task_store AS text[]))
      AND pg_class.oid NOT IN (
          SELECT objid FROM pg_depend JOIN pg_class AS owning ON owning.oid = refobjid
          WHERE classid = CAST('pg_class' AS regclass) AND owning.relname = ANY (CAST(:task_store AS text[])))
      AND (relname, privilege_type) <> ('{VERSION_TABLE}', 'SELECT')
    ORDER BY 1, 2, 3
""")
# Row-level security hides nothing from a role that bypasses it, from the table's owner, or from a role that
# one policy lets read everything and none restricts.
_ROWS_ARE_HIDDEN = """
    relrowsecurity AND (rolsuper OR rolbypassrls) IS NOT TRUE
    AND (pg_has_role(pg_roles.oid, relowner, 'USAGE') AND NOT relforcerowsecurity) IS NOT TRUE
    AND NOT coalesce((
        SELECT bool_or(pg_get_expr(polqual, polrelid) = 'true') AND bool_and(polpermissive)
        FROM pg_policy
        WHERE polrelid = pg_class.oid AND polcmd IN ('*', 'r') AND EXISTS (
            SELECT FROM unnest(polroles) AS member
            WHERE CASE member WHEN 0 THEN true ELSE pg_has_role(pg_roles.oid, member, 'USAGE') END)
    ), false)"""
_CANNOT_READ = sa.text(f"""
    SELECT role FROM unnest(CAST(:roles AS name[])) AS role LEFT JOIN pg_roles ON rolname = role
    WHERE EXISTS (
        SELECT FROM unnest(CAST(:tables AS text[])) AS name JOIN pg_class ON pg_class.oid = to_regclass(name)
        WHERE NOT has_table_privilege(role, pg_class.oid, 'SELECT')
           OR NOT has_schema_privilege(role, relnamespace, 'USAGE') OR {_ROWS_ARE_HIDDEN})
""")
_RESTRICTED_GROUPS = sa.text(f"""
    SELECT rolname FROM pg_roles WHERE rolname = ANY (CAST(:roles AS name[])) AND NOT rolcanlogin
      AND EXISTS (SELECT FROM pg_class WHERE {_ROWS_ARE_HIDDEN})
""")
# The roles that someone can connect as and that need grants, each with the roles whose grants it has.
_LOGINS = sa.text(f"""
    SELECT rolname, coalesce(has_table_privilege(oid, to_regclass('ebbtide_tasks'), 'INSERT'), false),
           ARRAY(SELECT role FROM unnest(CAST(:roles AS name[])) AS role
                 WHERE CASE role WHEN 'public' THEN true ELSE pg_has_role(rolname, role, 'USAGE') END)
    FROM pg_roles
    WHERE (rolcanlogin OR rolname = ANY (CAST(:workers AS name[]))) AND NOT pg_has_role(
        oid, (SELECT relowner FROM pg_class WHERE oid = to_regclass('{VERSION_TABLE}')), 'USAGE')
    ORDER BY 1
""")
# The roles as which Supabase's API runs a caller's queries. It serves the schema `public` by default.
_OPEN_TO_API = sa.text("""
    SELECT relname, string_agg(rolname, ', ' ORDER BY rolname) FROM pg_class, pg_roles
    WHERE relnamespace = to_regnamespace('public') AND relkind = 'r' AND starts_with(relname, 'ebbtide_')
      AND rolname IN ('anon', 'authenticated') AND NOT relrowsecurity
      AND has_table_privilege(pg_roles.oid, pg_class.oid, 'SELECT, INSERT, UPDATE, DELETE')
    GROUP BY 1 ORDER BY 1
""")

# For each role, its privileges on each table.
_Grants = Mapping[str, Mapping[str, list[str]]]


class _Login(NamedTuple):
    name: str
    is_agent: bool
    inherits: list[str]


def cannot_read(connection: Connection, roles: Collection[str], tables: Collection[str]) -> set[str]:
    """Filters `roles` to those that cannot read every row of the quoted tables."""
    return set(connection.scalars(_CANNOT_READ, {"roles": list(roles), "tables": list(tables)}))


def closing_statements(
    connection: Connection, swept: Collection[str], *, workers: Collection[str], has_agents: bool
) -> list[str]:
    grants = _grants(connection)
    if not (closed := cannot_read(connection, grants.keys() - {*workers}, swept)):
        return []
    logins = _logins(connection, closed, workers)
    outsiders = cannot_read(connection, [login.name for login in logins], swept) - {*workers}
    kept = {login.name: _NEEDED_BY_RETENTION if has_agents and login.is_agent else set() for login in logins}
    return list(_statements(grants, closed, logins, {name: kept[name] for name in outsiders}))


def closing_statements_for_any_policy(connection: Connection) -> list[str]:
    """The statements that close ebbtide's records during a migration, which does not know the swept tables.

    They shut out roles such as `anon`: nobody can connect as them, and row-level security hides rows from
    them.
    """
    grants = _grants(connection)
    closed = set(connection.scalars(_RESTRICTED_GROUPS, {"roles": list(grants)}))
    return list(_statements(grants, closed, _logins(connection, closed, ()), {}))


def open_to_an_api(connection: Connection) -> Refusal | None:
    if not (tables := connection.execute(_OPEN_TO_API).all()):
        return None
    return Refusal(
        "on Supabase, the API can reach these of ebbtide's tables in `public`. Close them:",
        tuple(f"REVOKE ALL ON {table} FROM PUBLIC, {roles};" for table, roles in tables),
    )


def _grants(connection: Connection) -> _Grants:
    found: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for role, table, privilege in connection.execute(_GRANTS, {"task_store": _TASK_STORE}):
        found[role][table].append(privilege)
    return found


def _logins(connection: Connection, closed: Collection[str], workers: Collection[str]) -> list[_Login]:
    values = {"roles": list(closed), "workers": list(workers)}
    return [_Login(*row) for row in connection.execute(_LOGINS, values)]


def _statements(
    grants: _Grants, closed: Collection[str], logins: Collection[_Login], limited_to: Mapping[str, set[str]]
) -> Iterator[str]:
    """Revokes each closed role's grants, after giving them directly to those of its members that keep them.

    A member keeps all of them, unless `limited_to` has the only tables on which it does.
    """
    for role in sorted(closed):
        tables = {t: its for t, its in grants[role].items() if t not in limited_to.get(role, ())}
        for login in (each for each in logins if role in each.inherits and each.name != role):
            for table in (each for each in tables if each in limited_to.get(login.name, tables)):
                yield f"GRANT {', '.join(tables[table])} ON {_quoted(table)} TO {_quoted(login.name)};"
        grantee = "PUBLIC" if role == "public" else _quoted(role)
        if writes := tables.pop(VERSION_TABLE, None):
            yield f"REVOKE {', '.join(writes)} ON {VERSION_TABLE} FROM {grantee} CASCADE;"
        if tables:
            yield f"REVOKE ALL ON {', '.join(map(_quoted, tables))} FROM {grantee} CASCADE;"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
