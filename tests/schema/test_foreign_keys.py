"""A deletion sets foreign keys off. They may take only rows that were judged, or that are in no layout."""

import re

import pytest

from tests.layouts.support import NOW, OLD, RECENT, SWEEP, only
from tests.schema.support import CHATS, NOTES, UNDO, failures, ids, refer, restore_all
from tests.trash.support import everything


@pytest.mark.parametrize("target", ["chats", "jobs", "messages"])
@only("custom")
def test_a_context_stays_while_a_cascade_would_take_a_row_of_another(site, db, target):
    refer(db, "messages", "shared_from", "live", f"{target} ON DELETE CASCADE", "old")
    db.run("UPDATE messages SET shared_from = 'other' WHERE id = 'other'")

    result = site.run(section=CHATS)

    assert ids(db) == ids(db, "jobs") == ids(db, "messages") == {"old", "live"}
    assert (list(failures(result)), result.swept.messages) == (["old"], 1)
    assert "messages (shared_from)" in failures(result)["old"]
    assert db.pick("messages_shared_from_fkey", "") in failures(result)["old"]


@only("custom")
def test_a_cascade_is_followed_through_unnamed_tables_and_into_another_layout(site, db):
    section = CHATS + 'may_change = ["folders", "pages"]\n'
    db.run(
        "CREATE TABLE folders (id text PRIMARY KEY, chat text REFERENCES chats ON DELETE CASCADE)",
        "CREATE TABLE pages (id text PRIMARY KEY, folder text REFERENCES folders ON DELETE CASCADE)",
        "CREATE TABLE notes (id text PRIMARY KEY, page text REFERENCES pages ON DELETE CASCADE, "
        "at timestamptz)",
        "INSERT INTO folders SELECT id, id FROM chats",
        "INSERT INTO pages SELECT id, id FROM chats",
        f"INSERT INTO notes VALUES ('note', 'old', '{RECENT}')",
    )

    result = site.run(section=section + NOTES)

    assert (ids(db), ids(db, "pages"), ids(db, "notes")) == ({"old", "live"}, {"old", "live"}, {"note"})
    assert "notes (page)" in failures(result)["old"]


@only("custom")
def test_a_circle_among_unnamed_tables_is_guarded_only_where_it_matters(site, db):
    section = CHATS + 'may_change = ["comments"]\n'
    db.run(
        """CREATE TABLE comments (id text PRIMARY KEY, chat text REFERENCES chats ON DELETE CASCADE,
            reply_to text REFERENCES comments ON DELETE CASCADE)""",
        "INSERT INTO comments VALUES ('a', 'old', NULL), ('b', NULL, 'a'), ('c', 'other', NULL)",
        "INSERT INTO comments VALUES ('d', 'other', 'c')",
    )
    # The copy would lack the reply.
    assert list(failures(site.run(keep=UNDO, section=section))) == ["old"]
    assert ids(db, "comments") == {"a", "b"}
    refer(db, "messages", "about", "live", "comments ON DELETE CASCADE", "b")
    assert list(failures(site.run(section=section))) == ["old"]
    db.run("ALTER TABLE messages DROP about")

    site.sweep(section=section)

    assert (ids(db), ids(db, "messages"), ids(db, "comments")) == ({"live"}, {"live"}, set())


@only("custom")
def test_a_link_that_the_schema_clears_is_cleared_unless_its_row_is_held(site, db):
    refer(db, "chats", "forked_from", "live", "chats ON DELETE SET NULL", "old")
    hold = site.command("hold", "add", "--tenant", "bank", "--reason", "case 7", "--json", section=CHATS).json

    assert "held context" in failures(site.run(section=CHATS))["old"]
    assert db.query("SELECT forked_from FROM chats WHERE id = 'live'") == [("old",)]
    db.run(f"DELETE FROM ebbtide_holds WHERE id = {hold['id']}")

    site.sweep(section=CHATS)
    assert db.query("SELECT id, forked_from FROM chats") == [("live", None)]


