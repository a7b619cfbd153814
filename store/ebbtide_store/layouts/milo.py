"""Milo's assistant service. A project is a tenant; a conversation may have only tasks, or none."""

from typing import ClassVar

from sqlalchemy import exists

from ebbtide_store.native.states import FINISHED, SWEEPABLE, a2a_spellings
from ebbtide_store.schema.catalog import Catalog, Shape
from ebbtide_store.sweep.model import Part, Unit, equal

from .options import LayoutOptions


class Milo(LayoutOptions):
    shapes: ClassVar = {
        "conversations": Shape(
            "project_name context_id last_active_at turn_count",
            "project_name context_id",
            "created_at name archived_at compactions",
        ),
        "messages": Shape("project_name context_id seq role content", "project_name context_id seq"),
        "a2a_tasks": Shape("task_id project_name context_id state updated_at", "task_id", "version task"),
    }

    def units(self, catalog: Catalog) -> list[Unit]:
        conversation, message, task = map(catalog.table, self.shapes)
        key = {table: (table.c.project_name, table.c.context_id) for table in (conversation, message, task)}
        active, updated = (
            catalog.values.time(conversation.c.last_active_at),
            catalog.values.time(task.c.updated_at),
        )
        conversations = Part(conversation, key[conversation], anchor=True, single=True, time=active)
        messages = Part(message, key[message], counts={"messages": 1})
        tasks = Part(
            task,
            key[task],
            id=(task.c.task_id,),
            anchor=True,
            time=updated,
            state=task.c.state,
            sweepable=a2a_spellings(SWEEPABLE),
            counts={"tasks": 1},
        )
        # Evicting a task that is the conversation's last write would make the conversation expire sooner.
        outlived = exists().where(equal(key[conversation], key[task]), active >= updated)
        finished = Part(
            task,
            (task.c.task_id,),
            where=task.c.state.in_(a2a_spellings(FINISHED)) & outlived.correlate_except(conversation),
            anchor=True,
            time=updated,
            attributes={"tenant": task.c.project_name, "context": task.c.context_id},
            counts={"tasks": 1},
        )
        both = conversations, tasks
        return [
            Unit(
                "context",
                ("tenant", "context"),
                (tasks, messages, conversations),
                locks=both,
                open_to_inserts=both,
            ),
            Unit("task", ("task",), (finished,), locks=(finished,)),
        ]
