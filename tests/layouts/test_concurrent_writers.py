"""A writer at each moment of a deletion, placed there by triggers and locks."""

import json

import psycopg
import pytest
from sqlalchemy.exc import IntegrityError

from tests.layouts.support import OLD, SWEEP, kept, on, only
from tests.layouts.writes import UNBLOCKED, WRITES, fill
from tests.support.stores import Context
from tests.support.stores.langgraph import checkpoint_id

POSTGRES = ["fast", "plain"]
ERASE = ("erase", "--tenant", "acme", "--owner", "u1", "--yes", "--json")
ROW_LOCKED = ["native", "a2a-sdk", "adk", "openai-agents", "a2a-rs", "milo", "custom"]


@on()
def test_a_write_after_the_listing_is_seen_by_the_recheck(site, tables):
    writes = WRITES[tables.kind]
    written = tables.add_many(Context(f"b{n}", OLD) for n in range(len(writes)))
    before = tables.dump()
    tables.add_many([Context("a", OLD), Context("c", OLD)])
    site.after_deleting("a", *map(fill, writes, written, range(len(writes))))

    result = site.sweep()

    assert tables.contexts() == {context.id for context in written}
    assert all(len(rows) >= len(before[table]) for table, rows in tables.dump().items())
    assert (result.swept.contexts, kept(result)) == (2, {"written_since": len(writes)})


@on(kinds=["langgraph", "custom"])
def test_a_row_with_no_time_that_arrives_after_the_listing_keeps_its_context(site, tables):
    _, b = tables.add_many([Context("a", OLD), Context("b", OLD)])
    writes = tables.pick("checkpoint_writes (blob", "writes (value")
    arrivals = {
        "langgraph": f"""INSERT INTO {writes}, thread_id, checkpoint_id, task_id, idx, channel)
                         VALUES ('', 'b', 'c', 't', -4, '__resume__')""",
        "custom": f"INSERT INTO chat_files VALUES ('{b.task}/0', '')",
    }
    site.after_deleting("a", arrivals[tables.kind])

    assert kept(site.sweep()) == {"written_since": 1}
    assert tables.contexts() == {"b"}


@on(kinds=["langgraph"])
@pytest.mark.parametrize(
    ("command", "changed", "rows"),
    [(SWEEP, "org", "all"), (SWEEP, "org", "one"), (SWEEP, "user_id", "all"), (ERASE, "user_id", "one")],
)
def test_a_context_that_becomes_someone_elses_after_the_listing_stays(site, tables, command, changed, rows):
    theirs = {"org": "acme", "user_id": "u1"}
    tables.insert(*(tables.checkpoint(name, OLD, sequence=n, **theirs) for name in "ab" for n in range(2)))
    # Sorts first, so that the greatest name in the thread is still the one listed.
    metadata = json.dumps(theirs | {changed: "a"})
    which = "true" if rows == "all" else f"checkpoint_id = '{checkpoint_id(OLD)}'"
    site.after_deleting(None, f"UPDATE checkpoints SET metadata = '{metadata}' WHERE {which}")

    done = site.command(*command, keep='[tenants.acme]\nkeep_contexts = "30d"\n', tenant_from="metadata:org")

    assert done.json["swept"]["contexts"] == 1
    assert tables.query("SELECT thread_id FROM checkpoints") in ([("a",), ("a",)], [("b",), ("b",)])


@on("has_tasks", kinds=["a2a-sdk", "milo"])
def test_a_task_that_starts_again_without_moving_its_time_keeps_its_context(site, tables):
    tables.add_many([Context("a", OLD), Context("b", OLD)])
    restart = {
        "a2a-sdk": """tasks SET status = '{"state": "TASK_STATE_WORKING"}'""",
        "milo": "a2a_tasks SET state = ''",
    }
    site.after_deleting("a", f"UPDATE {restart[tables.kind]}")

    assert site.sweep().swept == tables.size
    assert tables.contexts() == {"b"}


