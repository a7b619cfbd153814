"""A native store, with ways to age its data, to break it, and to see exactly what is left."""

from contextlib import ExitStack
from datetime import timedelta

import pytest
from sqlalchemy import create_engine, select, text

from ebbtide_store import Retention, RetentionPolicy, Store, Swept
from ebbtide_store.audit import audit
from ebbtide_store.db import tables as records
from ebbtide_store.native import tables as native
from tests.support.data import DAY, NOW, Clock
from tests.support.deployment import Deployment

SECRET = "my card number is 4111"
WINDOW = 30 * DAY
CUTOFF = NOW - WINDOW
OLD = CUTOFF - DAY
TICK = timedelta(microseconds=1)
POLICY = RetentionPolicy(keep_contexts=WINDOW)

on_postgres = pytest.mark.parametrize(
    "site", ["fast", "plain", "fast-pgbouncer", "plain-pgbouncer"], indirect=True
)


def whole(count):
    """What that many of `NativeStore.conversation` hold."""
    return Swept(contexts=count, tasks=count, messages=2 * count, digests=count, state_keys=count)


class NativeStore:
    def __init__(self, url, through, folder, *, fast_path):
        self.url, self.fast_path, self.postgres = url, fast_path, url.startswith("postgresql")
        self.engine = create_engine(url.replace("postgresql://", "postgresql+psycopg://"))
        with self.engine.begin() as connection:
            for table in reversed(native.metadata.sorted_tables + records.metadata.sorted_tables):
                connection.execute(table.delete())
        self.clock, self.undo = Clock(), ExitStack()
        self.store = Store.open(through, clock=self.clock, max_tasks=None)
        self.retention = Retention(self.store, fast_path=fast_path, may_change=["seen"])
        self.deployment = Deployment(folder, through)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.store.close()
        self.undo.close()
        self.engine.dispose()

    def at(self, instant, tenant="acme"):
        """The tenant, whose next writes are dated `instant`."""
        self.clock.now = instant
        return self.store.tenant(tenant)

    def conversation(self, context, written=OLD, *, tenant="acme", state="completed", owner="u1"):
        """A context with a row in every table. Its task has the same id."""
        mine = self.at(written, tenant)
        mine.tasks.create(context, context_id=context, owner=owner, state=state, data={"note": SECRET})
        mine.push_configs.set(context, "hook", {"token": SECRET})
        for _ in range(2):
            mine.conversations.append(context, {"text": SECRET})
        mine.conversations.add_digest(context, SECRET, through_seq=1)
        mine.state.for_context(context).set("topic", SECRET)

    def insert(self, table, rows):
        with self.engine.begin() as connection:
            connection.execute(table.insert(), rows)

    def bare_contexts(self, ids, written=OLD):
        times = {"created_at": written, "updated_at": written}
        self.insert(native.contexts, [{"tenant": "acme", "id": each, **times} for each in ids])

    def sweep(self, policy=POLICY, now=NOW, **only):
        self.clock.now = NOW
        return self.retention.sweep(policy, now, **only)

    def cleanup(self, window=WINDOW, now=NOW, **only):
        self.clock.now = NOW
        return self.retention.cleanup(window, now, **only)

    def command(self, *arguments, policy='keep_contexts = "30d"'):
        """The command, which carries on past a failure and says why it kept what it kept."""
        fast_path = str(self.fast_path).lower()
        layout = '[layouts.native]\nmay_change = ["seen"]'
        self.deployment.policy(f"fast_path = {fast_path}\n[defaults]\n{policy}\n{layout}\n")
        return self.deployment.command(*arguments, "--json")

    def sweep_by_command(self, *options):
        return self.command("sweep", "--now", NOW.isoformat(), *options)

    def sql(self, statement):
        with self.engine.begin() as connection:
            result = connection.execute(text(statement) if isinstance(statement, str) else statement)
            return [tuple(row) for row in result] if result.returns_rows else []

    def ids(self, column=native.contexts.c.id):
        return sorted(value for (value,) in self.sql(select(column)))

    def rows(self):
        """Every row of data, each with its table's name first."""
        tables = (table for table in native.metadata.sorted_tables if table is not native.task_counts)
        return {(table.name, *row) for table in tables for row in self.sql(select(table))}

    def audited(self):
        counts = self.sql(select(*audit.c[tuple(vars(Swept()))]).where(audit.c.contexts.is_not(None)))
        return sum((Swept(*row) for row in counts), Swept())

    def trigger(self, table, body, *, when="true", deferred=False):
        """Runs `body` for each row deleted from the table. Returns a function that takes it away."""
        if self.postgres:
            self.sql(
                f"CREATE FUNCTION on_delete() RETURNS trigger AS $$ BEGIN {body}; RETURN OLD; END $$ "
                f"LANGUAGE plpgsql; CREATE {'CONSTRAINT' * deferred} TRIGGER on_delete "
                f"AFTER DELETE ON {table} "
                f"{'INITIALLY DEFERRED' * deferred} FOR EACH ROW WHEN ({when}) EXECUTE FUNCTION on_delete()"
            )
            drop = "DROP FUNCTION IF EXISTS on_delete CASCADE"
        else:
            self.sql(f"CREATE TRIGGER on_delete AFTER DELETE ON {table} WHEN {when} BEGIN {body}; END")
            drop = "DROP TRIGGER IF EXISTS on_delete"
        self.undo.callback(self.sql, drop)
        return lambda: self.sql(drop)

    def break_deleting(self, context, *, code="P0001", deferred=False):
        """A trigger that fails half-way through the context, with an error that quotes its content."""
        on_postgres = f"RAISE 'not %', OLD.data USING ERRCODE = '{code}', DETAIL = OLD.data"
        body = on_postgres if self.postgres else f"SELECT RAISE(ABORT, '{SECRET}')"
        return self.trigger("ebbtide_digests", body, when=f"OLD.context_id = '{context}'", deferred=deferred)


def without(rows, *contexts, tenant="acme"):
    """Those of `NativeStore.rows` that are no part of these conversations."""
    return {row for row in rows if not (row[1] == tenant and row[2] in contexts)}
