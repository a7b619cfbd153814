"""LangGraph's long-term store, through the real library."""

import json

import pytest
from langgraph.store.postgres import PostgresStore
from langgraph.store.sqlite import SqliteStore

from tests.langgraph.support import LABELS, Site
from tests.support.servers import PostgresRelease

MEMORIES = LABELS + 'memories = ["memories.{tenant}.{owner}"]\n'
KEEP = '[defaults]\nkeep_user_state = "30d"\n'
ANN, BOB = ("memories", "acme", "ann"), ("memories", "acme", "bob")


def open_store(site, **options):
    library = PostgresStore if site.postgres else SqliteStore
    store = site.enter_context(library.from_conn_string(site.address, **options))
    store.setup()
    return store


@pytest.fixture
def memory(site):
    return open_store(site)


def remember(site, store, *namespaces, old=True):
    for namespace in namespaces:
        store.put(namespace, "fact", {"text": "likes tea"})
        if old:
            statement = "UPDATE store SET updated_at = '2020-01-01 00:00:00' WHERE prefix = :prefix"
            site.sql(statement, prefix=".".join(namespace))


def left(site, table="store"):
    return {tuple(prefix.split(".")) for (prefix,) in site.sql(f"SELECT prefix FROM {table}")}


def run(site, *arguments, keep=KEEP, layout=MEMORIES, status=0):
    return site.command(*arguments, keep=keep, layout=layout, status=status)


def test_an_owners_memories_go_together_once_all_are_old_and_other_namespaces_never(site, memory):
    others = {("prompts", "acme", "ann"), ("memories", "acme"), ("memories2", "acme", "ann")}
    remember(site, memory, ANN, (*ANN, "work"), BOB, *others)
    remember(site, memory, (*BOB, "work"), old=False)
    assert run(site, "sweep", "--json").json["swept"]["state_keys"] == 2
    assert left(site) == {BOB, (*BOB, "work"), *others}


def test_a_hold_on_the_owner_keeps_them(site, memory):
    remember(site, memory, ANN, BOB)
    run(site, "hold", "add", "--tenant", "acme", "--owner", "ann", "--reason", "a case")
    run(site, "sweep")
    assert left(site) == {ANN}


@pytest.mark.parametrize("name", ["a%", "a_n", "an", "ANN", "a*", "a\\nn"])
def test_an_owners_name_is_text_and_never_a_pattern(site, memory, name):
    theirs, namesake = ("memories", "acme", name), ("memories", "globex", name)
    remember(site, memory, ANN, theirs, namesake, old=False)
    receipt = run(site, "erase", "--tenant", "acme", "--owner", name, "--exact", "--yes", "--json").json
    assert (receipt["complete"], left(site)) == (True, {ANN, namesake})


def test_they_are_exported_and_come_back_from_the_trash(site, memory):
    remember(site, memory, ANN, (*ANN, "work"), BOB)
    exported = run(site, "export", "--tenant", "acme", "--owner", "ann").out.splitlines()
    assert sorted(json.loads(line)["row"]["prefix"] for line in exported) == [
        "memories.acme.ann",
        "memories.acme.ann.work",
    ]
    before = site.dump("store")
    run(site, "sweep", keep=KEEP + 'keep_deleted = "7d"')
    assert left(site) == set()
    run(site, "restore", "--tenant", "acme", "--since", "2020-01-01", "--yes", keep="")
    assert site.dump("store") == before
    assert memory.get(ANN, "fact").value == {"text": "likes tea"}


@pytest.mark.parametrize(
    ("layout", "level", "names"),
    [(LABELS, "warning", "'memories.acme.ann', 'prompts'"), (MEMORIES, "ok", "'prompts'")],
)
def test_the_doctor_lists_the_namespaces_that_no_pattern_matches(site, memory, layout, level, names):
    remember(site, memory, ANN, ("prompts",))
    checks = run(site, "doctor", "--json", layout=layout).json["findings"]
    (found,) = (each for each in checks if each["check"] == "memories")
    assert found["level"] == level and f"({names})" in found["message"]


@pytest.mark.slow
def test_vectors_in_pgvector_go_with_their_memories_and_return_with_them(tmp_path):
    def embed(texts):
        return [[1 / 3, float(len(text)), 1e-7] for text in texts]

    with PostgresRelease(18) as server, server.database() as url, Site(tmp_path, url) as site:
        memory = open_store(site, index={"dims": 3, "embed": embed})
        remember(site, memory, ANN)
        remember(site, memory, BOB, old=False)
        before = site.dump("store", "store_vectors")

        run(site, "sweep", keep=KEEP + 'keep_deleted = "7d"')
        assert left(site) == left(site, "store_vectors") == {BOB}
        run(site, "restore", "--tenant", "acme", "--owner", "ann", "--yes", keep="")
        assert site.dump("store", "store_vectors") == before
        assert [found.score > 0.99 for found in memory.search(ANN, query="x" * 21)] == [True]

        assert run(site, "erase", "--tenant", "acme", "--owner", "bob", "--yes", "--json").json["complete"]
        assert left(site) == left(site, "store_vectors") == {ANN}


def test_an_erasure_is_partial_while_two_patterns_match_a_namespace_of_that_person(site, memory):
    both = ("memories", "acme", "ann", "notes")
    layout = LABELS + 'memories = ["memories.{tenant}.{owner}", "{tenant}.acme.{owner}.notes"]\n'
    remember(site, memory, ANN, BOB, both)

    run(site, "erase", "--tenant", "acme", "--owner", "bob", "--yes", layout=layout)
    receipt = run(
        site, "erase", "--tenant", "acme", "--owner", "ann", "--yes", "--json", layout=layout, status=1
    )

    assert ([each["reason"] for each in receipt.json["kept"]], left(site)) == (["no owner"], {both})
