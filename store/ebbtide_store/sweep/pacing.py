"""Optional limits on how hard sweeps push the database. They hold across all replicas together."""

import logging
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache

from ebbtide_store.db import shared
from ebbtide_store.db.database import Database
from ebbtide_store.times import format_duration

_log = logging.getLogger("ebbtide")
# The rate is handed out this much at a time, which keeps it smooth.
_GRANT_SECONDS = 0.25
_LAG_WAIT_SECONDS = 0.5


@dataclass(frozen=True)
class Pacing:
    contexts_per_second: float | None = None
    max_replica_lag: timedelta | None = None
    # How many connections one run deletes on at a time. None leaves it to `Connections`.
    connections: int | None = None

    def replica_lag(self, database: Database) -> timedelta | None:
        """The lag of the slowest replica, if it is past the limit."""
        if not self.max_replica_lag:
            return None
        with database.read() as connection:
            lag = database.dialect.replica_lag(connection)
        return lag if lag and lag > self.max_replica_lag else None

    def replicas_behind(self, database: Database) -> bool:
        behind = self.replica_lag(database) is not None
        if behind:
            _warn_once(database.name, self.max_replica_lag, database.now().replace(second=0, microsecond=0))
        return behind

    def wait_for_turn(self, database: Database, wanted: int) -> int:
        """How many units may go now. If none may, it first waits a little, so that it can be asked again."""
        admitted, wait = (
            (0, _LAG_WAIT_SECONDS) if self.replicas_behind(database) else self.admit(database, wanted)
        )
        time.sleep(wait)
        return admitted

    def admit(self, database: Database, wanted: int) -> tuple[int, float]:
        """How many units may go now; if none, how many seconds to wait before asking again."""
        if not self.contexts_per_second:
            return wanted, 0
        granted = min(wanted, max(1, int(self.contexts_per_second * _GRANT_SECONDS)))
        with database.write() as connection:
            last = shared.lock(database, connection, "pacing", {"at": 0, "units": 0})
            now = database.server_time(connection).timestamp()
            wait = last["at"] + last["units"] / self.contexts_per_second - now
            if wait > 0:
                return 0, min(wait, _GRANT_SECONDS)
            shared.put(database, connection, "pacing", {"at": now, "units": granted})
        return granted, 0


@lru_cache(maxsize=8)
def _warn_once(database: str, limit: timedelta | None, _minute: datetime) -> None:
    _log.warning("deleting waits: a replica of %s lags by more than %s", database, format_duration(limit))
