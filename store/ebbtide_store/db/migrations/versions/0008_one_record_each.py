"""Keeps each fact in one place: the brake's windows, the accepted layouts and the workers' policy."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_WINDOW_COLUMNS = "tenant, name, applied, approved, waiting, waiting_share"
_shared = sa.table("ebbtide_shared", sa.column("name", sa.Text()), sa.column("value", sa.JSON()))
_workers = sa.table(
    "ebbtide_workers",
    *(sa.column(name, sa.Text()) for name in ("id", "actor", "edition", "name", "text", "error")),
    sa.column("seen_at", sa.DateTime(timezone=True)),
    sa.column("stopped", sa.Boolean()),
)


def upgrade() -> None:
    op.execute(
        f"INSERT INTO ebbtide_windows ({_WINDOW_COLUMNS}) SELECT {_WINDOW_COLUMNS} FROM ebbtide_added_windows"
    )
    op.drop_table("ebbtide_added_windows")
    op.add_column("ebbtide_windows", sa.Column("renamed_from", sa.Text()))
    op.add_column("ebbtide_schedules", sa.Column("last_run_failed", sa.Boolean()))
    op.execute(
        "UPDATE ebbtide_schedules SET last_run_failed = "
        "substr(last_error, 1, 7) <> 'braked:' AND substr(last_error, 1, 10) <> 'no window:'"
    )
    _merge_layout_records()
    _move_policy_to_workers()


def _merge_layout_records() -> None:
    """Release 0.1 wrote `layouts`. Release 0.2 wrote `swept_layouts`, and kept a copy for 0.1 to read."""
    first, records = _take("layouts"), _take("swept_layouts")
    copy, entries = records.pop("copy", {}), records.get("entries", [])
    for name, states in first.items():
        if states != copy.get(name):
            terms = {state: {"section": section, "claimed": True} for state, section in states.items()}
            entries = [entry for entry in entries if entry["name"] != name]
            entries.append({"name": name, **terms, "inherited": True})
    if entries or records:
        op.execute(sa.insert(_shared).values(name="swept_layouts", value=records | {"entries": entries}))


def _move_policy_to_workers() -> None:
    """The published file becomes the row of a worker that has stopped. Earlier releases' workers have."""
    op.execute(sa.delete(_workers))
    op.drop_column("ebbtide_workers", "valid")
    op.add_column("ebbtide_workers", sa.Column("error", sa.Text()))
    op.add_column("ebbtide_workers", sa.Column("stopped", sa.Boolean(), nullable=False, server_default="0"))
    for name in ("report_number", "file_number"):
        op.add_column("ebbtide_workers", sa.Column(name, sa.BigInteger(), nullable=False, server_default="0"))
    header, file = _take("policy"), _take("policy_text")
    if file:
        # This error was no broken file. It only paused release 0.1 while the files differed.
        error = None if header.get("error") == "The workers' policy files differ." else header.get("error")
        row = {"id": "before the upgrade", "actor": "worker", "error": error, "stopped": True}
        row |= {key: file[key] for key in ("edition", "name", "text")}
        op.execute(sa.insert(_workers).values(seen_at=datetime.now(UTC), **row))


def _take(name: str) -> dict[str, Any]:
    """Removes a shared value, and returns it."""
    taken = sa.delete(_shared).where(_shared.c.name == name).returning(_shared.c.value)
    return op.get_bind().scalar(taken) or {}
