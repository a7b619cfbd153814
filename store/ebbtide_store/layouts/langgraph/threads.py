"""LangGraph's checkpoints and long-term memory. A context is a thread, across all its namespaces."""

from dataclasses import replace
from typing import Annotated, ClassVar

from pydantic import AfterValidator
from sqlalchemy import TableClause, case

from ebbtide_store.db.values import UNREADABLE, UNTIMED
from ebbtide_store.layouts.options import LayoutOptions, Name
from ebbtide_store.schema.catalog import Catalog, Shape
from ebbtide_store.sweep.model import Part, Unit

from .history_units import history
from .memories import Patterns, memories
from .resuming import needed_to_resume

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
    # The namespaces of the long-term store that are someone's. None says nothing, and () that there are none.
    memories: Patterns | None = None

    @property
    def table_names(self) -> set[str]:
        return super().table_names | ({"store", "store_vectors"} if self.memories else set())

    def units(self, catalog: Catalog) -> list[Unit]:
        remembered = [self._memories(catalog, self.memories)] if self.memories else []
        if remembered and not (catalog.has("checkpoints") or self.lookup):
            # The store can have a database of its own.
            catalog.warn("there is no table 'checkpoints' here, so only memories are swept")
            return remembered
        threads = self._threads(catalog)
        # The shallow saver keeps one checkpoint for each thread, and gives it no id.
        has_history = _has_history(threads.anchors[0].table)
        return [threads, *([history(catalog, threads)] if has_history else []), *remembered]

    def _memories(self, catalog: Catalog, patterns: tuple[str, ...]) -> Unit:
        if self.tenant_from == "owner" and not any("{tenant}" in pattern for pattern in patterns):
            return memories(catalog, patterns, has_tenants=False, **self.tenancy)
        return memories(catalog, patterns, has_tenants=bool(self.tenant_from))

    def _threads(self, catalog: Catalog) -> Unit:
        values, table = catalog.values, catalog.table("checkpoints")
        if self.tenant_from == "owner" and not self.owner_from:
            catalog.refuse('tenant_from = "owner" needs owner_from = "metadata:KEY".')
        if (migrations := catalog.table_if_present("checkpoint_migrations")) is not None:
            catalog.expect_version(migrations.c.v, _NEWEST_MIGRATION)
        reader = catalog.dialect.checkpoints
        others = [catalog.table(name) for name in (reader.blobs_table, reader.writes_table) if name]
        catalog.require(table, [reader.time_column])
        time, one_time = reader.time(table), reader.newest_time(table)
        attributes = {
            role: values.json_text(table.c.metadata, source.removeprefix(_METADATA))
            for role, source in {"tenant": self.tenant_from, "owner": self.owner_from}.items()
            if source and source.startswith(_METADATA)
        }
        if attributes and not catalog.dialect.enforces_types:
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
        if _has_history(table):
            parts = tuple(
                replace(p, needed_to_resume=needed_to_resume(values, table, p.table)) for p in parts
            )
        return Unit(
            "context",
            ("context",),
            parts,
            open_to_inserts=parts,
            attributes_vary=True,
            owner_expected=bool(self.owner_from),
            **self.tenancy,
        )


def _has_history(checkpoints: TableClause) -> bool:
    return all(name in checkpoints.c for name in ("checkpoint_id", "parent_checkpoint_id", "type"))
