"""The queue of deletion events: claiming them, and recording what the receiver made of each."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import func, select

from ebbtide_store.db import shared
from ebbtide_store.db.database import Database
from ebbtide_store.sweep.deletion_keys import among
from ebbtide_store.sweep.outbox_tables import event_values, events

from .queue import EVENTS, Key

# The shared value that says until when the receiver has asked every worker to send nothing.
_RESTING_UNTIL = "webhook_resting_until"

# Where a value stands among those of its event: its part and its number.
Place = tuple[int, int]


class Event(NamedTuple):
    """An event that a worker has claimed."""

    batch: int
    position: int
    piece: int
    piece_bytes: int | None
    attempts: int
    final_at: datetime
    action: str
    tenant: str
    layout: str
    owner: str | None
    context: str | None

    @property
    def key(self) -> Key:
        return self.batch, self.position

    @property
    def id(self) -> str:
        """The `webhook-id` of a piece, which is the same at every attempt."""
        return f"evt_{self.batch:x}_{self.position}_{self.piece}"


class Delivered(NamedTuple):
    event: Event
    # The last value that this piece covered, if more follow it.
    up_to: Place | None


class TooLarge(NamedTuple):
    """The receiver refused an event for its size.

    The event is cut into smaller pieces. They never grow again, since a receiver may skip an id that it has
    seen.
    """

    event: Event
    piece_bytes: int


class Failed(NamedTuple):
    event: Event
    error: str
    retry_in: timedelta
    # How long all other events wait too, if the receiver is overloaded.
    rest: timedelta | None = None


Outcome = Delivered | TooLarge | Failed


def claim(database: Database, most: int) -> list[Event]:
    return [Event._make(getattr(row, name) for name in Event._fields) for row in EVENTS.claim(database, most)]


def settle(database: Database, outcomes: Sequence[Outcome]) -> None:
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
            elif isinstance(outcome, TooLarge):
                connection.execute(update.values(due_at=now, piece_bytes=outcome.piece_bytes))
            elif outcome.up_to is None:
                finished.append(event.key)
            else:
                connection.execute(update.values(due_at=now, piece=event.piece + 1, attempts=0, error=None))
                sent = sa.tuple_(event_values.c.part, event_values.c.number) <= outcome.up_to
                connection.execute(event_values.delete().where(among(event_values, [event.key]), sent))
        EVENTS.drop(connection, finished)
        if rests := [each.rest for each in outcomes if isinstance(each, Failed) and each.rest]:
            shared.put(database, connection, _RESTING_UNTIL, (now + max(rests)).timestamp())


def receiver_is_resting(database: Database) -> bool:
    return bool(database.now().timestamp() < (shared.get(database, _RESTING_UNTIL) or 0))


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
