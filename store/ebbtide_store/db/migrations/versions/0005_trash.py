"""The trash."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY

revision = "0005"
down_revision = "0004"

_TIME = sa.DateTime(timezone=True)
_CELLS = sa.LargeBinary().with_variant(ARRAY(sa.Text(), dimensions=2), "postgresql")


def upgrade() -> None:
    op.create_table(
        "ebbtide_trash",
        sa.Column("batch", sa.BigInteger(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("at", _TIME, nullable=False),
        sa.Column("until", _TIME, nullable=False),
        sa.Column("last_write", _TIME, nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("run", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("layout", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=True),
        sa.Column("context", sa.Text(), nullable=True),
        sa.Column("task", sa.Text(), nullable=True),
        sa.Column("key", _CELLS, nullable=False),
        sa.Column("other_ids", sa.Text(), nullable=True),
        sa.Column("has_owner", sa.Boolean(), nullable=False),
        sa.Column("owner_unknown", sa.Boolean(), nullable=False),
        sa.Column("unlabelled", sa.Boolean(), nullable=False),
        sa.Column("claimed", sa.Boolean(), nullable=False),
        sa.Column("contexts", sa.Integer(), nullable=True),
        sa.Column("tasks", sa.Integer(), nullable=True),
        sa.Column("messages", sa.Integer(), nullable=True),
        sa.Column("digests", sa.Integer(), nullable=True),
        sa.Column("state_keys", sa.Integer(), nullable=True),
        sa.PrimaryKeyConstraint("batch", "position"),
    )
    op.create_index("ebbtide_trash_until", "ebbtide_trash", ["until", "batch", "position"])
    op.create_index("ebbtide_trash_context", "ebbtide_trash", ["context"])
    op.create_table(
        "ebbtide_trash_pieces",
        sa.Column("batch", sa.BigInteger(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("part", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("row_count", sa.Integer(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("cells", _CELLS, nullable=False),
        sa.PrimaryKeyConstraint("batch", "position", "part", "number"),
        # Compressing a piece that fits in a page would cost the sweep more than writing it does.
        postgresql_with={"toast_tuple_target": 8160},
    )
