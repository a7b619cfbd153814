"""Forgets the schedule and the windows of tenants that have long had no data."""

from collections.abc import Collection
from datetime import datetime

from ebbtide_store.db import shared
from ebbtide_store.db.database import Database

from . import timetable
from .brake import records as brake_records

# For each tenant that has no data any more: when that was first seen, in seconds since 1970.
_SHARED_NAME = "absent_since"


def forget_absent(database: Database, present: Collection[str], since_before: datetime) -> None:
    """Only a long absence counts, because a short one must not reset the brake."""
    before, now = shared.get(database, _SHARED_NAME) or {}, database.now().timestamp()
    absent = timetable.tenants(database).difference(present)
    since = {tenant: before.get(tenant, now) for tenant in absent}
    gone = sorted(tenant for tenant in since if since[tenant] < since_before.timestamp())
    if since != before or gone:
        with database.write() as connection:
            brake_records.forget(database, connection, gone)
            timetable.forget(connection, gone)
            shared.put(database, connection, _SHARED_NAME, since)
