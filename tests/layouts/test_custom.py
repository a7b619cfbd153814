"""Schemas that people make themselves, and the mistakes that they can make in describing them."""

import json
from uuid import UUID

import pytest

from ebbtide_store import Swept
from tests.layouts.support import KEEP, OLD, RECENT, SWEEP, WINDOW, assert_refused, kept, logged, only
from tests.support.data import DAY, NOW
from tests.support.stores import STORES
from tests.support.stores.base import naive

BOTH = ("fast", "sqlite")
TURNS, FILES = STORES["custom"].options["children"]


def section(site, **options):
    site.store.options = {}
    return site.store.section(**options)


def left(site, column, table):
    return sorted(value for (value,) in site.store.query(f"SELECT {column} FROM {table}"))


@only("custom")
def test_names_are_only_ever_names(site):
    root, child, key, time = 'My "Chats" 100%', "select; --$$ {x}", "the :id %s", "Group (by)"
    quoted = {name: '"' + name.replace('"', '""') + '"' for name in (root, child, key, time)}
    place = site.store.pick('"A %schema".', "")
    site.store.run(
        *site.store.pick(['CREATE SCHEMA "A %schema"'], []),
        f"CREATE TABLE {place}{quoted[root]} ({quoted[key]} text PRIMARY KEY, {quoted[time]} timestamptz)",
        f"CREATE TABLE {place}{quoted[child]} ({quoted[key]} text REFERENCES {place}{quoted[root]})",
        f"INSERT INTO {place}{quoted[root]} VALUES ('idle', '{OLD}'), ('live', '{RECENT}')",
        f"INSERT INTO {place}{quoted[child]} VALUES ('idle'), ('live')",
    )
    options = {"table": root, "key": key, "time": time, "children": [{"table": child, "key": key}]}
    policy = section(site, **options, table_lock=True, **site.store.pick({"schema": "A %schema"}, {}))

    done = site.command(*SWEEP, section=policy)

    assert done.json["swept"] == vars(Swept(contexts=1, messages=1)), done.err
    assert left(site, "*", place + quoted[child]) == ["live"]
    [warning] = logged(done, "index_missing")
    site.store.run(warning["advice"].partition("run: ")[2].replace("CONCURRENTLY", ""))
    doctor = site.command("doctor", "--json", section=policy)
    assert {each["level"] for each in doctor.json["findings"]} == {"ok"}


@only("custom")
def test_a_key_may_be_several_columns_of_any_usual_type(site):
    chat = str(UUID(int=1))
    site.store.run(
        f"""CREATE TABLE chats (org bigint, id {site.store.pick("uuid", "text")}, shard char(4), who integer,
            at timestamptz, PRIMARY KEY (org, shard, id))""",
        f"CREATE TABLE lines (o bigint, s char(4), c {site.store.pick('uuid', 'text')})",
        f"""INSERT INTO chats VALUES (1, '{chat}', 'a', 9, '{OLD}'), (1, '{chat}', 'b', 9, '{RECENT}'),
            (2, '{chat}', 'a', 9, '{OLD}'), (9007199254740993, '{chat}', 'a', 9, '{OLD}')""",
        "INSERT INTO lines SELECT org, shard, id FROM chats",
    )
    options = {"table": "chats", "key": ["org", "shard", "id"], "time": "at", "tenant": "org", "owner": "who"}
    policy = section(site, **options, children=[{"table": "lines", "key": ["o", "s", "c"]}])

    site.sweep(keep=KEEP + '[tenants.2]\nkeep_contexts = "forever"\n', section=policy)

    assert left(site, "o || trim(s)", "lines") == left(site, "org || trim(shard)", "chats") == ["1b", "2a"]
    deleted = site.store.query("SELECT tenant, owner, context FROM ebbtide_audit WHERE action = 'sweep'")
    assert sorted(deleted) == [("1", "9", chat), ("9007199254740993", "9", chat)]


@only("custom")
def test_one_table_with_a_row_for_each_message_is_enough(site):
    rows = [("idle", "acme", OLD), ("idle", "acme", OLD), ("live", "acme", OLD), ("live", "acme", RECENT)]
    rows += [("mixed", "acme", OLD), ("mixed", "globex", OLD), (None, "acme", OLD)]
    site.store.run("CREATE TABLE log (session text, org text, created_at timestamptz)")
    site.store.insert(*(("log", {"session": s, "org": org, "created_at": str(at)}) for s, org, at in rows))

    result = site.sweep(section=section(site, table="log", key="session", time="created_at", tenant="org"))

    assert left(site, "coalesce(session, '')", "log") == ["", "live", "live", "mixed", "mixed"]
    assert (result.swept.contexts, kept(result)) == (1, {"undated": 1})


