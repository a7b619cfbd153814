"""Lets a piece of the trash say which `via` row it belongs to."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("ebbtide_trash_pieces", sa.Column("via_row", sa.Text(), nullable=True))
