"""Which checkpoints a trim keeps. The real library writes the threads, and reads them afterwards."""

import json
import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from tests.langgraph.support import KEEP, LABELS, Chat, after, config, delta_list, mark, on


class Said(TypedDict):
    said: Annotated[list, operator.add]


def with_subgraph(saver, *, asks, own_memory=None):
    """Its subgraph says how much it has heard, and may first ask a question."""

    def listen(state):
        return {"said": [interrupt("?") if asks else len(state["said"])]}

    inner = StateGraph(Said).add_node(listen).add_edge(START, "listen").compile(checkpointer=own_memory)
    outer = StateGraph(Said).add_node("call", lambda _: {"said": inner.invoke({"said": ["in"]})["said"][-1:]})
    return outer.add_edge(START, "call").compile(saver)


def set_metadata(site, key, value):
    """In the oldest checkpoint of the thread "odd"."""
    changed = "metadata || jsonb_build_object(CAST(:k AS text), CAST(:v AS jsonb))"
    if not site.postgres:
        changed = "CAST(json_set(CAST(metadata AS text), '$.' || :k, json(:v)) AS blob)"
    change(site, f"metadata = {changed}", k=key, v=json.dumps(value))


def change(site, assignment, **values):
    site.sql(
        f"UPDATE checkpoints SET {assignment} WHERE checkpoint_id = :id", id=site.ids("odd")[0], **values
    )


@on("fast", "plain", "sqlite")
def test_every_state_that_the_thread_had_inside_the_window_stays_and_can_be_forked(site):
    site.chat.talk("t", 3)
    cutoff = mark()
    site.chat.talk("t", 2)
    site.chat.talk("new", 2)
    ids, states = site.ids("t"), site.chat.states("t")

    result = site.sweep(cutoff)

    # The ninth was saved before the cutoff, and was the thread's state until after it.
    assert site.chat.states("t") == {id: states[id] for id in ids[8:]}
    assert (result.trimmed, result.swept.contexts, site.counts()) == (8, 0, {"t": 7, "new": 6})
    assert not any(site.leftovers("t"))
    fork = site.chat.graph.invoke({"said": ["hi"]}, config("t", checkpoint_id=ids[8]))
    assert fork == after(4)


def test_a_second_sweep_finds_nothing_to_do(site):
    site.chat.talk("t", 3)
    site.sweep()
    before = site.dump()

    assert (site.sweep().trimmed, site.dump(), site.counts()) == (0, before, {"t": 1})


def test_a_paused_subgraph_resumes_and_the_calls_that_ended_go(site):
    graph = with_subgraph(site.saver, asks=True)
    for message in ({"said": ["a"]}, Command(resume="yes"), {"said": ["b"]}):
        graph.invoke(message, config("t"))
    paused = graph.get_state(config("t"), subgraphs=True)

    site.sweep()

    assert site.sql("SELECT count(DISTINCT checkpoint_ns), count(*) FROM checkpoints") == [(2, 2)]
    assert graph.get_state(config("t"), subgraphs=True) == paused
    assert graph.invoke(Command(resume="no"), config("t")) == {"said": ["a", "yes", "b", "no"]}


def test_a_subgraph_with_its_own_memory_is_replayed_from_what_it_knew_then(site):
    graph = with_subgraph(site.saver, asks=True, own_memory=True)
    for message in ({"said": ["a"]}, Command(resume="yes"), {"said": ["b"]}):
        graph.invoke(message, config("t"))

    site.sweep()

    graph.invoke(None, config("t", checkpoint_id=site.ids("t")[-1]))
    (task,) = graph.get_state(config("t"), subgraphs=True).tasks
    assert task.state.values == {"said": ["in", "yes", "in"]}


def test_a_delta_channel_is_trimmed_back_to_its_last_snapshot(site):
    chat = Chat(site.saver, delta_list(every=8))
    chat.talk("t", 9)
    chat.talk("no snapshot yet", 3)
    ids = site.ids("t")

    site.sweep()

    # Each turn writes twice, so the eighth turn's last checkpoint is the second snapshot.
    # On PostgreSQL the next checkpoint names the same blob, and so serves as well.
    assert (site.ids("t"), site.counts()["no snapshot yet"]) == (ids[24 if site.postgres else 23 :], 9)
    chat.talk("t")
    assert (chat.state("t"), chat.state("no snapshot yet")) == (after(10), after(3))


