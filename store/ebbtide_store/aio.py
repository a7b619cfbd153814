"""The store for asyncio. Each method runs its synchronous twin on a thread.

Cancelling a call does not stop that thread, so a cancelled write may still commit.
"""

import asyncio
import contextvars
import functools
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from ebbtide_store.native.conversations import Conversations
from ebbtide_store.native.push import PushConfigs
from ebbtide_store.native.scope import Owner
from ebbtide_store.native.state import State, StateValues
from ebbtide_store.native.tasks import Tasks
from ebbtide_store.native.tenant import Tenant
from ebbtide_store.native.values import OMITTED

from .store import DEFAULT_MAX_TASKS, Store
from .times import Clock, system_clock

__all__ = ["AsyncStore", "AsyncTenant"]

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Sync = TypeVar("_Sync")


class _Twin(Generic[_Sync]):
    def __init__(self, sync: _Sync, threads: Executor) -> None:
        self._sync = sync
        self._threads = threads

    async def _run(self, work: Callable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        call = functools.partial(work, *args, **kwargs)
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, contextvars.copy_context().run, call)


def _threaded(
    method: Callable[Concatenate[_Sync, _P], _R],
) -> Callable[Concatenate[_Twin[_Sync], _P], Coroutine[Any, Any, _R]]:
    @functools.wraps(method)
    async def call(self: _Twin[_Sync], /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        return await self._run(method, self._sync, *args, **kwargs)

    return call


class _Tasks(_Twin[Tasks]):
    create = _threaded(Tasks.create)
    get = _threaded(Tasks.get)
    update = _threaded(Tasks.update)
    merge = _threaded(Tasks.merge)
    cancel = _threaded(Tasks.cancel)
    delete = _threaded(Tasks.delete)
    list = _threaded(Tasks.list)


class _Conversations(_Twin[Conversations]):
    append = _threaded(Conversations.append)
    messages = _threaded(Conversations.messages)
    add_digest = _threaded(Conversations.add_digest)
    recap = _threaded(Conversations.recap)


class _PushConfigs(_Twin[PushConfigs]):
    set = _threaded(PushConfigs.set)
    list = _threaded(PushConfigs.list)
    delete = _threaded(PushConfigs.delete)


class _StateValues(_Twin[StateValues]):
    set = _threaded(StateValues.set)
    get = _threaded(StateValues.get)
    keys = _threaded(StateValues.keys)
    all = _threaded(StateValues.all)
    remove = _threaded(StateValues.remove)


class _State(_Twin[State]):
    def for_context(
        self, context_id: str, *, owner: Owner = OMITTED, require_owner: bool = False
    ) -> _StateValues:
        values = self._sync.for_context(context_id, owner=owner, require_owner=require_owner)
        return _StateValues(values, self._threads)

    def for_user(self, owner: str) -> _StateValues:
        return _StateValues(self._sync.for_user(owner), self._threads)


class AsyncTenant:
    """A `Tenant` whose methods are awaited."""

    def __init__(self, tenant: Tenant, threads: Executor) -> None:
        self.name = tenant.name
        self.tasks = _Tasks(tenant.tasks, threads)
        self.conversations = _Conversations(tenant.conversations, threads)
        self.state = _State(tenant.state, threads)
        self.push_configs = _PushConfigs(tenant.push_configs, threads)


class AsyncStore(_Twin[Store]):
    """A `Store` whose methods are awaited. It shares that store's connections, and closes them."""

    def __init__(self, store: Store) -> None:
        super().__init__(store, store._threads)

    @classmethod
    async def open(
        cls, url: str, *, clock: Clock = system_clock, max_tasks: int | None = DEFAULT_MAX_TASKS
    ) -> Self:
        """As `Store.open`."""
        return cls(await asyncio.to_thread(Store.open, url, clock=clock, max_tasks=max_tasks))

    def tenant(self, name: str) -> AsyncTenant:
        return AsyncTenant(self._sync.tenant(name), self._threads)

    list_tasks = _threaded(Store.list_tasks)
    ping = _threaded(Store.ping)
    close = _threaded(Store.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
