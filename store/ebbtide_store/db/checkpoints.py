"""How each database looks inside a LangGraph checkpoint: JSON on PostgreSQL, MessagePack on SQLite."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa
from sqlalchemy import LargeBinary, Select, TableClause, Text, case, cast, func
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from ebbtide_store.db.sqlite.checkpoints import DELTA_COUNTERS

from .values import Expr


class CheckpointReader(ABC):
    """Builds expressions on a row of `checkpoints`. None of them fails on a value that it cannot read."""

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
    versions = _member(checkpoints.c.checkpoint, "channel_versions")
    return func.jsonb_each_text(versions).table_valued("key", "value", joins_implicitly=True)


class _Postgres(CheckpointReader):
    def version(self, checkpoints: TableClause) -> Expr:
        document = checkpoints.c.checkpoint
        return case((_is_object(_member(document, "channel_versions")), cast(_member(document, "v"), Text)))

    def delta_channels(self, checkpoints: TableClause, where: Expr) -> Select[Any, Any]:
        row = checkpoints.c
        counters, values = _member(row.metadata, DELTA_COUNTERS), _member(row.checkpoint, "channel_values")
        counted = sa.select(row.thread_id, func.jsonb_object_keys(counters)).where(
            where, _is_object(counters)
        )
        # A snapshot leaves `true` in place of the value. Taking a real `true` for one only keeps more.
        any_true = values.bool_op("@?")(sa.literal_column("'strict $.* ? (@ == true)'"))
        each = func.jsonb_each_text(values).table_valued("key", "value", joins_implicitly=True)
        marked = sa.select(row.thread_id, each.c.key).where(where, any_true, each.c.value == "true")
        return sa.select(sa.union(counted, marked).subquery())

    def stored(self, tables: Mapping[str, TableClause], channels: Collection[str]) -> Expr:
        checkpoints, blob = tables["checkpoints"], tables["checkpoint_blobs"].c
        row, named = checkpoints.c, channel_versions(checkpoints)
        inline = _member(row.checkpoint, "channel_values").op("->>", return_type=Text)(named.c.key)
        in_blob = sa.exists().where(
            blob.thread_id == row.thread_id,
            blob.checkpoint_ns == row.checkpoint_ns,
            blob.channel == named.c.key,
            blob.version == named.c.value,
            blob.type != "empty",
        )
        found = func.json_object_agg(named.c.key, inline.is_not(None) | in_blob.correlate(checkpoints, named))
        wanted = named.c.key == sa.any_(sa.literal(sorted(channels), ARRAY(Text)))
        query = sa.select(cast(found, Text)).select_from(named).where(wanted).correlate(checkpoints)
        return case((self.version(checkpoints).is_not(None), query.scalar_subquery()))


class _Sqlite(CheckpointReader):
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


def _member(document: Expr, key: str) -> Expr:
    return document.op("->", return_type=JSONB)(sa.literal(key, Text))


def _is_object(document: Expr) -> Expr:
    return func.jsonb_typeof(document) == "object"


def _serialized(checkpoints: TableClause) -> tuple[Expr, Expr]:
    return cast(checkpoints.c.type, LargeBinary), cast(checkpoints.c.checkpoint, LargeBinary)


READERS: dict[str, CheckpointReader] = {"postgresql": _Postgres(), "sqlite": _Sqlite()}
