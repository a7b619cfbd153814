"""The doctor finds from the data that an application's chats and a framework's threads are one."""

from uuid import uuid4

import pytest

from tests.support.stores import STORES

from .support import OLD, RECENT, found


def make(app, *, id_type="text", more=""):
    app.create(f"""CREATE TABLE chats (id {id_type} PRIMARY KEY, org_id text, user_id text, pinned boolean,
                   updated_at TIME {more})""")
    return STORES["langgraph"](app.deployment.url).create()


@pytest.mark.parametrize("table", ["chats", None])
def test_a_pinned_or_answered_chat_keeps_its_thread(app, table):
    threads, (idle, pinned, answered) = make(app), (str(uuid4()) for _ in range(3))
    for id in (idle, pinned, answered):
        time = RECENT if id == answered else OLD
        app.add("chats", id=id, org_id="acme", user_id="u1", pinned=id == pinned, updated_at=time)
        threads.add(id, OLD)

    app.draft(table)

    assert app.policy["layouts"]["langgraph"]["part_of"] == "chats"
    assert app.run("sweep", "--json").json["swept"]["contexts"] == 1
    assert threads.contexts() == {id for (id,) in app.query("SELECT id FROM chats")} == {pinned, answered}


def test_the_column_that_holds_the_threads_id_is_drafted(lite_app):
    threads, thread = make(lite_app, id_type="integer", more=", thread_id text"), str(uuid4())
    lite_app.add("chats", id=1, thread_id=thread, updated_at=RECENT)
    threads.add(thread, OLD)

    lite_app.draft("chats")

    assert lite_app.policy["layouts"]["langgraph"]["part_of"] == {"layout": "chats", "column": "thread_id"}


def test_small_numbers_that_match_are_only_an_open_question(lite_app):
    threads = make(lite_app, id_type="integer")
    lite_app.add("chats", id=1, updated_at=RECENT)
    threads.add("1", OLD)
    assert "[layouts.chats]" not in lite_app.run("doctor").out

    lite_app.draft("chats")

    assert "part_of" not in lite_app.policy["layouts"]["langgraph"]
    assert '\n# part_of = "chats"' in lite_app.text


def test_a_policy_that_sweeps_only_the_threads_is_told_of_the_chats(lite_app):
    threads, id = make(lite_app), str(uuid4())
    lite_app.add("chats", id=id, updated_at=RECENT)
    threads.add(id, OLD)
    lite_app.deployment.policy("[layouts.langgraph]\n")

    report = lite_app.run("doctor", "--json").json

    assert [each["layout"] for each in found(report, "not_named")] == ["chats"]
    lite_app.deployment.policy("[layouts.langgraph]\npart_of = false\n")
    assert lite_app.run("doctor", "--json").json["starter_policy"] is None


def test_threads_with_nothing_in_their_metadata_are_offered_a_lookup(lite_app):
    threads = STORES["langgraph"](lite_app.deployment.url).create()
    threads.insert(threads.checkpoint("t", OLD))
    threads.run("""UPDATE checkpoints SET metadata = CAST('{"source": "loop", "step": 1}' AS blob)""")

    starter = lite_app.run("doctor", "--json").json["starter_policy"]

    assert ("\n# lookup = { table" in starter, "metadata:" in starter) == (True, False)


def test_no_policy_is_saved_beside_chats_that_the_role_cannot_read(pg_app):
    app, id = pg_app, str(uuid4())
    make(app).add(id, OLD)
    app.add("chats", id=id, org_id="acme", user_id="u1", pinned=True, updated_at=OLD)
    app.create("""CREATE ROLE reads_only_threads LOGIN; GRANT ALL ON SCHEMA public TO reads_only_threads;
        CREATE TABLE sessions (id text PRIMARY KEY, user_id text, updated_at TIME);
        GRANT ALL ON ALL TABLES IN SCHEMA public TO reads_only_threads;
        REVOKE ALL ON chats, sessions FROM reads_only_threads""")
    url = app.deployment.url.replace("//postgres@", "//reads_only_threads@")
    app.deployment.environment["EBBTIDE_DATABASE_URL"] = url

    grants = app.run("doctor", "--write", "--json", status=1).json["grants"]

    assert grants == ["GRANT SELECT ON chats TO reads_only_threads;"]
    assert not app.deployment.policy_path.exists()
    app.create(*grants)
    app.run("doctor", "--write", status=1)
    assert 'part_of = "chats"' in app.deployment.policy_path.read_text()
