"""The outbox's two queues: events for the webhook, and files to delete.

A job is written in the transaction that deletes its unit, and has the batch and position of that audit row.
It stays until its work is done. Its two times give its state:

    final_at   due_at
    NULL       NULL     The unit is in the trash. A restore cancels the job.
    set        set      It is due then. A claim or a failure moves that time forward.
    set        NULL     Parked: the gate has stopped it, and it is not read again until the gate changes.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Row, Table, func, select

from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.leases import Leases, backoff
from ebbtide_store.db.values import Expr
from ebbtide_store.holds.matcher import Subject
from ebbtide_store.sweep import gate, outbox_tables
from ebbtide_store.sweep.deletion_keys import among

# A job that was claimed and never settled, because its worker died, comes due again after this long.
LEASE = timedelta(seconds=20)
_FIRST_RETRY, _LONGEST_RETRY = timedelta(seconds=2), timedelta(minutes=10)
# Parked jobs are looked at again this soon after the gate changes, and then this seldom.
_SECOND_LOOK_SECONDS, _ROUTINE_LOOK_SECONDS = 5, 600

# A job's batch and position.
Key = tuple[int, int]


@dataclass(frozen=True)
class Backlog:
    """The jobs that should have been done: not those that wait for the trash, a hold or a pause."""

    count: int = 0
    # When the oldest of these deletions became final.
    oldest: datetime | None = None
    # Why one of them could not be done, if any has failed.
    error: str | None = None


@dataclass(frozen=True, eq=False)
class Queue:
    jobs: Table
    # The announced values, or the paths, of each job.
    items: Table

    def is_ready(self, database: Database, now: datetime) -> Expr:
        """Whether a job may be done. Either kind destroys files, so it passes the gate like a deletion."""
        job, subject = self.jobs.c, Subject.stored_in(self.jobs)
        may_go = gate.lets_through(subject, database.dialect, now, erasing=job.action == "erase")
        return job.final_at.is_not(None) & may_go

    @property
    def item_of_job(self) -> Expr:
        return (self.items.c.batch == self.jobs.c.batch) & (self.items.c.position == self.jobs.c.position)

    def any_due(self, database: Database) -> bool:
        """Whether there may be anything to claim. It takes no lock, so an idle worker can ask often."""
        due = select(self.jobs.c.batch).where(self.jobs.c.due_at <= database.now())
        return bool(database.records(due.order_by(*self._order).limit(1)))

    def claim(self, database: Database, most: int, *only: Expr) -> list[Row[Any]]:
        """Leases the most urgent jobs that are due and ready, and parks those that the gate stops."""
        job = self.jobs.c
        while True:
            with database.write(SCAN_SECONDS) as connection:
                now = database.server_time(connection)
                leases, ready = Leases(job.due_at), self.is_ready(database, now)
                claimed = leases.claim(
                    connection, now + LEASE, leases.is_free(now), *only, most=most, order_by=self._order
                )
                theirs = among(self.jobs, map(key_of, claimed))
                passed = {
                    key_of(row)
                    for row in connection.execute(select(job.batch, job.position).where(theirs, ready))
                }
                if len(passed) < len(claimed):
                    stopped = self.jobs.update().where(theirs | (job.due_at <= now), ~ready)
                    connection.execute(stopped.values(due_at=None))
            if passed or not claimed:
                return [row for row in claimed if key_of(row) in passed]

    def confirm(self, database: Database, keys: Sequence[Key]) -> set[Key]:
        """The last step before acting: renews the jobs that are still ready, and returns them.

        A deletion can be visible before it is on disk. This commit waits for the disk, and so for every
        deletion that has been seen so far.
        """
        with database.write() as connection:
            database.dialect.make_durable(connection)
            now = database.server_time(connection)
            theirs = among(self.jobs, keys), self.is_ready(database, now)
            return set(map(key_of, Leases(self.jobs.c.due_at).renew(connection, now + LEASE, *theirs)))

    def drop(self, connection: Connection, keys: Sequence[Key]) -> None:
        for table in (self.jobs, self.items):
            connection.execute(table.delete().where(among(table, keys)))

    def unpark(self, database: Database) -> None:
        """Makes the parked jobs due, where the gate now lets them through."""
        job = self.jobs.c
        freed = job.due_at.is_(None), self.is_ready(database, database.now())
        with database.read(SCAN_SECONDS) as connection:
            if connection.execute(select(job.batch).where(*freed).limit(1)).first() is None:
                return
        with database.write(SCAN_SECONDS) as connection:
            connection.execute(
                self.jobs.update().where(*freed).values(due_at=database.server_time(connection))
            )

    def backlog(self, database: Database, *, of_items: bool = False) -> Backlog:
        """Counts the waiting jobs or, with `of_items`, their items."""
        job = self.jobs.c
        totals = select(func.count(), func.min(job.final_at), func.max(job.error))
        totals = totals.where(job.due_at.is_not(None), self.is_ready(database, database.now()))
        rows = database.records(totals.where(self.item_of_job) if of_items else totals)
        return Backlog(*rows[0]) if rows else Backlog()

    @property
    def _order(self) -> list[Expr]:
        """Erasures first, as `erase` sorts before the other actions. Then whatever has failed least."""
        return list(self.jobs.c["action", "attempts", "due_at"])


EVENTS = Queue(outbox_tables.events, outbox_tables.event_values)
FILES = Queue(outbox_tables.file_deletions, outbox_tables.files)


def key_of(row: Any) -> Key:
    return row.batch, row.position


def retry_delay(failures: int) -> timedelta:
    return backoff(failures, _FIRST_RETRY, _LONGEST_RETRY)


def release(
    connection: Connection, keys: Sequence[Key], now: datetime, *, erasure: str | None = None
) -> None:
    """Makes these deletions' jobs due, as their units leave the trash for good."""
    for jobs in (EVENTS.jobs, FILES.jobs):
        values = {"final_at": now, "due_at": now, **({"action": "erase", "run": erasure} if erasure else {})}
        waiting = jobs.update().where(among(jobs, keys), jobs.c.final_at.is_(None))
        connection.execute(waiting.values({name: value for name, value in values.items() if name in jobs.c}))


def cancel(connection: Connection, keys: Sequence[Key]) -> None:
    """Drops these deletions' jobs, as their units are restored."""
    for queue in (EVENTS, FILES):
        queue.drop(connection, keys)


class GateWatcher:
    """The service's background step that unparks jobs when a hold or a pause has ended."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._seen: gate.State | None = None
        self._next_look = 0.0

    def unpark_outbox(self) -> None:
        state, now = gate.state(self._database), time.monotonic()
        if state == self._seen and now < self._next_look:
            return
        for queue in (EVENTS, FILES):
            queue.unpark(self._database)
        # The second look finds the jobs that another worker was parking just as the gate changed.
        self._next_look = now + (_ROUTINE_LOOK_SECONDS if state == self._seen else _SECOND_LOOK_SECONDS)
        self._seen = state
