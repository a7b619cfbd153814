"""`export --readable`, on what the frameworks' own libraries have stored."""

import asyncio
import re

import pytest

from ebbtide_store import Store
from tests.erasure.chat_app import UNDO
from tests.erasure.support import on_sqlite

_JOINED = """
[layouts.chats]
kind = "custom"
table = "chats"
key = "id"
owner = "user_id"
time = "at"
children = [{ table = "said", key = "chat_id" }]

[layouts.langgraph]
part_of = "chats"
"""


def dialogue(site, *scope):
    """Who said what, in the order in which the export has it."""
    text = site.run("export", "--tenant", site.tenant, *scope, "--readable").out
    return re.findall(r"^([\w ]+)(?:, [0-9: -]+ UTC)?\n    (.*)$", text, re.MULTILINE)


def test_each_conversation_has_a_heading_and_its_messages_with_their_times(app):
    app.chat("swept", "u1", age=40)
    app.chat("live", "u1", "u2")
    app.policy(top=UNDO)
    app.run("sweep")

    text = app.run("export", "--tenant", "acme", "--owner", "u1", "--readable").out

    assert re.findall("== (.*) ==", text) == [
        "Conversation live (chats)",
        "Conversation swept (chats, in the trash)",
    ]
    assert len(re.findall(r"\nu1, [0-9: -]+ UTC\n    <said by u1>\n", text)) == 2
    assert (
        sorted(dialogue(app, "--owner", "u1"))
        == [("assistant", "a reply")] * 2 + [("u1", "<said by u1>")] * 2
    )


@on_sqlite
def test_what_a_person_wrote_cannot_act_on_a_terminal(app):
    app.chat("c1", "u1", saying="\x1b[2J\x07")

    text = app.run("export", "--tenant", "acme", "--owner", "u1", "--readable").out

    assert ("<said by u1>" in text, "\x1b" in text, "\x07" in text) == (True, False, False)


@pytest.mark.parametrize("kind", ["langgraph"])
@pytest.mark.parametrize("has_a_chat", [False, True])
def test_a_langgraph_thread_is_told_once_though_each_checkpoint_repeats_it(site, has_a_chat):
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, MessagesState, StateGraph

    site.store.run(*(f"DROP TABLE {table}" for table in site.store.links))
    saver = PostgresSaver if site.store.postgres else SqliteSaver
    with saver.from_conn_string(site.url.removeprefix("sqlite:///")) as opened:
        site.store.run("DROP TABLE IF EXISTS checkpoint_migrations")
        opened.setup()
        graph = StateGraph(MessagesState).add_edge(START, "reply")
        graph.add_node("reply", lambda state: {"messages": [("ai", f"re: {state['messages'][-1].content}")]})
        for text in "first", "second":
            config = {"configurable": {"thread_id": "t1", "user_id": "u1"}}
            graph.compile(opened).invoke({"messages": [("user", text)]}, config)
    site.policy()
    if has_a_chat:
        site.store.run(
            "CREATE TABLE chats (id text PRIMARY KEY, user_id text, at timestamptz)",
            "CREATE TABLE said (id text PRIMARY KEY, chat_id text, role text, body text, at timestamptz)",
            "INSERT INTO chats VALUES ('t1', 'u1', '2020-01-01T00:00:00Z')",
            "INSERT INTO said VALUES ('m1', 't1', 'user', 'first', '2020-01-01T00:00:00Z')",
        )
        site.deployment.policy(_JOINED)
        site.tenant = "default"

    assert dialogue(site, "--owner", "u1") == [
        ("user", "first"),
        ("assistant", "re: first"),
        ("user", "second"),
        ("assistant", "re: second"),
    ]


@pytest.mark.parametrize("kind", ["openai-agents"])
def test_the_items_of_an_openai_agents_session_are_read(lite):
    from agents import SQLiteSession

    session = SQLiteSession("s1", lite.url.removeprefix("sqlite:///"))
    reply = {"role": "assistant", "content": [{"type": "output_text", "text": "Hello"}]}
    asyncio.run(session.add_items([{"role": "user", "content": "Hi"}, reply]))
    session.close()
    lite.policy()

    assert dialogue(lite, "--context", "s1") == [("user", "Hi"), ("assistant", "Hello")]


def test_a_conversation_of_the_task_store_is_read(lite):
    with Store.open(lite.url) as store:
        for role, text in ("ROLE_USER", "Hi"), ("ROLE_AGENT", "Hello"):
            store.tenant("acme").conversations.append(
                "c1", {"role": role, "parts": [{"text": text}]}, owner="u1"
            )

    assert dialogue(lite, "--owner", "u1") == [("user", "Hi"), ("assistant", "Hello")]