@on(kinds=ROW_LOCKED, modes=POSTGRES)
def test_a_context_in_a_writers_open_transaction_is_skipped(site, tables):
    writes = [each for each in WRITES[tables.kind] if each not in UNBLOCKED.get(tables.kind, [])]
    written = tables.add_many(Context(f"b{n}", OLD) for n in range(len(writes)))
    whole = tables.dump()
    tables.add_many([Context("a", OLD), Context("c", OLD)])

    with psycopg.connect(site.url) as writer:
        for n, (statement, context) in enumerate(zip(writes, written, strict=True)):
            writer.execute(fill(statement, context, n))
        result = site.sweep()
        assert tables.dump() == whole

    assert (result.swept.contexts, kept(result)) == (2, {"locked": len(writes)})


@pytest.mark.parametrize(
    ("site", "statement"),
    [
        pytest.param(f"{kind}/{mode}", statement, id=f"{kind}/{mode}/{n}")
        for kind, statements in UNBLOCKED.items()
        for n, statement in enumerate(statements)
        for mode in POSTGRES
    ],
    indirect=["site"],
)
def test_an_insert_that_commits_during_the_delete_is_seen_by_the_last_look(site, tables, statement):
    context = tables.add("c", OLD)
    before = sum(map(len, tables.dump().values()))

    result, write = site.sweep_around(next(iter(tables.links)), lambda: tables.run(fill(statement, context)))

    write.result()
    assert (result.swept.contexts, kept(result)) == (0, {"written_since": 1})
    assert sum(map(len, tables.dump().values())) == before + 1
    assert tables.query("SELECT * FROM ebbtide_audit WHERE action = 'sweep'") == []


@only("a2a-sdk", *POSTGRES)
def test_an_erasure_leaves_no_part_of_a_task_that_came_after_the_lock(site, tables, monkeypatch):
    class Late(Context):
        task = "late"

    tables.add("c", OLD)
    late = [row for row in tables.rows(Late("c", OLD)) if row[0] != "push_notification_configs"]
    # Off the main thread, the command cannot set its handlers.
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr(site, "sweep", lambda: site.command(*ERASE[:2], "default", *ERASE[3:]))

    done, write = site.sweep_around("task_versions", lambda: tables.insert(*late))

    write.result()
    assert (done.status, done.json["swept"]["tasks"]) == (0, 2)
    assert not any(tables.dump().values())


@only("custom", *POSTGRES)
def test_the_last_look_covers_a_child_table_with_no_foreign_key(site, tables):
    tables.run("ALTER TABLE chat_turns DROP CONSTRAINT chat_turns_chat_id_fkey")
    context = tables.add("c", OLD)

    result, _ = site.sweep_around("chats", lambda: tables.run(fill(WRITES["custom"][1], context)))

    assert kept(result) == {"written_since": 1}
    assert [len(rows) for rows in tables.dump().values()] == [1, 3, 2]


@only("milo", *POSTGRES)
def test_the_first_append_to_a_conversation_of_only_tasks_keeps_them(site, tables):
    tables.insert(tables.task("t", "c", OLD))

    result, _ = site.sweep_around(
        "a2a_tasks", lambda: tables.run("INSERT INTO conversations VALUES ('acme', 'c')")
    )

    assert kept(result) == {"written_since": 1}
    assert tables.query("SELECT task_id FROM a2a_tasks") == [("t",)]


@on(kinds=["adk", "a2a-rs", "custom"], modes=POSTGRES)
def test_a_message_that_comes_after_the_others_went_waits_and_then_fails_loudly(site, tables):
    table = {"adk": "events", "a2a-rs": "task_history", "custom": "chat_turns"}[tables.kind]
    [insert] = (each for each in WRITES[tables.kind] if f"INTO {table} " in each)
    context = tables.add("c", OLD)

    result, write = site.sweep_around(table, lambda: tables.run(fill(insert, context)))

    with pytest.raises(IntegrityError, match="foreign key"):
        write.result()
    assert (result.swept, tables.contexts()) == (tables.size, set())


@on(kinds=UNBLOCKED, modes=POSTGRES)
def test_a_table_lock_yields_to_an_insert_that_has_not_committed(site, tables):
    context = tables.add("c", OLD)
    whole = tables.dump()

    with psycopg.connect(site.url) as writer:
        writer.execute(fill(UNBLOCKED[tables.kind][0], context))
        assert kept(site.sweep(table_lock=True)) == {"locked": 1}
        assert tables.dump() == whole
        writer.rollback()

    assert site.sweep(table_lock=True).swept == tables.size
