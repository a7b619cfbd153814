"""The outbox of deletion events: each is written with its deletion, and stays until it is delivered."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import (
    Connection,
    Select,
    func,
    select,
)

from ebbtide_store.db.database import Database
from ebbtide_store.db.values import Expr
from ebbtide_store.holds.matcher import Subject
from ebbtide_store.sweep import gate
from ebbtide_store.sweep.deletion_keys import among
from ebbtide_store.sweep.outbox_tables import event_values, events

# An event that was claimed and never settled, because its worker died, comes due again after this long.
LEASE = timedelta(seconds=20)


# Some events, each by its batch and position.
Keys = Sequence[tuple[int, int]]
# Where a value stands among those of its event: its part and its number.
Place = tuple[int, int]


class Event(NamedTuple):
    """An event that a worker has claimed."""

    batch: int
    position: int
    piece: int
    attempts: int
    final_at: datetime
    action: str
    tenant: str
    layout: str
    owner: str | None
    context: str | None

    @property
    def key(self) -> tuple[int, int]:
        return self.batch, self.position

    @property
    def id(self) -> str:
        """The same at every attempt."""
        return f"evt_{self.batch:x}_{self.position}_{self.piece}"


class Delivered(NamedTuple):
    event: Event
    # The last value that this piece covered, if more follow it.
    up_to: Place | None


class Failed(NamedTuple):
    event: Event
    error: str
    retry_in: timedelta


@dataclass(frozen=True)
class Backlog:
    """The events that should have been delivered: not those that wait on the trash, a hold or a pause."""

    count: int = 0
    # When the oldest of these deletions became final.
    oldest: datetime | None = None
    # Why one of them could not be delivered, if any has failed.
    error: str | None = None


def release(connection: Connection, keys: Keys, now: datetime, *, erased: bool = False) -> None:
    """Lets events go, as their contexts leave the trash for good."""
    values = {"final_at": now, "due_at": now} | ({"action": "erase"} if erased else {})
    connection.execute(events.update().where(among(events, keys), events.c.final_at.is_(None)).values(values))


def _drop(connection: Connection, keys: Keys) -> None:
    """Drops events and their values."""
    connection.execute(events.delete().where(among(events, keys)))
    connection.execute(event_values.delete().where(among(event_values, keys)))


def any_due(database: Database) -> bool:
    """Whether there is anything to claim. It takes no lock, so an idle worker can ask often."""
    with database.read() as connection:
        return (
            connection.execute(_due(database, database.server_time(connection)).limit(1)).first() is not None
        )


def claim(database: Database, most: int) -> list[Event]:
    """Leases the events that have been due the longest."""
    with database.write() as connection:
        now = database.server_time(connection)
        chosen = _due(database, now).limit(most).with_for_update(skip_locked=True, of=events)
        keys = [(row.batch, row.position) for row in connection.execute(chosen)]
        lease = events.update().where(among(events, keys)).values(due_at=now + LEASE)
        return [Event(*row) for row in connection.execute(lease.returning(*events.c[Event._fields]))]


def begin_attempt(database: Database, claimed: Sequence[Event]) -> list[Event]:
    """Counts an attempt at each event, and returns those that may be sent now.

    A deletion can be visible before it is on disk. This commit waits for the disk, and so for every deletion
    that has been seen so far. Nothing may be sent before it.
    """
    with database.write() as connection:
        database.dialect.make_durable(connection)
        theirs = among(events, [event.key for event in claimed]) & may_be_sent(
            database, database.server_time(connection)
        )
        count = events.update().where(theirs).values(attempts=events.c.attempts + 1)
        counted = {tuple(row) for row in connection.execute(count.returning(*events.primary_key))}
    return [event for event in claimed if event.key in counted]


def settle(database: Database, outcomes: Sequence[Delivered | Failed]) -> None:
    """Deletes what was delivered, and sets a time to try the rest again."""
    with database.write() as connection:
        now, finished = database.server_time(connection), []
        for outcome in outcomes:
            event = outcome.event
            # If the lease ran out, another worker may have gone on to the next piece.
            update = events.update().filter_by(batch=event.batch, position=event.position, piece=event.piece)
            if isinstance(outcome, Failed):
                retry = {"due_at": now + outcome.retry_in, "attempts": event.attempts + 1}
                connection.execute(update.values(error=outcome.error, **retry))
            elif outcome.up_to is None:
                finished.append(event.key)
            else:
                connection.execute(update.values(due_at=now, piece=event.piece + 1, attempts=0, error=None))
                sent = sa.tuple_(event_values.c.part, event_values.c.number) <= outcome.up_to
                connection.execute(event_values.delete().where(among(event_values, [event.key]), sent))
        _drop(connection, finished)


def backlog(database: Database) -> Backlog:
    totals = select(func.count(), func.min(events.c.final_at), func.max(events.c.error))
    rows = database.records(totals.where(may_be_sent(database, database.now())))
    return Backlog(*rows[0]) if rows else Backlog()


def undelivered(
    database: Database, tenant: str, *, owner: str | None = None, context: str | None = None
) -> int:
    """How many final deletions in an erasure's scope the receiver has not yet been told of.

    An earlier sweep's count too, since the person's files are still there.
    """
    scope = {name: value for name, value in (("owner", owner), ("context", context)) if value is not None}
    query = select(func.count()).select_from(events).filter_by(tenant=tenant, **scope)
    rows = database.records(query.where(events.c.final_at.is_not(None)))
    return int(rows[0][0]) if rows else 0


def may_be_sent(database: Database, now: datetime) -> Expr:
    """The receiver destroys files, so an event waits for the trash, and passes the gate like a deletion."""
    subject, erasing = Subject.stored_in(events), events.c.action == "erase"
    return events.c.final_at.is_not(None) & gate.lets_through(subject, database.dialect, now, erasing=erasing)


def _due(database: Database, now: datetime) -> Select[Any, Any]:
    keys = select(events.c.batch, events.c.position)
    return keys.where(events.c.due_at <= now, may_be_sent(database, now)).order_by(events.c.due_at)
