"""Databases full of contexts, every second one expired, and the SQL that ebbtide is measured against."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import psycopg

from ebbtide_store import Store
from tests.support.stores import STORES

_ONE = "= context"
CUTOFF = "now() - interval '30 days'"
TEXT = "json_build_object('role', 'user', 'text', repeat(md5(id), 6))::text"


def connect(url):
    """With psycopg's defaults, under which a repeated statement is prepared."""
    return psycopg.connect(url, autocommit=True)


def execute(url, *statements):
    with connect(url) as connection:
        for statement in statements:
            connection.execute(statement)


def scalar(url, query):
    with connect(url) as connection:
        return connection.execute(query).fetchone()[0]


@contextlib.contextmanager
def copy_of(postgres, url):
    """Every contestant starts from the same bytes, just after a checkpoint."""
    execute(postgres.url(), f"CREATE DATABASE copy TEMPLATE {url.rpartition('/')[2]}", "CHECKPOINT")
    yield postgres.url("copy")
    postgres.execute("DROP DATABASE copy WITH (FORCE)")


def rows_left(layout, url):
    return [scalar(url, f"SELECT count(*) FROM {table}") for table in layout.tables]


def seeds(contexts, expired_if="n % 2 = 0", tenants=1, people=1000):
    # Neighbours share a tenant, so that every tenant has its share of those that have expired.
    tenant = f"'tenant' || n / 20 % {tenants}" if tenants > 1 else "text 'acme'"
    age = f"CASE WHEN {expired_if} THEN interval '60 days' ELSE interval '1 day' END"
    return (
        f"CREATE TEMP TABLE seed AS SELECT md5(n::text)::uuid::text AS id, 'user' || n % {people} AS owner, "
        f"{tenant} AS tenant, now() - {age} - n * interval '1 ms' AS at FROM generate_series(1, {contexts}) n"
    )


def times(count):
    return f"FROM seed CROSS JOIN LATERAL generate_series(1, {count}) i ORDER BY at DESC, i"


class Native:
    name = "native"
    tables = tuple(
        f"ebbtide_{t}" for t in ("push_configs", "messages", "tasks", "digests", "context_state", "contexts")
    )
    listing = f"""
        SELECT id FROM ebbtide_contexts c WHERE tenant = 'acme' AND updated_at < {CUTOFF} AND NOT EXISTS (
            SELECT FROM ebbtide_tasks t
            WHERE (t.tenant, t.context_id) = (c.tenant, c.id)
              AND state IN ('submitted', 'working', 'unknown'))
    """

    @staticmethod
    def fill(url, contexts, *, tenant="acme", expired_if="n % 2 = 0", messages=12):
        # An earlier release may have made the tables, to be measured on them.
        if not scalar(url, "SELECT to_regclass('ebbtide_contexts')"):
            Store.open(url).close()
        t = f"'{tenant}'"
        execute(
            url,
            seeds(contexts, expired_if),
            f"INSERT INTO ebbtide_contexts SELECT {t}, id, owner, at, at FROM seed",
            "INSERT INTO ebbtide_tasks (tenant, id, context_id, owner, state, data, version, created_at, "
            f"updated_at) SELECT {t}, md5(id || i), id, owner, 'completed', {TEXT}, 1, at, at {times(2)}",
            f"INSERT INTO ebbtide_messages SELECT {t}, id, i, {TEXT}, at {times(messages)}",
            f"INSERT INTO ebbtide_digests SELECT {t}, id, 6, {TEXT}, at FROM seed",
            f"INSERT INTO ebbtide_context_state SELECT {t}, id, 'key' || i, '1' {times(2)}",
            f"INSERT INTO ebbtide_push_configs SELECT {t}, md5(id || 1), 'hook', owner, '{{}}', at FROM seed",
            "VACUUM ANALYZE",
        )

    @staticmethod
    def statements(chosen):
        theirs = f"WHERE tenant = 'acme' AND context_id {chosen}"
        return [
            "DELETE FROM ebbtide_push_configs WHERE tenant = 'acme' "
            f"AND task_id IN (SELECT id FROM ebbtide_tasks {theirs})",
            *(
                f"DELETE FROM ebbtide_{table} {theirs}"
                for table in ("messages", "tasks", "digests", "context_state")
            ),
            f"DELETE FROM ebbtide_contexts WHERE tenant = 'acme' AND id {chosen}",
        ]


