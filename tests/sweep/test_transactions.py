"""One context, one transaction, whatever writers do meanwhile."""

import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from types import SimpleNamespace

import psycopg
import pytest
from sqlalchemy import select, text

from ebbtide_store import LayoutMismatch, Retention, RetentionPolicy, Store, SweepFailed, Swept
from ebbtide_store.holds import records as holds
from ebbtide_store.native import tables as native
from ebbtide_store.sweep import concurrency, server_runner
from ebbtide_store.sweep.driver import Sweeper
from tests.support.data import NOW
from tests.support.servers import wait_until
from tests.sweep.support import OLD, POLICY, WINDOW, on_postgres, whole, without


@pytest.fixture
def after_listing(monkeypatch):
    """Runs a function once, when a sweep has chosen what to delete and has deleted none of it."""
    pending, delete = [], Sweeper.delete

    def interrupted(sweeper, expired):
        while expired and pending:
            pending.pop()()
        return delete(sweeper, expired)

    monkeypatch.setattr(Sweeper, "delete", interrupted)
    yield pending.append
    assert not pending


@on_postgres
def test_each_context_goes_in_one_transaction_of_its_own_with_its_audit_row(site):
    names = [f"c{n}" for n in range(6)]
    for name in names:
        site.conversation(name)
    site.sql("CREATE TABLE seen (xact text, context text, place text)")
    site.undo.callback(site.sql, "DROP TABLE seen; DROP FUNCTION note CASCADE")
    site.sql(
        "CREATE FUNCTION note() RETURNS trigger AS $$ BEGIN INSERT INTO seen VALUES (pg_current_xact_id(), "
        "to_jsonb(coalesce(NEW, OLD)) ->> TG_ARGV[0], TG_TABLE_NAME); RETURN NULL; END $$ LANGUAGE plpgsql"
    )
    columns = dict.fromkeys(("tasks", "messages", "digests", "context_state"), "context_id")
    columns |= {"contexts": "id", "push_configs": "task_id", "audit": "context"}
    for table, column in columns.items():
        site.sql(
            f"CREATE TRIGGER note AFTER INSERT OR DELETE ON ebbtide_{table} "
            f"FOR EACH ROW EXECUTE FUNCTION note('{column}')"
        )
    assert site.sweep() == whole(len(names))
    transactions = defaultdict(set)
    for xact, context, place in site.sql("SELECT * FROM seen"):
        transactions[xact].add((context, place.removeprefix("ebbtide_")))
    assert sorted(map(sorted, transactions.values())) == [[(n, t) for t in sorted(columns)] for n in names]


@on_postgres
def test_a_context_that_went_and_starts_afresh_in_mid_deletion_is_no_failure(site, after_listing):
    site.bare_contexts(["c1"])
    after_listing(lambda: site.sql("DELETE FROM ebbtide_contexts"))
    # Stands in for a writer who commits between two of the sweep's statements.
    site.undo.callback(site.sql, "DROP FUNCTION reopen CASCADE")
    site.sql(
        "CREATE FUNCTION reopen() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        "INSERT INTO ebbtide_contexts VALUES ('acme', 'c1', NULL, now(), now()); "
        "INSERT INTO ebbtide_messages VALUES ('acme', 'c1', 1, '1', now()); RETURN NULL; END $$;"
        "CREATE TRIGGER reopen AFTER DELETE ON ebbtide_context_state EXECUTE FUNCTION reopen()"
    )
    assert site.sweep() == Swept()


@pytest.fixture
def backlog(site):
    """Enough for two connections, with a locked and a failing context in each half. Notes each deletion."""
    names = [f"c{n:03}" for n in range(230)]
    site.bare_contexts(names)
    site.sql("CREATE TABLE seen (xact text, connection int)")
    site.undo.callback(site.sql, "DROP TABLE seen")
    site.trigger(
        "ebbtide_contexts",
        "IF OLD.id IN ('c020', 'c130') THEN RAISE 'no'; END IF;"
        "INSERT INTO seen VALUES (pg_current_xact_id(), pg_backend_pid())",
    )
    with site.engine.begin() as other:
        other.execute(text("SELECT FROM ebbtide_contexts WHERE id IN ('c010', 'c120') FOR UPDATE"))
        yield names


