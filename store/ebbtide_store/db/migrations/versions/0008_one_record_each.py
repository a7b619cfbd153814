"""Keeps the brake's windows in one table."""

from alembic import op

revision = "0008"
down_revision = "0007"

_WINDOW_COLUMNS = "tenant, name, applied, approved, waiting, waiting_share"


def upgrade() -> None:
    op.execute(
        f"INSERT INTO ebbtide_windows ({_WINDOW_COLUMNS}) SELECT {_WINDOW_COLUMNS} FROM ebbtide_added_windows"
    )
    op.drop_table("ebbtide_added_windows")
