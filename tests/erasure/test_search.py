"""An erasure is complete only if the direct search finds nothing."""

import asyncio
import random
import uuid

import pytest

from tests.erasure.support import (
    BY_ORG,
    allow_deleting,
    carry_on,
    everything,
    holding,
    left,
    refuse_deleting,
    request,
    without_foreign_keys,
)
from tests.support.data import sql
from tests.support.operator import ago
from tests.support.stores import STORES, Context
from tests.support.stores.base import SECRET

MARKER = "only-this-person-said"
STORE = "CREATE TABLE store (prefix text, key text, value text, created_at timestamp, updated_at timestamp)"

# Ways in which one context's rows get damaged. `{id}` is the context and `{task}` its task.
DAMAGE = {
    "native": [
        "DELETE FROM ebbtide_contexts WHERE id = '{id}'",
        "DELETE FROM ebbtide_tasks WHERE id = '{task}'",
        "UPDATE ebbtide_contexts SET owner = NULL WHERE id = '{id}'",
    ],
    "a2a-sdk": [
        "DELETE FROM tasks WHERE id = '{task}'",
        "UPDATE tasks SET owner = NULL WHERE id = '{task}'",
        "UPDATE tasks SET status = '[]' WHERE id = '{task}'",
    ],
    "adk": [
        "DELETE FROM sessions WHERE id = '{id}'",
        f"UPDATE user_states SET state = '[\"{MARKER}\"]' WHERE user_id = 'u1'",
    ],
    "langgraph": [
        "DELETE FROM checkpoints WHERE thread_id = '{id}'",
        """UPDATE checkpoints SET metadata = '{{"userId": "u1"}}' WHERE thread_id = '{id}'""",
        """UPDATE checkpoints SET metadata = '["torn"]' WHERE thread_id = '{id}'""",
    ],
    "a2a-rs": ["DELETE FROM tasks WHERE id = '{task}'"],
    "custom": [
        "DELETE FROM chats WHERE id = '{id}'",
        "DELETE FROM chat_turns WHERE chat_id = '{id}'",
        "UPDATE chats SET org = NULL WHERE id = '{id}'",
        "UPDATE chats SET updated_at = NULL WHERE id = '{id}'",
    ],
}


def marked(store):
    """The same store, but with the marker in place of the words of each row that it adds."""

    def mark(value):
        if isinstance(value, bytes):
            return value.replace(SECRET.encode(), MARKER.encode())
        return value.replace(SECRET, MARKER) if isinstance(value, str) else value

    class Marked(type(store)):
        def insert(self, *rows):
            super().insert(*((table, {k: mark(v) for k, v in row.items()}) for table, row in rows))

    return Marked(store.url)


def the_stores_rows(site):
    return {table: rows for table, rows in everything(site.url).items() if table in site.store.links}


@pytest.mark.parametrize("kind", DAMAGE)
def test_complete_means_that_the_whole_database_has_no_trace_of_the_person(site):
    """Each seed damages other rows. The first damages none, and must be complete."""
    store, theirs = site.store, marked(site.store)
    store.add("another's", ago(1), owner="u2")
    site.policy("30d", 'keep_deleted = "7d"')
    site.run("sweep")
    data = [t for t in everything(site.url) if t in store.links or "user" in t or t == "ebbtide_trash_pieces"]
    untouched, outcomes = the_stores_rows(site), set()

    for seed in range(len(DAMAGE[store.kind]) + 3):
        chance = random.Random(seed)
        theirs.add(f"swept{seed}", ago(40))
        site.run("sweep")
        contexts = theirs.add_many([Context(f"c{seed}-{n}", ago(chance.random())) for n in range(3)])
        if store.has_user_state:
            theirs.add_user_state("u1", ago(1))
        # Each kind of damage alone, and then some together.
        ways = [[], *([way] for way in DAMAGE[store.kind])]
        for way in ways[seed] if seed < len(ways) else chance.choices(DAMAGE[store.kind], k=2):
            victim = chance.choice(contexts)
            without_foreign_keys(store, way.format(id=victim.id, task=victim.task))
        assert "ebbtide_trash_pieces" in holding(site.url, MARKER)

        done = site.deployment.command("erase", "--tenant", site.tenant, "--owner", "u1", "--yes", "--json")

        complete, traces = done.json["complete"], holding(site.url, MARKER)
        outcomes.add(complete)
        assert (done.status, complete) == ((1, False) if traces else (0, True)), (seed, traces, done.json)
        assert (seed or complete) and traces <= set(data)
        now = everything(site.url)
        assert all(set(rows) <= set(now[table]) for table, rows in untouched.items())
        without_foreign_keys(store, *(f"DELETE FROM {table}" for table in data))
        store.add("another's", ago(1), owner="u2")
        untouched = the_stores_rows(site)
    assert True in outcomes


