"""Erasure requests, and the units that each covers. A request is never deleted, and holds only ids."""

import hashlib
import json
import secrets
import zlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy import JSON, Boolean, Column, Connection, Index, Integer, Table, Text, func, select

from ebbtide_store import audit
from ebbtide_store.audit import audit as audit_rows
from ebbtide_store.db.database import Database, chunks
from ebbtide_store.db.tables import metadata
from ebbtide_store.errors import InvalidInput
from ebbtide_store.holds import records as holds
from ebbtide_store.sweep import stored_keys
from ebbtide_store.sweep.model import Key
from ebbtide_store.sweep.outcomes import COUNTS, Swept
from ebbtide_store.times import UtcDateTime

State = Literal["pending", "partial", "complete", "cancelled"]

# A request whose worker has died comes due again after this long.
LEASE = timedelta(seconds=30)

erasures = Table(
    "ebbtide_erasures",
    metadata,
    Column("id", Text, primary_key=True),
    # While it is pending: a digest of whom it names, so that asking again finds the same request.
    Column("scope", Text),
    Column("tenant", Text, nullable=False),
    Column("owner", Text),
    Column("context", Text),
    Column("reason", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("requested_at", UtcDateTime, nullable=False),
    # When its units were last listed. What began later is not its business.
    Column("covers_until", UtcDateTime, nullable=False),
    Column("state", Text, nullable=False),
    Column("closed_at", UtcDateTime),
    # Rises with each change that the journal must learn of. The marks' sum tells whether it has.
    Column("revision", Integer, nullable=False),
    Column("mark", Integer, nullable=False),
    # The settings of each layout when its units were listed.
    Column("listed_by", JSON, nullable=False),
    # The layouts whose units could not be listed, and why.
    Column("not_searched", JSON, nullable=False),
    Column("failures", Integer, nullable=False),
    # The ids of the holds that stopped its last attempt.
    Column("holds", JSON, nullable=False),
    # When to try next. During an attempt, that is when the lease runs out.
    Column("due_at", UtcDateTime, nullable=False),
    Column("lease", Text),
    Column("receipt", JSON(none_as_null=True)),
    Index("ebbtide_erasures_scope", "scope", unique=True),
    Index("ebbtide_erasures_state", "state", "mark"),
)

units = Table(
    "ebbtide_erasure_units",
    metadata,
    Column("erasure", Text, primary_key=True),
    # A digest, since a key can be too long for an index.
    Column("id", Text, primary_key=True),
    Column("unit", Text, nullable=False),
    Column("done", Boolean, nullable=False),
)


@dataclass(frozen=True)
class Scope:
    """Whom an erasure or an export is about."""

    tenant: str
    owner: str | None = None
    context: str | None = None

    def __post_init__(self) -> None:
        if not (self.tenant and (self.owner or self.context)) or "" in (self.owner, self.context):
            raise InvalidInput("this needs a tenant, and an owner or a context: it never means everyone")

    @property
    def narrowing(self) -> dict[str, str]:
        return {role: value for role, value in vars(self).items() if value and role != "tenant"}


@dataclass(frozen=True)
class Covered:
    """A unit that a request covers."""

    layout: str
    kind: str
    key: Key
    last_write: datetime | None = field(default=None, compare=False)

    @property
    def id(self) -> str:
        return _digest(self.layout, self.kind, stored_keys.dump(self.key))

    def to_json(self) -> str:
        written = self.last_write and self.last_write.isoformat()
        return json.dumps([self.layout, self.kind, stored_keys.dump(self.key), written])

    @classmethod
    def from_json(cls, text: str) -> "Covered":
        layout, kind, key, written = json.loads(text)
        return cls(layout, kind, stored_keys.load(key), written and datetime.fromisoformat(written))


@dataclass(frozen=True)
class Request:
    id: str
    tenant: str
    owner: str | None
    context: str | None
    reason: str
    actor: str
    requested_at: datetime
    covers_until: datetime
    state: State = "pending"
    closed_at: datetime | None = None
    revision: int = 0
    listed_by: dict[str, str] = field(default_factory=dict)
    not_searched: dict[str, str] = field(default_factory=dict)
    failures: int = 0
    holds: list[int] = field(default_factory=list)
    lease: str | None = None
    receipt: dict[str, Any] | None = None

    @property
    def scope(self) -> Scope:
        return Scope(self.tenant, self.owner, self.context)


_FIELDS = erasures.c[tuple(each.name for each in fields(Request))]


def mark_of(id: str, revision: int) -> int:
    return zlib.crc32(f"{id} {revision}".encode()) >> 1


def record(database: Database, new: Request, covered: Collection[Covered]) -> Request:
    """Stores a request, on disk. A pending one with the same scope is widened and returned in its place."""
    scope = _digest(*vars(new.scope).values())
    with database.write() as connection:
        database.dialect.make_durable(connection)
        row = database.insert(erasures).values(_row(new) | {"scope": scope})
        # The update changes nothing. It locks the pending request, and returns it.
        row = row.on_conflict_do_update(index_elements=["scope"], set_={"scope": scope})
        found = Request(*connection.execute(row.returning(*_FIELDS)).one())
        known = set(connection.scalars(select(units.c.id).filter_by(erasure=found.id, done=False)))
        more = [each for each in covered if each.id not in known]
        _cover(database, connection, found.id, more)
        if found.id == new.id:
            return found
        changes: dict[str, Any] = {"listed_by": new.listed_by, "not_searched": new.not_searched}
        if new.reason not in found.reason:
            changes["reason"] = f"{found.reason}; {new.reason}"
        if more:
            # An attempt that is under way knows nothing of these, so it loses its lease.
            changes |= _revised(found) | {"covers_until": new.covers_until}
            changes |= {"lease": None, "due_at": new.covers_until}
        return _update(connection, found.id, changes)


def put_back(database: Database, connection: Connection, lost: Request, covered: Iterable[Covered]) -> None:
    """Stores a request from the journal, in place of any older state of it. In the caller's transaction."""
    connection.execute(erasures.delete().filter_by(id=lost.id))
    connection.execute(units.delete().filter_by(erasure=lost.id))
    connection.execute(erasures.insert().values(_row(lost)))
    _cover(database, connection, lost.id, covered)


def get(database: Database, id: str) -> Request | None:
    rows = database.records(select(*_FIELDS).filter_by(id=id))
    return Request(*rows[0]) if rows else None


def listed(
    database: Database, *, tenant: str | None = None, state: str | None = None, limit: int | None = None
) -> list[Request]:
    """Newest first, and without their receipts."""
    only = {name: value for name, value in {"tenant": tenant, "state": state}.items() if value}
    query = select(*(column for column in _FIELDS if column.name != "receipt")).filter_by(**only)
    query = query.order_by(erasures.c.requested_at.desc(), erasures.c.id).limit(limit)
    return [Request(*row) for row in database.records(query)]


def open_since(database: Database) -> dict[str, list[datetime]]:
    """When each pending request was made: under "held" if a hold stops it, and otherwise "working"."""
    found: dict[str, list[datetime]] = {"working": [], "held": []}
    for each in listed(database, state="pending"):
        found["held" if each.holds else "working"].append(each.requested_at)
    return found


def covered_by(database: Database, id: str, *, also_done: bool = False) -> list[Covered]:
    query = select(units.c.unit).filter_by(erasure=id, **{} if also_done else {"done": False})
    return [Covered.from_json(row.unit) for row in database.records(query)]


def note_done(database: Database, id: str, covered: Iterable[Covered], *, done: bool = True) -> None:
    """A unit that is done is not taken again: whatever has its key afterwards is new."""
    for some in chunks(each.id for each in covered):
        with database.write() as connection:
            theirs = units.update().where(units.c.erasure == id, units.c.id.in_(some))
            connection.execute(theirs.values(done=done))


def due(database: Database) -> list[str]:
    """The pending requests whose time has come, or one of whose holds has ended. The longest due is first."""
    waiting = select(*erasures.c["id", "due_at", "holds", "lease"]).filter_by(state="pending")
    rows = database.records(waiting.order_by(erasures.c.due_at))
    if not rows:
        return []
    now, in_force = database.now(), {hold.id for hold in holds.in_force(database)}
    return [row.id for row in rows if row.due_at <= now or not (row.lease or in_force >= {*row.holds})]


def claim(database: Database, id: str, *, take_over: bool = False) -> Request | None:
    """Leases a pending request, unless someone else has it. With `take_over`, even then."""
    with database.write() as connection:
        now = database.now()
        free = sa.true() if take_over else erasures.c.lease.is_(None) | (erasures.c.due_at <= now)
        lease = erasures.update().filter_by(id=id, state="pending").where(free)
        lease = lease.values(lease=secrets.token_hex(8), due_at=now + LEASE)
        row = connection.execute(lease.returning(*_FIELDS)).first()
    return Request(*row) if row else None


def renew(database: Database, request: Request) -> bool:
    """Says whether the lease still holds. Cancelling the request ends it."""
    with database.write() as connection:
        mine = erasures.update().filter_by(id=request.id, lease=request.lease)
        return bool(connection.execute(mine.values(due_at=database.now() + LEASE)).rowcount)


def settle(
    database: Database,
    request: Request,
    state: State,
    receipt: Mapping[str, Any],
    *,
    holds: Collection[int],
    failures: int,
    retry_in: timedelta,
    actor: str,
    audited: bool,
) -> bool:
    """Ends an attempt. False, with nothing changed, if its lease was lost."""
    with database.write() as connection:
        now = database.now()
        values = {"receipt": receipt, "holds": sorted(holds), "failures": failures, "lease": None}
        values |= {"due_at": now + retry_in} if state == "pending" else _closed(state, now)
        mine = erasures.update().filter_by(id=request.id, lease=request.lease)
        if not connection.execute(mine.values(values)).rowcount:
            return False
        if audited:
            _audit(connection, request, "complete" if state == "complete" else "partial", actor, now)
    return True


def cancel(database: Database, id: str, *, actor: str) -> Request:
    """Gives up what is left of a pending request."""
    with database.write() as connection:
        row = connection.execute(select(*_FIELDS).filter_by(id=id).with_for_update()).first()
        if row is None:
            raise InvalidInput(f"there is no erasure {id!r:.50}: `ebbtide erasures list` shows the ids")
        if row.state != "pending":
            raise InvalidInput(f"erasure {id} is already closed, as {row.state}: there is nothing to cancel")
        now, found = database.now(), Request(*row)
        _audit(connection, found, "cancelled", actor, now)
        return _update(connection, id, _closed("cancelled", now) | _revised(found))


def swept(database: Database, request: Request) -> Swept:
    """What all its attempts have deleted. It is read from the audit, so that a crash loses no count."""
    sums = select(*(func.coalesce(func.sum(audit_rows.c[name]), 0) for name in COUNTS))
    # The time only narrows the search, so it allows for a clock that was set back.
    since = request.requested_at - timedelta(hours=1)
    sums = sums.where(audit_rows.c.at >= since).filter_by(run=request.id, action="erase")
    return Swept(*map(int, database.records(sums)[0]))


def _row(request: Request) -> dict[str, Any]:
    return vars(request) | {"mark": mark_of(request.id, request.revision), "due_at": request.covers_until}


def _revised(request: Request) -> dict[str, Any]:
    return {"revision": request.revision + 1, "mark": mark_of(request.id, request.revision + 1)}


def _closed(state: State, now: datetime) -> dict[str, Any]:
    return {"state": state, "closed_at": now, "scope": None, "lease": None, "holds": []}


def _update(connection: Connection, id: str, values: Mapping[str, Any]) -> Request:
    changed = erasures.update().filter_by(id=id).values(values)
    return Request(*connection.execute(changed.returning(*_FIELDS)).one())


def _cover(database: Database, connection: Connection, id: str, covered: Iterable[Covered]) -> None:
    new = database.insert(units).values(erasure=id, done=False)
    again = new.on_conflict_do_update(
        index_elements=["erasure", "id"], set_={"done": False, "unit": new.excluded.unit}
    )
    for some in chunks(covered):
        connection.execute(again, [{"id": each.id, "unit": each.to_json()} for each in some])


def _audit(connection: Connection, request: Request, outcome: str, actor: str, now: datetime) -> None:
    why = f"{outcome}: {request.reason}"
    audit.record(connection, now, "erasure", actor, **vars(request.scope), reason=why, run=request.id)


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]
