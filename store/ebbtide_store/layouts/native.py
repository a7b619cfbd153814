"""ebbtide's own tables. Every writer locks the context's row and dates it, so that row says it all."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import Field, field_validator
from sqlalchemy import Table, select

from ebbtide_store.db.dialect import Dialect
from ebbtide_store.native import tables as t
from ebbtide_store.native.states import FINISHED, SWEEPABLE
from ebbtide_store.schema.catalog import Catalog
from ebbtide_store.sweep.model import Part, Unit

from .options import LayoutOptions


def _part(table: Table, key: str, **declared: Any) -> Part:
    return Part(table, tuple(table.c[name] for name in ("tenant", *key.split())), **declared)


def _anchor(dialect: Dialect, table: Table, key: str, **declared: Any) -> Part:
    time = dialect.values.own_time(table.c.updated_at)
    return _part(table, key, anchor=True, single=True, time=time, **declared)


def _unit(kind: Any, key: str, parts: Sequence[Part]) -> Unit:
    return Unit(kind, ("tenant", *key.split()), tuple(parts), locks=(parts[-1],), tenant_never_blank=True)


def _contexts(dialect: Dialect) -> Unit:
    task_id = t.tasks.c.tenant, t.tasks.c.id
    tasks = _part(
        t.tasks, "context_id", id=task_id, state=t.tasks.c.state, sweepable=SWEEPABLE, counts={"tasks": 1}
    )
    parts = [
        _part(t.push_configs, "task_id", parent=tasks),
        tasks,
        _part(t.messages, "context_id", counts={"messages": 1}),
        _part(t.digests, "context_id", counts={"digests": 1}),
        _part(t.context_state, "context_id", counts={"state_keys": 1}),
        _anchor(dialect, t.contexts, "id", attributes={"owner": t.contexts.c.owner}),
    ]
    # On SQLite the time is parsed, so no index gives its order.
    return replace(_unit("context", "context", parts), oldest_first=dialect.enforces_types)


def _user_state(dialect: Dialect) -> Unit:
    parts = [_part(t.user_state, "owner", counts={"state_keys": 1}), _anchor(dialect, t.users, "owner")]
    return _unit("user_state", "owner", parts)


def _push_configs(dialect: Dialect) -> list[Unit]:
    """The push configs that an owner set on tasks outside their own contexts."""
    config, task = t.push_configs.c, t.tasks.c
    its_task = select(task.context_id).where(task.tenant == config.tenant, task.id == config.task_id)
    its_task = its_task.correlate_except(t.tasks)
    # A2A stores a push config before its task, and the task may never come.
    stray = _anchor(dialect, t.push_configs, "task_id id owner", where=~its_task.exists())
    # Set on a task that is not its owner's.
    guest = _anchor(
        dialect,
        t.push_configs,
        "task_id id owner",
        where=(config.owner != "") & its_task.where(task.owner.is_distinct_from(config.owner)).exists(),
        attributes={"context": its_task.scalar_subquery()},
    )
    return [
        _unit("stray_push_config", "task id owner", [stray]),
        _unit("guest_push_config", "task id owner", [guest]),
    ]


def _finished_tasks(dialect: Dialect) -> Unit:
    task = t.tasks.c
    finished = _anchor(
        dialect,
        t.tasks,
        "id",
        where=task.state.in_(FINISHED),
        attributes={"context": task.context_id, "owner": task.owner},
        counts={"tasks": 1},
    )
    return _unit("task", "task", [_part(t.push_configs, "task_id"), finished])


@cache
def _units(dialect: Dialect) -> list[Unit]:
    return [_contexts(dialect), _user_state(dialect), *_push_configs(dialect), _finished_tasks(dialect)]


class Native(LayoutOptions):
    kind: str = "native"
    schema_name: None = Field(default=None, alias="schema")

    def units(self, catalog: Catalog) -> list[Unit]:
        return list(_units(catalog.dialect)) if catalog.has_table(t.contexts.name) else []

    @field_validator("schema_name", mode="before")
    @classmethod
    def _no_schema(cls, _: Any) -> None:
        raise ValueError(
            "ebbtide's own tables are in the first schema of the role's search_path: set that instead"
        )
