"""The one gate that everything which destroys data must pass: rows, trash entries, events and files.

It is shut by a hold, by a pause, and by a database that is known to be behind its journal and so may have
lost holds. The worker's `Runner.require_in_step` makes that comparison, and must come before any of this.
"""

from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection, Text, func

from ebbtide_store.db import shared
from ebbtide_store.db.database import Database
from ebbtide_store.db.dialect import Dialect
from ebbtide_store.db.values import Expr
from ebbtide_store.holds import records
from ebbtide_store.holds.matcher import Subject, is_held
from ebbtide_store.holds.table import holds

from . import pauses

# The shared value that is true from when anyone finds the database behind its journal until it is recovered.
# A pause alone would not do, because a person can lift one.
FOUND_BEHIND = "found_behind"


class State(NamedTuple):
    """What the gate's answers depend on. While this is unchanged, stopped work need not be read again."""

    holds: object
    next_lapse: datetime | None
    paused: frozenset[str]
    behind: bool


def lets_through(subject: Subject, dialect: Dialect, at: Expr | datetime, *, erasing: Expr | bool) -> Expr:
    """Whether the subject may be destroyed at this time. An erasure does not wait for a pause."""
    not_paused = sa.or_(erasing, ~pauses.stop(subject.tenant))  # type: ignore[arg-type]
    return ~is_behind() & not_paused & ~is_held(subject, dialect, at)


def keep_new_holds_waiting(connection: Connection, dialect: Dialect) -> None:
    """Comes before `lets_through` in a transaction that destroys, so that the answer stays true."""
    for statement in dialect.share_holds_lock():
        connection.execute(statement)


def is_behind() -> Expr:
    row = shared.shared.c
    return sa.exists().where(row.name == FOUND_BEHIND, sa.cast(row.value, Text) == "true")


def found_behind(database: Database) -> bool:
    """`is_behind`, asked now. It needs no journal."""
    return bool(shared.get(database, FOUND_BEHIND))


def state(database: Database) -> State:
    """The gate's present `State`. It reads a bounded number of holds, so an idle worker can ask often."""
    lapses = database.records(sa.select(func.min(holds.c.until)).where(holds.c.until > database.now()))
    return State(
        records.revision(database),
        lapses[0][0] if lapses else None,
        frozenset(pauses.in_force(database)),
        found_behind(database),
    )
