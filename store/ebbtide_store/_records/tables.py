"""The bookkeeping tables. They hold ids, times and counts, never content."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, MetaData, Table, Text

from .._time import UtcDateTime

metadata = MetaData()

_BYTES_ORDER = Text().with_variant(Text(collation="C"), "postgresql")

# The key needs no sequence, and serves reading by time, pruning, and counting a batch again.
audit = Table(
    "ebbtide_audit",
    metadata,
    Column("at", UtcDateTime, primary_key=True),
    Column("batch", BigInteger, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("action", Text, nullable=False),
    Column("tenant", Text),
    Column("layout", Text),
    Column("owner", Text),
    Column("context", _BYTES_ORDER),
    Column("task", Text),
    Column("reason", Text),
    Column("actor", Text),
    Column("run", Text),
    Column("contexts", Integer),
    Column("tasks", Integer),
    Column("messages", Integer),
    Column("digests", Integer),
    Column("state_keys", Integer),
    Index("ebbtide_audit_context", "context"),
)

holds = Table(
    "ebbtide_holds",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("context", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("since", UtcDateTime, nullable=False),
    Column("until", UtcDateTime),
    Index("ebbtide_holds_scope", "tenant", "context", "owner"),
    sqlite_autoincrement=True,
)

pauses = Table(
    "ebbtide_pauses",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("reason", Text),
    Column("actor", Text, nullable=False),
    Column("since", UtcDateTime, nullable=False),
)

# How a page of ids reaches the server-side loop without becoming SQL text, and how its outcomes return.
batches = Table(
    "ebbtide_batches",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("at", UtcDateTime, nullable=False),
    Column("body", Text, nullable=False),
)

# Single values that all replicas share: the published policy, approved layouts, the pacing clock.
shared = Table(
    "ebbtide_shared",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", JSON, nullable=False),
)

schedules = Table(
    "ebbtide_schedules",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("operation", Text, primary_key=True),
    Column("schedule", Text, nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    Column("due_at", UtcDateTime, nullable=False),
    Column("lease", Text),
    Column("leased_until", UtcDateTime),
    Column("started_at", UtcDateTime),
    Column("progress", JSON(none_as_null=True)),
    Column("last_run_at", UtcDateTime),
    Column("last_success_at", UtcDateTime),
    Column("success_due_at", UtcDateTime, nullable=False),
    Column("last_error", Text),
    Index("ebbtide_schedules_due", "due_at"),
    Index("ebbtide_schedules_lease", "lease"),
)

failures = Table(
    "ebbtide_failures",
    metadata,
    Column("id", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("layout", Text, nullable=False),
    Column("unit", Text, nullable=False),
    Column("key", JSON, nullable=False),
    Column("context", Text),
    Column("owner", Text),
    Column("error", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("failed_at", UtcDateTime, nullable=False),
    Column("retry_at", UtcDateTime),
    Column("lease", Text),
    Index("ebbtide_failures_due", "retry_at"),
)


def _windows_table(name: str) -> Table:
    return Table(
        name,
        metadata,
        Column("tenant", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("applied", Double),
        Column("approved", Double),
        Column("waiting", Double),
        Column("waiting_share", Double),
    )


# The brake's memory, in seconds. A NULL `applied` is forever. Release 0.1 fails on a row that it does not
# know, so later windows, and those of unlabelled units, have a table of their own.
windows = _windows_table("ebbtide_windows")
added_windows = _windows_table("ebbtide_added_windows")

small_cuts = Table(
    "ebbtide_small_cuts",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("layout", Text, primary_key=True),
    Column("shorter", Double, primary_key=True),
    Column("longer", Double),
    Column("units", BigInteger, nullable=False),
    Column("at", UtcDateTime, nullable=False),
)

choices = Table(
    "ebbtide_choices",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("applies_at", UtcDateTime),
    Column("allowed", Double),
    Column("among", Integer),
)

workers = Table(
    "ebbtide_workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("actor", Text, nullable=False),
    Column("seen_at", UtcDateTime, nullable=False),
    Column("valid", Boolean, nullable=False),
    Column("edition", Text, nullable=False),
    Column("name", Text),
    Column("text", Text, nullable=False),
)
