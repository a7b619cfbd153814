import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.shallow import ShallowPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.store.postgres import PostgresStore
from langgraph.types import Command, interrupt

from tests.layouts.libraries import support
from tests.layouts.libraries.support import MINUTE, moment, race, starter_policy, tables_that_mention
from tests.layouts.support import kept, only

NEVER_SWEPT = True
SAVERS = only("langgraph", "fast", "sqlite")


class State(TypedDict):
    said: Annotated[list, operator.add]
    # Set once, so that later checkpoints refer to the blob of an earlier one.
    profile: dict


class Question(TypedDict):
    answer: str


class Agent:
    """A graph that, when told "ask", pauses in a subgraph for an answer."""

    def __init__(self, saver):
        inner = StateGraph(Question).add_node("wait", lambda _: {"answer": interrupt("?")})
        asker = inner.add_edge(START, "wait").compile()

        def reply(state):
            return {"said": [asker.invoke({"answer": ""})["answer"]] if state["said"][-1] == "ask" else []}

        self.saver = saver
        self.graph = StateGraph(State).add_node("reply", reply).add_edge(START, "reply").compile(saver)

    def send(self, thread, message, **config):
        self.graph.invoke(message, {"configurable": {"thread_id": thread, **config}}, durability="sync")
        return True

    def start(self, thread, text="first", **config):
        self.send(thread, {"said": [text], "profile": {"name": "n"}}, **config)

    def state(self, thread):
        return self.graph.get_state({"configurable": {"thread_id": thread}}).values

    def save_again(self, thread, namespace=""):
        """Loads the thread now, and returns a call that saves its next checkpoint, as a run would."""
        config = {"configurable": {"thread_id": thread, "checkpoint_ns": namespace}}
        loaded = self.saver.get_tuple(config)
        fresh = empty_checkpoint()
        following = loaded.checkpoint | {"id": fresh["id"], "ts": fresh["ts"]}
        return lambda: self.saver.put(loaded.config, following, loaded.metadata, {})


@pytest.fixture
def agent(request, site):
    usual = PostgresSaver if site.store.postgres else SqliteSaver
    with getattr(request, "param", usual).from_conn_string(site.url.removeprefix("sqlite:///")) as saver:
        saver.setup()
        yield Agent(saver)


def whole(*said):
    return {"said": list(said), "profile": {"name": "n"}}


@SAVERS
def test_idle_threads_go_with_their_subgraphs_and_the_others_carry_on(site, agent):
    agent.start("idle-done", "ask")
    agent.send("idle-done", Command(resume="yes"))
    agent.start("idle-paused", "ask")
    agent.start("resumed")
    agent.start("busy subgraph", "ask")
    query = "SELECT max(checkpoint_ns) FROM checkpoints WHERE thread_id = 'busy subgraph'"
    [(namespace,)] = site.store.query(query)
    assert namespace
    assert tables_that_mention(site.url, "idle-paused") == set(site.store.links)
    expired = moment()
    agent.send("resumed", {"said": ["ask"]})
    agent.save_again("busy subgraph", namespace)()

    assert site.sweep(**expired, section=starter_policy(site)).swept.contexts == 2

    assert tables_that_mention(site.url, "idle-") == set()
    for thread in ("resumed", "busy subgraph"):
        agent.send(thread, Command(resume="yes"))
    assert agent.state("resumed") == whole("first", "ask", "yes")
    assert agent.state("busy subgraph") == whole("ask", "yes")
    assert agent.state("idle-paused") == {}


@SAVERS
def test_tenant_and_owner_come_from_the_runs_config(site, agent):
    for thread, org in {"ours": "blåbær", "theirs": "globex", "numbered": 7, "shared": "blåbær"}.items():
        agent.start(thread, org=org, user_id=f"user of {thread}")
    agent.send("shared", {"said": ["second"]}, org="globex")
    # A run that does not name its tenant does not move the thread to the default one.
    agent.send("theirs", {"said": ["second"]})
    agent.start("nobody's")

    result = site.sweep(
        **moment(MINUTE + '[tenants.globex]\nkeep_contexts = "forever"\n'), tenant_from="metadata:org"
    )

    deleted = site.store.query("SELECT context, tenant, owner FROM ebbtide_audit WHERE action = 'sweep'")
    assert sorted(deleted) == [
        ("numbered", "7", "user of numbered"),
        ("ours", "blåbær", "user of ours"),
    ]
    assert (result.swept.contexts, agent.state("shared")) == (2, whole("first", "second"))
    # It may be globex's.
    assert agent.state("nobody's") == whole("first")


@pytest.mark.filterwarnings("ignore:ShallowPostgresSaver is deprecated")
@pytest.mark.parametrize(("site", "agent"), [("langgraph/fast", ShallowPostgresSaver)], indirect=True)
def test_the_shallow_saver_is_swept_and_long_term_memory_is_not(site, agent):
    with PostgresStore.from_conn_string(site.url) as memory:
        memory.setup()
        memory.put(("idle-one",), "key", {"value": 1})
    agent.start("idle-one")
    expired = moment()
    agent.start("live")

    site.sweep(**expired, section=starter_policy(site, "memories"))

    assert tables_that_mention(site.url, "idle-one") == {"store"}
    assert agent.state("live") == whole("first")


@only("langgraph", "fast", "plain")
def test_a_run_that_saves_during_the_delete_keeps_its_thread_whole(site, agent):
    agent.start("c")

    result, saving = site.sweep_around(
        "checkpoints", lambda: agent.send("c", {"said": ["second"]}), **moment()
    )

    assert (saving.result(), kept(result)) == (True, {"written_since": 1})
    assert agent.state("c") == whole("first", "second")


@only("langgraph", "fast")
def test_a_run_that_loaded_before_the_delete_and_saves_after_gets_its_state_back(site, agent):
    agent.start("c")
    expired = moment()

    result, saving = site.sweep_around("checkpoints", agent.save_again("c"), **expired, table_lock=True)

    # The lock made the save wait. It lacks the values that it took as stored, until the next sweep at latest.
    assert (result.swept.contexts, saving.exception()) == (1, None)
    site.sweep(now=expired["now"], table_lock=True)
    assert agent.state("c") == {"said": ["first"], "profile": {"name": "n"}}


@SAVERS
def test_no_saved_checkpoint_is_lost_to_a_sweep(site, agent, ids):
    for id in ids:
        agent.start(id)

    _, deleted = race(site, ids, lambda id: agent.send(id, {"said": ["second"]}), **moment())

    assert all(agent.state(id)["said"][-1] == "second" for id in deleted)
    assert all(agent.state(id) == whole("first", "second") for id in set(ids) - deleted)


@only("langgraph", "fast")
def test_the_fixture_is_true_to_the_library(site, agent, other_pg_url):
    support.assert_the_fixture_has_these_tables(site, other_pg_url)
