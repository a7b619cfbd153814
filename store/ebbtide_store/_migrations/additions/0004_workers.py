"""Live workers, and what the brake remembers."""

revision = "0004"
down_revision = None


def upgrade() -> None:
    pass