@pytest.mark.parametrize("kind", ["langgraph"])
def test_langgraphs_store_is_not_searched_until_the_policy_says_what_is_in_it(site):
    site.add({"t1": 1})
    site.store.run(STORE, f"INSERT INTO store VALUES ('memories.u1', 'k', '{MARKER}', NULL, NULL)")
    site.policy()

    assert "set `memories`" in site.erase("--owner", "u1", status=1)["not_searched"]["store"]
    assert site.erase("--context", "t1")["complete"]


@pytest.mark.parametrize("kind", ["adk"])
def test_adks_memory_goes_with_the_words_in_its_index_and_no_sweep_takes_it(lite):
    from google.adk.events import Event
    from google.adk.memory._sqlite_memory_service import SqliteMemoryService
    from google.adk.sessions import Session
    from google.genai.types import Content, Part

    service = SqliteMemoryService(lite.url.removeprefix("sqlite:///"))

    async def remember():
        for owner, id, word in [("u1", "s1", "zebra"), ("u1", "s2", "quokka"), ("u2", "s3", "ibex")]:
            said = Event(
                author="user", content=Content(parts=[Part(text=word)]), timestamp=ago(400).timestamp()
            )
            await service.add_session_to_memory(Session(app_name="acme", user_id=owner, id=id, events=[said]))

    asyncio.run(remember())
    lite.policy("30d", user_state="30d")
    lite.run("sweep")
    assert {"memory_events", "memory_events_fts_data"} <= holding(lite.url, "zebra")

    lite.erase("--context", "s1")
    assert (holding(lite.url, "zebra"), bool(holding(lite.url, "quokka"))) == (set(), True)
    assert "memory_events" in lite.erase("--owner", "u1")["searched"]["adk"]
    assert holding(lite.url, "quokka") == set()
    assert len(asyncio.run(service.search_memory(app_name="acme", user_id="u2", query="ibex")).memories) == 1


@pytest.mark.parametrize("kind", ["langgraph"])
def test_an_owner_key_that_no_row_has_makes_it_partial_and_a_misspelt_owner_does_not(lite):
    lite.add({"t1": 1})
    lite.policy(layout={"owner_from": "metadata:account"})
    assert (
        "none of its rows has an owner" in lite.erase("--owner", "u7", status=1)["not_searched"]["langgraph"]
    )

    lite.store.insert(lite.store.checkpoint("t2", ago(1), account="u2"))
    done = lite.run("erase", "--tenant", "default", "--owner", "u7", "--yes")
    assert "check the spelling" in done.out
    assert "Searched langgraph: checkpoints, writes" in done.out


@pytest.mark.parametrize("kind", ["langgraph"])
def test_a_thread_shared_with_a_held_tenant_is_reported(site):
    for n, org in enumerate(["acme", "globex"]):
        site.store.insert(site.store.checkpoint("t1", ago(1), sequence=n, org=org, user_id="u1"))
    site.policy(layout=BY_ORG)
    site.hold(tenant="globex")

    assert left(site.erase("--owner", "u1", tenant="acme", status=1)) == [("t1", "shared")]


