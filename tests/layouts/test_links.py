"""A child whose key has another type or collation than its parent's, or is inside JSON."""

import json
from uuid import UUID

import pytest

from tests.layouts.support import KEEP, OLD, RECENT, SWEEP, kept, logged, only
from tests.layouts.test_custom import BOTH, left, section
from tests.layouts.test_rows_read import rows_read

A, B = (str(UUID(int=0xABC << 100 | n)) for n in range(2))


def make(site, root, child, chats, messages, **link):
    """`chats` are all old. Each message is (a label, its key as SQL, its time)."""
    site.store.run(
        f"CREATE TABLE chats (id {root} PRIMARY KEY, at timestamptz)",
        f"CREATE TABLE messages (label text, chat_id {child}, at timestamptz)",
        *["CREATE INDEX by_chat ON messages (chat_id)"] * (not link),
        *(f"INSERT INTO chats VALUES ({id}, '{OLD}')" for id in chats),
        *(f"INSERT INTO messages VALUES ('{label}', {key}, '{at}')" for label, key, at in messages),
    )
    children = [{"table": "messages", "key": "chat_id", "time": "at", **link}]
    return section(site, table="chats", key="id", time="at", children=children)


def ids(site):
    return sorted(str(id) for (id,) in site.store.query("SELECT id FROM chats"))


@pytest.mark.parametrize(
    ("root", "child", "spelt"),
    [
        ("integer", "", "'{}'"),
        ("integer", "", "{}"),
        ("integer", "text", "'{}.0'"),
        ("integer", "text", "'0{}'"),
        ("", "text", "'{}'"),
        ("text", "", "{}"),
        ("text", "integer", "{}"),
    ],
)
@only("custom", "sqlite")
def test_on_sqlite_a_message_dates_its_chat_and_goes_with_it_however_its_key_is_stored(
    site, root, child, spelt
):
    messages = [("live", spelt.format(2), RECENT), ("idle", spelt.format(3), OLD), ("junk", "'3x'", OLD)]
    policy = make(site, root, child, [2, 3], [*messages, ("other", spelt.format(30), OLD)])

    assert site.sweep(section=policy).swept.messages == 1

    assert (ids(site), left(site, "label", "messages")) == (["2"], ["junk", "live", "other"])


@only("custom", "sqlite")
def test_on_sqlite_two_ids_that_spell_one_number_are_two_chats(site):
    policy = make(site, "text", "integer", ["'2'", "'02'"], [("of 2", 2, OLD)])
    site.store.run(f"UPDATE chats SET at = '{RECENT}' WHERE id = '2'")

    assert kept(site.sweep(section=policy)) == {"kept": 1}
    site.command("erase", "--tenant", "default", "--context", "02", "--yes", section=policy)

    assert (ids(site), left(site, "label", "messages")) == (["2"], ["of 2"])


@pytest.mark.parametrize(
    ("root", "child", "chats", "keys"),
    [
        ("uuid", "text", [A, B], [A.upper(), B]),
        ("uuid", "varchar(32)", [A, B], [A.replace("-", ""), B.replace("-", "").upper()]),
        ("bigint", "text", [2, 9_100_000_000_000_000_003], [2, 9_100_000_000_000_000_003]),
        ("text", "uuid", [A, B], [A, B]),
        ("text", "integer", [2, "3"], [2, 3]),
    ],
)
@only("custom", "fast", "plain")
def test_on_postgres_a_message_dates_its_chat_and_goes_with_it_whatever_its_type(
    site, root, child, chats, keys
):
    junk = [("junk", f"'{'9' * 30}x'", OLD), ("large", f"'{'9' * 19}'", OLD)] * (root != "text")
    messages = [("live", f"'{keys[0]}'", RECENT), ("idle", f"'{keys[1]}'", OLD), *junk]
    policy = make(site, root, child, [f"'{id}'" for id in chats], messages)

    assert site.sweep(section=policy).swept.messages == 1

    assert ids(site) == [str(chats[0])]
    assert left(site, "label", "messages") == [*(label for label, _, _ in junk), "live"]