@pytest.mark.parametrize("action", ["SET NULL", "SET DEFAULT"])
@only("custom")
def test_a_key_may_not_change_whose_another_context_is(site, db, action):
    refer(db, "chats", "usr", "live", f"jobs ON DELETE {action}", "old")
    section = CHATS.replace('tenant = "org"', 'tenant = "org"\nowner = "usr"')

    done = site.command(*SWEEP, section=section)

    # SQLite deletes table by table, so there the key could also disown the context in hand.
    assert (done.status, ids(db)) == db.pick((1, {"old", "live"}), (2, {"old", "other", "live"}))
    assert "chats (usr)" in done.err
    assert db.query("SELECT usr FROM chats WHERE id = 'live'") == [("old",)]


@pytest.mark.parametrize("action", ["NO ACTION", "RESTRICT", "SET NULL"])
@only("custom")
def test_a_root_that_refers_to_its_own_message_goes_and_comes_back(site, db, action):
    db.run(
        f"ALTER TABLE chats ADD leaf text REFERENCES messages ON DELETE {action}",
        "UPDATE chats SET leaf = id",
    )
    before = everything(site.url)

    swept = site.sweep(keep=UNDO, section=CHATS).swept

    assert (swept.contexts, swept.messages, ids(db), ids(db, "messages")) == (2, 2, {"live"}, {"live"})
    restore_all(site)
    assert everything(site.url) == before


@pytest.mark.parametrize("order", ["0123456", "6543210", "3160524"])
@only("custom")
def test_a_chain_of_expired_contexts_goes_in_one_run(site, db, order):
    db.run("ALTER TABLE chats ADD previous text REFERENCES chats")
    for previous, id in zip(["old", *order], order, strict=False):
        db.run(f"INSERT INTO chats VALUES ('{id}', 'acme', '{OLD}', '{previous}')")

    assert (site.sweep(section=CHATS).swept.contexts, ids(db)) == (9, {"live"})


@only("custom")
def test_what_a_cascade_deletes_or_clears_comes_back_with_a_restore(site, db):
    section = CHATS + 'may_change = ["files", "chunks"]\n'
    db.run(
        "CREATE TABLE files (id text PRIMARY KEY, message text REFERENCES messages ON DELETE CASCADE)",
        """CREATE TABLE chunks (file text REFERENCES files ON DELETE CASCADE,
            chat text REFERENCES chats ON DELETE CASCADE)""",
        "CREATE TABLE bills (id text PRIMARY KEY, file text REFERENCES files ON DELETE SET NULL)",
        *(f"INSERT INTO {table} SELECT id, id FROM chats" for table in ("files", "chunks", "bills")),
    )
    refer(db, "messages", "quotes", "live", "messages ON DELETE SET NULL", "old")
    before = everything(site.url)

    site.sweep(keep=UNDO, section=section)

    assert (ids(db, "files"), db.query("SELECT file FROM chunks")) == ({"live"}, [("live",)])
    assert db.query("SELECT id FROM bills WHERE file IS NOT NULL") == [("live",)]
    restore_all(site, section)
    assert everything(site.url) == before


@only("custom", "fast", "sqlite")
def test_a_cleared_link_that_could_not_be_put_back_refuses_the_layout_while_copies_are_kept(site, db):
    db.run("CREATE TABLE bills (chat text REFERENCES chats ON DELETE SET NULL)")

    done = site.command(*SWEEP, keep=UNDO, section=CHATS)

    assert (done.status, len(ids(db))) == (2, 3)
    assert "Give the table a primary key" in " ".join(done.err.split())
    assert site.sweep(section=CHATS).swept.contexts == 2