@pytest.mark.parametrize("kind", ["custom"])
def test_a_layout_that_was_swept_here_is_not_forgotten_with_its_file(lite):
    lite.add({"c1": 1})
    lite.policy("30d")
    lite.run("sweep")

    lite.deployment.policy("[layouts.native]")
    assert list(lite.erase("--owner", "u1", status=1)["not_searched"]) == ["custom"]
    lite.deployment.policy_path.unlink()
    assert lite.erase("--owner", "u1")["complete"]
    assert lite.left() == set()


@pytest.mark.parametrize("kind", ["custom"])
def test_with_nowhere_to_look_it_is_partial(lite):
    lite.add({"c1": 1})
    assert "no policy names any" in str(lite.erase("--owner", "u1", status=1)["not_searched"])


@pytest.mark.parametrize("kind", ["langgraph"])
@pytest.mark.parametrize("again", [("--context", "t1"), ("--owner", "u1")])
def test_a_write_that_arrives_after_its_thread_was_erased_goes_the_next_time(site, again):
    for thread, owner in {"t1": "u1", "t2": "u2", "t3": "u3"}.items():
        site.store.insert(site.store.checkpoint(thread, ago(1), org="acme", user_id=owner))
    site.policy(layout=BY_ORG)
    for thread in "t1", "t2":
        site.erase("--context", thread, tenant="acme")
    site.store.insert(site.store.write("t1"), site.store.write("t2"))
    hold = site.hold("--owner", "u1", tenant="acme")

    assert left(site.erase(*again, tenant="acme", status=1)) == [("t1", "held")]
    site.run("hold", "release", hold["id"])
    assert site.erase(*again, tenant="acme")["complete"]
    assert site.store.query(f"SELECT thread_id FROM {site.store.write('t')[0]}") == [("t2",)]


@pytest.mark.parametrize("kind", ["custom"])
def test_rows_whose_parent_is_gone_may_be_anyones_and_can_be_erased_by_their_id(site):
    site.add({"c1": 1})
    site.add({"lost": 1, "other": 1}, owner="u2")
    without_foreign_keys(site.store, "DELETE FROM chats WHERE id = 'lost'")
    site.policy()

    receipt = site.erase("--owner", "u1", status=1)

    assert [(k["name"], k["reason"], k["table"], k["rows"]) for k in receipt["kept"]] == [
        ("lost", "no parent", "chat_turns", 2)
    ]
    assert (receipt["state"], site.left()) == ("partial", {"lost", "other"})
    site.erase("--context", "lost", status=1)
    site.erase("--context", "lost", tenant="default")
    assert (site.erase("--owner", "u1")["complete"], site.left()) == (True, {"other"})


@pytest.mark.parametrize("kind", ["custom"])
def test_a_name_is_compared_as_the_database_compares_it(pg):
    person = str(uuid.UUID(int=0xABC))
    pg.add({"c1": 1}, owner=person)
    pg.store.run("ALTER TABLE chats ALTER user_id TYPE uuid USING user_id::uuid")
    pg.policy()

    assert "no owner can be" in pg.run("erase", "--tenant", pg.tenant, "--owner", "no uuid", status=2).err
    assert (pg.erase("--owner", person.upper())["complete"], pg.left()) == (True, set())


@pytest.mark.parametrize("kind", ["a2a-sdk"])
def test_the_wrong_tenant_is_not_complete_where_the_tables_record_none(lite):
    lite.add({"c1": 1, "swept": 40})
    lite.policy("30d", 'keep_deleted = "7d"')
    lite.run("sweep")

    receipt = lite.erase("--owner", "u1", tenant="acme", status=1)

    assert ({reason for _, reason in left(receipt)}, lite.left()) == ({"no tenant"}, {"c1"})
    assert list(receipt["not_searched"]) == ["the trash"]


