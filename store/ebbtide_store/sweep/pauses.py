"""The stop switch, for one tenant or for all."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Row,
    Table,
    Text,
    delete,
    exists,
    select,
)

from ebbtide_store import audit, names
from ebbtide_store.db.database import Database
from ebbtide_store.db.folding import folded
from ebbtide_store.db.tables import metadata
from ebbtide_store.errors import InvalidInput
from ebbtide_store.times import UtcDateTime

pauses = Table(
    "ebbtide_pauses",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("reason", Text),
    Column("actor", Text, nullable=False),
    Column("since", UtcDateTime, nullable=False),
)

# No tenant has the empty name.
EVERYONE = ""
# The actor of the pause that stops a database which is behind its journal. `ebbtide recover` lifts that one.
JOURNAL = "the journal"


def pause(database: Database, tenant: str | None, *, actor: str, reason: str | None = None) -> bool:
    """Pauses a tenant, or all of them. Returns False if that pause was already in force."""
    with database.write() as connection:
        return place(database, connection, tenant, actor=actor, reason=reason)


def place(
    database: Database, connection: Connection, tenant: str | None, *, actor: str, reason: str | None
) -> bool:
    """`pause`, in the caller's transaction."""
    now = database.now()
    row = {"tenant": tenant or EVERYONE, "reason": reason, "actor": actor, "since": now}
    # A person's pause replaces the journal's, so that recovering does not lift it.
    replaces = (pauses.c.actor == JOURNAL) & (pauses.c.actor != actor)
    new = (
        database.insert(pauses)
        .values(row)
        .on_conflict_do_update(index_elements=["tenant"], set_=row, where=replaces)
    )
    changed = bool(connection.execute(new.returning(pauses.c.tenant)).all())
    if changed:
        audit.record(connection, now, "pause", actor, tenant=tenant, reason=reason)
    return changed


def resume(database: Database, tenant: str | None, *, actor: str) -> bool:
    """Lifts a pause, and says whether there was one. Resuming all leaves a tenant's own pause in force."""
    with database.write() as connection:
        changed = bool(connection.execute(delete(pauses).filter_by(tenant=tenant or EVERYONE)).rowcount)
        if changed:
            audit.record(connection, database.now(), "resume", actor, tenant=tenant)
    if tenant and not changed and is_paused(database, tenant):
        raise InvalidInput("all tenants are paused together: `ebbtide resume`, with no --tenant, lifts that")
    return changed


def in_force(database: Database) -> dict[str, Row[Any]]:
    return {row.tenant: row for row in database.records(select(pauses))}


def stop(tenant: ColumnElement[str]) -> ColumnElement[bool]:
    """`stops`, as SQL."""
    everyone = exists().where(pauses.c.tenant == EVERYONE)
    some = select(folded(pauses.c.tenant)).correlate(None)
    return everyone | (some.exists() & folded(tenant).in_(some))


def stops(paused: Collection[str], tenant: str) -> bool:
    """Whether one of these pauses applies to the tenant. Like a hold, it does in any spelling."""
    return EVERYONE in paused or tenant in paused or bool(names.spellings_among(tenant, paused))


def is_paused(database: Database, tenant: str) -> bool:
    return stops(in_force(database), tenant)
