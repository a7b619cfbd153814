"""The a2a-sdk's task and push config stores, on ebbtide's. Needs `pip install 'ebbtide[a2a]'`."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, ParamSpec, TypeVar, cast

try:
    from a2a.server.cluster.task_store import ConcurrentTaskModificationError, StoredTask, VersionedTaskStore
    from a2a.server.cluster.version import TaskVersion
    from a2a.server.context import ServerCallContext
    from a2a.server.events import Event
    from a2a.server.tasks import PushNotificationConfigStore, TaskStore
    from a2a.types import ListTasksRequest, ListTasksResponse, Task, TaskPushNotificationConfig, TaskState
    from a2a.utils.errors import InvalidParamsError, TaskNotFoundError
    from google.protobuf.json_format import MessageToDict, ParseDict, SerializeToJsonError
except ImportError as error:
    raise ImportError("ebbtide_store.a2a needs the a2a-sdk: pip install 'ebbtide[a2a]'") from error
from sqlalchemy import Row

from ebbtide_store.native.listing import DEFAULT_PAGE_SIZE
from ebbtide_store.native.scope import Scope, Viewer
from ebbtide_store.native.states import FINISHED, canonical
from ebbtide_store.native.values import MAX_NESTING, too_deep

from .aio import AsyncStore
from .errors import ConcurrentModification, InvalidInput, OwnerMismatch, TaskNotFound
from .native import records, serving
from .store import Store
from .times import EARLIEST

__all__ = ["A2APushConfigStore", "A2ATaskStore", "A2AVersionedTaskStore", "Caller", "default_resolver"]

_P = ParamSpec("_P")
_R = TypeVar("_R")
# The key of a task's data under which the A2A task is kept.
_PAYLOAD = "a2a"
# A level of JSON can be two levels of protobuf, and whatever was saved must load.
_MAX_MESSAGE_DEPTH = 2 * MAX_NESTING
_STATES = {canonical(name): cast(TaskState, number) for name, number in TaskState.items()}


@dataclass(frozen=True)
class Caller:
    """Who is asking. With no tenant they find nothing and cannot write; with no owner they are anonymous."""

    tenant: str | None
    owner: str | None = None


def default_resolver(context: ServerCallContext) -> Caller:
    """The client chooses `context.tenant`, unless the server's context builder sets it from credentials."""
    return Caller(context.tenant, context.user.user_name)


