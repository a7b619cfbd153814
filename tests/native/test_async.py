import asyncio
import inspect
import threading

import pytest

from ebbtide_store import Store, StoreUnavailable, TaskLimitReached, TaskNotFound
from ebbtide_store.aio import AsyncStore
from tests.support.data import NOW


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_every_operation_has_an_async_twin_with_the_same_arguments():
    def parts(store):
        acme = store.tenant("acme")
        state = [acme.state, acme.state.for_user("u1"), acme.state.for_context("c1")]
        return [store, acme, acme.tasks, acme.conversations, acme.push_configs, *state]

    with Store.open("sqlite://") as store:
        for sync, twin in zip(parts(store), parts(AsyncStore(store)), strict=True):
            assert public(sync) == public(twin)
            for name in (name for name in public(sync) if callable(getattr(sync, name))):
                ours, theirs = getattr(sync, name), getattr(twin, name)
                assert inspect.signature(ours).parameters == inspect.signature(theirs).parameters
                assert inspect.iscoroutinefunction(theirs) != (name in ("tenant", "for_user", "for_context"))


def test_async_callers_get_the_same_results_and_errors(store, migrated, clock):
    async def main():
        async with await AsyncStore.open(migrated, clock=clock, max_tasks=1) as opened:
            acme = opened.tenant("acme")
            assert (await acme.tasks.create("t1", context_id="c1")).created_at == NOW
            await asyncio.gather(*(acme.tasks.merge("t1", {str(n): n}) for n in range(40)))
            await acme.state.for_user("u1").set("language", "nb")
            with pytest.raises(TaskNotFound):
                await acme.tasks.get("absent")
            with pytest.raises(TaskLimitReached):
                await acme.tasks.create("t2", context_id="c1")
            assert await opened.list_tasks(["acme"]) == store.list_tasks(["acme"])
        with pytest.raises(StoreUnavailable, match="closed"):
            await opened.ping()

    asyncio.run(main())
    assert store.tenant("acme").tasks.get("t1").data == {str(n): n for n in range(40)}
    assert store.tenant("acme").state.for_user("u1").get("language") == "nb"


def test_a_stalled_write_blocks_neither_the_loop_nor_its_threads():
    released = threading.Event()

    def stalling_clock():
        assert released.wait(10)
        return NOW

    async def main(acme):
        writes = asyncio.gather(*(acme.conversations.append("c1", n) for n in range(64)))
        await asyncio.sleep(0)
        await asyncio.to_thread(released.set)
        return sorted(message.seq for message in await writes)

    with Store.open("sqlite://", clock=stalling_clock) as store:
        assert asyncio.run(main(AsyncStore(store).tenant("acme"))) == [*range(1, 65)]
