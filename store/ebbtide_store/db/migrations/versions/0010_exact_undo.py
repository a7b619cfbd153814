"""What an exact restore, a redaction and a resumed LangGraph run need to have recorded."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import OID

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("ebbtide_audit", sa.Column("kind", sa.Text(), nullable=True))
    # Until now, only the first word of a restore's reason said what kind of unit had returned.
    for kind in ("context", "history"):
        op.execute(
            f"UPDATE ebbtide_audit SET kind = '{kind}' WHERE action = 'restore' AND reason LIKE '{kind} %'"
        )
    for name in ("dating", "dangling_keys", "thread", "newest_checkpoint", "needed_grants"):
        op.add_column("ebbtide_trash", sa.Column(name, sa.Text(), nullable=True))
    op.add_column("ebbtide_trash", sa.Column("resume_only", sa.Boolean(), nullable=True))
    of_threads = sa.text("thread IS NOT NULL")
    op.create_index(
        "ebbtide_trash_threads", "ebbtide_trash", ["at"], postgresql_where=of_threads, sqlite_where=of_threads
    )
    op.create_table(
        "ebbtide_trash_objects",
        sa.Column("batch", sa.BigInteger(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("object", sa.BigInteger().with_variant(OID(), "postgresql"), nullable=False),
        sa.PrimaryKeyConstraint("batch", "position", "object"),
    )
    op.create_index("ebbtide_trash_objects_object", "ebbtide_trash_objects", ["object"])
    op.create_table(
        "ebbtide_last_writes",
        sa.Column("root", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("last_write", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("root", "key"),
    )
