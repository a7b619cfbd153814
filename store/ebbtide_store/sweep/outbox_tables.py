"""The tables of the outbox, which the deleting transaction fills: events, and files to delete.

A job in either queue has the same batch and position as the audit row of its deletion.
"""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, Table, Text, false, text
from sqlalchemy.schema import SchemaItem

from ebbtide_store.db.stand_ins import BEFORE_UPGRADE
from ebbtide_store.db.tables import metadata
from ebbtide_store.holds.matcher import subject_columns
from ebbtide_store.times import UtcDateTime


def _scheduling(table: str) -> list[SchemaItem]:
    """When a job is next tried, and the index that gives the order of urgency."""
    is_due = text("due_at IS NOT NULL")
    return [
        # When the deletion became final, and when to try next. Both are NULL while the unit is in the trash.
        Column("final_at", UtcDateTime),
        Column("due_at", UtcDateTime),
        # How often it has failed in a row, and why it last did.
        Column("attempts", Integer, nullable=False),
        Column("error", Text),
        Index(f"{table}_next", "action", "attempts", "due_at", postgresql_where=is_due, sqlite_where=is_due),
    ]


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
    # An event with many values is sent in pieces. This many have been delivered.
    Column("piece", Integer, nullable=False),
    # The size to which its pieces are cut, once the receiver has refused one as too large.
    Column("piece_bytes", Integer),
    *_scheduling("ebbtide_events"),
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

# One row for each deleted unit that had files. A unit in the trash has one even if it had none.
file_deletions = Table(
    "ebbtide_file_deletions",
    metadata,
    Column("batch", BigInteger, primary_key=True),
    Column("position", Integer, primary_key=True),
    # The action and run that made the deletion final. An erasure finds its files by them.
    *(Column(name, Text, nullable=False) for name in ("action", "run", "layout")),
    # The tables and columns from which its paths were taken. If the policy comes to name others, they are
    # read again.
    Column("file_columns", Text, nullable=False),
    *subject_columns(),
    *_scheduling("ebbtide_file_deletions"),
)

# One row for each path. Its location is left to the policy, so that a wrong one can be corrected.
files = Table(
    "ebbtide_files",
    metadata,
    Column("batch", BigInteger, primary_key=True),
    *(Column(name, Integer, primary_key=True) for name in ("position", "part", "number")),
    *(Column(name, Text, nullable=False) for name in ("source", "source_column", "path")),
    Column("error", Text),
    # A B-tree would refuse a very long path, and so fail the deletion.
    Index("ebbtide_files_path", "path", postgresql_using="hash"),
)
