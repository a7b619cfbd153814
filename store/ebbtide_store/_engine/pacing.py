"""Optional limits on how hard sweeps push the database. They hold across all replicas together."""

from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import text

from .._books import shared
from .._database import Database
from .._errors import ReadOnlyStore
from .batch import BATCH_SECONDS

_LAG = text(
    "SELECT count(*) FILTER (WHERE state IS NULL), max(replay_lag) FILTER (WHERE replay_lsn < sent_lsn) "
    "FROM pg_stat_replication"
)


@dataclass(frozen=True)
class Pacing:
    contexts_per_second: float | None = None
    max_replica_lag: timedelta | None = None

    def replicas_behind(self, database: Database) -> bool:
        if not (self.max_replica_lag and database.postgres):
            return False
        with database.read() as connection:
            hidden, lag = connection.execute(_LAG).one()
        if hidden:
            raise ReadOnlyStore(
                "max_replica_lag is set, but this role cannot see the lag: GRANT pg_monitor to it"
            )
        return bool(lag and lag > self.max_replica_lag)

    def admit(self, database: Database, wanted: int) -> tuple[int, float]:
        """How many units may go now; if none, how many seconds to wait before asking again."""
        if not self.contexts_per_second:
            return wanted, 0
        granted = min(wanted, max(1, int(self.contexts_per_second * BATCH_SECONDS)))
        with database.write() as connection:
            last = shared.lock(database, connection, "pacing", {"at": 0, "units": 0})
            now = database.server_time(connection).timestamp()
            wait = last["at"] + last["units"] / self.contexts_per_second - now
            if wait > 0:
                return 0, min(wait, BATCH_SECONDS)
            shared.put(database, connection, "pacing", {"at": now, "units": granted})
        return granted, 0
