"""The queue of files to delete, and an order of urgency for both queues of the outbox."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_TIME = sa.DateTime(timezone=True)
_IS_DUE = sa.text("due_at IS NOT NULL")


def upgrade() -> None:
    op.create_table(
        "ebbtide_file_deletions",
        sa.Column("batch", sa.BigInteger(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("action", "run", "layout", "file_columns")),
        sa.Column("tenant", sa.Text(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=True) for name in ("owner", "context", "guests", "other_ids")),
        *(
            sa.Column(name, sa.Boolean(), nullable=False)
            for name in ("owner_unknown", "unlabelled", "claimed", "tenantless")
        ),
        sa.Column("final_at", _TIME, nullable=True),
        sa.Column("due_at", _TIME, nullable=True),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("batch", "position"),
    )
    op.create_table(
        "ebbtide_files",
        sa.Column("batch", sa.BigInteger(), nullable=False),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("position", "part", "number")),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("source", "source_column", "path")),
        sa.Column("error", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("batch", "position", "part", "number"),
    )
    op.create_index("ebbtide_files_path", "ebbtide_files", ["path"], postgresql_using="hash")
    op.add_column("ebbtide_events", sa.Column("piece_bytes", sa.Integer(), nullable=True))
    op.drop_index("ebbtide_events_due", "ebbtide_events")
    for table in ("ebbtide_events", "ebbtide_file_deletions"):
        order = ["action", "attempts", "due_at"]
        op.create_index(f"{table}_next", table, order, postgresql_where=_IS_DUE, sqlite_where=_IS_DUE)
