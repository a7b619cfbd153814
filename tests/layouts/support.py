"""A store with ebbtide pointed at it, and ways to stop a sweep at a chosen moment."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest import mock

import psycopg
import pytest

from ebbtide_schedules.policy import policy_file
from ebbtide_store.db.database import Database
from ebbtide_store.db.postgres.introspection import PostgresIntrospection
from ebbtide_worker.sweep.runner import Runner
from tests.support.data import DAY, NOW
from tests.support.servers import wait_until
from tests.support.stores import PRESETS, STORES, everywhere

WINDOW = 30 * DAY
OLD, RECENT = NOW - 40 * DAY, NOW - DAY
KEEP = '[defaults]\nkeep_contexts = "30d"\n'
SWEEP = ("sweep", "--now", NOW.isoformat(), "--json")
# "fast" and "plain" are PostgreSQL's two paths.
MODES = ("fast", "plain", "sqlite")


def on(*features, kinds=tuple(STORES), modes=MODES):
    """Runs a test on each of these layouts that has the features, in each of these modes."""
    cases = [
        f"{kind}/{mode}"
        for database, kind in everywhere(*features, among=STORES | PRESETS)
        for mode in modes
        if kind in kinds and (mode == "sqlite") == (database == "sqlite")
    ]
    return pytest.mark.parametrize("site", cases, indirect=True)


def only(kind, *modes):
    return on(kinds=[kind], modes=modes or MODES)


class SweptStore:
    def __init__(self, deployment, kind, fast_path):
        self.deployment, self.url, self.fast_path = deployment, deployment.url, fast_path
        self.store = (STORES | PRESETS)[kind](self.url)

    def policy(self, keep=KEEP, section=None, **options):
        return f"fast_path = {json.dumps(self.fast_path)}\n{keep}{section or self.store.section(**options)}"

    def run(self, operation="sweep", *, now=NOW, dry_run=False, **policy):
        """A run with the clock at `now`, which may be up to five minutes ahead."""
        parsed = policy_file.parse(self.policy(**policy), "ebbtide.toml").policy
        with closing(
            Database(self.url, clock=lambda: now, access="read" if dry_run else "write")
        ) as database:
            return Runner(database, "test").run(operation, lambda: parsed, dry_run=dry_run)

    def sweep(self, operation="sweep", **how):
        """A run in which nothing may go wrong."""
        result = self.run(operation, **how)
        assert result.ok, json.dumps(result.as_json())
        return result

    def command(self, *arguments, **policy):
        self.deployment.policy(self.policy(**policy))
        return self.deployment.command(*arguments)

    def after_deleting(self, context, *statements):
        """Commits the statements with that context's deletion: after the listing, before the next one.

        With None it is whichever context goes first.
        """
        trigger = "CREATE TRIGGER writer AFTER INSERT ON ebbtide_audit FOR EACH ROW"
        when = f"WHEN (NEW.context = '{context}')" if context else "WHEN (NEW.contexts > 0)"
        body = "".join(f"{each};" for each in statements)
        if self.store.postgres:
            function = f"CREATE FUNCTION writer() RETURNS trigger AS $$BEGIN {body} RETURN NULL; END$$"
            self.store.run(f"{function} LANGUAGE plpgsql", f"{trigger} {when} EXECUTE FUNCTION writer()")
        else:
            self.store.run(f"{trigger} {when} BEGIN {body} END")

    def sweep_around(self, table, write, **how):
        """Calls `write` once the sweep has deleted from `table` and before it commits. PostgreSQL only.

        The sweep goes on when the write has ended or waits for a lock. Returns the result, and the write's
        future.
        """
        self.store.run(
            """CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
                WHILE NOT pg_try_advisory_xact_lock_shared(1) LOOP PERFORM pg_sleep(0.01); END LOOP;
                RETURN NULL;
            END$$""",
            f"CREATE TRIGGER gate AFTER DELETE ON {table} EXECUTE FUNCTION gate()",
        )
        # Unless it is hidden, the gate itself would send every test down the path that is for triggers.
        read = PostgresIntrospection.triggers_on

        def all_but_the_gate(*arguments):
            return [each for each in read(*arguments) if each.name != "gate"]

        with (
            mock.patch.object(PostgresIntrospection, "triggers_on", all_but_the_gate),
            ThreadPoolExecutor() as threads,
            psycopg.connect(self.url, autocommit=True) as gate,
        ):

            def someone(waits):
                query = f"SELECT FROM pg_stat_activity WHERE datname = current_database() AND {waits}"
                return gate.execute(query).rowcount

            gate.execute("SELECT pg_advisory_lock(1)")
            sweeping = threads.submit(self.sweep, **how)
            wait_until(lambda: sweeping.done() or someone("wait_event = 'PgSleep'"), "the sweep to delete")
            assert not sweeping.done(), sweeping.result().as_json()
            writing = threads.submit(write)
            wait_until(lambda: writing.done() or someone("wait_event_type = 'Lock'"), "the writer")
        return sweeping.result(), writing


def assert_refused(site, words, **policy):
    """Before anything is deleted, in a sentence that says why."""
    site.store.add("idle", OLD)
    before = site.store.dump()

    done = site.command(*SWEEP, **policy)

    assert (done.status, site.store.dump()) == (2, before), done
    assert words in done.err


def kept(result):
    return dict(+result.kept)


def logged(done, event):
    """The fields of each such event that a command logged."""
    entries = (json.loads(line) for line in done.err.splitlines() if line.startswith("{"))
    return [entry for entry in entries if entry["event"] == event]
