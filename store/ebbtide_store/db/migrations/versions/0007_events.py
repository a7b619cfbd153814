"""Deletion events, and the values that they announce."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "ebbtide_events",
        sa.Column("batch", sa.BigInteger(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("layout", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=True),
        sa.Column("context", sa.Text(), nullable=True),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("any_tenant", sa.Boolean(), nullable=False),
        sa.Column("any_owner", sa.Boolean(), nullable=False),
        sa.Column("final_at", _TIME, nullable=True),
        sa.Column("due_at", _TIME, nullable=True),
        sa.Column("piece", sa.Integer(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("batch", "position"),
    )
    op.create_index("ebbtide_events_due", "ebbtide_events", ["due_at"])
    op.create_index("ebbtide_events_context", "ebbtide_events", ["context"])
    op.create_table(
        "ebbtide_event_values",
        sa.Column("batch", sa.BigInteger(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("part", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("announced", sa.Text(), nullable=False),
        sa.Column("shared", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("batch", "position", "part", "number"),
    )
    op.create_index("ebbtide_event_values_shared", "ebbtide_event_values", ["shared"])
