"""Reads LangGraph's checkpoints on PostgreSQL, where each is a JSON document."""

from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Select, TableClause, Text, case, cast, func
from sqlalchemy.dialects.postgresql import ARRAY

from ebbtide_store.db.checkpoints import DELTA_COUNTERS, CheckpointReader, channel_versions, member
from ebbtide_store.db.values import Expr

from .values import PostgresValues

_VALUES = PostgresValues()


class PostgresCheckpoints(CheckpointReader):
    writes_table, blobs_table, time_column = "checkpoint_writes", "checkpoint_blobs", "checkpoint"

    def time(self, checkpoints: TableClause) -> Expr:
        return _VALUES.time(_stamp(checkpoints))

    def newest_time(self, checkpoints: TableClause) -> Expr:
        return _VALUES.time(func.max(_stamp(checkpoints).collate("C")))

    def oldest_time(self, checkpoints: TableClause) -> Expr:
        return _VALUES.time(func.min(_stamp(checkpoints).collate("C")))

    def version(self, checkpoints: TableClause) -> Expr:
        document = checkpoints.c.checkpoint
        return case((_is_object(member(document, "channel_versions")), cast(member(document, "v"), Text)))

    def delta_channels(self, checkpoints: TableClause, where: Expr) -> Select[Any, Any]:
        row = checkpoints.c
        counters, values = member(row.metadata, DELTA_COUNTERS), member(row.checkpoint, "channel_values")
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
        inline = member(row.checkpoint, "channel_values").op("->>", return_type=Text)(named.c.key)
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


def _stamp(checkpoints: TableClause) -> Expr:
    return _VALUES.json_text(checkpoints.c.checkpoint, "ts")


def _is_object(document: Expr) -> Expr:
    return func.jsonb_typeof(document) == "object"
