"""The A2A Python SDK's database task store. A context is one owner's tasks with one context id."""

from typing import ClassVar

from sqlalchemy import TableClause, Text, case, func, literal

from ebbtide_store.db.values import UNREADABLE, Expr, Values
from ebbtide_store.native.states import SWEEPABLE, WAITING, a2a_spellings
from ebbtide_store.schema.catalog import Catalog, Shape
from ebbtide_store.sweep.model import Part, Unit

from .options import LayoutOptions, Zone


class A2aSdk(LayoutOptions):
    shapes: ClassVar = {
        "tasks": Shape(
            "id context_id kind status artifacts history metadata",
            "id",
            "owner last_updated protocol_version",
        ),
        "push_notification_configs": Shape("task_id config_id config_data", optional=True),
        "task_events": Shape("seq task_id task_version event_data", optional=True),
        "task_versions": Shape("task_id owner version", "task_id", optional=True),
    }
    renamable = tuple(shapes)
    tenant_sources = ("owner", "prefix:SEPARATOR")

    # Of the times with no offset that an agent wrote into a status under version 0.3.
    timezone: Zone | None = None

    def units(self, catalog: Catalog) -> list[Unit]:
        values, table = catalog.values, catalog.table("tasks")
        task = table.c
        # Version 0.3 wrote no `last_updated`, and its unmigrated table has no `owner` either.
        time = values.time(values.json_text(task.status, "timestamp"), [self.timezone])
        if "last_updated" in task:
            # The SDK writes this one in UTC, so a zone named for the older rows must not make it older.
            updated = values.time(task.last_updated, [self.timezone or "UTC", "UTC"])
            time = case((task.last_updated.is_(None), time), else_=updated)
        owned = "owner" in task
        if self.tenant_from == "owner" and not owned:
            catalog.refuse(
                f"{table.name!r} has no owner column: migrate it with the SDK, or remove tenant_from."
            )
        # NULL and '' are different owners, and a key cannot be NULL.
        owner_key = [func.coalesce(literal("=", Text).concat(task.owner), "", type_=Text)] if owned else []
        tasks = Part(
            table,
            (task.context_id, *owner_key),
            id=(task.id,),
            anchor=True,
            time=case((values.json_is_junk(task.status), UNREADABLE), else_=time),
            state=_state(values, table),
            sweepable=a2a_spellings(SWEEPABLE),
            attributes={"owner": task.owner} if owned else {},
            counts={"tasks": 1, "messages": values.json_size(task.history, "array")},
        )
        children = {
            role: Part(child, (child.c.task_id,), parent=tasks)
            for role in ("push_notification_configs", "task_events", "task_versions")
            if (child := catalog.table_if_present(role)) is not None
        }
        # The versioned writer locks in this order too.
        locks = (children["task_versions"], tasks) if "task_versions" in children else (tasks,)
        key = ("context", "owner_key")[: len(tasks.key)]
        return [
            Unit("context", key, (*children.values(), tasks), locks, open_to_inserts=(tasks,), **self.tenancy)
        ]


def _state(values: Values, tasks: TableClause) -> Expr:
    """A caller's answer moves neither the state nor the time, though the agent is then at work."""
    status, history = tasks.c.status, tasks.c.history
    state = values.json_text(status, "state")
    # The SDK moves the agent's question from the status to the history, and adds the answer after it.
    answered = (
        values.json_text(status, "message").is_(None)
        & values.json_text(history, -1, "role").in_(["user", "ROLE_USER"])
        & values.json_text(history, -2, "role").in_(["agent", "ROLE_AGENT"])
    )
    waiting = state.in_(a2a_spellings(WAITING))
    return case((waiting, case((answered, "working"), else_=state)), else_=state)
