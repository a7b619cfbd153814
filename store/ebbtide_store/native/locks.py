"""The first step of every write: lock the context's row and date it, which is all that a sweep looks at.

Locks are taken in one order: the context, then the task, then the tenant's task count. Statements are
built once, because building one costs more than running it.
"""

from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Row,
    Table,
    Text,
    bindparam,
    case,
    select,
    update,
)

from ebbtide_store.db.dialect import Dialect
from ebbtide_store.db.dialects import dialect_of
from ebbtide_store.errors import OwnerMismatch, TaskNotFound
from ebbtide_store.times import UtcDateTime

from .scope import TENANT, Viewer
from .tables import contexts, tasks

NOW = bindparam("now", type_=UtcDateTime)
CONTEXT = bindparam("in_context", type_=Text)
TASK = bindparam("task", type_=Text)
THE_TASK = (tasks.c.tenant == TENANT) & (tasks.c.id == TASK)


def dated(table: Table) -> dict[str, ColumnElement[Any]]:
    """Never backwards: a replica with a slow clock must not bring an expiry forward."""
    return {"updated_at": case((table.c.updated_at > NOW, table.c.updated_at), else_=NOW)}


_TOUCH = update(contexts).where(contexts.c.tenant == TENANT).values(dated(contexts))
_TOUCH_CONTEXT = _TOUCH.where(contexts.c.id == CONTEXT).returning(contexts.c.owner)
_TOUCH_CONTEXT_OF_TASK = _TOUCH.where(
    contexts.c.id == select(tasks.c.context_id).where(THE_TASK).scalar_subquery()
).returning(contexts.c.id)
LOCK_TASK = select(*tasks.c["context_id", "owner", "state", "version"]).where(THE_TASK).with_for_update()


@cache
def _open(dialect: Dialect) -> Executable:
    return (
        dialect.insert(contexts)
        .values(tenant=TENANT, id=CONTEXT, owner=bindparam("writer"), created_at=NOW, updated_at=NOW)
        .on_conflict_do_update(index_elements=contexts.primary_key, set_=dated(contexts))
        .returning(contexts.c.owner)
    )


def open_context(
    connection: Connection, tenant: str, context_id: str, viewer: Viewer, now: datetime
) -> str | None:
    """Locks the context, starting it if it is new or has just been swept. Returns its owner."""
    values = {"in_tenant": tenant, "in_context": context_id, "writer": viewer.owner, "now": now}
    owner: str | None = connection.execute(_open(dialect_of(connection)), values).scalar_one()
    _check_owner(context_id, owner, viewer)
    if owner is None and viewer.owner is not None:
        # A task's owner is always its context's, so no part of an owned conversation is open to others.
        for table, key in ((contexts, contexts.c.id), (tasks, tasks.c.context_id)):
            claim = update(table).where(table.c.tenant == tenant, key == context_id)
            connection.execute(claim.values(owner=viewer.owner))
        return viewer.owner
    return owner


def lock_context(connection: Connection, tenant: str, context_id: str, viewer: Viewer, now: datetime) -> bool:
    """Locks the context without starting it. Says whether it is there."""
    row = connection.execute(
        _TOUCH_CONTEXT, {"in_tenant": tenant, "in_context": context_id, "now": now}
    ).first()
    if row:
        _check_owner(context_id, row.owner, viewer)
    return row is not None


def lock_task(connection: Connection, tenant: str, task_id: str, viewer: Viewer, now: datetime) -> Row[Any]:
    """Locks a task and its context. Let `TaskNotFound` end the transaction, which undoes the new date."""
    key = {"in_tenant": tenant, "task": task_id}
    context_id = connection.scalar(_TOUCH_CONTEXT_OF_TASK, key | {"now": now})
    row = connection.execute(LOCK_TASK, key).first() if context_id else None
    # Another context means that the task went while this waited, and its id was used again.
    if row is None or row.context_id != context_id or not viewer.sees(row.owner):
        raise not_found(task_id)
    return row


def not_found(task_id: str) -> TaskNotFound:
    return TaskNotFound(f"there is no task {task_id!r}")


def _check_owner(context_id: str, owner: str | None, viewer: Viewer) -> None:
    if viewer.sees(owner):
        return
    if viewer.owners == ():
        raise OwnerMismatch(f"an owner is required to write to the context {context_id!r}")
    raise OwnerMismatch(f"the context {context_id!r} is not this owner's: use another context id")
