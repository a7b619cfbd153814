"""The native store."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "ebbtide_contexts",
        sa.Column("tenant", _ID, nullable=False),
        sa.Column("id", _ID, nullable=False),
        sa.Column("owner", _ID, nullable=True),
        sa.Column("created_at", _TIME, nullable=False),
        sa.Column("updated_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("tenant", "id"),
    )
    op.create_index("ebbtide_contexts_idle", "ebbtide_contexts", ["tenant", "updated_at"])
    op.create_index("ebbtide_contexts_owner", "ebbtide_contexts", ["tenant", "owner"])
    op.create_table(
        "ebbtide_push_configs",
        sa.Column("tenant", _ID, nullable=False),
        sa.Column("task_id", _ID, nullable=False),
        sa.Column("id", _ID, nullable=False),
        sa.Column("owner", _ID, server_default=sa.text("''"), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.Column("updated_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("tenant", "task_id", "id", "owner"),
    )
    op.create_index("ebbtide_push_configs_task", "ebbtide_push_configs", ["task_id"])
    op.create_table(
        "ebbtide_task_counts",
        sa.Column("tenant", _ID, nullable=False),
        sa.Column("at_most", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("tenant"),
    )
    op.create_table(
        "ebbtide_users",
        sa.Column("tenant", _ID, nullable=False),
        sa.Column("owner", _ID, nullable=False),
        sa.Column("updated_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("tenant", "owner"),
    )
    op.create_index("ebbtide_users_idle", "ebbtide_users", ["tenant", "updated_at"])
    op.create_table(
        "ebbtide_context_state",
        sa.Column("tenant", _ID, nullable=False),
        sa.Column("context_id", _ID, nullable=False),
        sa.Column("name", _ID, nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["tenant", "context_id"], ["ebbtide_contexts.tenant", "ebbtide_contexts.id"], ondelete="RESTRICT"
        ),
        sa.PrimaryKeyConstraint("tenant", "context_id", "name"),
    )
    op.create_table(
        "ebbtide_digests",
        sa.Column("tenant", _ID, nullable=False),
        sa.Column("context_id", _ID, nullable=False),
        sa.Column("through_seq", sa.BigInteger(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.Column("created_at", _TIME, nullable=False),
        sa.ForeignKeyConstraint(
            ["tenant", "context_id"], ["ebbtide_contexts.tenant", "ebbtide_contexts.id"], ondelete="RESTRICT"
        ),
        sa.PrimaryKeyConstraint("tenant", "context_id", "through_seq"),
    )
    op.create_table(
        "ebbtide_messages",
        sa.Column("tenant", _ID, nullable=False),
        sa.Column("context_id", _ID, nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.Column("created_at", _TIME, nullable=False),
        sa.ForeignKeyConstraint(
            ["tenant", "context_id"], ["ebbtide_contexts.tenant", "ebbtide_contexts.id"], ondelete="RESTRICT"
        ),
        sa.PrimaryKeyConstraint("tenant", "context_id", "seq"),
    )
    op.create_table(
        "ebbtide_tasks",
        sa.Column("tenant", _ID, nullable=False),
        sa.Column("id", _ID, nullable=False),
        sa.Column("context_id", _ID, nullable=False),
        sa.Column("owner", _ID, nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("created_at", _TIME, nullable=False),
        sa.Column("updated_at", _TIME, nullable=False),
        sa.ForeignKeyConstraint(
            ["tenant", "context_id"], ["ebbtide_contexts.tenant", "ebbtide_contexts.id"], ondelete="RESTRICT"
        ),
        sa.PrimaryKeyConstraint("tenant", "id"),
    )
    op.create_index("ebbtide_tasks_activity", "ebbtide_tasks", ["tenant", "updated_at", "id"])
    op.create_index("ebbtide_tasks_context", "ebbtide_tasks", ["tenant", "context_id", "updated_at", "id"])
    op.create_index("ebbtide_tasks_owner", "ebbtide_tasks", ["tenant", "owner", "updated_at", "id"])
    op.create_index("ebbtide_tasks_state", "ebbtide_tasks", ["tenant", "state", "updated_at", "id"])
    op.create_table(
        "ebbtide_user_state",
        sa.Column("tenant", _ID, nullable=False),
        sa.Column("owner", _ID, nullable=False),
        sa.Column("name", _ID, nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["tenant", "owner"], ["ebbtide_users.tenant", "ebbtide_users.owner"], ondelete="RESTRICT"
        ),
        sa.PrimaryKeyConstraint("tenant", "owner", "name"),
    )
