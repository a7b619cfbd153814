"""What the brake remembers of each tenant's windows."""

from collections.abc import Collection, Mapping

from sqlalchemy import delete

from .._database import Database, chunks
from . import shared, timetable
from .tables import windows

_ABSENT = "absent_since"


def absent_since(database: Database) -> dict[str, float]:
    """For each tenant that has no data any more, when that was first seen, in epoch seconds."""
    return shared.get(database, _ABSENT) or {}


def forget_tenants(database: Database, gone: Collection[str], *, still_absent: Mapping[str, float]) -> None:
    with database.write() as connection:
        shared.put(database, connection, _ABSENT, still_absent)
        timetable.forget(connection, gone)
        for some in chunks(gone):
            connection.execute(delete(windows).where(windows.c.tenant.in_(some)))
