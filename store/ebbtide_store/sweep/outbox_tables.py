"""The tables of the outbox, which the deleting transaction fills."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, Table, Text, false

from ebbtide_store.db.stand_ins import BEFORE_UPGRADE
from ebbtide_store.db.tables import metadata
from ebbtide_store.times import UtcDateTime

# An event has the same batch and position as the audit row of its deletion.
events = Table(
    "ebbtide_events",
    metadata,
    Column("batch", BigInteger, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("action", Text, nullable=False),
    Column("tenant", Text, nullable=False),
    Column("layout", Text, nullable=False),
    Column("owner", Text),
    Column("context", Text),
    # The columns of the context's key that the event names: a JSON object, by their position.
    Column("key", Text, nullable=False),
    # The rest of its `Subject`, by which holds are matched.
    Column("guests", Text),
    Column("other_ids", Text),
    Column("any_owner", Boolean, key="owner_unknown", nullable=False),
    Column("any_tenant", Boolean, key="unlabelled", nullable=False),
    Column("claimed", Boolean, server_default=false(), info={BEFORE_UPGRADE: "false"}),
    Column("tenantless", Boolean, server_default=false(), info={BEFORE_UPGRADE: "tenant = 'default'"}),
    # When the deletion became final, and when to try next. Both are NULL while the context is in the trash.
    Column("final_at", UtcDateTime),
    Column("due_at", UtcDateTime),
    # An event with many values is sent in pieces. This many have been delivered.
    Column("piece", Integer, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("error", Text),
    Index("ebbtide_events_due", "due_at"),
    Index("ebbtide_events_context", "context"),
)

# One row for each announced row of the application's.
event_values = Table(
    "ebbtide_event_values",
    metadata,
    Column("batch", BigInteger, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),
    # The table that it came from, its values as a JSON object, and the value of `Part.shared_by`.
    Column("source", Text, nullable=False),
    Column("announced", Text, nullable=False),
    Column("shared", Text),
    Index("ebbtide_event_values_shared", "shared"),
)
