"""A small chat application, and triggers that are written once for both databases."""

import pytest

from ebbtide_store import LayoutMismatch
from tests.layouts.support import KEEP, OLD, RECENT

CHATS = """
[layouts.chats]
kind = "custom"
table = "chats"
key = "id"
time = "at"
tenant = "org"
children = [
  { table = "jobs", key = "chat_id", counts = "nothing" },
  { table = "messages", key = "chat_id", time = "at" },
]
"""
NOTES = '[layouts.notes]\nkind = "custom"\ntable = "notes"\nkey = "id"\ntime = "at"\n'
UNDO = KEEP + 'keep_deleted = "7d"\n'


@pytest.fixture
def db(site):
    """Chats `old` and `other` are old, and `live` is not. Each has a job and a message, named after it."""
    site.store.run(
        "CREATE TABLE chats (id text PRIMARY KEY, org text, at timestamptz)",
        "CREATE TABLE jobs (id text PRIMARY KEY, chat_id text REFERENCES chats)",
        "CREATE TABLE messages (id text PRIMARY KEY, chat_id text REFERENCES chats, at timestamptz)",
        f"INSERT INTO chats VALUES ('old', 'acme', '{OLD}'), ('other', 'acme', '{OLD}')",
        f"INSERT INTO chats VALUES ('live', 'bank', '{RECENT}')",
        "INSERT INTO jobs SELECT id, id FROM chats",
        "INSERT INTO messages SELECT id, id, at FROM chats",
    )
    return site.store


def ids(db, table="chats"):
    return {id for (id,) in db.query(f"SELECT id FROM {table}")}


def failures(result):
    return {each["context"]: each["error"] for each in result.failed}


def refer(db, table, column, row, target, to):
    db.run(f"ALTER TABLE {table} ADD {column} text REFERENCES {target}")
    db.run(f"UPDATE {table} SET {column} = '{to}' WHERE id = '{row}'")


def restore_all(site, section=CHATS):
    keep = '[defaults]\nkeep_deleted = "7d"\n'
    done = site.command(
        "restore", "--tenant", "acme", "--since", "2000-01-01", "--yes", keep=keep, section=section
    )
    assert done.status == 0, done


def trigger(db, name, timing, event, table, body):
    """The statements that make a row trigger. `timing` can be DEFERRED, which on SQLite is AFTER."""
    if not db.postgres:
        timing = timing.replace("DEFERRED", "AFTER")
        return [f"CREATE TRIGGER {name} {timing} {event} ON {table} BEGIN {body}; END"]
    start = f"CREATE TRIGGER {name} {timing} {event} ON {table}"
    if timing == "DEFERRED":
        start = f"CREATE CONSTRAINT TRIGGER {name} AFTER {event} ON {table} INITIALLY DEFERRED"
    row = "OLD" if event == "DELETE" else "NEW"
    return [
        f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {body}; RETURN {row}; END$$",
        f"{start} FOR EACH ROW EXECUTE FUNCTION {name}()",
    ]


def on_delete(db, table, body, timing="AFTER", name="hook"):
    db.run(*trigger(db, name, timing, "DELETE", table, body))


def why_stopped(site, **policy):
    """Runs a sweep in which the layout `chats` must be stopped."""
    try:
        return site.run(**policy).stopped["chats"]
    except LayoutMismatch as error:
        return str(error)
