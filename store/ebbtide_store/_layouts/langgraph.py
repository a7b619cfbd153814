"""LangGraph's checkpoints. A context is a thread, across all its namespaces."""

from typing import Annotated, ClassVar

from pydantic import AfterValidator
from sqlalchemy import case, func

from .._binding.catalog import Catalog, Shape
from .._deleting.model import Part, Unit
from .._dialects.sqlite.values import uuid6_time
from .._dialects.values import UNREADABLE, UNTIMED
from .options import LayoutOptions, Name

_NEWEST_MIGRATION = 9
_METADATA = "metadata:"


def _metadata_key(source: str) -> str:
    if not source.startswith(_METADATA) or source == _METADATA:
        raise ValueError(f'write "metadata:KEY", such as "metadata:user_id", not {source!r}')
    return source


class LangGraph(LayoutOptions):
    shapes: ClassVar = {
        "checkpoints": Shape(
            "thread_id checkpoint_ns checkpoint metadata", None, "checkpoint_id parent_checkpoint_id type"
        ),
        "checkpoint_blobs": Shape("thread_id checkpoint_ns channel blob", optional=True),
        "checkpoint_writes": Shape("thread_id checkpoint_ns checkpoint_id task_id idx", optional=True),
        "writes": Shape("thread_id checkpoint_ns checkpoint_id task_id idx", optional=True),
        "checkpoint_migrations": Shape("v", optional=True),
    }
    tenant_sources = ("metadata:KEY", "owner", "prefix:SEPARATOR")

    owner_from: Annotated[Name, AfterValidator(_metadata_key)] | None = None

    def units(self, catalog: Catalog) -> list[Unit]:
        values, table = catalog.values, catalog.table("checkpoints")
        if self.tenant_from == "owner" and not self.owner_from:
            catalog.refuse('tenant_from = "owner" needs owner_from = "metadata:KEY".')
        if (migrations := catalog.table_if_present("checkpoint_migrations")) is not None:
            catalog.expect_version(migrations.c.v, _NEWEST_MIGRATION)
        if catalog.dialect.name == "postgresql":
            others = [catalog.table("checkpoint_blobs"), catalog.table("checkpoint_writes")]
            stamp = values.json_text(table.c.checkpoint, "ts")
            time, one_time = values.time(stamp), values.time(func.max(stamp.collate("C")))
        else:
            others = [catalog.table("writes")]
            catalog.require(table, ["checkpoint_id"])
            time, one_time = uuid6_time(table.c.checkpoint_id), None
        attributes = {
            role: values.json_text(table.c.metadata, source.removeprefix(_METADATA))
            for role, source in {"tenant": self.tenant_from, "owner": self.owner_from}.items()
            if source and source.startswith(_METADATA)
        }
        if attributes and catalog.dialect.name != "postgresql":
            # Otherwise it would fall to the default tenant, and escape its own policy and holds.
            time = case((values.json_is_junk(table.c.metadata), UNREADABLE), else_=time)
        checkpoints = Part(
            table,
            (table.c.thread_id,),
            anchor=True,
            time=time,
            one_time=one_time,
            attributes=attributes,
            counts={"messages": 1},
        )
        # A resumed thread may gain only rows like these, which have no time.
        untimed = [Part(other, (other.c.thread_id,), time=UNTIMED) for other in others]
        # In the order that the saver writes them, which a table lock must follow.
        parts = (*untimed[:-1], checkpoints, untimed[-1])
        return [
            Unit("context", ("context",), parts, open_to_inserts=parts, attributes_vary=True, **self.tenancy)
        ]