class _Adapter:
    def __init__(
        self,
        store: Store | AsyncStore,
        *,
        resolver: Callable[[ServerCallContext], Caller] = default_resolver,
        require_owner: bool = False,
    ) -> None:
        self._async = store if isinstance(store, AsyncStore) else AsyncStore(store)
        self._store = self._async._sync
        self._resolver = resolver
        self._require_owner = require_owner

    def _caller(self, context: ServerCallContext) -> Caller:
        caller = self._resolver(context)
        return Caller(caller.tenant, caller.owner or None)

    def _reach(self, caller: Caller) -> tuple[Scope, Viewer]:
        if not caller.tenant:
            raise InvalidInput("this call has no tenant: name one, or have the server's resolver supply it")
        return self._store._scope(caller.tenant), Viewer.of(caller.owner, self._require_owner)

    async def _run(self, work: Callable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        """Runs on a thread, and turns what is the client's fault into the protocol's errors."""
        try:
            return await self._async._run(work, *args, **kwargs)
        except TaskNotFound as error:
            raise TaskNotFoundError(message=str(error)) from None
        except (InvalidInput, OwnerMismatch) as error:
            raise InvalidParamsError(message=str(error)) from None


class _TaskAdapter(_Adapter):
    async def list(self, params: ListTasksRequest, context: ServerCallContext) -> ListTasksResponse:
        """Ordered, and filtered by `status_timestamp_after`, on the time of the last save."""
        return await self._run(self._list, params, self._caller(context))

    async def delete(self, task_id: str, context: ServerCallContext) -> None:
        await self._run(self._delete, task_id, self._caller(context))

    def _save(self, task: Task, caller: Caller, only_if: serving.Condition | None) -> int:
        data = _as_json(task)
        state = str(data.get("status", {}).get("state", "TASK_STATE_UNSPECIFIED"))
        context_id = task.context_id or task.id
        return serving.save_task(*self._reach(caller), task.id, context_id, state, {_PAYLOAD: data}, only_if)

    def _get(self, task_id: str, caller: Caller) -> StoredTask | None:
        if not caller.tenant:
            return None
        tasks = self._store.tenant(caller.tenant).tasks
        try:
            found = tasks.get(task_id, owner=caller.owner, require_owner=self._require_owner)
        except TaskNotFound:
            return None
        return StoredTask(_fill(Task(), found, _payload(found)), TaskVersion(found.version))

    def _delete(self, task_id: str, caller: Caller) -> None:
        if caller.tenant:
            tasks = self._store.tenant(caller.tenant).tasks
            tasks.delete(task_id, owner=caller.owner, require_owner=self._require_owner)

    def _list(self, params: ListTasksRequest, caller: Caller) -> ListTasksResponse:
        if params.history_length < 0:
            raise InvalidInput("history_length must not be negative")
        if params.status not in TaskState.values():
            raise InvalidInput(f"status {params.status} is not a task state")
        page_size = params.page_size or DEFAULT_PAGE_SIZE
        page = self._store.list_tasks(
            [caller.tenant] if caller.tenant else [],
            context_id=params.context_id or None,
            state=TaskState.Name(params.status) if params.status else None,
            updated_after=_just_before(params),
            owner=caller.owner,
            require_owner=self._require_owner,
            page_size=page_size,
            page_token=params.page_token,
        )
        response = ListTasksResponse(
            next_page_token=page.next_page_token, page_size=page_size, total_size=page.total
        )
        for found in page.tasks:
            # Trimmed before parsing, which is most of the cost of a page.
            payload = _payload(found)
            if not params.include_artifacts:
                payload.pop("artifacts", None)
            if params.HasField("history_length"):
                history = payload.get("history", [])
                payload["history"] = history[max(len(history) - params.history_length, 0) :]
            _fill(response.tasks.add(), found, payload)
        return response


class A2ATaskStore(_TaskAdapter, TaskStore):
    """For one server process: the last save wins."""

    async def save(self, task: Task, context: ServerCallContext) -> None:
        await self._run(self._save, _snapshot(task), self._caller(context), None)

    async def get(self, task_id: str, context: ServerCallContext) -> Task | None:
        stored = await self._run(self._get, task_id, self._caller(context))
        return stored.task if stored else None


class A2AVersionedTaskStore(_TaskAdapter, VersionedTaskStore):
    """For several replicas: a save from a stale version is refused. It keeps no log of events."""

    async def save(
        self,
        task: Task,
        *,
        event: Event | None = None,
        prev: Task | None = None,
        prev_version: TaskVersion,
        context: ServerCallContext,
    ) -> TaskVersion:
        canceling = task.status.state == TaskState.TASK_STATE_CANCELED

        def may_replace(stored: Row[Any] | None) -> bool:
            if canceling:
                return stored is not None and stored.state not in FINISHED
            return prev_version == (TaskVersion(stored.version) if stored else TaskVersion.MISSING)

        try:
            return TaskVersion(
                await self._run(self._save, _snapshot(task), self._caller(context), may_replace)
            )
        except ConcurrentModification:
            raise ConcurrentTaskModificationError(task.id) from None

    async def get(self, task_id: str, context: ServerCallContext) -> StoredTask | None:
        return await self._run(self._get, task_id, self._caller(context))


class A2APushConfigStore(_Adapter, PushNotificationConfigStore):
    """Use it with one of the task stores above, and give both the same resolver."""

    async def set_info(
        self, task_id: str, notification_config: TaskPushNotificationConfig, context: ServerCallContext
    ) -> TaskPushNotificationConfig:
        config = _snapshot(notification_config)
        config.task_id, config.id = task_id, config.id or task_id
        caller, data = self._caller(context), MessageToDict(config)
        await self._run(lambda: serving.set_config(*self._reach(caller), task_id, config.id, data))
        return config

    async def get_info(self, task_id: str, context: ServerCallContext) -> list[TaskPushNotificationConfig]:
        caller = self._caller(context)
        if not caller.tenant:
            return []
        return _configs(await self._run(lambda: serving.own_configs(*self._reach(caller), task_id)))

    async def get_info_for_dispatch(self, task_id: str) -> list[TaskPushNotificationConfig]:
        """The configs of everyone who may see the task."""
        return _configs(await self._run(serving.configs_to_notify, self._store._database, task_id))

    async def delete_info(
        self, task_id: str, context: ServerCallContext, config_id: str | None = None
    ) -> None:
        caller = self._caller(context)
        if caller.tenant:
            await self._run(lambda: serving.remove_configs(*self._reach(caller), task_id, config_id))


_Proto = TypeVar("_Proto", Task, TaskPushNotificationConfig)


def _snapshot(message: _Proto) -> _Proto:
    """A copy that the caller cannot change while a thread reads it."""
    copy = type(message)()
    copy.CopyFrom(message)
    return copy


def _as_json(task: Task) -> dict[str, Any]:
    try:
        return MessageToDict(task)
    except RecursionError:
        raise too_deep() from None
    except (SerializeToJsonError, ValueError):
        raise InvalidInput(
            "the task has no JSON form: look for NaN, infinity or an impossible time"
        ) from None


def _payload(task: records.Task) -> dict[str, Any]:
    payload = task.data.get(_PAYLOAD) if isinstance(task.data, dict) else None
    return payload if isinstance(payload, dict) else {"contextId": task.context_id}


def _fill(task: Task, stored: records.Task, payload: dict[str, Any]) -> Task:
    # A replica on a newer SDK may have written fields that this one lacks.
    ParseDict(payload, task, ignore_unknown_fields=True, max_recursion_depth=_MAX_MESSAGE_DEPTH)
    task.id = stored.id
    # The row has the last word, so that a cancel through ebbtide's own API shows here.
    state = _STATES.get(stored.state, TaskState.TASK_STATE_UNSPECIFIED)
    if task.status.state != state:
        task.status.state = state
    return task


def _configs(stored: list[Any]) -> list[TaskPushNotificationConfig]:
    return [ParseDict(data, TaskPushNotificationConfig(), ignore_unknown_fields=True) for data in stored]


def _just_before(params: ListTasksRequest) -> datetime | None:
    """The protocol's bound is inclusive, and the store's is not."""
    if not params.HasField("status_timestamp_after"):
        return None
    try:
        bound = params.status_timestamp_after.ToDatetime(UTC)
    except ValueError:
        raise InvalidInput("status_timestamp_after must be a time in the years 1 to 9999") from None
    return max(bound, EARLIEST) - timedelta(microseconds=1)
