"""Two layouts that hold the same conversations, under a policy that does not say whether they are one."""

from uuid import uuid4

import pytest

from tests.support.operator import ago

from .conftest import Pair

UNSAID = {"part_of": None}


def test_the_shared_contexts_are_kept_until_the_policy_says(site, pair):
    pair.add("both")
    pair.add("only a chat", thread=None)
    pair.add("only a thread", chat=None)
    pair.policy(threads=UNSAID)
    assert 'part_of = "custom"' in " ".join(site.run("plan").out.split())

    done = site.run("sweep", status=1)

    assert pair.left() == ({"both"}, {"both"})
    assert 'part_of = "custom"' in " ".join(done.out.split())
    (problem,) = [each for each in site.json("doctor", status=1)["findings"] if each["level"] == "problem"]
    assert problem["policy_lines"] == ["[layouts.langgraph]", 'part_of = "custom"']
    pair.policy(threads={"part_of": False})
    assert site.json("sweep")["swept"]["contexts"] == 2


def test_linking_two_layouts_that_were_swept_apart_stops_both_until_it_is_approved(lite):
    pair = Pair(lite)
    pair.add("live", chat=1, thread=1)
    pair.policy(threads={"part_of": False})
    lite.run("sweep")
    pair.add("idle")
    pair.policy()

    assert set(lite.json("sweep", status=1)["stopped"]) == {"custom", "langgraph"}

    assert pair.left() == ({"live", "idle"},) * 2
    lite.run("approve", "--yes")
    assert (lite.json("sweep")["swept"]["contexts"], pair.left()) == (1, ({"live"},) * 2)


def test_small_numbers_that_match_are_no_evidence_unless_a_lookup_joins_them(lite):
    pair = Pair(lite)
    for id in "123":
        pair.add(id)
    pair.policy(threads=UNSAID | {"lookup": {"table": "chats", "key": "id", "tenant": "org"}})
    assert lite.json("sweep", "--dry-run", status=1)["swept"]["contexts"] == 0
    pair.policy(threads=UNSAID)

    assert lite.json("sweep")["swept"]["contexts"] == 6


@pytest.mark.parametrize("said", [UNSAID, {}])
def test_the_column_that_holds_the_threads_id_is_found_even_if_the_policy_names_another(site, pair, said):
    thread = str(uuid4())
    pair.chats.run("ALTER TABLE chats ADD thread_id text")
    pair.add("c", chat=1, thread_id=thread)
    pair.chats.run(f"UPDATE chats SET thread_id = '{thread}'")
    pair.policy(threads=said)

    stopped = site.json("sweep", status=1)["stopped"]

    assert 'part_of = { layout = "custom", column = "thread_id" }' in stopped["langgraph"]
    assert pair.left() == ({"c"}, {thread})


@pytest.mark.parametrize(
    ("part_of", "words"),
    [
        ("costum", "did you mean 'custom'?"),
        ("langgraph", "must name another layout"),
        (True, "write a layout's name, false, or"),
        ({"layout": "custom", "column": "nothing"}, "has no column 'nothing'"),
        ({"layout": "custom", "colum": "id"}, "colum"),
    ],
)
def test_a_link_that_cannot_be_is_refused(lite, part_of, words):
    pair = Pair(lite)
    pair.add("idle")
    pair.policy(threads={"part_of": part_of})

    done = lite.deployment.command("sweep")

    assert (done.status != 0, words in " ".join((done.out + done.err).split())) == (True, True), done
    assert pair.left() == ({"idle"}, {"idle"})


def test_a_chat_needs_only_its_creation_time_where_its_thread_dates_it(lite):
    pair = Pair(lite)
    pair.chats.run("CREATE TABLE talks (id text PRIMARY KEY, created_at text)")
    for id, days in {"idle": 90, "live": 1}.items():
        pair.chats.run(f"INSERT INTO talks VALUES ('{id}', '{ago(100).isoformat()}')")
        pair.add(id, chat=None, thread=days)
    lite.store.options = {"table": "talks", "key": "id", "time": "created_at"}
    pair.policy()

    lite.run("sweep")

    assert (pair.chats.query("SELECT id FROM talks"), pair.threads.contexts()) == ([("live",)], {"live"})
