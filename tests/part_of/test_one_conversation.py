"""A chat and the thread that is part of it stay together, go together, and come back together."""

from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import psycopg
import pytest

from tests.support.operator import ago
from tests.support.servers import wait_until

from .conftest import Pair

PINNED = {"keep": [{"column": "pinned", "is": True}]}
WEBHOOK = '[webhook]\nurl = "http://127.0.0.1:9/events"\n'


def sweep(site, status=0):
    return site.json("sweep", status=status)


def test_either_half_keeps_both_and_the_rest_go_once(site, pair):
    pair.chats.run("ALTER TABLE chats ADD pinned boolean")
    for id in ("idle", "pinned", "held"):
        pair.add(id)
    pair.add("answered by a person", chat=1)
    pair.add("agent at work", thread=1)
    pair.add("no thread", thread=None)
    pair.add("held owner", owner="u2")
    pair.chats.run("UPDATE chats SET pinned = (id = 'pinned')")
    pair.policy(WEBHOOK, chats=PINNED, deleted="7d")
    site.hold("--context", "held")
    site.hold("--owner", "u2")
    before = pair.dump()
    assert site.json("sweep", "--dry-run")["swept"]["contexts"] == 2

    assert sweep(site)["swept"]["contexts"] == 2

    kept = {"pinned", "held", "answered by a person", "agent at work", "held owner"}
    assert pair.left() == (kept, kept)
    once = [("custom", "acme", "u1", "idle"), ("custom", "acme", "u1", "no thread")]
    for table in ("ebbtide_audit WHERE action = 'sweep'", "ebbtide_trash", "ebbtide_events"):
        assert sorted(pair.chats.query(f"SELECT layout, tenant, owner, context FROM {table}")) == once
    pair.restore("--owner", "u1")
    assert pair.dump() == before


def test_a_thread_with_no_chat_is_judged_alone_and_is_unlabelled(site, pair):
    pair.add("alone", chat=None)
    pair.add("alone and older", chat=None, thread=400)
    pair.add("of the bank", thread=400, tenant="bank")
    pair.policy('[tenants.bank]\nkeep_contexts = "365d"\n')

    assert sweep(site)["swept"]["contexts"] == 1

    assert pair.left() == ({"of the bank"}, {"alone", "of the bank"})


def test_a_thread_with_no_chat_goes_by_the_tenant_that_it_names(site, pair):
    pair.add("chat", chat=1, tenant="bank", thread=None)
    pair.threads.insert(*(pair.threads.checkpoint(org, ago(90), org=org) for org in ("acme", "bank")))
    pair.policy('[tenants.bank]\nkeep_contexts = "365d"\n', threads={"tenant_from": "metadata:org"})

    sweep(site)

    assert pair.threads.query("SELECT thread_id FROM checkpoints") == [("bank",)]


def test_a_thread_that_names_someone_else_is_kept_for_them(site, pair):
    for id in ("agrees", "other tenant", "other owner"):
        pair.add(id)
    pair.threads.insert(
        pair.threads.checkpoint("agrees", ago(80), org="acme"),
        pair.threads.checkpoint("other tenant", ago(80), org="bank"),
        pair.threads.checkpoint("other owner", ago(80), user_id="u0"),
    )
    pair.policy(threads={"tenant_from": "metadata:org"})
    site.hold("--owner", "u0")

    sweep(site)

    assert pair.left() == ({"other tenant", "other owner"},) * 2
    site.erase("--context", "other tenant", status=1)
    assert pair.left() == ({"other tenant", "other owner"},) * 2


def test_chats_that_record_no_tenant_take_their_threads(lite):
    pair = Pair(lite)
    for org in ("acme", "bank"):
        pair.add(org, thread=None)
        pair.threads.insert(pair.threads.checkpoint(org, ago(90), org=org))
    lite.store.options = {key: value for key, value in lite.store.options.items() if key != "tenant"}
    pair.policy('[tenants.bank]\nkeep_contexts = "365d"\n', threads={"tenant_from": "metadata:org"})

    sweep(lite)

    assert (lite.left(), pair.threads.query("SELECT thread_id FROM checkpoints")) == ({"bank"}, [("bank",)])


def test_the_threads_id_can_be_in_another_column(site, pair):
    pair.chats.run("ALTER TABLE chats ADD thread_id text")
    for id in ("idle", "held", "fork 1"):
        pair.add(id, thread_id=f"t-{id}")
    pair.add("at work", thread=1, thread_id="t-at work")
    pair.add("fork 2", chat=1, thread=None)
    pair.add("no thread", thread=None)
    pair.chats.run(
        "UPDATE chats SET thread_id = 't-' || id WHERE id <> 'no thread'",
        "UPDATE chats SET thread_id = 't-fork 1' WHERE id = 'fork 2'",
    )
    pair.policy(threads={"part_of": {"layout": "custom", "column": "thread_id"}}, deleted="7d")
    site.hold("--context", "t-held")
    before = pair.dump()

    assert sweep(site)["swept"]["contexts"] == 2

    left = {"held", "at work", "fork 1", "fork 2"}, {"t-held", "t-at work", "t-fork 1"}
    assert pair.left() == left
    site.erase("--context", "fork 1", status=1)
    assert pair.left() == left
    pair.restore("--owner", "u1")
    assert pair.dump() == before


