"""What is swept and then restored is exactly what was there."""

import random
import sqlite3
import struct
from contextlib import closing

import pytest

from ebbtide_store.sweep import copying
from tests.support.data import sql
from tests.support.operator import ago
from tests.support.stores import EVERYWHERE

from .support import BOTH_RUNNERS, ON_POSTGRES, ON_SQLITE, everything, in_trash, pieces, restore, sweep

AWKWARD = {
    "a_float float8": "0.1::float8 + 0.2",
    "a_real real": "'1.17549435e-38'",
    "not_a_number numeric": "'NaN'",
    "json_null jsonb": "'null'",
    "raw_json json": r"""'{"b": 1,  "a": "\u0000", "b": 2}'""",
    "bounded int[]": "'[0:1][3:4]={{1,NULL},{3,4}}'",
    "words text[]": """'{NULL,"NULL","","a,\\"b"}'""",
    "bytes bytea": r"'\x00ff5c'",
    "span interval": "'-1 year +2 days -00:00:03.5'",
    "instant timestamptz": "'2024-02-03 04:05:06.789+05:30'",
    "day date": "'2024-02-03'",
    "never timestamp": "'infinity'",
    "padded char(4)": "'a'",
    "bits bit(3)": "'101'",
    "price money": "'12.34'",
    "fragment xml": "XMLPARSE(CONTENT 'a <b/> c')",
    "during tstzrange": "'[2024-02-03,2024-03-04)'",
    "nothing text": "NULL",
    "blank text": "''",
    '"Odd ""name"" 100% :x" text': "'(\"\\,{})\n\U0001f30a'",
    "found bool": "false",
}
ODD_SETTINGS = (
    "DateStyle = 'SQL, DMY'",
    "IntervalStyle = sql_standard",
    "extra_float_digits = -3",
    "bytea_output = escape",
    "xmloption = document",
    "array_nulls = off",
)


def add_awkward_columns(site, tables, columns):
    for table in tables:
        added = ", ".join(f"ADD {column} DEFAULT {AWKWARD[column]}" for column in columns)
        # Without the defaults, only the copy can bring the values back.
        dropped = ", ".join(f"ALTER {column.rpartition(' ')[0]} DROP DEFAULT" for column in columns)
        site.store.run(f"ALTER TABLE {table} {added}", f"ALTER TABLE {table} {dropped}")


def set_for_database(site, *settings):
    site.store.run(*(f"ALTER DATABASE {site.url.rpartition('/')[2]} SET {each}" for each in settings))


@pytest.mark.parametrize(("url", "kind"), EVERYWHERE, indirect=["url"])
def test_every_table_of_every_layout_comes_back_identical(site):
    site.add({"old-1": 60, 'it\'s "old", 100%': 50, "recent": 1})
    if site.store.has_user_state:
        site.store.add_user_state("u2", ago(60))
    if site.store.postgres:
        add_awkward_columns(site, site.store.links, ["a_float float8", "span interval", "day date"])
        set_for_database(site, *ODD_SETTINGS)
    before = everything(site.url)

    swept = sweep(site, user_state="30d")["swept"]
    assert (swept["contexts"], site.left()) == (2, {"recent"})
    if site.store.postgres:
        set_for_database(site, "DateStyle = 'German, MDY'", "IntervalStyle = iso_8601")
    assert restore(site)["restored"] == swept

    assert everything(site.url) == before
    assert (in_trash(site), pieces(site)) == ([], 0)


