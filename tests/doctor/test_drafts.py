"""With only a window set, a draft sweeps the idle conversation whole and keeps the one in use."""

from uuid import UUID

import pytest

from tests.support.data import sql

from .support import OLD, RECENT, found, ms

CHATS = """
    CREATE TABLE users (id text PRIMARY KEY, email text);
    CREATE TABLE chats (id text PRIMARY KEY, org_id text, user_id text REFERENCES users, title text,
                        updated_at TIME);
    INSERT INTO users VALUES ('u1', 'ann@example.test'), ('u2', 'bob@example.test');
"""
MESSAGES = (
    "CREATE TABLE messages (id text PRIMARY KEY, chat_id text {}, user_id text, body text, created_at TIME);"
)
CASCADES = "REFERENCES chats ON DELETE CASCADE"


def chat(app, n, last_write, author="u1"):
    app.add("chats", id=f"c{n}", org_id="acme", user_id="u1", title="hello", updated_at=OLD)
    app.add("messages", id=f"m{n}", chat_id=f"c{n}", user_id=author, body="hello", created_at=last_write)


def test_anythingllm_has_no_foreign_keys_and_counts_milliseconds(lite_app):
    app = lite_app
    app.create("""
        CREATE TABLE _prisma_migrations (id TEXT PRIMARY KEY);
        CREATE TABLE users (id INTEGER PRIMARY KEY, username TEXT);
        CREATE TABLE workspaces (id INTEGER PRIMARY KEY, name TEXT);
        CREATE TABLE workspace_threads (id INTEGER PRIMARY KEY, name TEXT NOT NULL, slug TEXT NOT NULL UNIQUE,
            workspace_id INTEGER NOT NULL REFERENCES workspaces ON DELETE CASCADE,
            user_id INTEGER REFERENCES users ON DELETE CASCADE,
            createdAt DATETIME NOT NULL, lastUpdatedAt DATETIME NOT NULL);
        CREATE TABLE workspace_chats (id INTEGER PRIMARY KEY, workspaceId INTEGER NOT NULL,
            prompt TEXT NOT NULL, response TEXT NOT NULL, include BOOLEAN NOT NULL DEFAULT true,
            user_id INTEGER REFERENCES users ON DELETE CASCADE, thread_id INTEGER, api_session_id TEXT,
            createdAt DATETIME NOT NULL, lastUpdatedAt DATETIME NOT NULL, feedbackScore BOOLEAN);
        CREATE TABLE workspace_agent_invocations (id INTEGER PRIMARY KEY, prompt TEXT NOT NULL,
            closed BOOLEAN NOT NULL DEFAULT false, user_id INTEGER REFERENCES users ON DELETE CASCADE,
            thread_id INTEGER, workspace_id INTEGER NOT NULL REFERENCES workspaces ON DELETE CASCADE,
            createdAt DATETIME NOT NULL);
        CREATE TABLE workspace_parsed_files (id INTEGER PRIMARY KEY, filename TEXT NOT NULL,
            threadId INTEGER REFERENCES workspace_threads ON DELETE CASCADE, createdAt DATETIME NOT NULL);
        CREATE TABLE embed_chats (id INTEGER PRIMARY KEY, embed_id INTEGER NOT NULL, session_id TEXT NOT NULL,
            prompt TEXT NOT NULL, response TEXT NOT NULL, createdAt DATETIME NOT NULL);
        CREATE TABLE event_logs (id INTEGER PRIMARY KEY, userId INTEGER, metadata TEXT, occurredAt DATETIME);
        INSERT INTO users VALUES (1, 'ann');
        INSERT INTO workspaces VALUES (1, 'Research')
    """)
    old, said = {"createdAt": ms(OLD)}, {"prompt": "hello", "response": "{}"}
    app.add("embed_chats", id=2, embed_id=2, session_id="4f0c", **said, **old)
    # A user's default chat is in no thread.
    app.add("workspace_chats", id=9, workspaceId=1, user_id=1, lastUpdatedAt=ms(OLD), **said, **old)

    def converse(n, last_write):
        mine, turn = {"user_id": 1, "lastUpdatedAt": ms(OLD)}, {"createdAt": ms(last_write)}
        app.add("workspace_threads", id=n, name="Thread", slug=f"s{n}", workspace_id=1, **mine, **old)
        app.add("workspace_chats", id=n, workspaceId=1, thread_id=n, **mine, **said, **turn)
        app.add(
            "workspace_agent_invocations", id=n, prompt="go", user_id=1, thread_id=n, workspace_id=1, **old
        )
        app.add("workspace_parsed_files", id=n, filename=f"{n}.json", threadId=n, **old)

    app.sweeps_the_idle_conversation_whole("workspace_threads", converse)

    receipt = app.run("erase", "--tenant", "1", "--owner", "1", "--yes", "--json", status=1).json
    assert (receipt["complete"], app.query("SELECT id FROM workspace_chats WHERE thread_id")) == (False, [])


