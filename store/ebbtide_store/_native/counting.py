"""Counts of what the task store holds, for the gauges."""

from sqlalchemy import func, select

from .._database import SCAN_SECONDS, Database
from .tables import tasks


def tasks_by_tenant(database: Database) -> dict[str, int]:
    if not database.installed:
        return {}
    query = select(tasks.c.tenant, func.count().label("tasks")).group_by(tasks.c.tenant)
    with database.read(SCAN_SECONDS) as connection:
        return {row.tenant: row.tasks for row in connection.execute(query)}
