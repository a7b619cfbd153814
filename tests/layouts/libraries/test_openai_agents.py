from contextlib import ExitStack
from datetime import timedelta

import pytest
from agents import SQLiteSession
from agents.extensions.memory import AdvancedSQLiteSession, SQLAlchemySession

from ebbtide_store import Swept
from tests.layouts.libraries import support
from tests.layouts.libraries.support import moment, race, starter_policy, tables_that_mention
from tests.layouts.support import only

NEVER_SWEPT = True
CLASSES = pytest.mark.parametrize(
    ("site", "agent"),
    [
        ("openai-agents/fast", SQLAlchemySession),
        ("openai-agents/sqlite", SQLAlchemySession),
        ("openai-agents/sqlite", SQLiteSession),
        ("openai-agents/sqlite", AdvancedSQLiteSession),
    ],
    indirect=True,
)
# Only ids and counters, which the library's own clearing keeps too.
MARKERS = {"branch_reservations", "session_clear_generations"}


class Agent:
    def __init__(self, kind, site, run, engine, cleanup):
        self.kind, self.site, self.run, self.engine, self.cleanup = kind, site, run, engine, cleanup
        self.sessions = {}

    def session(self, id, **tables):
        if id not in self.sessions:
            if self.kind is SQLAlchemySession:
                self.sessions[id] = SQLAlchemySession(id, engine=self.engine, create_tables=True, **tables)
            else:
                extra = {"create_tables": True} if self.kind is AdvancedSQLiteSession else {}
                path = self.site.url.removeprefix("sqlite:///")
                self.sessions[id] = self.kind(session_id=id, db_path=path, **extra, **tables)
                self.cleanup.callback(self.sessions[id].close)
        return self.sessions[id]

    def say(self, id, text, **tables):
        self.run(self.session(id, **tables).add_items([{"role": "user", "content": text}]))
        return True

    def said(self, id):
        return [item["content"] for item in self.run(self.session(id).get_items())]

    def let_all_expire(self, table="agent_sessions"):
        """SQLite's clock has whole seconds, so this moves the data and leaves the cutoff some room."""
        earlier = self.site.store.pick(
            "updated_at - interval '1 minute'", "datetime(updated_at, '-1 minute')"
        )
        self.site.store.run(f"UPDATE {table} SET updated_at = {earlier}")
        how = moment()
        return how | {"now": how["now"] - timedelta(seconds=30)}


@pytest.fixture
def agent(request, site, run, async_engine):
    with ExitStack() as cleanup:
        yield Agent(getattr(request, "param", SQLAlchemySession), site, run, async_engine, cleanup)


@CLASSES
def test_an_idle_session_goes_and_the_others_carry_on(site, agent):
    for id in ("idle-one", "resumed"):
        agent.say(id, f"first of {id}")
    expired = agent.let_all_expire()
    agent.say("resumed", "second")

    # AdvancedSQLiteSession has a key by which one session's row could refer to another's.
    assert site.sweep(**expired, section=starter_policy(site, "foreign_keys")).swept == Swept(
        contexts=1, messages=1
    )

    assert tables_that_mention(site.url, "idle-one") <= MARKERS
    assert tables_that_mention(site.url, "first of idle-one") == set()
    for id in ("idle-one", "resumed"):
        agent.say(id, "third")
    assert (agent.said("idle-one"), agent.said("resumed")) == (
        ["third"],
        ["first of resumed", "second", "third"],
    )


@CLASSES
def test_renamed_tables_are_found_and_the_usual_ones_left_alone(site, agent):
    agent.say("theirs", "first", sessions_table="support_chats", messages_table="support_items")
    if agent.kind is not AdvancedSQLiteSession:
        agent.say("usual", "first")
        agent.let_all_expire()
    expired = agent.let_all_expire("support_chats")
    renamed = {"agent_sessions": "support_chats", "agent_messages": "support_items"}
    found = site.deployment.command("doctor", "--json").json["found"]
    assert {"kind": "openai-agents", "tables": renamed} in found.values()

    assert site.sweep(**expired, tables=renamed).swept == Swept(contexts=1, messages=1)

    assert tables_that_mention(site.url, "theirs") <= MARKERS


@pytest.mark.parametrize(("site", "agent"), [("openai-agents/sqlite", AdvancedSQLiteSession)], indirect=True)
def test_an_advanced_session_is_left_as_its_own_clearing_leaves_it(site, agent, run):
    for id in ("cleared", "swept"):
        agent.say(id, "first")
        agent.say(id, "second")
        run(agent.session(id).create_branch_from_turn(1, "other"))
        site.store.run(f"INSERT INTO turn_usage (session_id, user_turn_number) VALUES ('{id}', 1)")
    run(agent.session("cleared").clear_session())

    site.sweep(**agent.let_all_expire())

    assert tables_that_mention(site.url, "swept") == MARKERS
    for columns in (
        "branch_id, is_empty FROM branch_reservations",
        "generation FROM session_clear_generations",
    ):
        swept, cleared = (
            site.store.query(f"SELECT {columns} WHERE session_id = '{id}'") for id in ("swept", "cleared")
        )
        assert sorted(swept) == sorted(cleared) != []
    # The live object was on the branch, and notices that it has gone.
    agent.say("swept", "again")
    assert run(agent.session("swept").get_items(branch_id="main")) == [{"role": "user", "content": "again"}]


@only("openai-agents", "fast", "plain")
def test_an_append_that_loses_the_race_starts_a_new_session(site, agent):
    agent.say("c", "first")

    result, append = site.sweep_around("agent_sessions", lambda: agent.say("c", "second"), **moment())

    assert (append.result(), result.swept.contexts, agent.said("c")) == (True, 1, ["second"])


@CLASSES
def test_no_acknowledged_append_is_lost_to_a_sweep(site, agent, ids):
    for id in ids:
        agent.say(id, "first")

    _, deleted = race(site, ids, lambda id: agent.say(id, "second"), **agent.let_all_expire())

    assert [agent.said(id) for id in ids] == [["first"] * (id not in deleted) + ["second"] for id in ids]


@only("openai-agents", "fast")
def test_the_fixture_is_true_to_the_library(site, agent, other_pg_url):
    agent.say("c", "first")
    support.assert_the_fixture_has_these_tables(site, other_pg_url)
