"""The SQL storage of a2a-rs. A context may have tasks or state and no row in `contexts`."""

from typing import Any, ClassVar

from sqlalchemy import case

from ebbtide_store.native.states import SWEEPABLE, a2a_spellings
from ebbtide_store.schema.catalog import Catalog, Shape
from ebbtide_store.sweep.model import Part, Unit

from .options import LayoutOptions


class A2aRs(LayoutOptions):
    shapes: ClassVar = {
        "tasks": Shape(
            "id context_id status_state updated_at",
            "id",
            "status_message created_at metadata artifacts version",
        ),
        "contexts": Shape("id owner updated_at", "id", "created_at"),
        "task_history": Shape("id task_id timestamp message context_id"),
        "push_notification_configs": Shape("id task_id url"),
        "context_digests": Shape("context_id summary created_at"),
        # Added in 0.7.0.
        "context_state": Shape("scope scope_key name updated_at", "scope scope_key name", optional=True),
        # Added after 0.7.0.
        "task_events": Shape("task_id id kind payload created_at", optional=True),
        "task_artifacts": Shape("task_id artifact_id body", optional=True),
    }
    tenant_sources = ("owner", "prefix:SEPARATOR")

    @property
    def hides_user_state(self) -> bool:
        return "tenant_separator" in self.tenancy

    def units(self, catalog: Catalog) -> list[Unit]:
        tables = {
            role: catalog.table(role)
            for role, shape in self.shapes.items()
            if not shape.optional or catalog.has(role)
        }
        task, context, event = (tables[role].c for role in ("tasks", "contexts", "task_history"))

        def part(role: str, key: str, time: str | None, **declared: Any) -> Part:
            table = tables[role]
            return Part(
                table, (table.c[key],), time=catalog.values.time(table.c[time]) if time else None, **declared
            )

        def state_of(scope: str) -> tuple[Part, ...]:
            if "context_state" not in tables:
                return ()
            # A principal's name can equal a context id.
            declared = {
                "where": tables["context_state"].c.scope == scope,
                "counts": {"state_keys": 1},
                "index": ("scope", "scope_key"),
            }
            return (part("context_state", "scope_key", "updated_at", anchor=True, **declared),)

        contexts = part(
            "contexts", "id", "updated_at", anchor=True, single=True, attributes={"owner": context.owner}
        )
        tasks = part(
            "tasks",
            "context_id",
            "updated_at",
            id=(task.id,),
            anchor=True,
            state=task.status_state,
            # The column allows only the lower-case ones.
            sweepable=tuple(filter(str.islower, a2a_spellings(SWEEPABLE))),
            counts={"tasks": 1},
        )
        # SQLite's foreign keys may be off, which lets a row outlive the one that it refers to.
        may_stand_alone = not catalog.dialect.enforces_foreign_keys
        # A row with no message is a change of state.
        messages = {"messages": case((event.message.is_(None), 0), else_=1)}
        history = part("task_history", "context_id", "timestamp", anchor=may_stand_alone, counts=messages)
        # Old rows have no context id.
        unlabelled = event.context_id.is_distinct_from(task.context_id)
        old_history = part(
            "task_history", "task_id", "timestamp", parent=tasks, on=unlabelled, counts=messages
        )
        digests = part(
            "context_digests", "context_id", "created_at", anchor=may_stand_alone, counts={"digests": 1}
        )
        times = {"push_notification_configs": None, "task_events": "created_at", "task_artifacts": None}
        of_tasks = [part(role, "task_id", times[role], parent=tasks) for role in times if role in tables]
        context_state, user_state = state_of("context"), state_of("user")
        conversation = Unit(
            "context",
            ("context",),
            (*of_tasks, history, old_history, tasks, digests, *context_state, contexts),
            locks=(contexts, tasks),
            open_to_inserts=(contexts, tasks, *context_state),
            **self.tenancy,
        )
        if not user_state:
            return [conversation]
        if self.hides_user_state:
            # User state has no context id, so no prefix can say whose policy and holds govern it.
            return [conversation]
        return [
            conversation,
            Unit("user_state", ("owner",), user_state, open_to_inserts=user_state, **self.tenancy),
        ]