@only("custom", "fast")
def test_an_id_that_the_childs_type_would_respell_keeps_its_chat(site):
    policy = make(site, "text", "uuid", [f"'{A.upper()}'", "'no uuid'"], [("live", f"'{A}'", RECENT)])
    assert (kept(site.sweep(section=policy)), ids(site)) == ({"kept": 1}, [A.upper()])


@only("custom", "fast")
def test_types_that_cannot_be_compared_are_refused(site):
    done = site.command(*SWEEP, section=make(site, "uuid", "integer", [f"'{A}'"], []))
    assert (done.status, "messages.chat_id and chats.id cannot be compared" in done.err) == (2, True)


@only("custom", *BOTH)
def test_a_json_column_with_no_path_is_refused(site):
    done = site.command(*SWEEP, section=make(site, "text", "json", ["'a'"], [], counts="nothing"))
    assert (done.status, "with `path`" in done.err) == (2, True)


def ignoring_case(site):
    if site.store.postgres:
        site.store.run(
            "CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )
    return "text COLLATE nocase"


@only("custom")
def test_a_childs_collation_never_reaches_another_chats_rows(site):
    policy = make(site, "text", ignoring_case(site), ["'a'", "'A'"], [("a", "'a'", OLD), ("A", "'A'", OLD)])
    site.store.run(f"UPDATE chats SET at = '{RECENT}' WHERE id = 'A'")

    site.sweep(section=policy)

    assert (ids(site), left(site, "label", "messages")) == (["A"], ["A"])


@only("custom")
def test_a_parents_collation_says_which_rows_are_its_own(site):
    policy = make(
        site, ignoring_case(site), "text", ["'a'", "'b'"], [("a", "'A'", RECENT), ("b", "'B'", OLD)]
    )

    site.sweep(section=policy)

    assert (ids(site), left(site, "label", "messages")) == (["a"], ["a"])


@only("custom")
def test_a_key_inside_json_links_a_child_and_the_index_that_is_printed_serves_it(site):
    documents = {"live": ({"chat": 2}, RECENT), "idle": ({"chat": "3", "x": "\0"}, OLD), "none": ([3], OLD)}
    messages = [(label, f"'{json.dumps(document)}'", at) for label, (document, at) in documents.items()]
    policy = make(site, "integer", "json", [2, 3], messages, path="chat")
    [warning] = logged(site.command(*SWEEP, "--dry-run", section=policy), "index_missing")
    statement = warning["advice"].partition("run: ")[2].replace("CONCURRENTLY", "")
    site.store.run(statement)

    done = site.command(*SWEEP, section=policy)

    assert (ids(site), left(site, "label", "messages")) == (["2"], ["live", "none"])
    assert logged(done, "index_missing") == []


@pytest.mark.parametrize("link", [{}, {"path": "chat"}], ids=["text", "json"])
@only("custom", "fast")
def test_a_converted_key_does_not_make_each_context_read_the_whole_child(site, link):
    policy = make(site, "uuid", "jsonb" if link else "text", [], [], **link)
    key = "jsonb_build_object('chat', id)" if link else "id"
    site.store.run(
        f"INSERT INTO chats SELECT gen_random_uuid(), '{OLD}' FROM generate_series(1, 200)",
        f"INSERT INTO messages SELECT '', {key}, at FROM chats",
    )
    for warning in logged(site.command(*SWEEP, "--dry-run", section=policy), "index_missing") * bool(link):
        site.store.run(warning["advice"].partition("run: ")[2].replace("CONCURRENTLY", ""))
    before = rows_read(site.store, ["messages"])

    assert site.sweep(keep=KEEP, section=policy).swept.messages == 200

    assert rows_read(site.store, ["messages"]) - before < 10 * 200
