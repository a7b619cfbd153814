"""LangChain's and LlamaIndex's own classes write the rows, and read them afterwards."""

from uuid import UUID

import psycopg
import pytest
from langchain_community.chat_message_histories import SQLChatMessageHistory
from langchain_postgres import PostgresChatMessageHistory
from llama_index.core.llms import ChatMessage
from llama_index.core.storage.chat_store.sql import SQLAlchemyChatStore

from ebbtide_store import Swept
from tests.layouts.libraries.support import moment, starter_policy
from tests.layouts.support import only
from tests.support.data import engine

NEVER_SWEPT = True


@only("langchain", "fast")
def test_langchain_postgres_under_a_name_of_the_applications(site):
    with psycopg.connect(site.url, autocommit=True) as connection:
        PostgresChatMessageHistory.create_tables(connection, "talks")
        idle, live = (
            PostgresChatMessageHistory("talks", str(UUID(int=n)), sync_connection=connection) for n in (1, 2)
        )
        idle.add_user_message("one")
        live.add_user_message("one")
        then = moment()
        live.add_ai_message("two")

        assert site.sweep(section=starter_policy(site), **then).swept == Swept(contexts=1, messages=1)

        assert (idle.messages, [each.content for each in live.messages]) == ([], ["one", "two"])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@only("langchain", "fast", "sqlite")
def test_the_older_history_works_on_once_it_has_the_column_that_the_doctor_prints(site):
    idle, live = (SQLChatMessageHistory(id, connection=engine(site.url)) for id in ("idle", "live"))
    idle.add_user_message("one")
    live.add_user_message("one")
    report = site.deployment.command("doctor", "--json").json
    assert (report["ok"], list(report["found"])) == (False, ["langchain"])
    site.store.run(*(statement for each in report["findings"] for statement in each["sql"]))
    section, then = starter_policy(site), moment()
    assert site.sweep(section=section, dry_run=True, **then).swept.contexts == 2
    live.add_ai_message("two")

    site.sweep(section=section, **then)

    assert (idle.messages, [each.content for each in live.messages]) == ([], ["one", "two"])


@only("llama-index", "fast", "sqlite")
def test_llama_index_by_its_newest_message_whether_archived_or_not(site, run, async_engine):
    store = SQLAlchemyChatStore("llama_index_memory", async_engine=async_engine)
    for key in ("idle", "live"):
        run(store.add_messages(key, [ChatMessage("one"), ChatMessage("two")]))
        run(store.archive_oldest_messages(key, 1))
    then = moment()
    run(store.add_message("live", ChatMessage("three")))

    assert site.sweep(section=starter_policy(site), **then).swept == Swept(contexts=1, messages=2)

    assert [run(store.count_messages(key, status=None)) for key in ("idle", "live")] == [0, 3]
