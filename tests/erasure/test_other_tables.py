"""Tables that name a person or a conversation, and are in no layout."""

import sqlite3
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import Pool, event

from ebbtide_worker.erasure import erasure
from tests.erasure.chat_app import words_of
from tests.erasure.support import holding, on_postgres, on_sqlite, request, worker

U1 = "--tenant", "acme", "--owner", "u1"


def remainders(receipt):
    return [(each["table"], each["rows"], each["reason"]) for each in receipt["kept"]]


def left_in_place(receipt):
    return {each["table"]: (each["why"], each["rows"]) for each in receipt["left_in_place"]}


def test_their_rows_in_another_table_make_it_partial_and_the_printed_lines_erase_them(app):
    app.chat("c1", "u1")
    app.add_notes("u1", "u2")

    receipt = app.erase("--owner", "u1", status=1)

    assert (remainders(receipt), app.ids()) == ([("notes", 1, "not in the policy")], set())
    app.policy(more=receipt["choices"][0]["erase"])
    assert left_in_place(app.erase("--owner", "u1")) == {"users": ("accounts", 1)}
    assert (app.traces_of("u1"), app.ids("notes")) == (set(), {"u2"})


@on_sqlite
def test_a_table_that_is_left_is_listed_and_one_without_their_rows_spoils_nothing(app):
    app.add_notes("u1")
    assert app.erase("--owner", "u2")["complete"]
    heading, line = app.erase("--owner", "u1", status=1)["choices"][0]["leave"].splitlines()

    app.policy(line)

    assert left_in_place(app.erase("--owner", "u1"))["notes"] == ("leave", 1)
    assert (heading, app.ids("notes")) == ("[layouts.chats]", {"u1"})


@on_sqlite
def test_an_export_is_partial_by_the_same_rule(app):
    app.chat("c1", "u1")
    app.add_notes("u1")

    done = app.run("export", *U1, status=1)

    assert "Left out: rows u1 in notes: not in the policy" in done.err
    assert 'leave = ["notes"]' in done.err
    assert done.out.count(words_of("u1")) == 2


@on_sqlite
def test_the_search_never_holds_the_file_while_it_takes_another_connection(app):
    """A writer that arrived then would wait for the first connection, and the second would wait for it."""
    app.chat("c1", "u1")
    app.add_notes("u1")
    app.sql("PRAGMA journal_mode = DELETE")
    could_write = []

    def try_to_write(*_):
        with closing(sqlite3.connect(app.url.removeprefix("sqlite:///"), timeout=0)) as writer:
            try:
                could_write.append(bool(writer.execute("BEGIN EXCLUSIVE")))
            except sqlite3.OperationalError:
                could_write.append(False)

    event.listen(Pool, "checkout", try_to_write)
    try:
        app.erase("--owner", "u1", status=1)
    finally:
        event.remove(Pool, "checkout", try_to_write)

    assert set(could_write) == {True}


def test_a_copy_that_the_erasure_itself_makes_is_found(app):
    app.chat("c1", "u1")
    app.archive_deleted_messages()
    app.policy('may_change = ["archive"]')

    receipt = app.erase("--owner", "u1", status=1)

    assert (remainders(receipt), app.traces_of("u1")) == ([("archive", 2, "not in the policy")], {"archive"})


@on_sqlite
def test_a_table_that_may_hold_copies_is_reported_while_its_layout_is_stopped(app):
    app.chat("c1", "u1")
    request(app)
    app.sql("CREATE TABLE bills (chat_id text REFERENCES chats ON DELETE CASCADE)")
    app.sql("CREATE TABLE old_text AS SELECT 'hello' AS words")
    app.sql("CREATE TRIGGER keep AFTER DELETE ON messages BEGIN INSERT INTO old_text VALUES (OLD.body); END")

    with worker(app) as (runner, policy):
        (receipt,) = erasure.Eraser(runner, lambda: policy).carry_on_erasures()

    assert (receipt.state, receipt.not_searched.keys()) == ("pending", {"chats", "old_text"})
    assert [each.leave for each in receipt.choices] == ['[layouts.chats]\nleave = ["old_text"]']


