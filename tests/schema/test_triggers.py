"""A deletion changes only what the policy names, whatever triggers and rules it sets off."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from ebbtide_store.sweep.driver import Sweeper
from tests.layouts.support import OLD, RECENT, SWEEP, only
from tests.schema.support import (
    CHATS,
    NOTES,
    UNDO,
    failures,
    ids,
    on_delete,
    refer,
    restore_all,
    trigger,
    why_stopped,
)
from tests.support.operator import before_audit_row
from tests.support.servers import wait_until
from tests.trash.support import everything

ALL = {"old", "other", "live"}
WITH_PAST = CHATS.replace("},\n]", '},\n  { table = "past", key = "chat_id", counts = "nothing" },\n]')


@only("custom")
@pytest.mark.parametrize("timing", ["BEFORE", "AFTER", "DEFERRED"])
def test_a_chat_stays_while_a_trigger_would_delete_another(site, db, timing):
    db.run(
        "ALTER TABLE chats ADD source text", f"INSERT INTO chats VALUES ('fork', 'acme', '{RECENT}', 'old')"
    )
    on_delete(db, "chats", "DELETE FROM chats WHERE source = OLD.id", timing)

    result = site.run(section=CHATS)

    assert ids(db) == {"old", "fork", "live"} and ids(db, "messages") == {"old", "live"}
    assert failures(result).keys() == {"old"}
    assert "the trigger hook on chats deleted rows of chats that are not its own" in failures(result)["old"]


@only("custom")
def test_a_trigger_may_update_the_chat_that_goes_and_no_other(site, db):
    db.run(
        "ALTER TABLE chats ADD size integer DEFAULT 2",
        "ALTER TABLE messages ADD quoted_in text",
        "INSERT INTO messages SELECT id || '2', id, at, NULL FROM chats",
        "UPDATE messages SET quoted_in = 'live' WHERE id = 'old2'",
    )
    touch = f"UPDATE chats SET size = size - 1, at = '{RECENT}' WHERE id IN (OLD.chat_id, OLD.quoted_in)"
    on_delete(db, "messages", touch)
    before = everything(site.url)

    result = site.run(section=CHATS, keep=UNDO)

    assert db.query("SELECT id, size FROM chats ORDER BY id") == [("live", 2), ("old", 2)]
    assert "hook on messages wrote rows of chats that are not its own" in failures(result)["old"]
    restore_all(site)
    assert everything(site.url) == before


@only("custom", "fast")
@pytest.mark.parametrize(
    ("where", "scans", "left"),
    [
        ("id = OLD.chat_id", False, {"live"}),
        ("coalesce(NEW.chat_id, OLD.chat_id) = chats.id AND (size > 0 OR size < 0)", False, {"live"}),
        ("id IN (OLD.chat_id)", True, {"live"}),
        ("id = OLD.chat_id AND false OR id = 'live'", True, ALL),
        ("id = OLD.quoted_in", True, ALL),
        ("NOT id = OLD.chat_id AND org = 'bank'", True, ALL),
        ("OLD.id = OLD.chat_id AND id = 'live'", True, ALL),
    ],
)
def test_a_plain_counter_costs_no_scan_of_the_chats_and_any_other_update_does(site, db, where, scans, left):
    db.run(
        "ALTER TABLE chats ADD size integer DEFAULT 1",
        "ALTER TABLE messages ADD quoted_in text DEFAULT 'live'",
    )
    db.run(f"INSERT INTO chats SELECT n, 'bank2', '{RECENT}' FROM generate_series(1, 1000) n", "ANALYZE")
    on_delete(
        db,
        "messages",
        f"UPDATE chats SET size = (SELECT count(*) FROM jobs WHERE true) WHERE {where}",
        name="counts",
    )
    counter = "pg_stat_get_xact_tuples_returned(CAST('chats' AS regclass))"
    db.run("CREATE TABLE readings (rows bigint)")
    before_audit_row(site.url, f"IF NEW.contexts = 1 THEN INSERT INTO readings VALUES ({counter}); END IF;")

    site.run(section=CHATS)

    assert ids(db) & ALL == left
    if left != ALL:
        first, second = (rows for (rows,) in db.query("SELECT rows FROM readings ORDER BY rows"))
        assert (second - first >= 1000) == scans


@only("custom", "fast")
@pytest.mark.parametrize(
    "hidden",
    ["EXECUTE 'UPDATE ch' || 'ats SET size = 0'", "UPDATE every_chat SET size = 0", "PERFORM zero()"],
)
def test_a_counter_that_updates_nothing_hides_no_other_update(site, db, hidden):
    db.run(
        "ALTER TABLE chats ADD size integer DEFAULT 1",
        "INSERT INTO messages SELECT id || n, id, at FROM chats, generate_series(1, 5) n",
        "CREATE VIEW every_chat AS SELECT * FROM chats",
        "CREATE FUNCTION zero() RETURNS void LANGUAGE sql AS 'UPDATE every_chat SET size = 0'",
    )
    on_delete(db, "messages", "UPDATE chats SET size = 2 WHERE id = OLD.chat_id AND size > 5", name="counts")
    on_delete(db, "jobs", hidden)

    assert failures(site.run(section=CHATS)).keys() == {"old", "other"}
    assert db.query("SELECT size FROM chats") == [(1,)] * 3


@only("custom", "fast", "plain")
def test_a_row_that_a_writer_holds_is_not_read_early_and_deleted_late(site, db):
    on_delete(db, "chats", "NULL")

    with psycopg.connect(site.url) as writer:
        writer.execute(f"UPDATE messages SET at = '{RECENT}' WHERE id = 'old'")
        # It lets the write commit between the reading of the rows and their deletion, if a sweep gets so far.
        on_delete(db, "jobs", "PERFORM pg_advisory_xact_lock(7) WHERE OLD.id = 'old'", name="waits")
        db.run("ALTER FUNCTION waits SET lock_timeout = 0")
        writer.execute("SELECT pg_advisory_xact_lock(7)")
        with ThreadPoolExecutor() as threads:
            sweeping = threads.submit(site.run, section=CHATS)
            waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'advisory'"
            wait_until(lambda: sweeping.done() or db.query(waiting), "the sweep to end or wait")
            writer.commit()

    assert (sweeping.result().kept["locked"], ids(db, "messages")) == (1, {"old", "live"})


@only("custom")
def test_a_trigger_may_delete_the_chats_own_rows_before_their_turn(site, db):
    on_delete(db, "messages", "DELETE FROM jobs WHERE chat_id = OLD.chat_id")
    before = everything(site.url)

    assert site.sweep(section=CHATS, keep=UNDO).swept.contexts == 2

    restore_all(site)
    assert everything(site.url) == before


@only("custom")
def test_a_row_that_is_added_elsewhere_does_not_hide_one_that_is_deleted(site, db):
    swap = "DELETE FROM jobs WHERE id = 'live'; INSERT INTO jobs VALUES (OLD.id || '!', 'live')"
    on_delete(db, "chats", swap)

    assert failures(site.run(section=CHATS)).keys() == {"old", "other"}
    assert ids(db, "jobs") == ALL


@only("custom")
@pytest.mark.parametrize(("timing", "key"), [("AFTER", "REFERENCES chats"), ("DEFERRED", "")])
def test_the_rows_that_a_trigger_copies_into_a_child_go_with_the_chat(site, db, timing, key):
    db.run(f"CREATE TABLE past (id text, chat_id text {key})", "INSERT INTO past SELECT id, id FROM chats")
    on_delete(db, "messages", "INSERT INTO past VALUES (OLD.id, OLD.chat_id)", timing)
    before = everything(site.url)

    assert site.sweep(section=WITH_PAST, keep=UNDO).swept.contexts == 2

    assert ids(db) == ids(db, "past") == {"live"}
    restore_all(site, WITH_PAST)
    assert everything(site.url) == before


@only("custom")
@pytest.mark.parametrize(
    "change",
    [
        "INSERT INTO totals SELECT 'new', 0 WHERE OLD.id = 'old'",
        "UPDATE totals SET n = 0 WHERE id = OLD.id",
        "DELETE FROM totals WHERE id = OLD.id",
    ],
    ids=["insert", "update", "delete"],
)
def test_another_table_changes_only_if_the_policy_allows_it(site, db, change):
    db.run("CREATE TABLE totals (id text, n integer)", "INSERT INTO totals VALUES ('old', 1)")
    on_delete(db, "messages", change, "DEFERRED")

    refused = failures(site.run(section=CHATS + 'leave = ["totals"]'))

    assert ids(db) == {"old", "live"} and db.query("SELECT * FROM totals") == [("old", 1)]
    assert refused == {
        "old": "the trigger hook on messages changed totals, which the policy does not allow. "
        'To allow that, add "totals" to the layout\'s `may_change`'
    }
    db.run("DELETE FROM ebbtide_failures")
    site.sweep(section=CHATS + 'may_change = ["totals"]')
    assert ids(db) == {"live"} and db.query("SELECT * FROM totals") != [("old", 1)]


@only("custom", "fast", "sqlite")
def test_an_erasure_does_not_let_a_trigger_archive_what_it_erases(site, db):
    db.run("CREATE TABLE archive (body text)")
    on_delete(db, "messages", "INSERT INTO archive VALUES (OLD.id)")

    done = site.command("erase", "--tenant", "acme", "--context", "old", "--yes", section=CHATS)

    assert (done.status, ids(db), db.query("SELECT * FROM archive")) == (1, ALL, []), done
    assert "changed archive" in " ".join((done.out + done.err).split())


@only("custom", "fast", "plain")
@pytest.mark.parametrize(
    "hidden",
    [
        "EXECUTE 'DELETE FROM bill' || 'ing.sums'",
        "TRUNCATE billing.sums",
        None,
    ],
    ids=["built as it runs", "truncate", "rule"],
)
def test_postgres_sees_changes_that_no_source_text_shows(site, db, hidden):
    db.run(
        "CREATE SCHEMA billing",
        "CREATE TABLE billing.sums (id text) PARTITION BY LIST (id)",
        "CREATE TABLE billing.rest PARTITION OF billing.sums DEFAULT",
        "INSERT INTO billing.sums VALUES ('x')",
    )
    if hidden:
        on_delete(db, "jobs", hidden)
    else:
        db.run("CREATE RULE too AS ON DELETE TO jobs DO ALSO DELETE FROM billing.sums")

    refused = failures(site.run(section=CHATS))

    assert (ids(db), ids(db, "billing.sums")) == (ALL, {"x"})
    assert "on jobs changed billing.sums" in refused["old"] and 'add "billing.sums"' in refused["old"]
    db.run("DELETE FROM ebbtide_failures")
    assert site.sweep(section=CHATS + 'may_change = ["billing.sums"]').swept.contexts == 2


@only("custom")
def test_a_trigger_that_cancels_a_delete_is_a_failure_and_tears_nothing(site, db):
    soft = "CREATE TRIGGER soft BEFORE DELETE ON jobs FOR EACH ROW WHEN (OLD.id = 'old')"
    function = "CREATE FUNCTION soft() RETURNS trigger AS $$BEGIN RETURN NULL; END$$ LANGUAGE plpgsql"
    db.run(
        *db.pick([function, f"{soft} EXECUTE FUNCTION soft()"], [f"{soft} BEGIN SELECT RAISE(IGNORE); END"])
    )

    result = site.run(section=CHATS)

    assert failures(result)["old"].startswith("the trigger soft on jobs cancelled its deletion from jobs")
    assert (result.ok, ids(db, "messages")) == (False, {"old", "live"})


@only("custom")
def test_links_are_still_cleared_beside_a_trigger_but_nothing_more(site, db):
    db.run(
        "CREATE TABLE tickets (id text PRIMARY KEY, n integer)",
        "INSERT INTO tickets VALUES ('a', 0), ('b', 0)",
    )
    refer(db, "tickets", "chat", "a", "chats ON DELETE SET NULL", "old")
    refer(db, "chats", "source", "live", "chats ON DELETE SET NULL", "old")
    on_delete(db, "jobs", "UPDATE tickets SET n = 1 WHERE id = 'b' AND OLD.id = 'other'")

    assert failures(site.run(section=CHATS)).keys() == {"other"}

    assert db.query("SELECT * FROM tickets ORDER BY id") == [("a", 0, None), ("b", 0, None)]
    assert db.query("SELECT id, source FROM chats ORDER BY id") == [("live", None), ("other", None)]


@only("custom", "fast", "sqlite")
def test_may_change_never_opens_a_table_of_conversations(site, db):
    db.run(
        "CREATE TABLE notes (id text PRIMARY KEY, at timestamptz)",
        f"INSERT INTO notes VALUES ('n', '{RECENT}')",
    )
    on_delete(db, "chats", "DELETE FROM notes")

    assert "changed rows of notes that are not its own" in failures(site.run(section=CHATS + NOTES))["old"]
    for table in ("notes", "chats"):
        stopped = why_stopped(site, section=f'{CHATS}may_change = ["{table}"]\n{NOTES}')
        assert f"`may_change` names '{table}', which the policy sweeps" in stopped
    assert (ids(db), ids(db, "notes")) == (ALL, {"n"})


@only("custom", "fast", "sqlite")
def test_a_trigger_may_update_user_state_that_may_change_names_but_not_delete_it(site, db):
    db.run(
        "CREATE TABLE usage (id text PRIMARY KEY, org text, n integer, at timestamptz)",
        f"INSERT INTO usage VALUES ('old', 'acme', 1, '{RECENT}'), ('other', 'acme', 1, '{RECENT}')",
    )
    on_delete(
        db, "jobs", "UPDATE usage SET n = 0 WHERE id = OLD.id; DELETE FROM usage WHERE id = 'old' AND n = 0"
    )
    state = 'may_change = ["usage"]\n'
    state += 'user_state = [{ table = "usage", owner = "id", tenant = "org", time = "at" }]'

    assert failures(site.run(section=CHATS + state)).keys() == {"old"}
    assert db.query("SELECT id, n FROM usage ORDER BY id") == [("old", 1), ("other", 0)]


@only("custom")
def test_a_cascade_into_an_unnamed_table_stops_the_layout_until_the_policy_names_it(site, db):
    db.run(
        "CREATE TABLE invoices (id text PRIMARY KEY, chat_id text REFERENCES chats ON DELETE CASCADE)",
        "CREATE TABLE lines (id text, invoice text REFERENCES invoices ON DELETE CASCADE)",
        "INSERT INTO invoices VALUES ('old', 'old')",
    )

    done = site.command(*SWEEP, section=CHATS)

    assert (done.status != 0, ids(db), ids(db, "invoices")) == (True, ALL, {"old"}), done
    assert 'may_change = ["invoices", "lines"]' in why_stopped(site, section=CHATS)
    assert failures(site.run(section=CHATS + 'leave = ["invoices"]')).keys() == {"old"}
    assert (ids(db), ids(db, "invoices")) == ({"old", "live"}, {"old"})
    db.run("DELETE FROM ebbtide_failures")
    site.sweep(section=CHATS + 'may_change = ["invoices", "lines"]')
    assert (ids(db), ids(db, "invoices")) == ({"live"}, set())


@only("custom")
@pytest.mark.parametrize("change", ["key", "trigger", "unrelated"])
def test_a_change_of_schema_in_the_middle_of_a_run_is_noticed_before_the_next_commit(
    site, db, change, monkeypatch
):
    db.run("CREATE TABLE invoices (id text)", "INSERT INTO invoices VALUES ('old'), ('other')")
    statements = {
        "key": [
            "ALTER TABLE invoices ADD chat text REFERENCES chats ON DELETE CASCADE",
            "UPDATE invoices SET chat = id",
        ],
        "trigger": trigger(db, "hook", "AFTER", "DELETE", "messages", "DELETE FROM invoices"),
        "unrelated": ["CREATE TABLE elsewhere (id text)", "CREATE INDEX by_chat ON jobs (chat_id)"],
    }[change]
    delete = Sweeper.delete

    def after_the_listing(*arguments):
        db.run(*statements)
        statements.clear()
        return delete(*arguments)

    monkeypatch.setattr(Sweeper, "delete", after_the_listing)
    result = site.run(section=CHATS)

    assert ids(db, "invoices") == {"old", "other"}
    assert (result.ok, ids(db)) == ((True, {"live"}) if change == "unrelated" else (False, ALL))


@only("custom", "fast")
def test_a_layout_that_needs_the_counters_stops_while_they_are_off(site, db):
    db.run(f'ALTER DATABASE "{site.url.rpartition("/")[2]}" SET track_counts = off')
    db.run(f"UPDATE chats SET at = '{RECENT}' WHERE id = 'old'")
    assert site.sweep(section=CHATS).swept.contexts == 1
    db.run(f"UPDATE chats SET at = '{OLD}' WHERE id = 'old'")
    on_delete(db, "chats", "NULL")

    assert "track_counts is off" in why_stopped(site, section=CHATS)
    assert ids(db) == {"old", "live"}


@only("custom", "fast")
def test_a_role_needs_no_grant_on_what_a_trigger_changes_but_must_lock_its_own_rows(site, db, role):
    db.run("CREATE SCHEMA billing", "CREATE TABLE billing.sums (id text)")
    on_delete(db, "jobs", "INSERT INTO billing.sums VALUES (OLD.id)")
    db.run(
        "ALTER FUNCTION hook SECURITY DEFINER",
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}",
        f"GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO {role}",
        f"REVOKE UPDATE ON jobs FROM {role}",
    )
    section = CHATS + 'may_change = ["billing.sums"]'

    assert f"GRANT UPDATE ON jobs TO {role};" in site.command(*SWEEP, section=section).err
    db.run(f"GRANT UPDATE ON jobs TO {role}")
    assert site.command(*SWEEP, section=section).status == 0
    assert ids(db, "billing.sums") == {"old", "other"}


@only("custom", "fast")
@pytest.mark.parametrize("key", ["", "REFERENCES public.chats"])
def test_tables_that_the_search_path_finds_in_two_schemas_are_refused(site, key):
    db = site.store
    db.run(
        "CREATE SCHEMA north",
        *(
            f"CREATE TABLE {each}.chats (id text PRIMARY KEY, org text, at timestamptz)"
            for each in ("north", "public")
        ),
        "CREATE TABLE north.jobs (id text, chat_id text)",
        f"CREATE TABLE public.messages (id text, chat_id text {key}, at timestamptz)",
        f"INSERT INTO north.chats VALUES ('1', 'acme', '{OLD}')",
        f"INSERT INTO public.chats VALUES ('1', 'acme', '{RECENT}')",
        f"INSERT INTO public.messages VALUES ('1', '1', '{OLD}')",
        f'ALTER DATABASE "{site.url.rpartition("/")[2]}" SET search_path = north, public',
    )

    assert "'messages' in public" in why_stopped(site, section=CHATS)
    assert ids(db, "public.messages") == ids(db, "north.chats") == {"1"}


def indexed(db, definition, on_insert, on_removal):
    db.run("ALTER TABLE messages ADD body text", f"CREATE VIRTUAL TABLE search USING {definition}")
    db.run(*trigger(db, "added", "AFTER", "UPDATE", "messages", on_insert))
    if on_removal:
        on_delete(db, "messages", on_removal, "BEFORE")
    for id in sorted(ALL):
        db.run(f"UPDATE messages SET body = 'zebra' || id || 'x' WHERE id = '{id}'")
    db.run(f"UPDATE chats SET at = '{RECENT}' WHERE id = 'other'")


def words_in_the_index(site):
    with closing(sqlite3.connect(Path(site.url.removeprefix("sqlite:///")))) as file:
        tables = file.execute("SELECT name FROM sqlite_master WHERE name LIKE 'search_%' AND type = 'table'")
        stored = repr([file.execute(f"SELECT * FROM {name}").fetchall() for (name,) in tables.fetchall()])
    # An index stores a word without the start that it shares with the one before.
    return {id for id in ALL if f"{id[1:]}x" in stored}


ADD = "INSERT INTO search (rowid, body) VALUES (NEW.rowid, NEW.body)"
COMMAND = "INSERT INTO search (search, rowid, body) VALUES ('delete', OLD.rowid, OLD.body)"


@only("custom", "sqlite")
@pytest.mark.parametrize(
    ("definition", "removal", "command"),
    [
        (
            "fts5(body, content='messages')",
            COMMAND,
            ("erase", "--tenant", "acme", "--context", "old", "--yes"),
        ),
        ("fts5(body, content='')", COMMAND, SWEEP),
        ("fts5(body)", "DELETE FROM search WHERE rowid = OLD.rowid", SWEEP),
        ("fts5(body, content=messages)", None, SWEEP),
        ("fts4(body, content='messages')", "DELETE FROM search WHERE docid = OLD.rowid", SWEEP),
    ],
)
def test_the_words_of_a_deleted_row_leave_the_index_that_mirrors_it(site, db, definition, removal, command):
    indexed(db, definition, ADD, removal)
    assert words_in_the_index(site) == ALL

    done = site.command(*command, section=CHATS)

    assert (done.status, ids(db), words_in_the_index(site)) == (0, {"other", "live"}, {"other", "live"}), done
    assert db.query("SELECT count(*) FROM search WHERE search MATCH 'zebralivex'") == [(1,)]


@only("custom", "sqlite")
def test_a_virtual_table_that_is_no_mirror_cannot_be_checked_and_stops_the_layout(site, db):
    indexed(db, "fts5(body)", "SELECT 1", "INSERT INTO search VALUES (OLD.body)")

    assert 'may_change = ["search"]' in why_stopped(site, section=CHATS)
    assert ids(db) == ALL


@only("custom", "fast")
def test_a_table_of_nothing_but_tsvectors_needs_no_word_in_the_policy(site, db):
    db.run(
        "CREATE TABLE search (id text PRIMARY KEY REFERENCES messages ON DELETE CASCADE, words tsvector)",
        "INSERT INTO search SELECT id, to_tsvector(id) FROM messages",
    )

    site.sweep(section=CHATS)

    assert ids(db, "search") == {"live"}
