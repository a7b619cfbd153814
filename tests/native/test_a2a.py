import asyncio
import functools
import json

import httpx
import pytest
from a2a.auth.user import User
from a2a.helpers import new_text_artifact, new_text_message
from a2a.server.cluster.task_store import ConcurrentTaskModificationError
from a2a.server.cluster.version import TaskVersion
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import BasePushNotificationSender
from a2a.types import (
    AgentCapabilities,
    AgentCard,
    ListTasksRequest,
    Role,
    SendMessageRequest,
    Task,
    TaskPushNotificationConfig,
    TaskState,
)
from a2a.utils.errors import InvalidParamsError

from ebbtide_store import EbbtideError, Store, TaskLimitReached
from ebbtide_store.a2a import A2APushConfigStore, A2ATaskStore, A2AVersionedTaskStore, Caller
from ebbtide_store.native.tables import contexts, push_configs
from ebbtide_store.native.values import MAX_NESTING
from examples.a2a_server import Echo
from tests.native.support import everything, ids, rows
from tests.support.data import NOW


def run(test):
    @functools.wraps(test)
    def wrapper(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return wrapper


def call(tenant, name=""):
    user = type("Named", (User,), {"is_authenticated": bool(name), "user_name": name})
    return ServerCallContext(tenant=tenant, user=user())


ALICE, BOB, ANONYMOUS = call("acme", "alice"), call("acme", "bob"), call("acme")
NAMESAKE, NO_TENANT = call("globex", "alice"), call("", "alice")


def task(task_id="t1", state="WORKING", context="c1"):
    made = Task(id=task_id, context_id=context, status={"state": f"TASK_STATE_{state}"})
    made.history.extend(new_text_message(text) for text in ("one", "two \0 🦀", "three"))
    made.artifacts.append(new_text_artifact("answer", "42"))
    made.artifacts[0].parts.add(raw=b"\xff\0")
    made.metadata.update({"nested": {"list": [1.5, None, True]}})
    made.status.timestamp.FromNanoseconds(1_700_000_000_123_456_789)
    return made


def hook(name, config_id=""):
    return TaskPushNotificationConfig(id=config_id, url=f"https://{name}.test/", token=name)


def tokens(configs):
    return [config.token for config in configs]


@run
async def test_a_task_comes_back_whole_in_every_state(store, acme):
    tasks = A2ATaskStore(store)
    for name in TaskState.DESCRIPTOR.values_by_name:
        saved = task(state=name.removeprefix("TASK_STATE_"))
        await tasks.save(saved, ALICE)
        assert await tasks.get("t1", ALICE) == saved
        assert ids(acme.tasks.list(state=name, owner="alice", require_owner=True)) == ["t1"]
    await tasks.save(Task(id="bare"), ALICE)
    assert await tasks.get("bare", ALICE) == Task(id="bare")
    await tasks.delete("t1", ALICE)
    assert await tasks.get("t1", ALICE) is None


@run
async def test_no_task_is_accepted_that_cannot_be_read_back(store):
    tasks, deepest = A2ATaskStore(store), None
    for depth in (MAX_NESTING - 3, MAX_NESTING, 1000):
        deep = Task(id="t1", context_id="c1")
        level = deep.metadata
        for _ in range(depth):
            level = level.get_or_create_struct("in")
        level["end"] = 1
        if deepest is None:
            await tasks.save(deepest := deep, ALICE)
            continue
        with pytest.raises(InvalidParamsError, match="nested"):
            await tasks.save(deep, ALICE)
    unwritable = task()
    unwritable.metadata["score"] = float("nan")
    with pytest.raises(InvalidParamsError, match="JSON"):
        await tasks.save(unwritable, ALICE)
    assert [*(await tasks.list(ListTasksRequest(), ALICE)).tasks] == [deepest]


@run
async def test_tasks_written_through_the_plain_api_show_in_the_adapter(store, acme):
    tasks = A2ATaskStore(store)
    await tasks.save(task(), ALICE)
    acme.tasks.cancel("t1")
    acme.tasks.create("t2", context_id="c1", state="needs-review", data=["not", "a2a"])
    assert (await tasks.get("t1", ALICE)).status.state == TaskState.TASK_STATE_CANCELED
    assert await tasks.get("t2", ALICE) == Task(id="t2", context_id="c1")


@run
async def test_others_can_neither_see_nor_change_a_task(store, clock):
    tasks = A2ATaskStore(store)
    await tasks.save(task(), ALICE)
    before = everything(store)
    clock.advance(hours=1)
    for other in (BOB, ANONYMOUS, NAMESAKE, NO_TENANT):
        assert await tasks.get("t1", other) is None
        page = await tasks.list(ListTasksRequest(tenant="acme"), other)
        assert (ids(page), page.total_size) == ([], 0)
        await tasks.delete("t1", other)
    for other in (BOB, ANONYMOUS, NO_TENANT):
        for attempt in (task(), task(context="their own"), task("t2")):
            with pytest.raises(InvalidParamsError):
                await tasks.save(attempt, other)
    with pytest.raises(InvalidParamsError, match="cannot move"):
        await tasks.save(task(context="c2"), ALICE)
    assert everything(store) == before


@run
async def test_an_anonymous_task_is_open_until_a_user_adds_to_it(store):
    tasks, strict = A2ATaskStore(store), A2ATaskStore(store, require_owner=True)
    await tasks.save(task(), ANONYMOUS)
    assert [bool(await tasks.get("t1", who)) for who in (ANONYMOUS, ALICE, BOB)] == [True, True, True]
    assert [await strict.get("t1", who) for who in (ANONYMOUS, ALICE)] == [None, None]
    with pytest.raises(InvalidParamsError, match="owner is required"):
        await strict.save(task("t2", context="c2"), ANONYMOUS)
    await tasks.save(task(), ALICE)
    assert [bool(await tasks.get("t1", who)) for who in (ANONYMOUS, ALICE, BOB)] == [False, True, False]


@run
async def test_the_resolver_decides_tenant_and_owner(store):
    await A2ATaskStore(store, resolver=lambda _: Caller("initech", "peter")).save(task(), ALICE)
    assert rows(store, contexts.c.tenant, contexts.c.owner) == [("initech", "peter")]


@run
async def test_only_new_tasks_count_against_the_cap(store, migrated):
    with Store.open(migrated, max_tasks=1) as capped:
        await A2ATaskStore(capped).save(task(), ALICE)
        await A2ATaskStore(capped).save(task(), ALICE)
        with pytest.raises(TaskLimitReached):
            await A2ATaskStore(capped).save(task("t2"), ALICE)


@run
async def test_listing_filters_pages_and_trims(store, clock):
    tasks = A2ATaskStore(store)
    saved = [task("a"), task("b", "COMPLETED"), task("c", context="c2")]
    for each in saved:
        clock.advance(seconds=1)
        await tasks.save(each, ALICE)

    async def listed(**params):
        return await tasks.list(ListTasksRequest(**params), ALICE)

    assert [*(await listed(include_artifacts=True)).tasks] == saved[::-1]
    assert ids(await listed(context_id="c1")) == ["b", "a"]
    assert ids(await listed(status="TASK_STATE_COMPLETED")) == ["b"]
    assert ids(await listed(status_timestamp_after=clock.now)) == ["c"]
    assert ids(await listed(status_timestamp_after={"seconds": -62135596800})) == ["c", "b", "a"]
    first = await listed(page_size=2)
    last = await listed(page_size=2, page_token=first.next_page_token)
    assert (ids(first), first.total_size, first.page_size) == (["c", "b"], 3, 2)
    assert (ids(last), last.next_page_token) == (["a"], "")
    for length, kept in [(None, 3), (0, 0), (2, 2), (4, 3)]:
        newest = (await listed(history_length=length)).tasks[0]
        assert ([*newest.history], [*newest.artifacts]) == (saved[2].history[3 - kept :], [])
    for bad in (
        *({"page_token": "junk"}, {"page_size": 101}, {"history_length": -1}, {"status": 99}),
        {"status_timestamp_after": {"seconds": 2**60}},
    ):
        with pytest.raises(InvalidParamsError):
            await listed(**bad)


@run
async def test_one_of_many_versioned_saves_wins(store):
    tasks, version = A2AVersionedTaskStore(store), TaskVersion.MISSING
    for _ in range(2):
        rivals = [task() for _ in range(6)]
        saves = (tasks.save(rival, prev_version=version, context=ALICE) for rival in rivals)
        outcomes = await asyncio.gather(*saves, return_exceptions=True)
        stored = await tasks.get("t1", ALICE)
        assert sum(isinstance(each, ConcurrentTaskModificationError) for each in outcomes) == 5
        assert stored.task == rivals[outcomes.index(stored.version)]
        assert stored.version.is_after(version)
        version = stored.version
    await tasks.delete("t1", ALICE)
    with pytest.raises(ConcurrentTaskModificationError):
        await tasks.save(task(), prev_version=version, context=ALICE)


@run
async def test_a_cancel_ignores_the_version_but_not_a_finished_or_absent_task(store):
    tasks = A2AVersionedTaskStore(store)
    save = functools.partial(tasks.save, prev_version=TaskVersion.MISSING, context=ALICE)
    await save(task("waiting", "INPUT_REQUIRED"))
    await save(task("done", "COMPLETED"))
    assert await save(task("waiting", "CANCELED")) == TaskVersion(2)
    for task_id in ("waiting", "done", "absent"):
        with pytest.raises(ConcurrentTaskModificationError):
            await save(task(task_id, "CANCELED"))


@run
async def test_push_configs_are_the_callers_own_and_date_the_context(store, clock):
    configs, given = A2APushConfigStore(store), hook("first")
    await A2ATaskStore(store).save(task(), ALICE)
    clock.advance(hours=1)
    stored = await configs.set_info("t1", given, ALICE)
    assert (stored.id, stored.task_id, given.id) == ("t1", "t1", "")
    assert rows(store, contexts.c.updated_at) == [(clock.now,)]
    await configs.set_info("t1", hook("second", "z"), ALICE)
    for other in (BOB, ANONYMOUS, NAMESAKE, NO_TENANT):
        assert await configs.get_info("t1", other) == []
        await configs.delete_info("t1", other)
    clock.advance(hours=1)
    await configs.delete_info("t1", ALICE, "z")
    assert await configs.get_info("t1", ALICE) == await configs.get_info_for_dispatch("t1") == [stored]
    assert rows(store, contexts.c.updated_at) == [(clock.now,)]


@run
async def test_an_early_config_neither_receives_nor_blocks_anothers_notifications(store):
    configs = A2APushConfigStore(store)
    for name, who in [("bob", BOB), ("alice", ALICE), ("anonymous", ANONYMOUS), ("namesake", NAMESAKE)]:
        await configs.set_info("t1", hook(name), who)
        assert tokens(await configs.get_info("t1", who)) == [name]
    assert rows(store, contexts) == await configs.get_info_for_dispatch("t1") == []
    await A2ATaskStore(store).save(task(), ALICE)
    await configs.set_info("t1", hook("bob again"), BOB)
    assert tokens(await configs.get_info_for_dispatch("t1")) == ["alice"]
    await configs.delete_info("t1", NAMESAKE)
    assert rows(store, push_configs.c.owner, push_configs.c.updated_at) == [
        (owner, NOW) for owner in ("", "alice", "bob")
    ]


@run
async def test_a_task_id_that_two_tenants_share_notifies_nobody(store):
    configs = A2APushConfigStore(store)
    await configs.set_info("t1", hook("alice"), ALICE)
    for who in (ALICE, NAMESAKE):
        await A2ATaskStore(store).save(task(), who)
    with pytest.raises(EbbtideError, match="more than one tenant"):
        await configs.get_info_for_dispatch("t1")


@pytest.mark.filterwarnings("ignore:A VersionedTaskStore was configured without")
@pytest.mark.parametrize("kind", [A2ATaskStore, A2AVersionedTaskStore])
@run
async def test_the_sdks_handler_runs_a_task_and_notifies_its_webhook(store, acme, kind):
    delivered, configs = [], A2APushConfigStore(store)

    def webhook(request):
        delivered.append((request.url.host, json.loads(request.content)))
        return httpx.Response(200)

    async with httpx.AsyncClient(transport=httpx.MockTransport(webhook)) as http:
        card = AgentCard(capabilities=AgentCapabilities(push_notifications=True))
        sender = BasePushNotificationSender(http, configs)
        handler = DefaultRequestHandler(
            Echo(), kind(store), card, push_config_store=configs, push_sender=sender
        )
        request = SendMessageRequest(
            message=new_text_message("hello", role=Role.ROLE_USER),
            configuration={"task_push_notification_config": hook("alice")},
        )
        done = await handler.on_message_send(request, ALICE)
        await handler.aclose()
    assert acme.tasks.get(done.id, owner="alice").state == "completed"
    assert {host for host, _ in delivered} == {"alice.test"}
    assert delivered[-1][1]["statusUpdate"]["status"]["state"] == "TASK_STATE_COMPLETED"
