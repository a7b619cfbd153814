"""What an A2A server needs beyond the public API: saving a whole task, and configs that precede theirs."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from sqlalchemy import Executable, Row, func, select

from ebbtide_store.db.database import Database
from ebbtide_store.db.dialect import Dialect
from ebbtide_store.db.dialects import dialect_of
from ebbtide_store.errors import (
    ConcurrentModification,
    EbbtideError,
    InvalidInput,
    OwnerMismatch,
    TaskNotFound,
)

from . import cap
from .locks import LOCK_TASK, TASK, lock_task, open_context
from .push import LIVE, OF_TASK, configs_of, delete_configs, put_config
from .scope import Scope, Viewer
from .states import canonical
from .tables import push_configs, task_counts, tasks
from .tasks import NEXT_VERSION, new_task
from .values import encode, identifier

# Is shown the stored task, or None, under its lock. False is `ConcurrentModification`.
Condition = Callable[[Row[Any] | None], bool]

_TO_NOTIFY = (
    select(push_configs.c.data)
    .join(tasks, OF_TASK & LIVE)
    .where(push_configs.c.task_id == TASK)
    .order_by(push_configs.c.id, push_configs.c.owner)
)
# No index leads with a task's id, so this asks each tenant that has ever had a task.
_HOLDERS = select(
    func.count(
        select(tasks.c.id).where(tasks.c.tenant == task_counts.c.tenant, tasks.c.id == TASK).scalar_subquery()
    )
).select_from(task_counts)


@cache
def _upsert(dialect: Dialect) -> Executable:
    new = new_task(dialect)
    return new.on_conflict_do_update(
        index_elements=tasks.primary_key,
        set_={"state": new.excluded.state, "data": new.excluded.data, **NEXT_VERSION},
        # The caller was checked against this context only, and holds only its lock.
        where=tasks.c.context_id == new.excluded.context_id,
    ).returning(tasks.c.version)


def save_task(
    scope: Scope,
    viewer: Viewer,
    task_id: str,
    context_id: str,
    state: str,
    data: Any,
    only_if: Condition | None,
) -> int:
    """Creates or replaces a task, and returns its version."""
    task_id, context_id = identifier(task_id, "task_id"), identifier(context_id, "context_id")
    key = {"in_tenant": scope.tenant, "task": task_id}
    content = {"context_id": context_id, "state": canonical(state), "data": encode(data)}
    with scope.database.write() as connection:
        now = scope.database.now()
        owner = open_context(connection, scope.tenant, context_id, viewer, now)
        if only_if and not only_if(connection.execute(LOCK_TASK, key).first()):
            raise ConcurrentModification(f"the task {task_id!r} has changed")
        version: int | None = connection.scalar(
            _upsert(dialect_of(connection)), {**key, **content, "owner": owner, "now": now}
        )
        if version is None:
            raise InvalidInput(f"the task id {task_id!r} is in use in another context: a task cannot move")
        if version == 1:
            cap.count_in(connection, scope)
        return version


def set_config(scope: Scope, viewer: Viewer, task_id: str, config_id: str, data: Any) -> None:
    """Sets the caller's config on a task that they may see, or that does not exist yet."""
    task_id, config_id, text = (
        identifier(task_id, "task_id"),
        identifier(config_id, "config_id"),
        encode(data),
    )
    if viewer.owners == ():
        raise OwnerMismatch("an owner is required to set a push config")
    config = (scope.tenant, task_id, config_id, viewer.owner, text)
    with suppress(TaskNotFound), scope.database.write() as connection:
        now = scope.database.now()
        lock_task(connection, scope.tenant, task_id, viewer, now)
        return put_config(connection, *config, now)
    # Another owner's task ends here too. The config is never live for it, and tells the caller nothing.
    with scope.database.write() as connection:
        return put_config(connection, *config, now)


def own_configs(scope: Scope, viewer: Viewer, task_id: str) -> list[Any]:
    if viewer.owners == ():
        return []
    query = select(push_configs.c.data).where(
        configs_of(scope.tenant, identifier(task_id, "task_id"), viewer)
    )
    with scope.database.read() as connection:
        return [json.loads(text) for text in connection.scalars(query.order_by(push_configs.c.id))]


def remove_configs(scope: Scope, viewer: Viewer, task_id: str, config_id: str | None) -> None:
    if viewer.owners == ():
        return
    task_id = identifier(task_id, "task_id")
    removal = delete_configs(scope.tenant, task_id, config_id, viewer)
    with suppress(TaskNotFound), scope.database.write() as connection:
        lock_task(connection, scope.tenant, task_id, viewer, scope.database.now())
        connection.execute(removal)
        return
    with scope.database.write() as connection:
        connection.execute(removal)


def configs_to_notify(database: Database, task_id: str) -> list[Any]:
    """The live configs of the one task with this id. The SDK names no tenant here."""
    key = {"task": identifier(task_id, "task_id")}
    with database.read() as connection:
        found = connection.scalars(_TO_NOTIFY, key).all()
        if found and connection.execute(_HOLDERS, key).scalar_one() > 1:
            raise EbbtideError(
                f"more than one tenant has a task {task_id!r}, so its notifications could reach the wrong "
                "one and are not sent: use task ids that are unique across tenants"
            )
    return [json.loads(text) for text in found]
