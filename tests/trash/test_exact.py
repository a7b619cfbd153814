"""A restore is exact where ids are used again, keys lead nowhere, or the layout has been mended."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.data import sql
from tests.support.operator import ago

from .support import ON_POSTGRES, ON_SQLITE, Chats, everything, in_trash, refusals


def without_keys(site, *statements):
    """As most programs write to SQLite, which ignores foreign keys until it is told otherwise."""
    with closing(sqlite3.connect(site.url.removeprefix("sqlite:///"))) as connection:
        connection.executescript(";".join(statements))


def test_a_whole_run_returns_with_no_tenant_named(site):
    site.add({"a": 60})
    site.add({"b": 60}, tenant="globex")
    before = everything(site.url)
    site.policy("30d", deleted="7d")
    said = site.run("sweep").out
    run = site.json("trash", "list")[0]["run"]
    assert f"ebbtide restore --run {run}" in said

    site.policy(deleted="7d", more='[tenants.globex]\nkeep_contexts = "30d"')
    report = site.json("restore", "--run", run, "--yes", status=1)
    assert (refusals(report), site.left()) == ({"b": "would_expire"}, {"a"})
    site.policy(deleted="7d")
    site.run("restore", "--run", run, "--yes")

    assert everything(site.url) == before
    assert "say what to restore" in site.run("restore", "--since", "2000-01-01", status=2).err


@ON_SQLITE
def test_rows_whose_ids_were_used_again_get_new_ones_in_the_same_order(site):
    chats = Chats(site)
    for n in range(4):
        chats.add(f"old{n}", 60, messages=3)
    texts = "SELECT chat_id, body FROM messages WHERE chat_id <> 'new' ORDER BY chat_id, id"
    before = sql(site.url, texts)
    chats.sweep()
    chats.add("new", 0, messages=4)
    newer = sql(site.url, "SELECT * FROM messages")

    report = chats.restore()

    assert (sql(site.url, texts), report["rows_renumbered"]) == (before, 6)
    assert sql(site.url, "SELECT * FROM messages WHERE chat_id = 'new'") == newer


@ON_SQLITE
@pytest.mark.parametrize("key", ["REFERENCES messages", ""], ids=["foreign key", "policy"])
def test_an_id_that_other_rows_refer_to_is_never_renewed(site, key):
    chats = Chats(site, f"CREATE TABLE votes (message_id integer {key})")
    chats.children += ', { table = "votes", key = "message_id", parent = "messages" }'
    chats.add("voted", 60)
    chats.run("INSERT INTO votes VALUES (1)")
    chats.sweep()
    chats.add("new", 0)
    newer = everything(site.url)

    (refused,) = chats.restore(status=1)["refused"]

    assert ("AUTOINCREMENT" in refused["error"], everything(site.url)) == (True, newer)


@ON_SQLITE
@pytest.mark.parametrize("deferred", ["", "DEFERRABLE INITIALLY DEFERRED"])
def test_a_key_that_led_nowhere_does_so_again_but_no_other_may(site, deferred):
    chats = Chats(
        site,
        "CREATE TABLE users (id text PRIMARY KEY)",
        "INSERT INTO users VALUES ('u1')",
        f"CREATE TABLE tags (chat_id REFERENCES chats ON DELETE CASCADE, by REFERENCES users {deferred})",
        "ALTER TABLE messages ADD author REFERENCES users",
        layout='may_change = ["tags"]',
    )
    chats.add("old", 60)
    without_keys(site, "INSERT INTO tags VALUES ('old', 'nobody')", "UPDATE messages SET author = 'u1'")
    before = everything(site.url)
    chats.sweep()

    chats.run("DELETE FROM users")
    assert refusals(chats.restore(status=1)) == {"old": "failed"}
    chats.run("INSERT INTO users VALUES ('u1')")
    chats.restore()

    assert everything(site.url) == before


@ON_POSTGRES
@pytest.mark.parametrize("constraint", ["CHECK (body <> 'odd')", "FOREIGN KEY (body) REFERENCES words"])
def test_rows_that_a_newer_constraint_would_not_take_back_are_not_swept(site, constraint):
    chats = Chats(site, "CREATE TABLE words (word text PRIMARY KEY)", "INSERT INTO words VALUES ('fine')")
    for id in ("fine", "odd"):
        chats.add(id, 60)
    chats.run("UPDATE messages SET body = chat_id", f"ALTER TABLE messages ADD {constraint} NOT VALID")
    before = everything(site.url)

    (failed,) = chats.sweep(status=1)["failed"]
    assert (failed["context"], "could not be restored" in failed["error"], chats.left()) == (
        "odd",
        True,
        {"odd"},
    )
    chats.restore()

    assert everything(site.url) == before


@ON_POSTGRES
def test_a_cascade_that_does_not_act_brings_back_no_second_row(site):
    chats = Chats(
        site,
        "CREATE TABLE tags (chat_id text REFERENCES chats ON DELETE CASCADE)",
        layout='may_change = ["tags"]',
    )
    chats.add("old", 60)
    # As with NOT ENFORCED, which needs PostgreSQL 18, the key then has no trigger that acts.
    chats.run("INSERT INTO tags VALUES ('old')", "ALTER TABLE chats DISABLE TRIGGER ALL")
    before = everything(site.url)

    chats.sweep()
    assert sql(site.url, "SELECT * FROM tags") == [("old",)]
    chats.restore()

    assert everything(site.url) == before


def test_once_a_wrong_time_is_mended_what_is_in_use_returns_and_what_is_idle_does_not(site):
    chats = Chats(site, f"ALTER TABLE chats ADD opened_at timestamptz DEFAULT '{ago(90)}'")
    chats.add("today", 0, messages=0)
    chats.add("idle", 60, messages=0)
    chats.time = "opened_at"
    assert chats.sweep()["swept"]["contexts"] == 2
    chats.time = "updated_at"
    chats.policy('keep_contexts = "30d"')
    site.run("approve", "--yes")

    report = site.run("restore", "--tenant", "acme", "--owner", "u1", "--json", stdin="y\n", status=1).json

    assert (refusals(report), chats.left(), in_trash(site)) == ({"idle": "would_expire"}, {"today"}, ["idle"])