@pytest.mark.parametrize(
    ("database", "type", "stored", "given"),
    [
        ("pg", "uuid", str, str),
        ("pg", "uuid", str, lambda id: id.hex),
        ("pg", "bigint", lambda id: id.time_low, lambda id: str(id.time_low)),
        ("lite", "integer", lambda id: id.time_low, lambda id: str(id.time_low)),
        ("lite", "char(32)", lambda id: id.hex, str),
    ],
)
def test_the_chats_id_need_not_be_text(request, kind, database, type, stored, given):
    site = request.getfixturevalue(database)
    pair, (idle, live) = Pair(site), (uuid4(), uuid4())
    pair.chats.run(f"CREATE TABLE talks (id {type} PRIMARY KEY, updated_at timestamptz)")
    for id, days in ((idle, 90), (live, 1)):
        pair.chats.run(f"INSERT INTO talks VALUES ('{stored(id)}', '{ago(days).isoformat()}')")
        pair.add(given(id), chat=None)
    site.store.options = {"table": "talks", "key": "id", "time": "updated_at"}
    pair.policy()

    assert sweep(site)["swept"]["contexts"] == 1

    assert pair.threads.contexts() == {given(live)}
    assert len(pair.chats.query("SELECT id FROM talks")) == 1


def test_if_the_thread_cannot_go_the_chat_stays(pg):
    pair = Pair(pg)
    pair.add("stuck")
    pair.add("idle")
    pair.chats.run(
        "CREATE TABLE bookmarks (thread_id text, ns text, id text, FOREIGN KEY (thread_id, ns, id) "
        "REFERENCES checkpoints)",
        "INSERT INTO bookmarks SELECT thread_id, '', checkpoint_id FROM checkpoints "
        "WHERE thread_id = 'stuck'",
    )
    pair.policy()
    before = [row for rows in pair.dump() for row in rows.values()]

    sweep(pg, status=1)

    assert pair.left() == ({"stuck"}, {"stuck"})
    after = [row for rows in pair.dump() for row in rows.values()]
    assert [2 * len(rows) for rows in after] == [len(rows) for rows in before]


@pytest.mark.parametrize("fast_path", ["true", "false"])
@pytest.mark.parametrize("late_half", ["thread", "chat"])
def test_a_half_that_is_written_during_the_deletion_keeps_the_other(pg, late_half, fast_path):
    pair = Pair(pg)
    pair.add("c", **{late_half: None})
    pair.policy(top=f"fast_path = {fast_path}")
    # The deletion waits here, at its last table, while the application commits.
    last_table = "chats" if late_half == "thread" else "checkpoint_writes"
    pair.chats.run(
        "CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS "
        "$$ BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END $$",
        f"CREATE TRIGGER wait AFTER DELETE ON {last_table} EXECUTE FUNCTION wait()",
    )
    waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"
    with pg.runner() as (runner, policy), ThreadPoolExecutor() as pool:
        with psycopg.connect(pg.url) as application:
            application.execute("SELECT pg_advisory_xact_lock(7)")
            run = pool.submit(runner.run, "sweep", lambda: policy)
            wait_until(lambda: pair.chats.query(waiting), "the deletion to wait")
            pair.add("c", **{"chat": None, "thread": None, late_half: 0})

        assert run.result().swept.contexts == 0

    assert pair.left() == ({"c"}, {"c"})


FRAMEWORKS = ["adk", "openai-agents", "a2a-sdk", "a2a-rs", "native", "agno", "langchain"]


@pytest.mark.parametrize(
    ("kind", "framework", "database"),
    [
        *(("custom", framework, ("lite", "pg")[n % 2]) for n, framework in enumerate(FRAMEWORKS)),
        ("custom", "milo", "pg"),
        ("a2a-sdk", "langgraph", "lite"),
        ("a2a-rs", "langgraph", "pg"),
        ("native", "langgraph", "pg"),
        ("chainlit", "langgraph", "pg"),
    ],
)
def test_any_layout_can_be_part_of_any_other(request, kind, framework, database):
    site = request.getfixturevalue(database)
    pair = Pair(site, framework)
    idle, answered, at_work, alone = (str(uuid4()) for _ in range(4))
    pair.add(answered, chat=1)
    pair.add(at_work, thread=1)
    before = pair.dump()
    pair.add(idle)
    whole = pair.dump()
    pair.add(alone, chat=None)
    pair.policy(deleted="7d")

    assert sweep(site)["swept"]["contexts"] == 2

    assert pair.dump() == before
    pair.restore("--context", idle)
    assert pair.dump() == whole


def test_two_peoples_sessions_with_the_chats_id_are_kept(lite):
    pair = Pair(lite, "adk")
    pair.add("s1")
    pair.add("s1", chat=None, owner="u2")
    pair.policy()
    before = pair.dump()

    sweep(lite)

    assert pair.dump() == before
