"""What a `custom` section can say beyond its tables: keep rules, times, `context`, and user state."""

import pytest

from ebbtide_schedules.policy.policy_file import PolicyInvalid, parse
from ebbtide_store import Swept
from tests.layouts.support import KEEP, OLD, RECENT, SWEEP, assert_refused, kept, logged, only
from tests.layouts.test_custom import BOTH, FILES, TURNS, left, section
from tests.support.stores import Context

AWKWARD = "it's \\ :x %s $$"


@only("custom")
def test_each_kind_of_keep_rule_keeps_exactly_what_it_says(site, tables):
    columns = ("pinned boolean", "label text", "rank integer", "link text", "meta json")
    tables.run(
        *(f"ALTER TABLE chats ADD {column}" for column in columns),
        "ALTER TABLE chat_turns ADD state text DEFAULT 'done'",
        "CREATE TABLE stars (chat_id text)",
    )
    kept_by = {
        "pinned": "pinned = true",
        "label": "label = '{}'".format(AWKWARD.replace("'", "''")),
        "rank": "rank = 0",
        "link": "link = ''",
        "json": r"""meta = '{"nul": "\u0000", "a": {"b": "ø"}}'""",
        "no object": "meta = '[]'",
    }
    near_misses = {
        "misses": """pinned = false, label = 'it', rank = 10, meta = '{"a": {"b": "o"}, "b": "ø"}'"""
    }
    tables.add_many(
        Context(id, OLD) for id in [*kept_by, *near_misses, "nulls", "busy", "no state", "starred"]
    )
    tables.run(
        *(f"UPDATE chats SET {change} WHERE id = '{id}'" for id, change in (kept_by | near_misses).items()),
        "UPDATE chat_turns SET state = 'busy' WHERE chat_id = 'busy' AND id LIKE '%0'",
        "UPDATE chat_turns SET state = NULL WHERE chat_id = 'no state'",
        "INSERT INTO stars VALUES ('starred')",
    )
    keep = [
        {"column": "pinned", "is": True},
        {"column": "label", "is": [AWKWARD, "other"]},
        {"column": "rank", "is": [0, 1]},
        {"column": "link", "is_set": True},
        {"column": "meta", "path": ["a", "b"], "is": "ø"},
        {"table": "chat_turns", "column": "state", "is_not": ["done", "failed"]},
        {"table": "stars"},
        {"column": "of_a_later_release", "is": True, "optional": True},
    ]
    children = [TURNS, FILES, {"table": "stars", "key": "chat_id"}]

    result = site.sweep(section=tables.section(keep=keep, children=children))

    assert tables.contexts() == {*kept_by, "busy", "no state", "starred"}
    assert kept(result) == {"kept": 9}


@only("custom")
def test_a_rule_is_checked_again_in_the_transaction_and_erasure_sets_it_aside(site, tables):
    tables.run("ALTER TABLE chats ADD pinned boolean")
    tables.add_many([Context("a", OLD), Context("b", OLD)])
    site.after_deleting("a", "UPDATE chats SET pinned = true")
    policy = tables.section(keep=[{"name": "a pin", "column": "pinned", "is": True}])

    site.sweep(section=policy)

    assert tables.contexts() == {"b"}
    assert "a pin" in site.command("plan", section=policy).out
    assert "a pin" in site.command("explain", "b", "--tenant", "acme", section=policy).out
    assert site.command("erase", "--tenant", "acme", "--context", "b", "--yes", section=policy).status == 0
    assert tables.contexts() == set()


@only("custom", "sqlite")
def test_a_flag_that_is_neither_true_nor_false_keeps(site, tables):
    tables.run("ALTER TABLE chats ADD pinned")
    spellings = {"one": "1", "t": "'t'", "minus": "-1", "junk": "'?'", "zero": "0", "f": "'False'"}
    tables.add_many(Context(id, OLD) for id in spellings)
    tables.run(*(f"UPDATE chats SET pinned = {each} WHERE id = '{id}'" for id, each in spellings.items()))

    site.sweep(section=tables.section(keep=[{"column": "pinned", "is": True}]))

    assert tables.contexts() == {"one", "t", "minus", "junk"}