def test_vercels_template_has_keys_that_do_not_cascade_and_only_creation_times(pg_app):
    app, ann = pg_app, str(UUID(int=99))
    app.create(f"""
        CREATE TABLE "User" (id uuid PRIMARY KEY, email varchar(64) NOT NULL);
        CREATE TABLE "Chat" (id uuid PRIMARY KEY, "createdAt" timestamp NOT NULL, title text NOT NULL,
            "userId" uuid NOT NULL REFERENCES "User", visibility varchar NOT NULL DEFAULT 'private');
        CREATE TABLE "Stream" (id uuid PRIMARY KEY, "chatId" uuid NOT NULL REFERENCES "Chat",
            "createdAt" timestamp NOT NULL);
        CREATE TABLE "Document" (id uuid, "createdAt" timestamp, content text,
            "userId" uuid NOT NULL REFERENCES "User", PRIMARY KEY (id, "createdAt"));
        INSERT INTO "User" VALUES ('{ann}', 'ann@example.test')
    """)
    for version in ("", "_v2"):
        app.create(f"""
            CREATE TABLE "Message{version}" (id uuid PRIMARY KEY, "chatId" uuid NOT NULL REFERENCES "Chat",
                role varchar NOT NULL, parts json NOT NULL, "createdAt" timestamp NOT NULL);
            CREATE TABLE "Vote{version}" ("chatId" uuid REFERENCES "Chat", "isUpvoted" boolean NOT NULL,
                "messageId" uuid REFERENCES "Message{version}", PRIMARY KEY ("chatId", "messageId"))
        """)
    app.add("Document", id=ann, createdAt=OLD, userId=ann)

    def converse(n, last_write):
        id = str(UUID(int=n))
        app.add("Chat", id=id, createdAt=OLD, title="hello", userId=ann)
        app.add("Stream", id=id, chatId=id, createdAt=OLD)
        for version, time in (("", OLD), ("_v2", last_write)):
            app.add(f"Message{version}", id=id, chatId=id, role="user", parts="[]", createdAt=time)
            app.add(f"Vote{version}", chatId=id, messageId=id, isUpvoted=True)

    report = app.sweeps_the_idle_conversation_whole("Chat", converse)

    assert app.policy["people"] == {"table": "User", "key": "id", "find_by": ["email"]}
    assert [row["table"] for row in report["inventory"] if row["policy_lines"]] == ["Document"]


@pytest.mark.parametrize(
    "key", ["", "REFERENCES chats ON DELETE RESTRICT", "REFERENCES chats ON DELETE SET NULL"]
)
def test_messages_are_children_whatever_their_key_says(app, key):
    app.create(CHATS + MESSAGES.format(key))
    app.sweeps_the_idle_conversation_whole("chats", lambda n, time: chat(app, n, time))


def test_a_cascade_that_is_declared_on_the_column_is_seen(lite_app):
    lite_app.create(f"{CHATS} CREATE TABLE things (id integer PRIMARY KEY, c text {CASCADES})")
    lite_app.draft("chats")
    assert 'table = "things"  # guess: its rows go too (its foreign key cascades)' in lite_app.text


def test_a_table_with_two_parents_comes_after_both(app):
    app.create(f"""{CHATS} {MESSAGES.format("REFERENCES chats")}
        CREATE TABLE steps (id text PRIMARY KEY, message_id text NOT NULL REFERENCES messages);
        CREATE TABLE costs (id text PRIMARY KEY, chat_id text NOT NULL REFERENCES chats,
                            step_id text NOT NULL REFERENCES steps)
    """)

    def converse(n, last_write):
        chat(app, n, last_write)
        app.add("steps", id=f"s{n}", message_id=f"m{n}")
        app.add("costs", id=f"k{n}", chat_id=f"c{n}", step_id=f"s{n}")

    app.sweeps_the_idle_conversation_whole("chats", converse)


def test_tables_that_share_an_id_need_no_table_of_chats(app):
    app.create("""
        CREATE TABLE chat_message (
            id text PRIMARY KEY, "chatId" text NOT NULL, content text, "createdDate" TIME);
        CREATE TABLE chat_message_feedback (id text PRIMARY KEY, "chatId" text NOT NULL, "messageId" text)
    """)

    def converse(n, last_write):
        for turn, time in enumerate([OLD, last_write]):
            app.add("chat_message", id=f"m{n}{turn}", chatId=f"c{n}", createdDate=time)
        app.add("chat_message_feedback", id=f"f{n}", chatId=f"c{n}", messageId=f"m{n}0")

    app.sweeps_the_idle_conversation_whole("chat_message", converse)


