"""How each database looks inside a LangGraph checkpoint: JSON on PostgreSQL, MessagePack on SQLite."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Select, TableClause, Text, func
from sqlalchemy.dialects.postgresql import JSONB

from .values import Expr

# The key of a checkpoint's metadata that names the delta channels which it does not store.
DELTA_COUNTERS = "counters_since_delta_snapshot"
JAVASCRIPT_DELTAS = "delta_writes_versioned"


class CheckpointReader(ABC):
    """Builds expressions on a row of `checkpoints`. None of them fails on a value that it cannot read."""

    # The table of pending writes, and the table of channel values where those are not in the checkpoint.
    writes_table: str
    blobs_table: str | None
    # The column that `time` reads.
    time_column: str

    @abstractmethod
    def time(self, checkpoints: TableClause) -> Expr:
        """When the checkpoint was written, or `UNREADABLE`."""

    @abstractmethod
    def newest_time(self, checkpoints: TableClause) -> Expr | None:
        """An aggregate for a thread's last write, if there is one that costs less than `time` of each row."""

    @abstractmethod
    def oldest_time(self, checkpoints: TableClause) -> Expr:
        """An aggregate for a thread's first write."""

    @abstractmethod
    def version(self, checkpoints: TableClause) -> Expr:
        """The number of its format as text, or NULL if it cannot be read."""

    @abstractmethod
    def delta_channels(self, checkpoints: TableClause, where: Expr) -> Select[Any, Any]:
        """Each thread's id, with each channel that may be a `DeltaChannel` in it."""

    @abstractmethod
    def stored(self, tables: Mapping[str, TableClause], channels: Collection[str]) -> Expr:
        """A JSON object: for each of these channels that has been written, whether its value is stored."""


def channel_versions(checkpoints: sa.FromClause) -> sa.TableValuedAlias:
    """On PostgreSQL, the blobs that a checkpoint names: `key` is the channel, and `value` the version."""
    versions = member(checkpoints.c.checkpoint, "channel_versions")
    return func.jsonb_each_text(versions).table_valued("key", "value", joins_implicitly=True)


def member(document: Expr, key: str) -> Expr:
    return document.op("->", return_type=JSONB)(sa.literal(key, Text))