@only("custom", "fast")
def test_a_rule_that_could_never_match_is_refused(site, tables):
    tables.run(
        "CREATE TYPE mood AS ENUM ('public', 'private')",
        "ALTER TABLE chats ADD seen mood, ADD pinned boolean, ADD rank int, ADD meta text",
    )
    tables.add("idle", OLD)
    rules = {
        "choose from public, private": {"column": "seen", "is": "Public"},
        "is boolean": {"column": "pinned", "is": "yes"},
        "is a number": {"column": "rank", "is": "1"},
        "must be json": {"column": "meta", "path": "pin", "is": True},
        "has no column 'pined'": {"column": "pined", "is": True},
    }
    for words, rule in rules.items():
        done = site.command(*SWEEP, section=tables.section(keep=[rule]))
        assert (done.status, words in done.err, tables.contexts()) == (2, True, {"idle"}), done


@only("custom")
def test_of_several_times_the_newest_counts_and_one_that_is_junk_keeps(site):
    old, new = (int(each.timestamp() * 1000) for each in (OLD, RECENT))
    rows = {
        "old": (f"'{OLD}'", old),
        "one is null": ("NULL", old),
        "edited": (f"'{RECENT}'", old),
        "made": (f"'{OLD}'", new),
        "junk": ("'soon'", old),
        "wrong unit": (f"'{OLD}'", new // 1000),
        "all are null": ("NULL", "NULL"),
    }
    site.store.run(
        "CREATE TABLE chats (id text PRIMARY KEY, edited text, made bigint)",
        *(f"INSERT INTO chats VALUES ('{id}', {edited}, {made})" for id, (edited, made) in rows.items()),
    )
    time = ["edited", {"column": "made", "unit": "ms"}, {"column": "later", "optional": True}]

    site.sweep(section=section(site, table="chats", key="id", time=time))

    assert set(left(site, "id", "chats")) == rows.keys() - {"old", "one is null"}


@only("custom", *BOTH)
def test_each_time_has_a_zone_of_its_own(site):
    # The cutoff is 12:00 in UTC on that day.
    site.store.run(
        "CREATE TABLE chats (id text PRIMARY KEY, tokyo timestamp, chicago timestamp)",
        """INSERT INTO chats VALUES ('idle', '2025-05-02 20:59', '2025-05-02 06:59'),
           ('east', '2025-05-02 21:01', NULL), ('west', NULL, '2025-05-02 07:01')""",
    )
    time = [{"column": "tokyo", "timezone": "Asia/Tokyo"}, "chicago"]

    site.sweep(section=section(site, table="chats", key="id", time=time, timezone="America/Chicago"))

    assert left(site, "id", "chats") == ["east", "west"]


@only("custom", *BOTH)
def test_an_optional_table_counts_from_the_sweep_at_which_it_is_there(site, tables):
    children = [TURNS, FILES, {"table": "votes", "key": "chat_id", "time": "at", "optional": True}]
    tables.add("before", OLD)
    assert site.sweep(children=children).swept == tables.size
    tables.add_many([Context("voted", OLD), Context("idle", OLD)])
    tables.run(
        "CREATE TABLE votes (chat_id text, at timestamptz)", f"INSERT INTO votes VALUES ('voted', '{RECENT}')"
    )

    site.sweep(children=children)

    assert tables.contexts() == {"voted"}
    assert_refused(site, "there is no table 'vote'", children=[{"table": "vote", "key": "chat_id"}])


@only("custom", *BOTH)
def test_where_the_key_leaves_the_context_open_a_hold_covers_either_reading_and_none_is_named(site):
    site.store.run(
        "CREATE TABLE chats (id int, project_id int, at timestamptz, PRIMARY KEY (id, project_id))",
        f"INSERT INTO chats VALUES (5, 1, '{OLD}'), (6, 5, '{OLD}'), (9, 9, '{OLD}')",
        f"INSERT INTO chats VALUES (7, 5, '{RECENT}'), (8, 5, '{RECENT}')",
        f"""INSERT INTO ebbtide_holds (tenant, owner, context, reason, actor, since)
            VALUES ('default', '', '5', '', '', '{OLD:%Y-%m-%d %H:%M:%S.%f}')""",
    )
    options = {"table": "chats", "key": ["id", "project_id"], "time": "at"}
    scope = "--tenant", "default", "--context", "5"

    site.sweep(section=section(site, **options))
    for command in (["hold", "add", "--reason", "r"], ["erase", "--yes"]):
        done = site.command(*command, *scope, section=section(site, **options))
        assert (done.status, "'id' or 'project_id'" in done.err) == (2, True), done
    assert left(site, "id", "chats") == [5, 6, 7, 8]

    named = section(site, **options, context="id")
    assert site.command("approve", "--yes", section=named).status == 0
    site.sweep(section=named)
    assert left(site, "id", "chats") == [5, 7, 8]


@only("custom")
def test_user_state_goes_whole_under_its_own_tenants_window(site, tables):
    tables.run(
        "CREATE TABLE facts (org text, who text, at timestamptz)",
        "CREATE TABLE tastes (org text, who text, at timestamptz)",
        f"""INSERT INTO facts VALUES ('acme', 'idle', '{OLD}'), ('acme', 'busy', '{OLD}'),
            ('bank', 'idle', '{OLD}'), ('acme', NULL, '{OLD}')""",
        f"INSERT INTO tastes VALUES ('acme', 'idle', '{OLD}'), ('acme', 'busy', '{RECENT}')",
    )
    state = [{"table": table, "owner": "who", "time": "at"} for table in ("facts", "tastes")]
    keep = '[defaults]\nkeep_user_state = "30d"\n[tenants.bank]\nkeep_user_state = "forever"\n'
    keep += "[tenants.default]\n"

    done = site.command(*SWEEP, "--dry-run", keep=keep, user_state=state)
    assert done.json["swept"] == vars(Swept())
    assert "names no `tenant`" in logged(done, "layout_warning")[0]["advice"]

    assert (
        site.sweep(keep=keep, user_state=[each | {"tenant": "org"} for each in state]).swept.state_keys == 2
    )
    assert left(site, "org || coalesce(who, '')", "facts") == ["acme", "acmebusy", "bankidle"]


ROOT = KEEP + '[layouts.c]\nkind = "custom"\ntable = "chats"\nkey = ["id", "org"]\ntenant = "org"\n'


def test_a_section_with_no_new_key_is_dumped_as_older_workers_read_it():
    text = ROOT + 'time = "at"\nchildren = [{ table = "m", key = ["a", "b"], time = "at" }]'
    dump = parse(text, "").policy.layouts["c"].model_dump(mode="json", by_alias=True, exclude_none=True)
    assert dump == {
        "kind": "custom",
        "tables": {},
        "table_lock": False,
        "table": "chats",
        "key": ["id", "org"],
        "time": "at",
        "tenant": "org",
        "children": [{"table": "m", "key": ["a", "b"], "time": "at", "counts": "messages"}],
    }


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('context = "org"', "must be an id in `key`"),
        ('keep = [{ column = "a" }]', "exactly one of"),
        ('keep = [{ column = "a", is = true, is_set = true }]', "exactly one of"),
        ("keep = [{ is = true }]", "name a `column`"),
        ('keep = [{ column = "a", is = [] }]', "from 1 to 100"),
        ('keep = [{ column = "a", is = [1, "a"] }]', "a list of one of those"),
        ('keep = [{ column = "a", is = 1.5 }]', "a whole number"),
        ('keep = [{ colum = "a" }]', "did you mean 'column'"),
        ('keep = [{ table = "m" }]', "not among the `children`"),
        ('children = [{ table = "m", key = "a", time = [{ column = "a", units = "s" }] }]', "mean 'unit'"),
        ("children = [{ table = 'm', key = 'a', path = \"x') --\" }]", "path"),
        ('children = [{ table = "m", key = "a", shared_by = "f" }]', "needs `announce`"),
        ('lookup = { table = "t", key = "id" }', "name the column"),
    ],
)
def test_a_slip_is_named(text, words):
    with pytest.raises(PolicyInvalid, match=words):
        parse(f'{ROOT}time = "at"\n{text}', "ebbtide.toml")
