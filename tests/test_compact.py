"""`ebbtide compact` gives space back, changes no row, and never makes the application queue."""

import os
import shutil
from collections import namedtuple
from pathlib import Path

import psycopg
import pytest

from ebbtide_worker import compact
from tests.support.data import sql

LAYOUT = '[layouts.chats]\nkind = "custom"\ntable = "chats"\nkey = "id"\ntime = "at"\ntimezone = "UTC"'


def bloat(site):
    """Leaves 30 of 3,000 chats."""
    site.deployment.policy(LAYOUT)
    sql(site.url, "CREATE TABLE chats (id integer PRIMARY KEY, at text, body text)")
    numbers = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000) SELECT i"
    sql(site.url, f"INSERT INTO chats {numbers}, '2020-01-01 00:00', '{'x' * 900}' FROM n")
    assert site.json("compact", "--yes")["rewrites"] == []
    sql(site.url, "DELETE FROM chats WHERE id - id / 100 * 100 > 0")


def size(site):
    if site.url.startswith("sqlite"):
        return Path(site.url.removeprefix("sqlite:///")).stat().st_size
    return sql(site.url, "SELECT pg_total_relation_size('chats')")[0][0]


def test_it_says_what_it_would_gain_and_asks_and_then_gains_that(site):
    bloat(site)
    before, rows = size(site), sql(site.url, "SELECT * FROM chats ORDER BY id")
    declined = site.run("compact", status=1, stdin="n\n")
    assert all(words in declined.out for words in ("would free about", "of free disk", "the application can"))
    assert size(site) == before

    (rewrite,) = site.json("compact", stdin="y\n")["rewrites"]
    assert (rewrite["state"], rewrite["freed"]) == ("compacted", before - size(site))
    assert rewrite["freed"] == pytest.approx(rewrite["gain"], rel=0.1) and rewrite["freed"] > 2_000_000
    assert sql(site.url, "SELECT * FROM chats ORDER BY id") == rows
    assert "nothing to compact" in site.run("compact").out


def test_a_table_that_is_in_use_is_not_queued_for(pg, monkeypatch):
    monkeypatch.setattr(compact, "PATIENCE_SECONDS", 0)
    bloat(pg)
    before = size(pg)
    with psycopg.connect(pg.url) as application:
        application.execute("SELECT FROM chats")
        (rewrite,) = pg.json("compact", "--yes", status=1)["rewrites"]
    assert (rewrite["state"], size(pg)) == ("in_use", before)


def test_a_role_that_does_not_own_the_table_is_told_so(pg):
    bloat(pg)
    role = f"sweeper_{os.getpid()}"
    sql(pg.url, f"CREATE ROLE {role} LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
    pg.deployment.environment["EBBTIDE_DATABASE_URL"] = pg.url.replace("postgres@", f"{role}@")
    assert "connect as postgres" in pg.run("compact", "--yes", status=1).out


def test_it_refuses_to_fill_the_disk(lite, monkeypatch):
    bloat(lite)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    assert "and there is 1.0 kB" in lite.run("compact", "--yes", status=1).out


def test_it_never_renumbers_the_rows_of_a_full_text_index(lite):
    bloat(lite)
    for statement in (
        "CREATE TABLE notes (body text)",
        "INSERT INTO notes (rowid, body) VALUES (7, 'seven')",
        "CREATE VIRTUAL TABLE search USING fts5(body, content='notes')",
    ):
        sql(lite.url, statement)
    assert "give notes any index" in lite.run("compact", "--yes", status=1).out
    sql(lite.url, "CREATE INDEX notes_body ON notes (body)")
    lite.run("compact", "--yes")
    assert sql(lite.url, "SELECT rowid FROM notes") == [(7,)]