@ON_POSTGRES
@BOTH_RUNNERS
@pytest.mark.parametrize("kind", ["custom"])
def test_awkward_values_come_back_exactly_under_odd_settings(site, top):
    site.add({"old": 60})
    add_awkward_columns(site, site.store.links, AWKWARD)
    site.store.run(
        "CREATE TYPE mood AS ENUM ('glad', 'sad'); CREATE TYPE pair AS (a text, b float8)",
        "CREATE DOMAIN short AS varchar(5) NOT NULL",
        "ALTER TABLE chat_turns ADD serial int GENERATED ALWAYS AS IDENTITY, ADD mood mood, ADD pair pair, "
        "ADD short short DEFAULT 'abc', ADD size int GENERATED ALWAYS AS (length(body)) STORED",
        "UPDATE chat_turns SET mood = 'sad', pair = ROW(NULL, NULL), short = 'xyz'",
    )
    before = everything(site.url)
    set_for_database(site, *ODD_SETTINGS, "TimeZone = 'Asia/Kolkata'")

    assert sweep(site, top=top)["swept"]["contexts"] == 1
    set_for_database(site, "DateStyle = 'SQL, MDY'", "IntervalStyle = iso_8601", "TimeZone = 'Europe/Dublin'")
    restore(site)

    assert everything(site.url) == before


@ON_SQLITE
@pytest.mark.parametrize("kind", ["custom"])
def test_any_value_that_sqlite_can_hold_comes_back_with_its_kind_and_in_its_order(site):
    site.add({"old": 60}, messages=1)
    ((turn,),) = sql(site.url, "SELECT id FROM chat_turns")
    doubles = (struct.unpack("d", random.Random(n).randbytes(8))[0] for n in range(300))
    values = [
        None,
        "",
        b"",
        1,
        1.0,
        "1",
        -(2**63),
        float("inf"),
        5e-324,
        "a\0b",
        b"\0\xff",
        '[1,"x"]',
        *doubles,
    ]
    site.store.run(
        'ALTER TABLE chat_files ADD "any :x%"', "ALTER TABLE chat_files ADD size AS (length(body))"
    )
    with closing(sqlite3.connect(site.url.removeprefix("sqlite:///"))) as connection, connection:
        connection.executemany("INSERT INTO chat_files VALUES (?, 'x', ?)", [(turn, each) for each in values])
        connection.execute("INSERT INTO chat_files VALUES (?, 'x', CAST(x'4af8726e' AS TEXT))", [turn])
    in_order = 'SELECT CAST("any \\:x%" AS BLOB) FROM chat_files ORDER BY rowid'
    before = everything(site.url), sql(site.url, in_order)

    sweep(site)
    restore(site)

    assert (everything(site.url), sql(site.url, in_order)) == before


@pytest.mark.parametrize("kind", ["custom"])
def test_a_large_context_is_stored_in_pieces_and_its_rows_may_refer_across_them(site, monkeypatch):
    monkeypatch.setattr(copying, "PIECE_BYTES", 1000)
    site.add({"long": 60}, messages=100)
    site.store.run(
        "ALTER TABLE chat_turns ADD answers text REFERENCES chat_turns",
        "UPDATE chat_turns SET answers = (SELECT max(id) FROM chat_turns)",
    )
    before = everything(site.url)

    sweep(site)
    assert pieces(site) > 20
    restore(site)

    assert everything(site.url) == before


@pytest.mark.parametrize(
    ("url", "kind"), [("pg", "native"), ("sqlite", "native"), ("pg", "milo")], indirect=["url"]
)
def test_what_the_janitor_took_returns_after_the_conversation_that_was_swept_later(site):
    site.add({"old": 60, "recent": 2})
    before = everything(site.url)
    site.policy("30d", finished_tasks="1d", deleted="7d")
    assert site.json("janitor")["swept"]["tasks"] == 2
    assert sweep(site)["swept"]["contexts"] == 1

    assert restore(site)["entries_total"] == 3
    assert everything(site.url) == before


def test_nothing_is_copied_unless_keep_deleted_is_set_for_that_tenant(site):
    site.add({"copied": 60})
    site.add({"not-copied": 60}, tenant="globex")

    sweep(site, deleted=None, more='[tenants.acme]\nkeep_deleted = "7d"')

    assert (site.left(), in_trash(site)) == (set(), ["copied"])