@only("custom", *BOTH)
def test_a_number_is_read_in_its_unit_and_a_wrong_unit_deletes_nothing(site):
    cutoff = int((NOW - WINDOW).timestamp())
    site.store.run(
        "CREATE TABLE chats (id text PRIMARY KEY, s double precision, ms bigint, ns bigint, counter integer)",
        *(
            f"INSERT INTO chats VALUES ('{id}', {at}, {at * 10**3}, {at * 10**9}, 40000000)"
            for id, at in {"older": cutoff - 1, "newer": cutoff}.items()
        ),
    )

    def would_go(time, unit):
        policy = section(site, table="chats", key="id", time=time, time_unit=unit)
        return site.sweep(dry_run=True, section=policy).swept.contexts

    assert [would_go(unit, unit) for unit in ("s", "ms", "ns")] == [1, 1, 1]
    assert [would_go(*wrong) for wrong in [("s", "ms"), ("ms", "s"), ("ms", "us"), ("counter", "s")]] == [
        0
    ] * 4
    site.sweep(section=section(site, table="chats", key="id", time="ms", time_unit="ms"))
    assert left(site, "id", "chats") == ["newer"]


@only("custom", "fast")
def test_a_time_with_no_zone_is_read_so_as_to_keep_longer_until_a_zone_is_named(site):
    site.store.run("CREATE TABLE chats (id text PRIMARY KEY, at timestamp, spelt text, number numeric)")
    # No zone is more than twelve hours behind UTC.
    for hours in (11, 13):
        at = naive(NOW - WINDOW - hours * DAY / 24)
        site.store.run(f"INSERT INTO chats VALUES ('{hours}', '{at}', '{at}', 1e400)")

    def would_go(time, **options):
        policy = section(site, table="chats", key="id", time=time, **options)
        return site.sweep(dry_run=True, section=policy).swept.contexts

    assert (would_go("at"), would_go("at", timezone="UTC")) == (1, 2)
    assert (would_go("spelt"), would_go("spelt", timezone="UTC", time_unit="s")) == (1, 2)
    assert would_go("number", time_unit="s") == 0


_MISTAKES = {
    "has no column 'nope'": ("", {"time": "nope"}),
    "say what it counts": ("ALTER TABLE chats ADD n bigint", {"time": "n"}),
    "is a view": ("CREATE VIEW old AS SELECT * FROM chats", {"table": "old", "children": []}),
    "ebbtide's own": ("", {"table": "ebbtide_audit"}),
    "not both": ("", {"tenant_from": "owner"}),
    "must include the conversation's id": ("", {"key": ["org", "user_id"]}),
    "after its `parent`": ("", {"children": [FILES, TURNS]}),
    "one column for each": ("", {"children": [TURNS | {"key": ["chat_id", "id"]}]}),
    "which its `key` does not match": ("", {"children": [TURNS | {"key": "id"}]}),
    "refers to 'chat_turns', not to 'chats'": ("", {"children": [{"table": "chat_files", "key": "turn_id"}]}),
    "is its own id": ("CREATE TABLE t (id text PRIMARY KEY)", {"children": [{"table": "t", "key": "id"}]}),
    "has no primary key": (
        "CREATE TABLE t (file text)",
        {"children": [TURNS, FILES, {"table": "t", "key": "file", "parent": "chat_files"}]},
    ),
    "cannot be a `key`": ("ALTER TABLE chats ADD raw BLOB", {"key": "raw", "children": []}),
}


@pytest.mark.parametrize("words", _MISTAKES)
@only("custom", "sqlite")
def test_a_description_that_could_delete_the_wrong_rows_is_refused(site, tables, words):
    change, options = _MISTAKES[words]
    tables.run(change)
    assert_refused(site, words, **options)


@only("custom", *BOTH)
def test_a_key_by_which_one_conversation_takes_another_with_it_is_refused(site, tables):
    tables.run("ALTER TABLE chats ADD forked_from text REFERENCES chats ON DELETE CASCADE")
    assert_refused(site, "chats (forked_from) has a foreign key to chats")


@only("custom", *BOTH)
def test_a_child_must_be_judged_before_a_cascade_reaches_it(site, tables):
    tables.run(
        "CREATE TABLE votes (chat text, turn text REFERENCES chat_turns ON DELETE CASCADE, at timestamptz)"
    )
    votes = {"table": "votes", "key": "chat", "time": "at"}

    assert_refused(site, "list votes after chat_turns", children=[votes, TURNS, FILES])
    assert site.sweep(children=[TURNS, FILES, votes]).swept == tables.size


@only("custom", "sqlite")
def test_a_description_that_looks_like_a_slip_gets_a_warning(site):
    site.store.run("CREATE TABLE chats (org text, id text, created_at timestamptz, PRIMARY KEY (id, org))")

    done = site.command(
        *SWEEP, section=section(site, table="chats", key="id", time="created_at", tenant="org")
    )

    assert "chats.created_at says when a conversation began" in done.json["stopped"]["custom"]
    assert "`key` leaves out ['org']" in json.dumps(logged(done, "layout_warning"))
