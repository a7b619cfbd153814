"""Lets a sweep page through contexts by age, however many share one time."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    # First, because it takes the stronger lock, and raising a lock could deadlock with a writer.
    op.drop_index("ebbtide_contexts_idle", "ebbtide_contexts")
    op.create_index("ebbtide_contexts_age", "ebbtide_contexts", ["tenant", "updated_at", "id"])
