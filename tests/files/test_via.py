"""Rows that a conversation points at go with the last conversation that does, and return with the first."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.data import sql
from tests.support.operator import Gate, ago

LAYOUT = """
[layouts.chats]
kind = "custom"
table = "chats"
key = "id"
time = "at"
timezone = "UTC"
owner = "usr"

[[layouts.chats.children]]
table = "messages"
key = "chat_id"

[[layouts.chats.children]]
table = "uploads"
parent = "messages"
via = "upload_id"
{via}

[[layouts.chats.children]]
table = "chunks"
parent = "uploads"
key = "upload_id"
"""
TRASH = 'keep_deleted = "7d"'


class Uploads:
    """Chats whose messages point at uploads. `key` is the foreign key by which they do, if any."""

    def __init__(self, site, key="REFERENCES uploads", via="", more=""):
        self.site, self.url = site, site.url
        self.execute(
            "CREATE TABLE uploads (id integer PRIMARY KEY, name text)",
            "CREATE TABLE chunks (upload_id integer, body text)",
            "CREATE TABLE chats (id text PRIMARY KEY, usr text, at text, cover integer)",
            f"CREATE TABLE messages (id text PRIMARY KEY, chat_id text, upload_id integer {key})",
        )
        self.policy(via, more)

    def policy(self, via="", more="", layout=LAYOUT):
        self.site.deployment.policy(f'[defaults]\nkeep_contexts = "30d"\n{more}\n{layout.format(via=via)}')

    def execute(self, *statements):
        for statement in statements:
            sql(self.url, statement)

    def upload(self, *ids):
        for id in ids:
            self.execute(
                f"INSERT INTO uploads VALUES ({id}, 'n{id}')", f"INSERT INTO chunks VALUES ({id}, 'text')"
            )

    def chat(self, id, *uploads, days=40, owner="u1"):
        self.execute(f"INSERT INTO chats VALUES ('{id}', '{owner}', '{ago(days).isoformat()}', NULL)")
        self.execute(
            *(f"INSERT INTO messages VALUES ('{id}{n}', '{id}', {u})" for n, u in enumerate(uploads))
        )

    def left(self):
        uploads = sorted(id for (id,) in sql(self.url, "SELECT id FROM uploads"))
        assert sorted(id for (id,) in sql(self.url, "SELECT upload_id FROM chunks")) == uploads
        return "".join(sorted(id for (id,) in sql(self.url, "SELECT id FROM chats"))), uploads

    def restore(self, *scope, status=0):
        return self.site.run("restore", "--tenant", "default", "--yes", *scope, status=status)


@pytest.mark.parametrize(
    "key", ["", "REFERENCES uploads ON DELETE RESTRICT", "REFERENCES uploads ON DELETE CASCADE"]
)
def test_a_row_goes_with_the_last_conversation_that_refers_to_it(site, key):
    app = Uploads(site, key)
    app.upload(1, 2, 3, 4)
    app.chat("a", 1, 1, 2, 3, "NULL")
    app.chat("b", 2)
    app.chat("c", 3, days=1)
    assert site.json("sweep", "--dry-run")["swept"] == site.json("sweep")["swept"]
    assert app.left() == ("c", [3, 4])


def test_anything_else_that_refers_to_it_keeps_it(site):
    uses = """used_by = [
        { table = "avatars", column = "upload" },
        { table = "lists", column = "ids", contains = true },
        { table = "absent", column = "upload", optional = true },
    ]"""
    app = Uploads(site, via=uses)
    app.upload(1, 2, 3, 4, 5, 6)
    app.chat("a", 1, 2, 3, 4, 5)
    app.execute(
        "CREATE TABLE knowledge (upload_id integer REFERENCES uploads ON DELETE CASCADE)",
        "CREATE TABLE avatars (upload text)",
        "CREATE TABLE lists (ids text)",
        "ALTER TABLE uploads ADD COLUMN original integer REFERENCES uploads ON DELETE CASCADE",
        "INSERT INTO knowledge VALUES (1)",
        "INSERT INTO avatars VALUES ('2')",
        "INSERT INTO lists VALUES ('[3]')",
        "UPDATE uploads SET original = 4 WHERE id = 6",
    )
    site.run("sweep")
    assert app.left() == ("", [1, 2, 3, 4, 6])
    assert sql(site.url, "SELECT upload_id FROM knowledge") == [(1,)]


def test_a_second_column_of_the_conversation_leads_to_it_too(site):
    app = Uploads(site, via='used_by = [{ table = "chats", column = "cover" }]')
    app.upload(1, 2)
    app.chat("a", 2)
    app.chat("b", days=1)
    app.execute("UPDATE chats SET cover = CASE id WHEN 'a' THEN 1 ELSE 2 END")
    site.run("sweep")
    assert app.left() == ("b", [2])


def test_it_returns_with_whichever_conversation_is_restored_first(site):
    app = Uploads(site, more=TRASH)
    app.upload(1, 2, 3)
    app.chat("a", 1, 2)
    app.chat("b", 2, 3)
    app.chat("c", 2)
    site.run("sweep")
    assert app.left() == ("", [])
    app.policy(more=TRASH + '\n[tenants.default]\nkeep_contexts = "forever"')
    app.restore("--context", "a")
    assert app.left() == ("a", [1, 2])
    app.restore("--since", ago(1).isoformat())
    assert app.left() == ("abc", [1, 2, 3])


def test_a_restore_never_points_at_a_newer_row_with_the_same_number(lite):
    app = Uploads(lite, more=TRASH)
    app.upload(1)
    app.chat("a", 1)
    lite.run("sweep")
    app.execute(
        "INSERT INTO uploads (name) VALUES ('of another person')", "INSERT INTO chunks VALUES (1, 'theirs')"
    )
    app.policy(more=TRASH + '\n[tenants.default]\nkeep_contexts = "forever"')
    done = app.restore("--context", "a", status=1)
    assert "may be in use again" in " ".join((done.out + done.err).split())
    assert app.left() == ("", [1])


def test_a_keep_rule_on_the_row_keeps_the_conversation(site):
    app = Uploads(site)
    app.policy(layout=LAYOUT + '[[layouts.chats.keep]]\ntable = "uploads"\ncolumn = "name"\nis = "n1"')
    app.upload(1, 2)
    app.chat("a", 1)
    app.chat("b", 2)
    site.run("sweep")
    assert app.left() == ("a", [1])


def test_an_erasure_takes_only_the_rows_that_no_one_else_uses(site):
    app = Uploads(site)
    app.upload(1, 2, 3)
    app.chat("a", 1, 2, days=1)
    app.chat("b", 2, days=1, owner="u2")
    site.erase("--owner", "u1", tenant="default")
    assert app.left() == ("b", [2, 3])


def test_two_conversations_that_are_swept_at_once_do_not_leave_it_to_each_other(pg):
    app = Uploads(pg)
    app.upload(1)
    app.chat("a", 1, owner="u1")
    app.chat("b", 1, owner="u2", days=1)
    pg.run("sweep", "--dry-run")
    pg.hold("--owner", "someone else", tenant="default")
    erase_b = ("ebbtide_worker", "erase", "--tenant", "default", "--context", "b", "--yes")
    with ThreadPoolExecutor() as pool, Gate(pg.url, "b") as gate:
        erasing = pool.submit(pg.deployment.spawn, *erase_b)
        gate.reached()
        assert pg.deployment.command("sweep", "--json").json["skipped"]["locked"] == 1
        gate.open()
        assert erasing.result().status == 0
    pg.run("sweep")
    assert app.left() == ("", [])


@pytest.mark.parametrize(
    ("key", "via", "complaint"),
    [
        ("REFERENCES chunks (body)", "upload_id", "refers to chunks.body, not to uploads.id"),
        ("", "id", "is the id of 'messages' itself"),
        ("", "upload", "has no column 'upload'"),
    ],
)
def test_a_wrong_column_is_refused(lite, key, via, complaint):
    app = Uploads(lite, key)
    app.policy(layout=LAYOUT.replace('via = "upload_id"', f'via = "{via}"'))
    done = lite.deployment.command("sweep")
    assert done.status and complaint in " ".join((done.out + done.err).split())