@pytest.mark.parametrize("kind", ["langgraph"])
@pytest.mark.parametrize("narrowed", [(), ("--owner", "u1")])
def test_an_erasure_that_names_a_thread_takes_it_though_two_people_wrote_in_it(lite, narrowed):
    for n, owner in enumerate(["u1", "u2"]):
        lite.store.insert(lite.store.checkpoint("t1", ago(1), sequence=n, user_id=owner))
    lite.policy()

    lite.erase("--context", "t1", "--owner", "u3")
    assert len(sql(lite.url, "SELECT * FROM checkpoints")) == 2
    lite.erase("--context", "t1", *narrowed)
    assert sql(lite.url, "SELECT * FROM checkpoints") == []


@pytest.mark.parametrize("kind", ["adk"])
def test_an_invalid_window_stops_no_erasure(lite):
    lite.add({"c1": 1})
    lite.policy("30d")
    lite.publish()
    lite.policy("thirty days")

    assert (lite.erase("--owner", "u1")["complete"], lite.left()) == (True, set())


@pytest.mark.parametrize("kind", ["custom"])
def test_holding_or_erasing_by_context_is_refused_where_the_key_leaves_it_open(lite):
    lite.store.run(
        "CREATE TABLE talks (id int, project_id int, at timestamptz, PRIMARY KEY (id, project_id))",
        "INSERT INTO talks VALUES (5, 1, NULL), (7, 5, NULL), (8, 5, NULL)",
    )
    section = '[layouts.talks]\nkind = "custom"\ntable = "talks"\nkey = ["id", "project_id"]\ntime = "at"\n'
    lite.deployment.policy(section)
    scope = "--tenant", "default", "--context", "5"

    for command in ("erase", "--yes"), ("hold", "add", "--reason", "r"), ("export",):
        assert "[layouts.talks]" in lite.run(*command, *scope, status=2).err
    lite.deployment.policy(section + 'context = "id"')
    lite.run("erase", *scope, "--yes")
    assert sql(lite.url, "SELECT id FROM talks ORDER BY id") == [(7,), (8,)]


class TestLookup:
    """LangGraph's threads learn their tenant and owner from the application's chats, which are swept too."""

    @pytest.fixture
    def kind(self):
        return "custom"

    @pytest.fixture
    def threads(self, site):
        threads = STORES["langgraph"](site.url).create()
        for id, owner in {"c1": "u1", "c2": "u2"}.items():
            site.add({id: 1}, owner=owner)
            threads.add(id, ago(1), owner=None)
        lookup = 'by = "context"\ntable = "chats"\nkey = "id"\ntenant = "org"\nowner = "user_id"'
        site.deployment.policy(f"{site.store.section()}[layouts.langgraph.lookup]\n{lookup}")
        return threads

    def test_a_layout_goes_before_its_lookup_table_which_stays_while_it_is_needed(self, site, threads):
        refuse_deleting(site.url, "checkpoints")
        site.erase("--owner", "u1", status=1)
        assert site.left() == threads.contexts() == {"c1", "c2"}

        allow_deleting(site.url, "checkpoints")
        site.erase("--owner", "u1")
        assert site.left() == threads.contexts() == {"c2"}

    def test_a_thread_that_matches_no_row_could_be_theirs(self, site, threads):
        threads.add("unmatched", ago(1), owner=None)

        assert left(site.erase("--owner", "u1", status=1)) == [("unmatched", "no owner")]
        assert threads.contexts() == {"c2", "unmatched"}

    def test_a_covered_thread_goes_though_the_application_has_since_deleted_its_row(self, site, threads):
        request(site)
        site.store.run(
            "DELETE FROM chat_files WHERE turn_id IN (SELECT id FROM chat_turns WHERE chat_id = 'c1')",
            "DELETE FROM chat_turns WHERE chat_id = 'c1'",
            "DELETE FROM chats WHERE id = 'c1'",
        )

        assert (carry_on(site), threads.contexts()) == (["complete"], {"c2"})
