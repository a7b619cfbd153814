"""The Python frameworks, each put through the same story as the other programs."""

import time
from contextlib import ExitStack
from types import SimpleNamespace
from uuid import NAMESPACE_OID, uuid5

import psycopg
import pytest
from agents.extensions.memory import AdvancedSQLiteSession, SQLAlchemySession
from agno.db.postgres import PostgresDb
from agno.db.schemas.memory import UserMemory
from agno.db.sqlite import SqliteDb
from agno.run.agent import RunOutput
from agno.run.base import RunStatus
from agno.session import AgentSession
from google.adk.sessions import DatabaseSessionService
from langchain_postgres import PostgresChatMessageHistory
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.postgres import PostgresStore
from langgraph.store.sqlite import SqliteStore
from llama_index.core.llms import ChatMessage
from llama_index.core.storage.chat_store.sql import SQLAlchemyChatStore

from tests.layouts.libraries import test_a2a_sdk, test_adk, test_langgraph, test_openai_agents
from tests.layouts.libraries.conftest import async_engine, run  # noqa: F401
from tests.layouts.libraries.support import async_url
from tests.programs.support import assert_every_table_is_accounted_for, on, sweep_restore_and_erase
from tests.support.data import engine

pytestmark = pytest.mark.slow

WHOSE = {"idle": "ann", "live": "ann", "others": "bob"}


def story(site, section, unrelated="", *, converse, read, remember=None, **expected):
    program = SimpleNamespace(converse=converse, read=read, remember=remember)
    sweep_restore_and_erase(site, program, section, **expected)
    assert_every_table_is_accounted_for(site, section, unrelated)


@pytest.fixture
def cleanup(run):  # noqa: F811
    """It is emptied while the event loop still runs."""
    with ExitStack() as stack:
        yield stack


@on("a2a-sdk", "pg", "sqlite")
def test_the_real_a2a_sdk(site, request):
    agent = test_a2a_sdk.Agent(*map(request.getfixturevalue, ("async_engine", "run")), versioned=True)

    def converse(id, owner, words):
        agent.save(id, id, words, owner=owner)
        agent.notify(id, owner)
        return id

    def read():
        return [agent.said(id, owner) for id, owner in WHOSE.items()]

    story(site, "[layouts.a2a-sdk]\n", converse=converse, read=read, written_to="tasks task_events")


@on("adk", "pg", "sqlite")
def test_the_real_adk(site, request, cleanup):
    agent = test_adk.Agent(DatabaseSessionService(async_url(site.url)), request.getfixturevalue("run"))
    cleanup.callback(lambda: agent.run(agent.service.close()))

    def converse(id, owner, words):
        agent.say(agent.start(id, "default", owner), words, {"topic": words})
        return id

    def remember(owner, words):
        agent.say(agent.start("remembered", "default", owner), "noted", {"user:likes": words})

    story(
        site,
        '[layouts.adk]\ntimezone = "UTC"\n',
        "app_states adk_internal_metadata",
        converse=converse,
        remember=remember,
        read=lambda: [agent.load(id, "default", owner) for id, owner in WHOSE.items()],
        written_to="sessions events",
        remembered_in="events user_states",
    )


@on("langgraph", "pg", "sqlite")
def test_the_real_langgraph(site, cleanup):
    address = site.url.removeprefix("sqlite:///")
    libraries = site.store.pick((PostgresSaver, PostgresStore), (SqliteSaver, SqliteStore))
    saver, store = (cleanup.enter_context(each.from_conn_string(address)) for each in libraries)
    saver.setup()
    store.setup()
    agent = test_langgraph.Agent(saver)

    story(
        site,
        '[layouts.langgraph]\nowner_from = "metadata:user"\nmemories = ["memories.{owner}"]\n',
        "checkpoint_migrations store_migrations",
        converse=lambda id, owner, words: agent.start(id, words, user=owner) or id,
        remember=lambda owner, words: store.put(("memories", owner), "fact", {"text": words}),
        read=lambda: [*map(agent.state, WHOSE), store.search(("memories",))],
        written_to=site.store.pick("checkpoint_blobs checkpoint_writes", "checkpoints writes"),
        remembered_in="store",
    )


@on("openai-agents", "pg", "sqlite")
def test_the_real_openai_agents(site, request, cleanup):
    kind = site.store.pick(SQLAlchemySession, AdvancedSQLiteSession)
    agent = test_openai_agents.Agent(
        kind, site, *map(request.getfixturevalue, ("run", "async_engine")), cleanup
    )

    story(
        site,
        site.store.section(),
        converse=lambda id, _, words: agent.say(id, words) and id,
        read=lambda: [*map(agent.said, WHOSE)],
        written_to="agent_messages",
        owners=None,
    )


@on("agno", "pg", "sqlite")
def test_the_real_agno(site):
    db = site.store.pick(PostgresDb, SqliteDb)(db_engine=engine(site.url))
    db._create_all_tables()

    def converse(id, owner, words):
        details = {"session_data": {"name": words}, "created_at": int(time.time())}
        db.upsert_session(AgentSession(id, agent_id="a", user_id=owner, **details))
        answer = RunOutput(run_id=id, session_id=id, agent_id="a", status=RunStatus.completed, content=words)
        db.upsert_run(answer, session_id=id, user_id=owner)
        return id

    story(
        site,
        "[layouts.agno]\n" + site.store.pick('schema = "ai"\n', ""),
        "agno_schema_versions agno_component_configs agno_component_links",
        converse=converse,
        remember=lambda owner, words: db.upsert_user_memory(UserMemory(words, owner, user_id=owner)),
        read=lambda: [*map(db.get_session, WHOSE), db.get_user_memories()],
        written_to="agno_sessions agno_runs",
        remembered_in="agno_memories",
    )


@on("langchain", "pg")
def test_the_real_langchain(site, cleanup):
    connection = cleanup.enter_context(psycopg.connect(site.url, autocommit=True))
    PostgresChatMessageHistory.create_tables(connection, "message_store")
    ids = {name: str(uuid5(NAMESPACE_OID, name)) for name in WHOSE}

    def history(name):
        return PostgresChatMessageHistory("message_store", ids[name], sync_connection=connection)

    story(
        site,
        "[layouts.langchain]\n",
        converse=lambda name, _, words: history(name).add_user_message(words) or ids[name],
        read=lambda: [history(name).messages for name in WHOSE],
        written_to="message_store",
        owners=None,
    )


@on("llama-index", "pg", "sqlite")
def test_the_real_llama_index(site, request):
    store = SQLAlchemyChatStore("llama_index_memory", async_engine=request.getfixturevalue("async_engine"))
    wait_for = request.getfixturevalue("run")

    story(
        site,
        "[layouts.llama-index]\n",
        converse=lambda id, _, words: wait_for(store.add_message(id, ChatMessage(words))) or id,
        read=lambda: [wait_for(store.get_messages(id)) for id in WHOSE],
        written_to="llama_index_memory",
        owners=None,
    )
