"""Erasures of a whole tenant, what a pending one waits for, and whether a partial one was dealt with."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

_TABLE = "ebbtide_erasures"
_UNRESOLVED = sa.text("state = 'partial' AND resolved_at IS NULL")


def upgrade() -> None:
    for name in ("everything", "exact"):
        op.add_column(_TABLE, sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column(_TABLE, sa.Column("waits_for", sa.Text()))
    op.add_column(_TABLE, sa.Column("resolved_at", sa.DateTime(timezone=True)))
    op.add_column(_TABLE, sa.Column("resolved_by", sa.Text()))
    op.execute(
        f"UPDATE {_TABLE} SET waits_for = 'holds' WHERE state = 'pending' AND CAST(holds AS text) <> '[]'"
    )
    op.create_index(f"{_TABLE}_due", _TABLE, ["state", "due_at"])
    op.create_index(f"{_TABLE}_waiting", _TABLE, ["state", "waits_for", "requested_at"])
    op.create_index(f"{_TABLE}_newest", _TABLE, ["requested_at"])
    op.create_index(
        f"{_TABLE}_unresolved", _TABLE, ["tenant"], postgresql_where=_UNRESOLVED, sqlite_where=_UNRESOLVED
    )
    _resolve_those_completed_since()
    op.add_column("ebbtide_erasure_units", sa.Column("notes", sa.Text()))
    op.add_column("ebbtide_audit", sa.Column("warnings", sa.Text()))


def _resolve_those_completed_since() -> None:
    """A partial erasure raises no alert if the same request was made again, and completed."""
    op.execute(f"""
        UPDATE {_TABLE} SET resolved_at = later.closed_at, resolved_by = 'erasure ' || later.id
        FROM {_TABLE} AS later
        WHERE {_TABLE}.state = 'partial' AND later.state = 'complete'
          AND later.closed_at >= {_TABLE}.closed_at AND later.tenant = {_TABLE}.tenant
          AND coalesce(later.owner, '') = coalesce({_TABLE}.owner, '')
          AND coalesce(later.context, '') = coalesce({_TABLE}.context, '')
    """)
