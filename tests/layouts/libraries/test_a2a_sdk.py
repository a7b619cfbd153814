import json

import pytest
from a2a.compat.v0_3 import types as v03
from a2a.server.cluster import ConcurrentTaskModificationError, TaskVersion
from a2a.server.cluster.database_task_store import VersionedDatabaseTaskStore
from a2a.server.context import ServerCallContext
from a2a.server.tasks import DatabasePushNotificationConfigStore, DatabaseTaskStore, TaskManager
from a2a.types import Message, Part, Role, Task, TaskPushNotificationConfig, TaskState
from sqlalchemy.orm.exc import StaleDataError

from ebbtide_store import Swept
from tests.layouts.libraries import support
from tests.layouts.libraries.support import moment, race, starter_policy, tables_that_mention
from tests.layouts.support import OLD, RECENT, kept, only

NEVER_SWEPT = True
STORES = pytest.mark.parametrize(
    ("site", "agent"),
    [(f"a2a-sdk/{mode}", store) for mode in ("fast", "sqlite") for store in ("unversioned", "versioned")],
    indirect=True,
)


class Agent:
    def __init__(self, engine, run, versioned, prefix=""):
        self.run, self.versioned, self.versions = run, versioned, {}
        common = {"owner_resolver": lambda call: call.state["owner"]}
        names = {"event_table_name": f"{prefix}task_events", "version_table_name": f"{prefix}task_versions"}
        store = VersionedDatabaseTaskStore if versioned else DatabaseTaskStore
        self.tasks = store(engine, table_name=f"{prefix}tasks", **common, **(names if versioned else {}))
        self.configs = DatabasePushNotificationConfigStore(
            engine, table_name=f"{prefix}push_notification_configs", **common
        )

    def save(self, id, context, *said, state=TaskState.TASK_STATE_INPUT_REQUIRED, owner="u1", dated=True):
        task = Task(id=id, context_id=context, history=[Message(parts=[Part(text=text)]) for text in said])
        task.status.state = state
        if dated:
            task.status.timestamp.GetCurrentTime()
        call, version = ServerCallContext(state={"owner": owner}), self.versions.get(id, TaskVersion.MISSING)
        how = {"event": task, "prev_version": version} if self.versioned else {}
        self.versions[id] = self.run(self.tasks.save(task, context=call, **how))

    def notify(self, id, owner="u1"):
        config = TaskPushNotificationConfig(task_id=id, url="https://example.com/hook")
        self.run(self.configs.set_info(id, config, ServerCallContext(state={"owner": owner})))

    def said(self, id, owner="u1"):
        found = self.run(self.tasks.get(id, ServerCallContext(state={"owner": owner})))
        task = found and (found.task if self.versioned else found)
        return task and [message.parts[0].text for message in task.history]


@pytest.fixture
def agent(request, run, async_engine):
    return Agent(async_engine, run, versioned=getattr(request, "param", "versioned") == "versioned")


@STORES
def test_an_idle_context_goes_and_the_others_carry_on(site, agent):
    agent.save("idle-1", "idle-one", "first", "second", state=TaskState.TASK_STATE_COMPLETED)
    agent.save("idle-2", "idle-one", "first")
    agent.save("running", "running", "first", state=TaskState.TASK_STATE_WORKING)
    agent.save("earlier", "resumed", "first")
    for id in ("idle-1", "earlier"):
        agent.notify(id)
    expired = moment()
    agent.save("later", "resumed", "first")
    agent.save("anonymous", "running", "first", owner="")

    result = site.sweep(**expired, section=starter_policy(site))

    assert (result.swept, kept(result)) == (Swept(contexts=1, tasks=2, messages=3), {"unfinished": 1})
    assert tables_that_mention(site.url, "idle-") == set()
    assert "push_notification_configs" in tables_that_mention(site.url, "earlier")
    agent.save("earlier", "resumed", "first", "second")
    assert [agent.said(id) for id in ("earlier", "running", "idle-1")] == [
        ["first", "second"],
        ["first"],
        None,
    ]


@only("a2a-sdk", "fast", "sqlite")
def test_a_task_saved_with_no_time_or_with_a_nul_keeps_its_context(site, agent):
    agent.save("old", "undated", "first")
    agent.save("new", "undated", "first", dated=False)
    agent.save("nul in history", "idle", "a\0b")

    result = site.sweep(**moment())

    assert (result.swept, kept(result)) == (Swept(contexts=1, tasks=1, messages=1), {"undated": 1})
    assert agent.said("old") == ["first"]