def test_a_name_that_the_data_does_not_bear_out_makes_no_child(lite_app):
    app = lite_app
    app.create("""
        CREATE TABLE chat_sessions (id integer PRIMARY KEY, updated_at text);
        CREATE TABLE sessions (id integer PRIMARY KEY, token text);
        CREATE TABLE page_views (id integer PRIMARY KEY, session_id integer NOT NULL);
        CREATE TABLE telegram_links (id integer PRIMARY KEY, chat_session_id integer NOT NULL);
        INSERT INTO sessions VALUES (1, 'a'), (2, 'b');
        INSERT INTO page_views VALUES (1, 1), (2, 2);
        INSERT INTO telegram_links VALUES (1, 1), (2, 5551), (3, 5552)
    """)
    for id in (1, 2):
        app.add("chat_sessions", id=id, updated_at=OLD)
    others = {name: rows for name, rows in app.rows().items() if name != "chat_sessions"}

    app.draft("chat_sessions")

    app.run("sweep")
    assert app.rows() == others


@pytest.mark.parametrize(
    ("table", "key", "status"),
    [
        ("invoices", CASCADES, 1),
        ("support_tickets", "REFERENCES chats ON DELETE SET NULL", 0),
        ("audit_log", "", 0),
    ],
)
def test_what_should_outlive_a_conversation_is_an_open_question(lite_app, table, key, status):
    app = lite_app
    app.create(f"{CHATS} {MESSAGES.format(CASCADES)} CREATE TABLE {table} (id text, chat_id text {key})")
    chat(app, 1, OLD)
    chat(app, 2, OLD)
    app.add(table, id="r", chat_id="c1")

    app.draft("chats", status=status)

    assert (app.children("chats"), f"# Open question: {table} (chat_id)" in app.text) == (["messages"], True)
    if status:
        before = app.rows()
        assert (app.deployment.command("sweep").status != 0, app.rows()) == (True, before)
    app.accept("leave")
    app.deployment.command("sweep")
    assert app.query(f"SELECT id FROM {table}") == [("r",)]
    assert app.query("SELECT id FROM chats") == [("c1",)] * status


def test_every_column_that_could_mean_touched_lately_keeps(app):
    app.create("""
        CREATE TABLE chats (id text PRIMARY KEY, updated_at TIME, last_read_at TIME, touched bigint,
                            bumped_ms bigint, expires_at TIME, response_time integer)
    """)
    now = int(RECENT.timestamp())
    later = {"expires_at": RECENT.replace(year=RECENT.year + 4), "response_time": 120, "updated_at": OLD}
    lately = {"last_read_at": RECENT, "touched": now, "bumped_ms": now * 1000}
    for column, value in lately.items():
        app.add("chats", id=column, **later, **{column: value})
    app.add("chats", id="idle", **later)

    app.draft("chats")

    app.run("sweep")
    assert {id for (id,) in app.query("SELECT id FROM chats")} == set(lately)


def test_a_conversation_is_not_dated_by_its_creation_until_the_operator_says_so(lite_app):
    app = lite_app
    app.create('CREATE TABLE chats (id text PRIMARY KEY, "createdAt" text, messages json)')
    app.add("chats", id="c", createdAt=OLD, messages="[]")

    app.draft("chats", status=1)

    assert (app.run("sweep", "--json", status=1).json["swept"]["contexts"], len(app.rows())) == (0, 1)
    app.accept("age_from")
    app.run("approve", "--yes")
    app.run("sweep")
    assert app.rows() == {}


def test_columns_that_look_like_files_are_pointed_out(lite_app, tmp_path):
    app, upload = lite_app, tmp_path / "uploads/a.pdf"
    app.create(f"""{CHATS} {MESSAGES.format(CASCADES)}
        CREATE TABLE attachments (id text PRIMARY KEY, message_id text REFERENCES messages, storage_key text)
    """)
    chat(app, 1, OLD)
    app.add("attachments", id="a", message_id="m1", storage_key="a.pdf")
    upload.parent.mkdir()
    upload.touch()

    (warning,) = found(app.draft("chats"), "files")

    assert (warning["level"], "attachments.storage_key" in warning["message"]) == ("warning", True)
    app.edit('# files_at = "file:///srv/uploads"', f'files_at = "{upload.parent.as_uri()}"')
    app.edit('keep_deleted = "7d"', "")
    app.run("sweep")
    assert not upload.exists()