def test_a_delta_channel_is_known_by_its_snapshot_once_no_metadata_names_it(site):
    chat = Chat(site.saver, delta_list(every=4))
    chat.talk("t", 2)
    site.sweep()
    chat.talk("t")
    key = "counters_since_delta_snapshot"
    without = f"metadata - '{key}'" if site.postgres else f"json_remove(CAST(metadata AS text), '$.{key}')"
    site.sql(f"UPDATE checkpoints SET metadata = {without}")

    site.sweep()

    assert (chat.state("t"), site.counts()) == (after(3), {"t": 3 if site.postgres else 4})


@on("fast")
def test_an_older_format_keeps_the_parent_that_holds_its_pending_sends(site):
    site.chat.talk("t", 2)
    site.sql("""UPDATE checkpoints SET checkpoint = checkpoint || '{"v": 3}'""")
    ids = site.ids("t")

    site.sweep()

    assert site.ids("t") == ids[-2:]


@on("fast")
def test_the_checkpoint_that_dates_the_thread_stays_although_its_id_is_not_the_greatest(site):
    site.chat.talk("odd", 2)
    ids = site.ids("odd")
    change(
        site, "checkpoint = checkpoint || jsonb_build_object('ts', CAST(:ts AS text))", ts=mark().isoformat()
    )

    site.sweep()

    assert site.ids("odd") == [ids[0], ids[-1]]


def test_the_last_checkpoint_to_name_each_tenant_and_owner_stays(site):
    site.chat.talk("t", 2, org="acme", user="ann")
    site.chat.talk("t", 2, org="acme", user="bob")
    site.chat.talk("t", 2)
    ids = site.ids("t")

    site.sweep(layout=LABELS)

    assert site.ids("t") == [ids[5], ids[11], ids[17]]
    audited = site.sql(
        "SELECT tenant, owner, sum(messages) FROM ebbtide_audit WHERE action = 'sweep' GROUP BY 1, 2"
    )
    assert audited == [("acme", "bob", 15)]


def test_a_thread_in_two_tenants_or_in_none_is_not_trimmed_by_one_tenants_window(site):
    site.chat.talk("shared", org="acme")
    site.chat.talk("shared", org="globex")
    site.chat.talk("unlabelled")
    site.chat.talk("ours", org="acme")

    result = site.sweep(keep=KEEP + '[tenants.bank]\nkeep_history = "forever"\n', layout=LABELS)

    assert site.counts() == {"shared": 6, "unlabelled": 3, "ours": 1}
    assert result.untrimmed == {"undated": 1, "unlabelled": 1}


def test_writes_and_blobs_that_were_saved_before_their_checkpoint_stay(site):
    site.chat.talk("t", 2)
    unsaved = site.ids("t")[1][:-1] + "x"
    site.saver.put_writes(config("t", checkpoint_ns="", checkpoint_id=unsaved), [("said", ["early"])], "task")
    if site.postgres:
        site.sql("INSERT INTO checkpoint_blobs VALUES ('t', '', 'said', '0', 'msgpack', 'early')")

    assert site.sweep().trimmed == 5

    assert set(site.leftovers("t")) == {1}


def newer_format(site):
    if site.postgres:
        return change(site, """checkpoint = checkpoint || '{"v": 5}'""")
    return change(site, "checkpoint = :new", new=site.saver.serde.dumps_typed({"v": 5} | _NO_CHANNELS)[1])


_NO_CHANNELS = {"channel_values": {}, "channel_versions": {}}
ODDITIES = {
    "a newer format": newer_format,
    "unreadable": lambda site: change(
        site,
        """checkpoint = checkpoint || '{"channel_versions": 1}'"""
        if site.postgres
        else "type = 'msgpack+aes'",
    ),
    "JavaScript's deltas": lambda site: set_metadata(site, "delta_writes_versioned", True),
    "other counters": lambda site: set_metadata(site, "counters_since_delta_snapshot", ["said"]),
}


@pytest.mark.parametrize("oddity", ODDITIES)
def test_a_thread_in_a_format_that_is_not_understood_is_left_alone_and_reported(site, oddity):
    site.chat.talk("odd", 2)
    site.chat.talk("plain", 2)
    ODDITIES[oddity](site)

    result = site.sweep()

    assert (site.counts(), result.as_json()["untrimmed"]) == ({"odd": 6, "plain": 1}, {"unknown_format": 1})
