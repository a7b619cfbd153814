"""ebbtide's own tables on PostgreSQL, which has schemas, roles and logical replication."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

import psycopg
import sqlalchemy as sa
from sqlalchemy import URL, Connection

from ebbtide_store.db.installation import VERSION_TABLE, Installation, Other, Refusal
from ebbtide_store.errors import StoreUnavailable

from . import access, replication

# The names by which a client reaches a server on its own machine.
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "/var/run/postgresql", "/run/postgresql", "/tmp")
# Two schemas that each have a migration tool's table do not for that have the same application.
_OTHERS = sa.text(f"""
    SELECT CAST(CAST(theirs.relnamespace AS regnamespace) AS text), EXISTS (
        SELECT FROM pg_class AS one JOIN pg_class AS twin USING (relname)
        WHERE one.relnamespace = theirs.relnamespace AND twin.relnamespace = {access.OWN_SCHEMA}
          AND one.relkind IN ('r', 'p') AND twin.relkind IN ('r', 'p')
          AND NOT starts_with(relname, 'ebbtide_') AND relname !~* 'migration|version|schema_history')
    FROM pg_class AS theirs WHERE relname = '{VERSION_TABLE}' AND NOT pg_table_is_visible(oid) ORDER BY 1
""")


class PostgresInstallation(Installation):
    def address(self, connection: Connection, url: URL) -> str:
        info = cast(psycopg.Connection[Any], connection.connection.driver_connection).info
        # Of a list of hosts, any may be the primary. The environment can supply what the URL leaves out.
        hosts = ",".join(url.normalized_query.get("host", [info.host.lower()]))
        ports = ",".join(url.normalized_query.get("port", [str(info.port)]))
        names = sa.text(f"SELECT current_database(), CAST(CAST({access.OWN_SCHEMA} AS regnamespace) AS text)")
        database, schema = connection.execute(names).one()
        return f"{'localhost' if hosts in _THIS_MACHINE else hosts}:{ports}/{database}/{schema}"

    def others(self, connection: Connection) -> list[Other]:
        return [Other(*row) for row in connection.execute(_OTHERS)]

    def current_role(self, connection: Connection) -> str:
        return str(connection.scalar(sa.select(sa.func.current_user())))

    def why_no_new_tables(self, connection: Connection) -> Refusal | None:
        return replication.why_no_new_tables(connection)

    @contextmanager
    def migrating(self, connection: Connection) -> Iterator[None]:
        if refusal := replication.why_no_new_tables(connection):
            raise StoreUnavailable(str(refusal))
        before = replication.published_columns(connection)
        yield
        if refusal := replication.why_not_changed(before, replication.published_columns(connection)):
            raise StoreUnavailable(str(refusal))
        for statement in access.closing_statements_for_any_policy(connection):
            connection.exec_driver_sql(statement, execution_options={"no_parameters": True})

    def publications_of(self, connection: Connection, table: str) -> list[str]:
        return replication.publications_of(connection, table)

    def why_changes_fail(self, connection: Connection, tables: Mapping[str, str | None]) -> Refusal | None:
        return replication.why_changes_fail(connection, tables)

    def closing_statements(
        self, connection: Connection, swept: Collection[str], *, workers: Collection[str], has_agents: bool
    ) -> list[str]:
        return access.closing_statements(connection, swept, workers=workers, has_agents=has_agents)

    def open_to_an_api(self, connection: Connection) -> Refusal | None:
        return access.open_to_an_api(connection)