def test_the_assistant_is_drafted_as_no_person_and_accounts_can_be_searched(lite_app):
    app = lite_app
    app.create(CHATS + MESSAGES.format(CASCADES))
    chat(app, 1, RECENT, author="assistant")
    chat(app, 2, RECENT, author="u2")

    app.draft("chats")

    (messages,) = app.policy["layouts"]["chats"]["children"]
    assert messages["author"] == {"column": "user_id", "except": ["assistant"]}
    assert app.policy["people"] == {"table": "users", "key": "id", "find_by": ["email"]}
    assert ('# redact = ["title"]' in app.text, '# redact = ["body"]' in app.text) == (True, True)


def test_a_written_policy_gets_the_same_suggestions(lite_app):
    app = lite_app
    app.create(CHATS + MESSAGES.format(CASCADES) + "ALTER TABLE messages ADD file_path text")
    chat(app, 1, RECENT, author="assistant")
    app.deployment.policy("""
        defaults.redact_after = "30d"
        [layouts.chats]
        kind = "custom"
        table = "chats"
        key = "id"
        time = "updated_at"
        owner = "user_id"
        children = [{ table = "messages", key = "chat_id", time = "created_at" }]
    """)

    report = app.run("doctor", "--json").json

    assert {
        each["check"]: each["policy_lines"][-1] for each in report["findings"] if each["policy_lines"]
    } == {
        "files": 'files = { column = "file_path", at = "file:///srv/uploads" }',
        "redact": 'redact = ["body"]  # for "messages"',
        "authors": 'author = { column = "user_id", except = ["assistant"] }',
        "people": 'find_by = ["email"]  # what --person searches',
    }


def test_sweep_orphans_is_offered_only_where_there_are_some(lite_app):
    app = lite_app
    app.create(CHATS + MESSAGES.format(""))
    chat(app, 1, OLD)
    assert "sweep_orphans =" not in app.run("doctor", "--table", "chats").out
    app.add("messages", id="lost", chat_id="gone", created_at=OLD)

    app.draft("chats")

    assert "\n# sweep_orphans = true" in app.text


def test_a_name_from_the_database_cannot_become_a_setting(lite_app):
    name = "notes\ntenant_from = 'owner' # \x1b[1m"
    lite_app.create(f'{CHATS} CREATE TABLE "{name}" (id text, user_id text REFERENCES users)')

    out = lite_app.run("doctor", "--table", "chats", "--write").out

    assert ("\x1b" in out, "tenant_from" in lite_app.policy["layouts"]["chats"]) == (False, False)
    lite_app.accept("leave")
    assert lite_app.policy["layouts"]["chats"]["leave"] == [name]


def test_the_inventory_is_one_table_and_its_lines_settle_it(app):
    app.create(f"""{CHATS} {MESSAGES.format(CASCADES)}
        CREATE TABLE notes (id text PRIMARY KEY, org_id text, user_id text REFERENCES users);
        CREATE TABLE invoices (id text PRIMARY KEY, chat_id text);
        CREATE TABLE colours (id text PRIMARY KEY);
        INSERT INTO invoices VALUES ('i', 'c1')
    """)
    chat(app, 1, OLD)
    report = app.draft("chats")

    lines = [" ".join(line.split()) for line in app.run("doctor").out.splitlines()]

    start = lines.index("The tables that concern a conversation or a person:")
    assert lines[start + 3 : start + 9] == [
        "chats chats in the layout",
        "messages chats in the layout",
        "users chats the accounts, left id names a person (foreign key)",
        "invoices chats open chat_id names a conversation (values match) "
        '[[layouts.chats.children]] or leave = ["invoices"]',
        "notes chats open user_id names a person (foreign key) "
        '[[layouts.chats.user_state]] or leave = ["notes"]',
        "",
    ]
    assert 'leave = ["invoices", "notes"]' in lines
    rows = {row["table"]: row["policy_lines"] for row in report["inventory"]}
    app.edit('kind = "custom"', f'kind = "custom"\n{rows["invoices"]["leave"]}')
    app.deployment.policy(f"{app.text}\n{rows['notes']['erase']}\n")
    settled = app.run("doctor", "--json").json
    assert (found(settled, "inventory"), [row for row in settled["inventory"] if row["policy_lines"]]) == (
        [],
        [],
    )


