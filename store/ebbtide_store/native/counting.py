"""Counts of what the task store holds, for the gauges and the demo."""

from sqlalchemy import func, select

from ebbtide_store.db.database import SCAN_SECONDS, Database

from .tables import contexts, messages, tasks

KINDS = {"contexts": contexts, "tasks": tasks, "messages": messages}


def by_tenant(database: Database, kind: str) -> dict[str, int]:
    """How many of one of `KINDS` each tenant has."""
    if not database.installed:
        return {}
    tenant = KINDS[kind].c.tenant
    with database.read(SCAN_SECONDS) as connection:
        return {row[0]: row[1] for row in connection.execute(select(tenant, func.count()).group_by(tenant))}
