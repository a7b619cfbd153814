"""The swept database's own record that it is behind a journal, and of what it lacks.

Each replica may have a journal of its own. One that finds a loss hands it over here, so that deleting stops
everywhere, and `recover` puts it back from any machine, even if that replica has gone.
"""

from collections.abc import Callable
from datetime import datetime

from sqlalchemy import Connection

from ebbtide_store import audit
from ebbtide_store.db import shared
from ebbtide_store.db.database import Database
from ebbtide_store.holds import records as holds
from ebbtide_store.holds.table import holds as hold_rows
from ebbtide_store.sweep import pauses
from ebbtide_store.sweep.gate import FOUND_BEHIND

from .entries import BEHIND, Hold, Lost

# The names of shared values.
IDENTITY = "identity"
_LOST = "lost"
_RESTARTED_AT = "journals_restarted_at"


def on_record(database: Database) -> Lost:
    return Lost.model_validate(shared.get(database, _LOST) or {})


def restarted_at(database: Database) -> datetime | None:
    """When someone last said that whatever the journals have, and the database lacks, is not wanted."""
    stored = shared.get(database, _RESTARTED_AT)
    return datetime.fromisoformat(stored) if stored else None


def report(database: Database, compare: Callable[[], Lost]) -> Lost:
    """Stops all deleting, if `compare` still finds a loss under the lock that recovering takes too."""
    with database.write() as connection:
        known = _lock(database, connection)
        if lost := compare():
            shared.put(database, connection, FOUND_BEHIND, True)
            shared.put(database, connection, _LOST, known.merged_with(lost).model_dump(mode="json"))
            # A sweep that is under way looks at the pauses between batches, and so does the library's.
            reason = f"{BEHIND}: `ebbtide recover`"
            pauses.place(database, connection, None, actor=pauses.JOURNAL, reason=reason)
    return lost


def put_back(database: Database, connection: Connection, lost: Lost, actor: str) -> None:
    """Gives the database its holds again, and lets deleting go on. The caller adds the erasures."""
    remaining = _lock(database, connection).without(lost)
    if lost.identity:
        shared.put(database, connection, IDENTITY, lost.identity)
    holds.begin_change(database, connection)
    _put_back_holds(database, connection, lost, actor)
    holds.end_change(database, connection)
    counts = f"holds: {len(lost.holds)}, releases: {len(lost.releases)}, erasures: {len(lost.erasures)}"
    _settle(database, connection, remaining, actor, counts)


def give_up(database: Database, lost: Lost, actor: str) -> None:
    """Lets deleting go on without what was lost. Every journal then starts again from this database."""
    with database.write() as connection:
        _lock(database, connection)
        if lost.identity:
            shared.put(database, connection, IDENTITY, lost.identity)
        shared.put(database, connection, _RESTARTED_AT, database.now().isoformat())
        reason = f"started afresh, giving up holds: {len(lost.holds)}, erasures: {len(lost.erasures)}"
        _settle(database, connection, Lost(), actor, reason)


def _lock(database: Database, connection: Connection) -> Lost:
    return Lost.model_validate(shared.lock(database, connection, _LOST, {}))


def _put_back_holds(database: Database, connection: Connection, lost: Lost, actor: str) -> None:
    # Someone else may have recovered since `lost` was read.
    present = {Hold.model_validate(row).key: row.id for row in connection.execute(hold_rows.select())}
    taken = set(present.values())
    database.dialect.skip_ids(connection, hold_rows, lost.last_hold_id)
    for hold in lost.holds:
        if hold.key not in present:
            # Its id is taken only if a hold was placed after the restore by someone with no journal.
            columns = hold.model_dump(exclude={"id"} if hold.id in taken else None)
            reason = f"placed again from the journal, where it was hold {hold.id}"
            present[hold.key] = holds.insert_one(
                database, connection, **columns, reason=reason, actor=actor
            ).id
            taken.add(present[hold.key])
    for hold in lost.releases:
        if hold.key in present:
            reason = "released again, as the journal says"
            holds.delete_one(database, connection, present[hold.key], actor=actor, reason=reason)


def _settle(database: Database, connection: Connection, remaining: Lost, actor: str, reason: str) -> None:
    now = database.now()
    shared.put(database, connection, _LOST, remaining.model_dump(mode="json"))
    shared.put(database, connection, FOUND_BEHIND, bool(remaining))
    if not remaining and connection.execute(pauses.pauses.delete().filter_by(actor=pauses.JOURNAL)).rowcount:
        audit.record(connection, now, "resume", actor)
    audit.record(connection, now, "recover", actor, reason=reason)