@only("a2a-sdk", "fast", "sqlite")
def test_rows_from_version_0_3_are_dated_by_their_status(site, agent):
    agent.save("current", "current", "first")
    legacy = {"idle": ("input-required", OLD), "live": ("completed", RECENT), "running": ("working", OLD)}
    for id, (state, at) in legacy.items():
        status = v03.TaskStatus(state=v03.TaskState(state), timestamp=at.isoformat()).model_dump(mode="json")
        row = {"id": id, "context_id": id, "kind": "task", "owner": "legacy_v03_no_user_info"}
        site.store.insert(("tasks", row | {"status": json.dumps(status)}))

    site.sweep()

    assert [agent.said(id, "legacy_v03_no_user_info") for id in legacy] == [None, [], []]


@pytest.mark.filterwarnings("ignore:This declarative base already contains")
@only("a2a-sdk", "fast", "sqlite")
def test_renamed_tables_are_found_and_swept(site, run, async_engine):
    # The SDK can define a table of a given name only once in a process.
    agent = Agent(async_engine, run, versioned=True, prefix=site.store.pick("billing_", "support_"))
    agent.save("idle-1", "idle-one", "first")
    agent.notify("idle-1")
    assert len(tables_that_mention(site.url, "idle-")) == 4

    site.sweep(**moment(), section=starter_policy(site))

    assert tables_that_mention(site.url, "idle-") == set()


@pytest.mark.parametrize(
    ("site", "agent", "error"),
    [
        ("a2a-sdk/plain", "unversioned", StaleDataError),
        ("a2a-sdk/fast", "versioned", ConcurrentTaskModificationError),
    ],
    indirect=["site", "agent"],
)
def test_an_update_that_loses_the_race_fails_loudly(site, agent, error):
    agent.save("t", "c", "first")

    result, update = site.sweep_around("tasks", lambda: agent.save("t", "c", "first", "second"), **moment())

    assert isinstance(update.exception(), error)
    assert (result.swept.contexts, agent.said("t")) == (1, None)


@only("a2a-sdk", "fast")
def test_a_task_created_during_the_delete_keeps_the_older_ones(site, agent):
    agent.save("older", "c", "first")

    result, _ = site.sweep_around(
        "tasks", lambda: agent.save("newer", "c", "second", dated=False), **moment()
    )

    assert kept(result) == {"written_since": 1}
    assert (agent.said("older"), agent.said("newer")) == (["first"], ["second"])


@STORES
def test_no_acknowledged_update_is_lost_to_a_sweep(site, agent, ids):
    for id in ids:
        agent.save(id, id, "first")

    def update(id):
        try:
            agent.save(id, id, "first", "second")
        except (StaleDataError, ConcurrentTaskModificationError):
            return False
        return True

    acknowledged, _ = race(site, ids, update, **moment())

    assert [agent.said(id) for id in ids] == [
        ["first", "second"] if id in acknowledged else None for id in ids
    ]


@only("a2a-sdk", "fast")
def test_the_fixture_is_true_to_the_library(site, agent, other_pg_url):
    agent.save("t", "c")
    agent.notify("t")
    support.assert_the_fixture_has_these_tables(site, other_pg_url)


@only("a2a-sdk", "fast", "sqlite")
def test_a_task_whose_question_has_been_answered_is_at_work_again(site, agent):
    call = ServerCallContext(state={"owner": "u1"})
    for id in ("answered", "waiting"):
        task = Task(id=id, context_id=id, history=[Message(role=Role.ROLE_USER, parts=[Part(text="hello")])])
        task.status.state = TaskState.TASK_STATE_INPUT_REQUIRED
        task.status.timestamp.FromDatetime(OLD)
        task.status.message.CopyFrom(Message(role=Role.ROLE_AGENT, parts=[Part(text="which?")]))
        if id == "answered":
            manager = TaskManager(agent.tasks, call, id, id, None)
            task = manager.update_with_message(Message(role=Role.ROLE_USER, parts=[Part(text="this")]), task)
        agent.run(agent.tasks.save(task, context=call, event=task, prev_version=TaskVersion.MISSING))

    assert kept(site.sweep()) == {"unfinished": 1}
    assert (agent.said("answered"), agent.said("waiting")) == (["hello", "which?", "this"], None)