class A2aRs:
    name = "a2a-rs"
    tables = (
        "push_notification_configs",
        "task_history",
        "tasks",
        "context_digests",
        "context_state",
        "contexts",
    )
    listing = f"""
        SELECT id FROM (
            SELECT id, updated_at FROM contexts
            UNION ALL SELECT context_id, updated_at FROM tasks
            UNION ALL SELECT context_id, timestamp FROM task_history
            UNION ALL SELECT context_id, created_at FROM context_digests
            UNION ALL SELECT scope_key, updated_at FROM context_state WHERE scope = 'context'
        ) writes GROUP BY id HAVING max(updated_at) < {CUTOFF}
        EXCEPT SELECT context_id FROM tasks WHERE status_state IN ('submitted', 'working', 'unknown')
    """

    @staticmethod
    def fill(url, contexts):
        STORES["a2a-rs"](url).create()
        execute(
            url,
            seeds(contexts),
            "INSERT INTO contexts (id, owner, created_at, updated_at) SELECT id, owner, at, at FROM seed",
            "INSERT INTO tasks (id, context_id, status_state, metadata, created_at, updated_at) "
            f"SELECT md5(id || i), id, 'completed', {TEXT}, at, at {times(2)}",
            "INSERT INTO task_history (task_id, context_id, timestamp, status_state, message) "
            f"SELECT md5(id || (i + 5) / 6), id, at, 'working', {TEXT} {times(12)}",
            "INSERT INTO context_digests (context_id, covers_through_seq, summary, created_at) "
            f"SELECT id, 6, {TEXT}, at FROM seed",
            "INSERT INTO context_state (scope, scope_key, name, value, updated_at) "
            f"SELECT 'context', id, 'key' || i, '1', at {times(2)}",
            "INSERT INTO push_notification_configs (id, task_id, url, created_at, updated_at) "
            "SELECT id, md5(id || 1), 'https://agent.example/hook', at, at FROM seed",
            "VACUUM ANALYZE",
        )

    @staticmethod
    def statements(chosen):
        tasks = f"SELECT id FROM tasks WHERE context_id {chosen}"
        # With an array, both sides of the OR can use an index. A bulk delete is quicker by one join.
        either_way = f"context_id {chosen} OR task_id = ANY (ARRAY({tasks}))"
        history = either_way if chosen == _ONE else f"task_id IN ({tasks})"
        return [
            f"DELETE FROM push_notification_configs WHERE task_id IN ({tasks})",
            f"DELETE FROM task_history WHERE {history}",
            f"DELETE FROM tasks WHERE context_id {chosen}",
            f"DELETE FROM context_digests WHERE context_id {chosen}",
            f"DELETE FROM context_state WHERE scope = 'context' AND scope_key {chosen}",
            f"DELETE FROM contexts WHERE id {chosen}",
        ]


class Custom:
    """A chat table, and eighteen messages with an index on their chat."""

    name = "custom"
    tables = ("chats", "messages")
    tenancy = """
        table = "chats"
        key = "id"
        time = "updated_at"
        tenant = "org"
        children = [{ table = "messages", key = "chat_id", time = "sent_at" }]
    """

    @staticmethod
    def fill(url, contexts, **backlog):
        execute(
            url,
            seeds(contexts, **backlog),
            "CREATE TABLE chats AS SELECT id, tenant AS org, at AS updated_at FROM seed",
            f"CREATE TABLE messages AS SELECT id AS chat_id, {TEXT} AS body, at AS sent_at {times(18)}",
            "ALTER TABLE chats ADD PRIMARY KEY (id)",
            "ALTER TABLE messages ADD FOREIGN KEY (chat_id) REFERENCES chats",
            "CREATE INDEX ON messages (chat_id)",
            "VACUUM ANALYZE",
        )


def bulk_delete(layout, url):
    """The same rows in one transaction, one statement for each table."""
    with connect(url) as connection, connection.transaction():
        connection.execute(f"CREATE TEMP TABLE expired AS {layout.listing}; ANALYZE expired")
        for statement in layout.statements("IN (SELECT id FROM expired)"):
            connection.execute(statement)


def bare_loop(layout, url):
    """A transaction for each context, in a loop in the server, on two connections.

    It has no lock, recheck, hold check or audit, so the gap between it and ebbtide is what those cost.
    """

    def delete(contexts):
        with connect(url) as connection:
            connection.execute("SET synchronous_commit = off; SET plan_cache_mode = force_generic_plan")
            connection.execute("SELECT set_config('bench.contexts', %s::text[]::text, false)", [contexts])
            connection.execute(f"""
                DO $$ DECLARE context text; BEGIN
                    FOREACH context IN ARRAY current_setting('bench.contexts')::text[] LOOP
                        {"; ".join(layout.statements(_ONE))};
                        COMMIT;
                    END LOOP;
                END $$
            """)

    with connect(url) as connection:
        expired = sorted(context for (context,) in connection.execute(layout.listing))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(delete, [expired[: len(expired) // 2], expired[len(expired) // 2 :]]))
    # Like ebbtide, it ends with a commit that waits for the disk.
    execute(url, "CREATE TABLE flushed ()")