@pytest.mark.parametrize(
    ("site", "parent", "child", "value"),
    [
        ("custom/sqlite", "text COLLATE NOCASE", "text", "'OLD'"),
        ("custom/sqlite", "text COLLATE RTRIM", "text", "'old '"),
        ("custom/fast", "char(5)", "text", "'old '"),
        ("custom/plain", "text COLLATE ignoring_case", 'text COLLATE "C"', "'OLD'"),
    ],
    indirect=["site"],
)
def test_rows_are_related_as_the_database_relates_them(site, parent, child, value):
    db = site.store
    icu = "CREATE COLLATION ignoring_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
    db.run(
        *db.pick([icu], []),
        f"CREATE TABLE chats (id text PRIMARY KEY, org text, at timestamptz, slug {parent} UNIQUE)",
        "CREATE TABLE jobs (chat_id text)",
        f"""CREATE TABLE messages (id text, chat_id text REFERENCES chats, at timestamptz,
            source {child} REFERENCES chats (slug) ON DELETE CASCADE)""",
        f"INSERT INTO chats VALUES ('old', 'acme', '{OLD}', 'old'), ('live', 'acme', '{NOW}', 'live')",
        f"INSERT INTO messages VALUES ('today', 'live', '{NOW}', {value})",
    )

    assert (list(failures(site.run(section=CHATS))), ids(db, "messages")) == (["old"], {"today"})


@only("custom", "fast")
def test_keys_of_partitions_count_as_keys_of_their_table(site):
    db = site.store
    db.run(
        "CREATE TABLE chats (id text PRIMARY KEY, org text, at timestamptz) PARTITION BY HASH (id)",
        "CREATE TABLE all_chats PARTITION OF chats FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
        "CREATE TABLE jobs (chat_id text)",
        "CREATE TABLE messages (id text, chat_id text, at timestamptz, source text) PARTITION BY LIST (id)",
        "CREATE TABLE all_messages PARTITION OF messages DEFAULT",
        "ALTER TABLE all_messages ADD FOREIGN KEY (source) REFERENCES all_chats ON DELETE CASCADE",
        f"INSERT INTO chats VALUES ('old', 'acme', '{OLD}'), ('live', 'acme', '{NOW}')",
        f"INSERT INTO messages VALUES ('today', 'live', '{NOW}', 'old')",
    )

    assert (list(failures(site.run(section=CHATS))), ids(db, "messages")) == (["old"], {"today"})


@only("custom", "fast", "plain")
def test_no_row_can_come_to_refer_to_the_context_after_the_check(site, db):
    section = CHATS + 'may_change = ["folders"]\n'
    db.run(
        "CREATE TABLE folders (id text PRIMARY KEY, chat text REFERENCES chats ON DELETE CASCADE)",
        "INSERT INTO folders VALUES ('f', 'old')",
        "ALTER TABLE messages ADD folder text REFERENCES folders ON DELETE CASCADE",
        "DELETE FROM messages WHERE id = 'other'; UPDATE chats SET at = now() WHERE id = 'other'",
    )

    def write():
        db.run("UPDATE messages SET folder = 'f' WHERE id = 'live'")

    _, writing = site.sweep_around("jobs", write, section=section)

    assert "violates foreign key" in str(writing.exception())
    assert ids(db, "messages") == {"live"}


@only("custom", "fast")
def test_the_tables_that_a_guard_reads_must_be_open_to_the_role(site, db, role):
    section = CHATS + 'may_change = ["folders"]\n'
    db.run(
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}",
        f"GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO {role}",
        "CREATE TABLE folders (id text PRIMARY KEY, chat text REFERENCES chats ON DELETE CASCADE)",
        "ALTER TABLE messages ADD folder text REFERENCES folders ON DELETE CASCADE",
        "ALTER TABLE folders ENABLE ROW LEVEL SECURITY",
    )
    assert "row-level security hides rows of public.folders" in site.command(*SWEEP, section=section).err
    db.run("ALTER TABLE folders DISABLE ROW LEVEL SECURITY")
    db.run(*re.findall("GRANT [^;]*", site.command(*SWEEP, section=section).err))

    assert (site.command(*SWEEP, section=section).status, ids(db)) == (0, {"live"})