@pytest.mark.parametrize("site", ["fast"], indirect=True)
@pytest.mark.parametrize(("connections", "seconds"), [(1, 1), (2, 1), (2, 0), (4, 0.002)])
def test_connections_that_share_a_page_count_each_context_once(
    site, backlog, monkeypatch, connections, seconds
):
    # A batch that is out of time leaves gaps between the connections' shares.
    monkeypatch.setattr(server_runner, "BATCH_SECONDS", seconds)
    monkeypatch.setattr(server_runner, "_loop", cache(server_runner._loop.__wrapped__))
    policy = f'keep_contexts = "30d"\n[pacing]\nconnections = {connections}'
    result, gone = site.command("sweep", policy=policy).json, len(backlog) - 4
    assert site.ids() == ["c010", "c020", "c120", "c130"]
    assert Swept(**result["swept"]) == site.audited() == Swept(contexts=gone)
    assert (result["skipped"]["locked"], [each["context"] for each in result["failed"]]) == (
        2,
        ["c020", "c130"],
    )
    assert site.sql("SELECT attempts FROM ebbtide_failures") == [(1,), (1,)]
    assert site.sql("SELECT count(DISTINCT xact) FROM seen") == [(gone,)]
    assert (len(site.sql("SELECT DISTINCT connection FROM seen")) > 1) == (connections > 1)


@pytest.mark.parametrize("site", ["fast"], indirect=True)
@pytest.mark.parametrize("others_write", [False, True])
def test_a_second_connection_is_used_only_while_no_one_else_writes(site, backlog, monkeypatch, others_write):
    def meanwhile(seconds):
        time.sleep(seconds)
        if others_write:
            with psycopg.connect(site.url, autocommit=True) as other:
                other.execute(
                    "DO $$ BEGIN FOR n IN 1..5000 LOOP PERFORM txid_current(); COMMIT; END LOOP; END $$"
                )

    monkeypatch.setattr(concurrency, "time", SimpleNamespace(monotonic=time.monotonic, sleep=meanwhile))
    # So that autovacuum cannot pass for a writer.
    monkeypatch.setattr(concurrency, "_QUIET_WRITES_PER_SECOND", 500)
    shares, delete = [], server_runner.delete
    monkeypatch.setattr(
        server_runner, "delete", lambda *given: shares.append(len(given[-1])) or delete(*given)
    )
    site.command("sweep", policy='keep_contexts = "30d"')
    assert shares[0] == (len(backlog) if others_write else len(backlog) / 2)
    assert site.ids() == ["c010", "c020", "c120", "c130"]


@pytest.mark.parametrize("site", ["fast"], indirect=True)
def test_the_librarys_error_counts_what_every_connection_deleted(site, backlog):
    with pytest.raises(SweepFailed) as raised:
        site.sweep()
    assert raised.value.context == "c020"
    assert raised.value.swept == site.audited() == Swept(contexts=len(backlog) - len(site.ids()))


@on_postgres
def test_fast_path_decides_whether_the_server_runs_a_loop(site):
    site.sql("CREATE TABLE seen (query text)")
    site.undo.callback(site.sql, "DROP TABLE seen")
    site.trigger("ebbtide_contexts", "INSERT INTO seen VALUES (current_query())")
    for sweep in (site.sweep, site.sweep_by_command):
        site.bare_contexts(["c1"])
        sweep()
    looped = [query.lstrip().startswith(("DO", "CALL")) for (query,) in site.sql("SELECT * FROM seen")]
    assert looped == [site.fast_path] * 2


def test_whatever_changes_after_the_listing_is_checked_again(site, after_listing):
    for name in ("free", "gone", "held", "reborn", "reopened", "written"):
        site.conversation(name)
    expected = set()

    def meanwhile():
        site.at(NOW).conversations.append("written", "wait")
        # A slow clock leaves the context's date as it was, so only the task's state can save it.
        site.at(OLD).tasks.update("reopened", state="working")
        holds.add(site.store._database, "acme", context="held", reason="a dispute", actor="test")
        for table in reversed(native.metadata.sorted_tables):
            if table is not native.task_counts:
                site.sql(table.delete().where(table.c[1].in_(["gone", "reborn"])))
        site.at(NOW).conversations.append("reborn", "hello again")
        expected.update(without(site.rows(), "free"))

    after_listing(meanwhile)
    finished = site.sweep_by_command()
    assert site.rows() == expected
    assert Swept(**finished.json["swept"]) == site.audited() == whole(1)
    assert finished.json["skipped"] == {"locked": 0, "written_since": 3, "held": 1}
    assert finished.status == 0


def test_a_task_changed_after_the_listing_is_not_evicted(site, after_listing):
    for name in ("changed", "free", "reopened"):
        site.conversation(name)
    after_listing(lambda: site.at(NOW).tasks.merge("changed", {"late": True}))
    after_listing(lambda: site.at(OLD).tasks.update("reopened", state="working"))
    assert site.cleanup() == 1
    assert site.ids(native.tasks.c.id) == site.ids(native.push_configs.c.task_id) == ["changed", "reopened"]


def test_user_state_written_after_the_listing_stays_whole(site, after_listing):
    for owner in ("u1", "u2"):
        site.at(OLD).state.for_user(owner).set("language", "nb")
    after_listing(lambda: site.at(NOW).state.for_user("u2").set("plan", "free"))
    assert site.sweep(RetentionPolicy(keep_user_state=WINDOW)) == Swept(state_keys=1)
    assert site.ids(native.user_state.c.owner) == ["u2", "u2"]


