"""Why a worker last failed to start. Its log may be out of reach, so the database has this for `status`."""

from contextlib import closing, suppress
from datetime import datetime

from ebbtide_store import EbbtideError
from ebbtide_store.db import shared
from ebbtide_store.db.database import Database
from ebbtide_store.reporting import Report, to_plain
from ebbtide_worker.settings import Settings

_NAME = "start_failure"


class StartFailure(Report):
    at: datetime
    actor: str
    error: str


def record(settings: Settings, error: EbbtideError) -> None:
    """Records a failed start if ebbtide's tables exist. Such a worker must not create or upgrade them."""
    with (
        suppress(EbbtideError),
        closing(Database(settings.database, access="write", own_tables=False)) as database,
        database.write() as connection,
    ):
        failure = StartFailure(at=database.now(), actor=settings.actor, error=str(error))
        shared.put(database, connection, _NAME, to_plain(failure))


def clear(database: Database) -> None:
    if last(database):
        with database.write() as connection:
            shared.put(database, connection, _NAME, {})


def last(database: Database) -> StartFailure | None:
    """Why the last start failed, or None if a worker has started since."""
    stored = shared.get(database, _NAME)
    return StartFailure.model_validate(stored) if stored else None
