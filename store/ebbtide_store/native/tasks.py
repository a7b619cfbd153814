"""A tenant's tasks."""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import Executable, Row, delete, select, update

from ebbtide_store.db.dialect import Dialect, Insert
from ebbtide_store.db.dialects import dialect_of
from ebbtide_store.errors import ConcurrentModification, InvalidInput, TaskAlreadyExists, TaskNotFound

from . import cap
from .listing import DEFAULT_PAGE_SIZE, list_tasks
from .locks import NOW, TASK, THE_TASK, dated, lock_task, not_found, open_context
from .records import Task, TaskPage, task_of
from .scope import TENANT, Owner, Scope, Viewer, writer
from .states import canonical
from .tables import push_configs, tasks
from .values import OMITTED, encode, identifier, whole_number

NEXT_VERSION = {"version": tasks.c.version + 1, **dated(tasks)}
# Sets whichever of `state` and `data` it is run with.
_UPDATE = update(tasks).where(THE_TASK).values(NEXT_VERSION).returning(tasks)
_GET = select(tasks).where(THE_TASK)
_DELETE = delete(tasks).where(THE_TASK)
_DELETE_CONFIGS = delete(push_configs).where(push_configs.c.tenant == TENANT, push_configs.c.task_id == TASK)


def new_task(dialect: Dialect) -> Insert:
    """Is run with `context_id`, `owner`, `state` and `data`."""
    first_version = {"tenant": TENANT, "id": TASK, "version": 1, "created_at": NOW, "updated_at": NOW}
    return dialect.insert(tasks).values(first_version)


@cache
def _create(dialect: Dialect) -> Executable:
    return new_task(dialect).on_conflict_do_nothing().returning(tasks.c.version)


class Tasks:
    """Except in `create`, `owner` says who is asking, and a task that they may not see is not found.

    An owner sees their own tasks and unowned ones, and `owner=None` only unowned ones. `require_owner`
    hides the unowned ones. With neither argument, the whole tenant is in view.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def create(
        self,
        task_id: str,
        *,
        context_id: str,
        owner: str | None = None,
        state: str | None = None,
        data: Any = OMITTED,
    ) -> Task:
        """Adds a task at version 1, by default `submitted` with data `{}`. Its owner is its context's.

        Raises `TaskAlreadyExists`, `OwnerMismatch` or `TaskLimitReached`.
        """
        task_id, context_id = identifier(task_id, "task_id"), identifier(context_id, "context_id")
        state = "submitted" if state is None else canonical(identifier(state, "state"))
        text = encode({} if data is OMITTED else data)
        scope, viewer = self._scope, writer(owner)
        with scope.database.write() as connection:
            now = scope.database.now()
            owner = open_context(connection, scope.tenant, context_id, viewer, now)
            row = {"context_id": context_id, "owner": owner, "state": state, "data": text, "now": now}
            if connection.scalar(_create(dialect_of(connection)), self._key(task_id) | row) is None:
                raise TaskAlreadyExists(f"there is already a task {task_id!r}: update it, or use another id")
            cap.count_in(connection, scope)
        return Task(scope.tenant, task_id, context_id, owner, state, json.loads(text), 1, now, now)

    def get(self, task_id: str, *, owner: Owner = OMITTED, require_owner: bool = False) -> Task:
        """The task with its version, or `TaskNotFound`."""
        key, viewer = self._key(task_id), Viewer.of(owner, require_owner)
        with self._scope.database.read() as connection:
            row = connection.execute(_GET, key).first()
        if row is None or not viewer.sees(row.owner):
            raise not_found(task_id)
        return task_of(row)

    def update(
        self,
        task_id: str,
        *,
        state: str | None = None,
        data: Any = OMITTED,
        expected_version: int | None = None,
        owner: Owner = OMITTED,
        require_owner: bool = False,
    ) -> Task:
        """Replaces what is given and raises the version.

        Raises `TaskNotFound`, or `ConcurrentModification` if the task is not at `expected_version`.
        """
        changes = _state_change(state) | ({} if data is OMITTED else {"data": encode(data)})
        return self._change(task_id, Viewer.of(owner, require_owner), expected_version, changes)

    def merge(
        self,
        task_id: str,
        data: Mapping[str, Any],
        *,
        state: str | None = None,
        expected_version: int | None = None,
        owner: Owner = OMITTED,
        require_owner: bool = False,
    ) -> Task:
        """Like `update`, but sets these top-level keys of the data and keeps the others."""
        if not isinstance(data, Mapping):
            raise InvalidInput(
                f"merge takes a dict, not {type(data).__name__}: use update to replace the data"
            )
        viewer = Viewer.of(owner, require_owner)
        return self._change(task_id, viewer, expected_version, _state_change(state), merge=data)

    def cancel(
        self,
        task_id: str,
        *,
        expected_version: int | None = None,
        owner: Owner = OMITTED,
        require_owner: bool = False,
    ) -> Task:
        """Sets the state to `canceled`, whatever it was."""
        return self._change(task_id, Viewer.of(owner, require_owner), expected_version, {"state": "canceled"})

    def delete(self, task_id: str, *, owner: Owner = OMITTED, require_owner: bool = False) -> None:
        """Removes the task and its push configs, if it is there. The conversation stays."""
        scope, key, viewer = self._scope, self._key(task_id), Viewer.of(owner, require_owner)
        with suppress(TaskNotFound), scope.database.write() as connection:
            lock_task(connection, scope.tenant, key["task"], viewer, scope.database.now())
            connection.execute(_DELETE_CONFIGS, key)
            connection.execute(_DELETE, key)
            cap.count_out(connection, scope)

    def list(
        self,
        *,
        context_id: str | None = None,
        state: str | None = None,
        updated_after: datetime | None = None,
        owner: Owner = OMITTED,
        require_owner: bool = False,
        page_size: int = DEFAULT_PAGE_SIZE,
        page_token: str | None = None,
    ) -> TaskPage:
        """A page of 1 to 100 tasks, the most recently written first."""
        return list_tasks(
            self._scope.database,
            [self._scope.tenant],
            Viewer.of(owner, require_owner),
            context_id=context_id,
            state=state,
            updated_after=updated_after,
            page_size=page_size,
            page_token=page_token,
        )

    def _key(self, task_id: str) -> dict[str, str]:
        return {"in_tenant": self._scope.tenant, "task": identifier(task_id, "task_id")}

    def _change(
        self,
        task_id: str,
        viewer: Viewer,
        expected_version: int | None,
        changes: dict[str, str],
        merge: Mapping[str, Any] | None = None,
    ) -> Task:
        scope, key = self._scope, self._key(task_id)
        if expected_version is not None:
            whole_number(expected_version, "expected_version", 0)
        with scope.database.write() as connection:
            now = scope.database.now()
            version = lock_task(connection, scope.tenant, key["task"], viewer, now).version
            if expected_version not in (None, version):
                raise ConcurrentModification(
                    f"the task {task_id!r} is at version {version}, not {expected_version}: "
                    "get it and try again"
                )
            if merge is not None:
                changes = changes | {"data": _merged(connection.execute(_GET, key).one(), merge)}
            row = connection.execute(_UPDATE, {**key, **changes, "now": now}).one()
        return task_of(row)


def _state_change(state: str | None) -> dict[str, str]:
    return {} if state is None else {"state": canonical(identifier(state, "state"))}


def _merged(row: Row[Any], keys: Mapping[str, Any]) -> str:
    stored = json.loads(row.data)
    if not isinstance(stored, dict | None):
        raise InvalidInput(f"the data of the task {row.id!r} is not an object: use update to replace it")
    return encode({**(stored or {}), **keys})
