"""Keys that match a hold in any spelling, subjects in the trash and events, and hold ids in the audit."""

import json
import re

import sqlalchemy as sa
from alembic import op

from ebbtide_store.db.dialects import dialect_of

revision = "0011"
down_revision = "0010"

_KEYS = {
    "full_key": ("tenant", "owner", "context"),
    "any_owner_key": ("tenant", "context"),
    "any_tenant_key": ("owner", "context"),
    "context_key": ("context",),
}


def upgrade() -> None:
    connection = op.get_bind()
    dialect = dialect_of(connection)
    dialect.install_folding(connection)
    for key, roles in _KEYS.items():
        names = (f"CASE {role} WHEN '' THEN 'ANY' ELSE ebbtide_fold({role}) END" for role in roles)
        computed = [sa.Computed(" || ' AND ' || ".join(names), persisted=True)] * dialect.stores_folded_names
        kind = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
        op.add_column("ebbtide_holds", sa.Column(key, kind, *computed))
        op.create_index(f"ebbtide_holds_{key}", "ebbtide_holds", [key])
    op.drop_index("ebbtide_holds_scope")
    op.create_index("ebbtide_holds_until", "ebbtide_holds", ["until"])
    _describe_subjects(connection)
    _number_holds_in_audit(connection)


def _describe_subjects(connection: sa.Connection) -> None:
    op.add_column("ebbtide_events", sa.Column("other_ids", sa.Text()))
    op.add_column("ebbtide_events", sa.Column("claimed", sa.Boolean(), server_default=sa.false()))
    for table in ("ebbtide_trash", "ebbtide_events"):
        op.add_column(table, sa.Column("guests", sa.Text()))
        op.add_column(table, sa.Column("tenantless", sa.Boolean(), server_default=sa.false()))
        # It was not recorded, and this is the reading under which more holds apply.
        op.execute(f"UPDATE {table} SET tenantless = true WHERE tenant = 'default'")
    events = sa.table("ebbtide_events", *map(sa.column, ("batch", "position", "context", "key", "other_ids")))
    for event in connection.execute(sa.select(events).where(events.c.context.is_(None))).all():
        ids = "\x1f".join(map(str, json.loads(event.key).values()))
        this = events.update().filter_by(batch=event.batch, position=event.position)
        connection.execute(this.values(other_ids=ids))


def _number_holds_in_audit(connection: sa.Connection) -> None:
    op.add_column("ebbtide_audit", sa.Column("hold", sa.Integer()))
    audit = sa.table(
        "ebbtide_audit", *map(sa.column, ("at", "batch", "position", "action", "reason", "hold"))
    )
    rows = connection.execute(sa.select(audit).where(audit.c.action.in_(["hold", "release"]))).all()
    for row in rows:
        if found := re.match("hold ([0-9]+)", row.reason or ""):
            this = audit.update().filter_by(at=row.at, batch=row.batch, position=row.position)
            connection.execute(this.values(hold=int(found[1])))
    has_one = sa.text("hold IS NOT NULL")
    op.create_index(
        "ebbtide_audit_hold", "ebbtide_audit", ["hold"], postgresql_where=has_one, sqlite_where=has_one
    )