def test_a_stray_push_config_whose_task_arrives_after_the_listing_stays(site, after_listing):
    config = {"tenant": "acme", "id": "early", "owner": "", "data": "{}", "updated_at": OLD}
    site.insert(native.push_configs, [config | {"task_id": task} for task in ("came", "never")])
    after_listing(lambda: site.at(NOW).tasks.create("came", context_id="c1"))
    site.sweep()
    assert site.ids(native.push_configs.c.task_id) == ["came"]


@on_postgres
@pytest.mark.parametrize("row", ["contexts WHERE id", "messages WHERE context_id"])
def test_a_locked_context_is_skipped_until_later_and_is_no_failure(site, row):
    for name in ("a", "locked", "z"):
        site.conversation(name)
    before = site.rows()
    with site.engine.begin() as other:
        other.execute(text(f"SELECT FROM ebbtide_{row} = 'locked' FOR UPDATE"))
        assert site.sweep() == whole(2)
        finished = site.sweep_by_command()
    assert (finished.status, finished.json["skipped"]["locked"], finished.json["failed"]) == (0, 1, [])
    assert site.rows() == without(before, "a", "z")
    assert site.sweep() == whole(1)


@on_postgres
def test_a_write_that_waits_for_a_deletion_starts_the_context_afresh(site):
    site.conversation("c1")
    site.trigger("ebbtide_contexts", "SET LOCAL lock_timeout = 0; PERFORM pg_advisory_xact_lock(1)")

    def waiting(count):
        return site.sql("SELECT count(*) FROM pg_locks WHERE NOT granted") == [(count,)]

    with ThreadPoolExecutor() as threads, site.engine.begin() as gate:
        gate.execute(text("SELECT pg_advisory_xact_lock(1)"))
        sweep = threads.submit(site.sweep)
        wait_until(lambda: waiting(1), "the sweep to be half-way")
        write = threads.submit(site.store.tenant("acme").conversations.append, "c1", "new")
        wait_until(lambda: waiting(2), "the write to queue behind it")
    assert (sweep.result(), write.result().seq) == (whole(1), 1)
    assert sorted(row[0] for row in site.rows()) == ["ebbtide_contexts", "ebbtide_messages"]


def test_writers_racing_two_sweeps_lose_nothing(site, after_listing):
    names = [f"c{n:03}" for n in range(120)]
    site.bare_contexts(names)
    old = {"tenant": "acme", "data": '"old"', "created_at": OLD}
    site.insert(native.messages, [old | {"context_id": name, "seq": n} for name in names for n in (1, 2)])
    acme, listed = site.at(NOW), threading.Event()
    after_listing(listed.set)
    # One writer runs beside the sweeps and one towards them. A third of the contexts get no write.
    shares = names[::3], names[:0:-3]

    def write(share):
        assert listed.wait(60)
        return {name: acme.conversations.append(name, "new").seq for name in share}

    with ThreadPoolExecutor(4) as threads, Store.open(site.deployment.url) as second:
        writers = [threads.submit(write, share) for share in shares]
        operators = site.retention, Retention(second, fast_path=site.fast_path)
        sweeps = [threads.submit(each.sweep, POLICY, NOW) for each in operators]
        swept = sum((each.result() for each in sweeps), Swept())
    acknowledged = writers[0].result() | writers[1].result()
    swept += site.sweep()
    left = defaultdict(list)
    for name, data in site.sql(select(*native.messages.c["context_id", "data"]).order_by("seq")):
        left[name].append(data)
    saved, afresh = ['"old"', '"old"', '"new"'], ['"new"']
    assert left == {name: {3: saved, 1: afresh}[seq] for name, seq in acknowledged.items()}
    gone = len(names) - list(left.values()).count(saved)
    assert swept == site.audited() == Swept(contexts=gone, messages=2 * gone)


@pytest.mark.parametrize("site", ["fast", "sqlite"], indirect=True)
def test_the_library_lets_a_key_change_only_the_tables_that_it_is_told_of(site):
    site.bare_contexts(["c1"])
    site.undo.callback(site.sql, "DROP TABLE bills")
    site.sql(
        "CREATE TABLE bills (tenant text, id text, "
        "FOREIGN KEY (tenant, id) REFERENCES ebbtide_contexts ON DELETE CASCADE)"
    )
    site.sql("INSERT INTO bills VALUES ('acme', 'c1')")

    with pytest.raises(LayoutMismatch, match="may_change"):
        site.sweep()
    assert (site.ids(), site.sql("SELECT id FROM bills")) == (["c1"], [("c1",)])

    assert Retention(site.store, may_change=["bills"]).sweep(POLICY, NOW) == Swept(contexts=1)
    assert site.sql("SELECT id FROM bills") == []
