"""Agno's own database classes write the rows, and read them afterwards."""

import pytest
from agno.db.postgres import PostgresDb
from agno.db.schemas.memory import UserMemory
from agno.db.sqlite import SqliteDb
from agno.run.agent import RunOutput
from agno.run.base import RunStatus
from agno.session import AgentSession

from ebbtide_store import Swept
from tests.layouts.libraries.support import starter_policy
from tests.layouts.support import KEEP, OLD, kept, only
from tests.support.data import engine

NEVER_SWEPT = True
LONG_AGO = int(OLD.timestamp())


@pytest.fixture
def open_db(site):
    def opened(**tables):
        return (PostgresDb if site.store.postgres else SqliteDb)(db_engine=engine(site.url), **tables)

    return opened


def converse(db, id, status=RunStatus.completed, owner="u1"):
    db.upsert_session(AgentSession(session_id=id, agent_id="a", user_id=owner, created_at=LONG_AGO))
    save_run(db, id, status, owner)


def save_run(db, id, status=RunStatus.completed, owner="u1"):
    run = RunOutput(run_id=f"{id} run", session_id=id, agent_id="a", status=status, created_at=LONG_AGO)
    db.upsert_run(run, session_id=id, user_id=owner)


def age(site, *tables):
    schema = site.store.pick("ai.", "")
    site.store.run(
        *(f"UPDATE {schema}{t} SET created_at = {LONG_AGO}, updated_at = {LONG_AGO}" for t in tables)
    )


def sessions(db):
    return {session.session_id for session in db.get_sessions()}


@only("agno", "fast", "sqlite")
def test_only_idle_sessions_with_no_run_at_work_go_and_memories_stay(site, open_db):
    db = open_db()
    for status in RunStatus:
        converse(db, status.value, status)
    converse(db, "answered")
    db.upsert_user_memory(UserMemory(memory="likes tea", memory_id="m", user_id="u1"))
    age(site, "agno_sessions", "agno_runs", "agno_memories")
    save_run(db, "answered")

    result = site.sweep(section=starter_policy(site))

    assert sessions(db) == {"PENDING", "RUNNING", "answered"}
    assert (result.swept, kept(result)) == (Swept(contexts=5, messages=5), {"kept": 2})
    assert [each.memory for each in db.get_user_memories(user_id="u1")] == ["likes tea"]


@only("agno", "fast", "sqlite")
def test_every_side_table_of_renamed_sessions_is_found_swept_and_restored(site, open_db):
    db = open_db(session_table="support", traces_table="seen", memory_table="known")
    converse(db, "idle")
    converse(db, "working", RunStatus.running)
    age(site, "support", "support_runs")
    kinds = [
        "compactions",
        "tool_results",
        "transcripts",
        "approvals",
        "traces",
        "spans",
        "memories",
        "learnings",
    ]
    for kind in kinds + ["jobs", "sandbox_bindings"] * site.store.postgres:
        assert db._get_table(kind, create_table_if_not_found=True) is not None
    policy = {"section": starter_policy(site), "keep": KEEP + 'keep_deleted = "3650d"\n'}
    assert 'agno_traces = "seen", agno_memories = "known"' in policy["section"]

    assert site.sweep(**policy).swept == Swept(contexts=1, messages=1)
    assert sessions(db) == {"working"}

    restore = "restore", "--tenant", "default", "--context", "idle", "--yes"
    assert site.command(*restore, section=policy["section"], keep="").status == 0
    assert [run.run_id for run in db.get_session("idle").runs] == ["idle run"]
