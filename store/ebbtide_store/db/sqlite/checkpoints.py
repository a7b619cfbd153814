"""Reads LangGraph's checkpoints on SQLite, where each is MessagePack and its id holds its time."""

from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa
from sqlalchemy import LargeBinary, Select, TableClause, Text, cast, func

from ebbtide_store.db.checkpoints import CheckpointReader
from ebbtide_store.db.values import Expr

from .values import uuid6_time


class SqliteCheckpoints(CheckpointReader):
    writes_table, blobs_table, time_column = "writes", None, "checkpoint_id"

    def time(self, checkpoints: TableClause) -> Expr:
        return uuid6_time(checkpoints.c.checkpoint_id)

    def newest_time(self, checkpoints: TableClause) -> None:
        return None

    def oldest_time(self, checkpoints: TableClause) -> Expr:
        return uuid6_time(func.min(checkpoints.c.checkpoint_id))

    def version(self, checkpoints: TableClause) -> Expr:
        return func.ebbtide_checkpoint_version(*_serialized(checkpoints), type_=Text)

    def delta_channels(self, checkpoints: TableClause, where: Expr) -> Select[Any, Any]:
        names = func.ebbtide_delta_channels(
            *_serialized(checkpoints), cast(checkpoints.c.metadata, LargeBinary)
        )
        each = func.json_each(names).table_valued("value", joins_implicitly=True)
        return sa.select(checkpoints.c.thread_id, each.c.value).where(where).distinct()

    def stored(self, tables: Mapping[str, TableClause], channels: Collection[str]) -> Expr:
        return func.ebbtide_stored_channels(*_serialized(tables["checkpoints"]), type_=Text)


def _serialized(checkpoints: TableClause) -> tuple[Expr, Expr]:
    return cast(checkpoints.c.type, LargeBinary), cast(checkpoints.c.checkpoint, LargeBinary)
