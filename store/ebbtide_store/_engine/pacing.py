"""Optional limits on how hard sweeps push the database. They hold across all replicas together."""

import logging
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache

from sqlalchemy import text

from .._books import shared
from .._database import Database
from .._errors import ReadOnlyStore
from .._time import spell

_log = logging.getLogger("ebbtide")
# The rate is handed out this much at a time, which keeps it smooth.
_GRANT_SECONDS = 0.25
# `replay_lag` moves only when the replica answers, so the time since its last answer counts too.
_LAG = text("""
    SELECT count(*) FILTER (WHERE state IS NULL),
           max(coalesce(replay_lag, '0') + greatest(clock_timestamp() - reply_time, '0'))
               FILTER (WHERE replay_lsn < sent_lsn)
    FROM pg_stat_replication
""")


@dataclass(frozen=True)
class Pacing:
    contexts_per_second: float | None = None
    max_replica_lag: timedelta | None = None
    # How many one run deletes on at a time. None leaves it to `Lanes`.
    connections: int | None = None

    def replica_lag(self, database: Database) -> timedelta | None:
        """The lag of the slowest replica, if it is past the limit."""
        if not (self.max_replica_lag and database.postgres):
            return None
        with database.read() as connection:
            hidden, lag = connection.execute(_LAG).one()
        if hidden:
            raise ReadOnlyStore(
                "max_replica_lag is set, but this role cannot see the lag: GRANT pg_monitor to it"
            )
        return lag if lag and lag > self.max_replica_lag else None

    def replicas_behind(self, database: Database) -> bool:
        behind = self.replica_lag(database) is not None
        if behind:
            _warn_once(database.name, self.max_replica_lag, database.now().replace(second=0, microsecond=0))
        return behind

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
    _log.warning("deleting waits: a replica of %s lags by more than %s", database, spell(limit))
