"""The native tables. Every write to a context first updates, and so locks, its row in `contexts`."""

from typing import Any

from sqlalchemy import BigInteger, Column, ForeignKeyConstraint, Index, MetaData, Table, Text, text

from ebbtide_store.times import UtcDateTime

metadata = MetaData()

# Byte order: the same on both databases, and the cheapest to compare.
_ID = Text().with_variant(Text(collation="C"), "postgresql")


def _key(name: str) -> Column[str]:
    return Column(name, _ID, primary_key=True)


def _time(name: str) -> Column[Any]:
    return Column(name, UtcDateTime, nullable=False)


def _in_context() -> ForeignKeyConstraint:
    # PostgreSQL checks RESTRICT with one query for each deleted row, and the default with two.
    return ForeignKeyConstraint(
        ["tenant", "context_id"], ["ebbtide_contexts.tenant", "ebbtide_contexts.id"], ondelete="RESTRICT"
    )


contexts = Table(
    "ebbtide_contexts",
    metadata,
    _key("tenant"),
    _key("id"),
    Column("owner", _ID),
    _time("created_at"),
    _time("updated_at"),
    Index("ebbtide_contexts_age", "tenant", "updated_at", "id"),
    Index("ebbtide_contexts_owner", "tenant", "owner"),
)

tasks = Table(
    "ebbtide_tasks",
    metadata,
    _key("tenant"),
    _key("id"),
    Column("context_id", _ID, nullable=False),
    Column("owner", _ID),
    Column("state", Text, nullable=False),
    Column("data", Text, nullable=False),
    Column("version", BigInteger, nullable=False),
    _time("created_at"),
    _time("updated_at"),
    _in_context(),
    Index("ebbtide_tasks_context", "tenant", "context_id", "updated_at", "id"),
    Index("ebbtide_tasks_activity", "tenant", "updated_at", "id"),
    Index("ebbtide_tasks_owner", "tenant", "owner", "updated_at", "id"),
    Index("ebbtide_tasks_state", "tenant", "state", "updated_at", "id"),
)

# Never below a tenant's number of tasks, and often above it: sweeps and the janitor leave it alone.
task_counts = Table(
    "ebbtide_task_counts",
    metadata,
    _key("tenant"),
    Column("at_most", BigInteger, nullable=False),
)

messages = Table(
    "ebbtide_messages",
    metadata,
    _key("tenant"),
    _key("context_id"),
    Column("seq", BigInteger, primary_key=True),
    Column("data", Text, nullable=False),
    _time("created_at"),
    _in_context(),
)

digests = Table(
    "ebbtide_digests",
    metadata,
    _key("tenant"),
    _key("context_id"),
    Column("through_seq", BigInteger, primary_key=True),
    Column("data", Text, nullable=False),
    _time("created_at"),
    _in_context(),
)

# No foreign key, because an A2A server sets a config before it first saves the task.
push_configs = Table(
    "ebbtide_push_configs",
    metadata,
    _key("tenant"),
    _key("task_id"),
    _key("id"),
    # In the key, so that one owner's config never displaces another's. Empty for no owner.
    Column("owner", _ID, primary_key=True, server_default=text("''")),
    Column("data", Text, nullable=False),
    _time("updated_at"),
    Index("ebbtide_push_configs_task", "task_id"),
)

context_state = Table(
    "ebbtide_context_state",
    metadata,
    _key("tenant"),
    _key("context_id"),
    _key("name"),
    Column("data", Text, nullable=False),
    _in_context(),
)

# What `contexts` is to a conversation, this is to an owner's state: its lock and its last write.
users = Table(
    "ebbtide_users",
    metadata,
    _key("tenant"),
    _key("owner"),
    _time("updated_at"),
    Index("ebbtide_users_idle", "tenant", "updated_at"),
)

user_state = Table(
    "ebbtide_user_state",
    metadata,
    _key("tenant"),
    _key("owner"),
    _key("name"),
    Column("data", Text, nullable=False),
    ForeignKeyConstraint(
        ["tenant", "owner"], ["ebbtide_users.tenant", "ebbtide_users.owner"], ondelete="RESTRICT"
    ),
)
