"""Where to send a task's notifications. Each config belongs to the owner who set it."""

import json
from contextlib import suppress
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Delete, delete, or_, select

from ebbtide_store.db.dialects import dialect_of
from ebbtide_store.errors import TaskNotFound

from .locks import lock_task
from .records import PushConfig
from .scope import Owner, Scope, Viewer
from .tables import push_configs, tasks
from .values import OMITTED, encode, identifier

OF_TASK = (tasks.c.tenant == push_configs.c.tenant) & (tasks.c.id == push_configs.c.task_id)
# A config counts only while its owner may see the task, whichever of the two came first.
LIVE = or_(tasks.c.owner.is_(None), tasks.c.owner == push_configs.c.owner)


def configs_of(tenant: str, task_id: str, viewer: Viewer) -> ColumnElement[bool]:
    """Configs hold credentials, so even on an unowned task a caller reaches only their own."""
    found = (push_configs.c.tenant == tenant) & (push_configs.c.task_id == task_id)
    return found if viewer.unscoped else found & (push_configs.c.owner == (viewer.owner or ""))


def put_config(
    connection: Connection,
    tenant: str,
    task_id: str,
    config_id: str,
    owner: str | None,
    text: str,
    now: datetime,
) -> None:
    content = {"data": text, "updated_at": now}
    connection.execute(
        dialect_of(connection)
        .insert(push_configs)
        .values(tenant=tenant, task_id=task_id, id=config_id, owner=owner or "", **content)
        .on_conflict_do_update(index_elements=push_configs.primary_key, set_=content)
    )


class PushConfigs:
    """A tenant's push configs. `owner` and `require_owner` say who is asking, as they do for tasks."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def set(
        self, task_id: str, config_id: str, data: Any, *, owner: Owner = OMITTED, require_owner: bool = False
    ) -> None:
        """Adds or replaces a config, by default for the task's owner. Raises `TaskNotFound`."""
        scope, viewer, text = self._scope, Viewer.of(owner, require_owner), encode(data)
        task_id, config_id = identifier(task_id, "task_id"), identifier(config_id, "config_id")
        with scope.database.write() as connection:
            now = scope.database.now()
            task = lock_task(connection, scope.tenant, task_id, viewer, now)
            put_config(connection, scope.tenant, task_id, config_id, viewer.owner or task.owner, text, now)

    def list(self, task_id: str, *, owner: Owner = OMITTED, require_owner: bool = False) -> list[PushConfig]:
        """The task's configs by id; none when the task is absent."""
        viewer = Viewer.of(owner, require_owner)
        query = (
            select(*push_configs.c["id", "owner", "data"])
            .join(tasks, OF_TASK & LIVE & viewer.filter(tasks.c.owner))
            .where(configs_of(self._scope.tenant, identifier(task_id, "task_id"), viewer))
            .order_by(push_configs.c.id, push_configs.c.owner)
        )
        with self._scope.database.read() as connection:
            rows = connection.execute(query).all()
        return [PushConfig(row.id, row.owner or None, json.loads(row.data)) for row in rows]

    def delete(
        self,
        task_id: str,
        config_id: str | None = None,
        *,
        owner: Owner = OMITTED,
        require_owner: bool = False,
    ) -> None:
        """Removes one config, or with no `config_id` all of them. Succeeds if there is none."""
        scope, viewer, task_id = self._scope, Viewer.of(owner, require_owner), identifier(task_id, "task_id")
        removal = delete_configs(scope.tenant, task_id, config_id, viewer)
        with suppress(TaskNotFound), scope.database.write() as connection:
            lock_task(connection, scope.tenant, task_id, viewer, scope.database.now())
            connection.execute(removal)


def delete_configs(tenant: str, task_id: str, config_id: str | None, viewer: Viewer) -> Delete:
    removal = delete(push_configs).where(configs_of(tenant, task_id, viewer))
    if config_id is None:
        return removal
    return removal.where(push_configs.c.id == identifier(config_id, "config_id"))
