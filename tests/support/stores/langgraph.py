import json
import uuid
from datetime import UTC, datetime, timedelta

from ebbtide_store import Swept

from .base import SECRET, Fixture

_THREAD = "thread_id text NOT NULL, checkpoint_ns text NOT NULL DEFAULT ''"


def checkpoint_id(at, sequence=0):
    """A UUIDv6, which holds its time."""
    ticks = f"{(at - datetime(1582, 10, 15, tzinfo=UTC)) // timedelta(microseconds=1) * 10:015x}"
    return str(uuid.UUID(f"{ticks[:12]}6{ticks[12:]}8000{sequence:012x}"))


class LangGraph(Fixture):
    """Each message is a checkpoint, so a context needs at least one. The owner is in the metadata."""

    kind = "langgraph"
    has_owner = True
    size = Swept(contexts=1, messages=2)
    options = {"owner_from": "metadata:user_id"}

    @property
    def links(self):
        others = self.pick(["checkpoint_blobs", "checkpoint_writes"], ["writes"])
        return dict.fromkeys(["checkpoints", *others], "thread_id")

    def ddl(self):
        document = self.pick("jsonb NOT NULL", "BLOB")
        tables = [
            f"""CREATE TABLE checkpoints (
                {_THREAD}, checkpoint_id text NOT NULL, parent_checkpoint_id text, type text,
                checkpoint {document}, metadata {document},
                PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id))""",
            f"""CREATE TABLE {self.pick("checkpoint_writes", "writes")} (
                {_THREAD}, checkpoint_id text NOT NULL, task_id text NOT NULL, idx integer NOT NULL,
                channel text NOT NULL, type text, {self.pick("blob bytea NOT NULL", "value BLOB")},
                task_path text NOT NULL DEFAULT '',
                PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id, task_id, idx))""",
        ]
        only_postgres = [
            f"""CREATE TABLE checkpoint_blobs (
                {_THREAD}, channel text NOT NULL, version text NOT NULL, type text NOT NULL, blob bytea,
                PRIMARY KEY (thread_id, checkpoint_ns, channel, version))""",
            "CREATE TABLE checkpoint_migrations (v integer PRIMARY KEY)",
            "INSERT INTO checkpoint_migrations SELECT generate_series(0, 9)",
            *(f"CREATE INDEX {table}_thread_id_idx ON {table} (thread_id)" for table in self.links),
        ]
        return tables + only_postgres * self.postgres

    def checkpoint(self, thread, at, *, sequence=0, namespace="", **metadata):
        state, about = (
            json.dumps({"ts": at.isoformat(timespec="microseconds"), "text": SECRET}),
            json.dumps(metadata),
        )
        return "checkpoints", {
            "thread_id": thread,
            "checkpoint_ns": namespace,
            "checkpoint_id": checkpoint_id(at, sequence),
            "checkpoint": self.pick(state, b"\x81" + SECRET.encode()),
            "metadata": self.pick(about, about.encode()),
        }

    def write(self, thread, channel="messages"):
        row = {"thread_id": thread, "checkpoint_id": "c", "task_id": channel, "idx": 0, "channel": channel}
        return self.pick("checkpoint_writes", "writes"), row | {self.pick("blob", "value"): SECRET.encode()}

    def rows(self, c):
        for n in range(c.messages):
            yield self.checkpoint(c.id, c.at, sequence=n, user_id=c.owner)
        yield self.write(c.id)
        if self.postgres:
            blob = {"channel": "messages", "version": "1", "type": "msgpack", "blob": SECRET.encode()}
            yield "checkpoint_blobs", {"thread_id": c.id} | blob