def test_rows_that_name_a_conversation_which_was_swept_earlier_are_found(app):
    app.chat("c1", "u1", age=40)
    app.chat("c2", "u2")
    app.sql("CREATE TABLE ratings (chat_id text, remark text)")
    app.sql("INSERT INTO ratings VALUES ('c1', 'bad'), ('c2', 'good')")
    app.policy('leave = ["ratings"]', top='[defaults]\nkeep_contexts = "30d"')
    app.run("sweep")
    app.policy(top='[defaults]\nkeep_contexts = "30d"')

    assert remainders(app.erase("--owner", "u1", status=1)) == [("ratings", 1, "not in the policy")]


@on_sqlite
def test_the_words_go_from_a_full_text_index_that_triggers_keep(app):
    app.sql(
        "CREATE VIRTUAL TABLE search USING fts5(body, content='messages')",
        """CREATE TRIGGER added AFTER INSERT ON messages BEGIN
            INSERT INTO search (rowid, body) VALUES (NEW.rowid, NEW.body); END""",
        """CREATE TRIGGER removed AFTER DELETE ON messages BEGIN
            INSERT INTO search (search, rowid, body) VALUES ('delete', OLD.rowid, OLD.body); END""",
    )
    app.sign_up("zebra", "quokka")
    app.chat("own", "zebra")
    app.chat("theirs", "quokka", "zebra")
    assert "search_data" in holding(app.url, "zebra")

    assert app.erase("--owner", "zebra")["complete"]

    assert not {table for table in holding(app.url, "zebra") if table.startswith("search")}
    assert app.sql("SELECT count(*) FROM search WHERE search MATCH 'quokka'") == [(1,)]


@on_postgres
def test_another_schema_is_searched_and_a_table_that_cannot_be_read_needs_a_grant_or_leave(app):
    app.chat("c1", "u1")
    role = f"eraser_{app.url.rpartition('/')[2]}"
    app.sql(
        "CREATE SCHEMA crm",
        "CREATE TABLE crm.calls (user_id text REFERENCES users, summary text)",
        "INSERT INTO crm.calls VALUES ('u1', 'angry')",
        f"CREATE ROLE {role} LOGIN PASSWORD 'secret'",
        f"GRANT USAGE ON SCHEMA crm TO {role}",
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}",
        f"REVOKE ALL ON users FROM {role}",
    )
    place = psycopg.conninfo.conninfo_to_dict(app.url)
    as_role = f"postgresql://{role}:secret@{place['host']}:{place['port']}/{place['dbname']}"
    app.deployment.environment["EBBTIDE_DATABASE_URL"] = as_role

    receipt = app.erase("--owner", "u1", status=1)

    assert f"GRANT SELECT ON crm.calls TO {role}" in receipt["not_searched"]["crm.calls"]
    assert (list(receipt["not_searched"]), app.ids()) == (["crm.calls"], set())
    app.policy('leave = ["crm.calls"]')
    assert left_in_place(app.erase("--owner", "u1")) == {
        "users": ("accounts", None),
        "crm.calls": ("leave", None),
    }
    app.policy()
    app.sql(f"GRANT SELECT ON crm.calls TO {role}")
    assert remainders(app.erase("--owner", "u1", status=1)) == [("crm.calls", 1, "not in the policy")]


@pytest.mark.parametrize("beside_notes", [False, True])
def test_rows_that_name_no_tenant_get_that_of_the_persons_account(app, beside_notes):
    app.sign_up("u9", org="globex")
    app.add_notes("u1", "u2")
    app.sql(
        "CREATE TABLE drafts (id text PRIMARY KEY, user_id text REFERENCES users, body text)",
        *(f"INSERT INTO drafts VALUES ('{each}', '{each}', 'a draft')" for each in ("u1", "u2", "u9")),
    )
    lines = {each["about"]: each["erase"] for each in app.erase("--owner", "u1", status=1)["choices"]}
    sections = [lines["drafts"], lines["notes"] * beside_notes]
    app.policy("" if beside_notes else 'leave = ["notes"]', more="\n".join(sections))
    app.hold("--owner", "u2")

    assert app.erase("--owner", "u1")["complete"]
    assert app.erase("--owner", "u9")["complete"]
    assert not app.erase("--owner", "u2", status=1)["complete"]
    assert (app.ids("drafts"), "u1" in app.ids("notes")) == ({"u2", "u9"}, not beside_notes)
    assert "a draft" in app.run("export", "--tenant", "globex", "--owner", "u9").out
    assert app.erase("--everything", tenant="globex")["complete"]
    assert app.ids("drafts") == {"u2"}