@pytest.mark.parametrize("schema", ["public", "app"])
def test_one_round_of_grants_is_enough_and_nothing_is_saved_before_it(pg_app, schema):
    app, role = pg_app, f"newcomer_in_{schema}"
    app.create(f"""CREATE SCHEMA IF NOT EXISTS {schema}; SET search_path = {schema};
        {CHATS} {MESSAGES.format("")}
        CREATE TABLE attachments (id text PRIMARY KEY, message_id text REFERENCES messages ON DELETE CASCADE);
        CREATE TABLE tickets (id text PRIMARY KEY, chat_id text REFERENCES chats ON DELETE SET NULL);
        INSERT INTO chats VALUES ('c1', 'acme', 'u1', '', '{OLD}');
        INSERT INTO messages VALUES ('m1', 'c1', 'u1', '', '{OLD}');
        CREATE ROLE {role} LOGIN
    """)
    app.deployment.environment["EBBTIDE_DATABASE_URL"] = app.deployment.url.replace(
        "//postgres@", f"//{role}@"
    )

    out = app.run("doctor", "--table", f"{schema}.chats", "--write", status=1).out

    assert not app.deployment.policy_path.exists()
    assert out.count("GRANT") == out[out.index("To give this role all that it lacks") :].count("GRANT")
    app.create("\n".join(line for line in out.splitlines() if line.startswith("  GRANT")))
    assert app.draft(f"{schema}.chats")["grants"] == []
    assert app.run("sweep", "--json").json["swept"]["messages"] == 1
    app.edit('keep_contexts = "30d"', 'keep_contexts = "forever"')
    app.run("restore", "--tenant", "acme", "--context", "c1", "--yes")
    assert app.run("erase", "--tenant", "acme", "--owner", "u1", "--yes", "--json").json["complete"]


def test_nothing_is_saved_while_row_level_security_hides_rows(pg_app):
    app = pg_app
    app.create(f"""{CHATS} {MESSAGES.format(CASCADES)}
        CREATE ROLE sees_no_messages LOGIN;
        GRANT ALL ON ALL TABLES IN SCHEMA public TO sees_no_messages;
        ALTER TABLE messages ENABLE ROW LEVEL SECURITY
    """)
    url = app.deployment.url.replace("//postgres@", "//sees_no_messages@")
    app.deployment.environment["EBBTIDE_DATABASE_URL"] = url

    out = app.run("doctor", "--table", "chats", "--write", status=1).out

    assert ("BYPASSRLS" in out, app.deployment.policy_path.exists()) == (True, False)


def test_the_grants_cover_what_a_trigger_writes(pg_app):
    app = pg_app
    app.create(f"""{CHATS} CREATE TABLE totals (chats integer); INSERT INTO totals VALUES (1);
        INSERT INTO chats VALUES ('c1', 'acme', 'u1', '', '{OLD}');
        CREATE ROLE sets_off_a_trigger LOGIN; GRANT ALL ON SCHEMA public TO sets_off_a_trigger;
        GRANT ALL ON chats TO sets_off_a_trigger
    """)
    sql(
        app.deployment.url,
        """CREATE FUNCTION one_less() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN UPDATE totals SET chats = chats - 1; RETURN NULL; END $$;
        CREATE TRIGGER one_less AFTER DELETE ON chats FOR EACH ROW EXECUTE FUNCTION one_less()""",
    )
    url = app.deployment.url.replace("//postgres@", "//sets_off_a_trigger@")
    app.deployment.environment["EBBTIDE_DATABASE_URL"] = url
    app.draft("chats")
    app.edit("# may_change", "may_change")
    assert "ebbtide doctor" in app.run("sweep", "--json", status=1).json["failed"][0]["error"]

    app.create(" ".join(app.run("doctor", "--json").json["grants"]))

    app.run("failures", "retry")
    assert (app.query("SELECT id FROM chats"), app.query("SELECT * FROM totals")) == ([], [(0,)])


def test_the_grants_cover_finding_a_person(pg_app):
    app = pg_app
    app.create(f"""{CHATS}
        INSERT INTO chats VALUES ('c1', 'acme', 'u1', '', '{OLD}');
        CREATE ROLE finds_people LOGIN; GRANT ALL ON SCHEMA public TO finds_people;
        GRANT ALL ON chats TO finds_people
    """)
    app.deployment.environment["EBBTIDE_DATABASE_URL"] = app.deployment.url.replace(
        "postgres@", "finds_people@"
    )
    (grant,) = app.draft("chats")["grants"]
    erase = "erase", "--tenant", "acme", "--person", "ann@example.test", "--yes"
    assert grant == "GRANT SELECT ON users TO finds_people;" and grant in app.run(*erase, status=1).err

    app.create(grant)

    app.run(*erase)
    assert app.query("SELECT id FROM chats") == []
