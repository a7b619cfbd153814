"""The record of each erasure request. It is never deleted, and holds only ids."""

import secrets
import zlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection, func, select

from ebbtide_store import audit
from ebbtide_store.audit import audit as audit_rows
from ebbtide_store.db.database import Database, chunks
from ebbtide_store.db.values import Expr
from ebbtide_store.errors import InvalidInput
from ebbtide_store.holds.table import holds, in_force_at
from ebbtide_store.names import same_name
from ebbtide_store.sweep import erasure_tables
from ebbtide_store.sweep.erasure_tables import UNRESOLVED, erasures
from ebbtide_store.sweep.outcomes import COUNTS, Swept

from . import covered
from .covered import Covered
from .reports import State, WaitsFor
from .scope import Scope

# A request whose worker has died comes due again after this long.
LEASE = timedelta(seconds=30)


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
    everything: bool = False
    exact: bool = False
    state: State = "pending"
    closed_at: datetime | None = None
    revision: int = 0
    listed_by: dict[str, str] = field(default_factory=dict)
    not_searched: dict[str, str] = field(default_factory=dict)
    failures: int = 0
    holds: list[int] = field(default_factory=list)
    waits_for: WaitsFor | None = None
    resolved_at: datetime | None = None
    resolved_by: str | None = None
    lease: str | None = None
    receipt: dict[str, Any] | None = None

    @property
    def scope(self) -> Scope:
        return Scope(self.tenant, self.owner, self.context, bool(self.everything), bool(self.exact))


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How an attempt ended."""

    state: State
    receipt: Mapping[str, Any]
    holds: Collection[int]
    failures: int
    # Why the request stays pending.
    waits_for: WaitsFor | None
    retry_in: timedelta
    # The counts and warnings of its row in the audit. With None, it gets no row.
    audited: Mapping[str, Any] | None


class Backlog(NamedTuple):
    """A count of requests, and when the oldest was made."""

    requests: int = 0
    since: datetime | None = None


_FIELDS = erasures.c[tuple(each.name for each in fields(Request))]
_NOT_WAITING: Mapping[str, Any] = {"waits_for": None, "holds": []}


def mark_of(id: str, revision: int) -> int:
    return zlib.crc32(f"{id} {revision}".encode()) >> 1


def record(database: Database, new: Request) -> Request:
    """Stores a request on disk, leased to the caller, who goes on to list what it covers.

    A pending request with the same names is returned in its place. An attempt that is under way knows
    nothing of what has begun since, so it loses its lease.
    """
    scope = covered.digest(*new.scope.names.values())
    lease = {"lease": secrets.token_hex(8), "due_at": new.requested_at + LEASE}
    with database.write() as connection:
        database.dialect.make_durable(connection)
        row = database.insert(erasures).values(_row(new) | lease | {"scope": scope})
        # The update changes nothing. It locks the pending request, and returns it.
        row = row.on_conflict_do_update(index_elements=["scope"], set_={"scope": scope})
        found = Request(*connection.execute(row.returning(*_FIELDS)).one())
        if found.id == new.id:
            return found
        reason = found.reason if new.reason in found.reason else f"{found.reason}; {new.reason}"
        renewed = {"reason": reason, "exact": new.exact, "covers_until": new.covers_until}
        unlisted: dict[str, Any] = {"listed_by": {}, "not_searched": {}}
        return _update(
            connection, found.id, renewed | unlisted | lease | _revised(found) | dict(_NOT_WAITING)
        )


def note_listed(
    database: Database, request: Request, listed_by: Mapping[str, str], unclear: Mapping[str, str]
) -> Request:
    """Records on disk that the units of these layouts have been listed, unless it was asked for again."""
    with database.write() as connection:
        database.dialect.make_durable(connection)
        now = _locked(connection, request.id)
        if now.covers_until != request.covers_until:
            return request
        listed = {"listed_by": now.listed_by | dict(listed_by), "not_searched": dict(unclear)}
        changed = _update(connection, request.id, listed | _revised(now))
    return replace(changed, lease=request.lease)


def put_back(database: Database, connection: Connection, lost: Request, units: Iterable[Covered]) -> None:
    """Stores a request from the journal, in place of any older state of it. In the caller's transaction."""
    connection.execute(erasures.delete().filter_by(id=lost.id))
    connection.execute(erasure_tables.units.delete().filter_by(erasure=lost.id))
    connection.execute(erasures.insert().values(_row(lost)))
    covered.add(database, connection, lost.id, units)


def get(database: Database, id: str) -> Request | None:
    rows = database.records(select(*_FIELDS).filter_by(id=id))
    return Request(*rows[0]) if rows else None


def listed(
    database: Database,
    *,
    needs_attention: bool = False,
    limit: int | None = None,
    offset: int = 0,
    **equal_to: str | None,
) -> list[Request]:
    """Newest first, and without their receipts. `equal_to` names columns, such as `tenant` or `state`."""
    query = select(*(column for column in _FIELDS if column.name != "receipt"))
    query = query.filter_by(**{name: value for name, value in equal_to.items() if value})
    query = query.where(UNRESOLVED) if needs_attention else query
    query = query.order_by(erasures.c.requested_at.desc(), erasures.c.id).limit(limit).offset(offset or None)
    return [Request(*row) for row in database.records(query)]


def backlogs(database: Database) -> dict[str, Backlog]:
    """The requests that are not over: "held" and "working" are pending, and "partial" need attention."""
    totals = select(func.count(), func.min(erasures.c.requested_at))
    pending, held = erasures.c.state == "pending", erasures.c.waits_for == "holds"
    groups: dict[str, Any] = {
        "working": pending & held.is_not(sa.true()),
        "held": pending & held,
        "partial": UNRESOLVED,
    }
    rows = {name: database.records(totals.where(which)) for name, which in groups.items()}
    return {name: Backlog(*found[0]) if found else Backlog() for name, found in rows.items()}


def due(database: Database, most: int) -> list[str]:
    """The pending requests whose time has come, the longest due first. It reads no others."""
    query = select(erasures.c.id).filter_by(state="pending").where(erasures.c.due_at <= database.now())
    return [row.id for row in database.records(query.order_by(erasures.c.due_at).limit(most))]


def wake_freed(database: Database, id: str | None = None) -> None:
    """Makes each waiting request, or this one, due now if one of the holds that stopped it has ended."""
    now, waiting = database.now(), select(erasures.c.id, erasures.c.holds).filter_by(state="pending")
    waiting = waiting.where(erasures.c.lease.is_(None), erasures.c.due_at > now)
    rows = database.records(waiting.filter_by(id=id) if id else waiting.filter_by(waits_for="holds"))
    binding = select(holds.c.id).where(in_force_at(now))
    awaited = chunks({hold for row in rows for hold in row.holds})
    in_force = {h.id for some in awaited for h in database.records(binding.where(holds.c.id.in_(some)))}
    _set_due(database, [row.id for row in rows if not in_force.issuperset(row.holds)], now)


def put_off_while_stopped(database: Database, stopped: Collection[str], until: datetime) -> None:
    """Spares an attempt to each due request that waits for exactly these layouts, and could not go on."""
    query = select(erasures.c.id, erasures.c.receipt["stopped"].label("stopped"), erasures.c.holds)
    query = query.filter_by(state="pending", waits_for="layout", lease=None)
    rows = database.records(query.where(erasures.c.due_at <= database.now()))
    _set_due(database, [row.id for row in rows if {*row.stopped} == {*stopped} and not row.holds], until)


def claim(database: Database, id: str, *, take_over: bool = False) -> Request | None:
    """Leases a pending request, unless someone else has it. With `take_over`, even then."""
    with database.write() as connection:
        now = database.now()
        free = sa.true() if take_over else erasures.c.due_at <= now
        lease = erasures.update().filter_by(id=id, state="pending").where(free)
        lease = lease.values(lease=secrets.token_hex(8), due_at=now + LEASE)
        row = connection.execute(lease.returning(*_FIELDS)).first()
    return Request(*row) if row else None


def renew(database: Database, *requests: Request) -> bool:
    """Renews the requests' leases, and returns whether all still hold.

    Cancelling a request ends its lease.
    """
    with database.write() as connection:
        renewed = erasures.update().where(_leased(*requests)).values(due_at=database.now() + LEASE)
        return connection.execute(renewed).rowcount == len(requests)


def hand_over(database: Database, request: Request) -> None:
    """Ends the caller's lease, so that a worker takes the request up at once."""
    with database.write() as connection:
        free = {"lease": None, "due_at": request.covers_until}
        connection.execute(erasures.update().where(_leased(request)).values(free))


def settle(database: Database, request: Request, outcome: Outcome, actor: str) -> bool:
    """Ends an attempt. False, with nothing changed, if its lease was lost."""
    with database.write() as connection:
        now = database.now()
        values = {"receipt": outcome.receipt, "failures": outcome.failures, "lease": None}
        if outcome.state == "pending":
            values |= {"holds": sorted(outcome.holds), "waits_for": outcome.waits_for}
            values |= {"due_at": now + outcome.retry_in}
        else:
            values |= _closed(outcome.state, now)
        if not connection.execute(erasures.update().where(_leased(request)).values(values)).rowcount:
            return False
        if outcome.audited is not None:
            word = "complete" if outcome.state == "complete" else "partial"
            _audit(connection, request, f"{word}: {request.reason}", actor, now, **outcome.audited)
        if outcome.state != "pending":
            covered.drop_notes(connection, request.id)
        if outcome.state == "complete":
            _resolve_earlier(connection, request, now)
    if outcome.holds:
        # A hold that ended during the attempt has woken nobody, since the request was not yet waiting.
        wake_freed(database, request.id)
    return True


def cancel(database: Database, id: str, *, actor: str) -> Request:
    """Gives up what is left of a pending request."""
    with database.write() as connection:
        now, found = database.now(), _locked(connection, id)
        if found.state != "pending":
            cure = ": `ebbtide erasures close` ends its alert" if found.state == "partial" else ""
            raise InvalidInput(f"erasure {id} is already closed, as {found.state}{cure}")
        _audit(connection, found, f"cancelled: {found.reason}", actor, now)
        covered.drop_notes(connection, id)
        return _update(connection, id, _closed("cancelled", now) | _revised(found))


def close(database: Database, id: str, *, actor: str, reason: str) -> Request:
    """Records that an operator has dealt with what a partial request left. It stays partial."""
    with database.write() as connection:
        now, found = database.now(), _locked(connection, id)
        if found.state != "partial":
            cure = ": `ebbtide erasures cancel` gives it up" if found.state == "pending" else ""
            raise InvalidInput(f"erasure {id} is {found.state}, and only a partial one is closed{cure}")
        if found.resolved_at:
            raise InvalidInput(f"erasure {id} was already closed by {found.resolved_by}")
        _audit(connection, found, f"closed: {reason}", actor, now)
        return _update(connection, id, {"resolved_at": now, "resolved_by": actor})


def swept(database: Database, request: Request) -> Swept:
    """What all its attempts have deleted. It is read from the audit, so that a crash loses no count."""
    sums = select(*(func.coalesce(func.sum(audit_rows.c[name]), 0) for name in COUNTS))
    # The time only narrows the search, so it allows for a clock that was set back.
    since = request.requested_at - timedelta(hours=1)
    sums = sums.where(audit_rows.c.at >= since).filter_by(run=request.id, action="erase")
    return Swept(*map(int, database.records(sums)[0]))


def no_such_erasure(id: str) -> InvalidInput:
    return InvalidInput(f"there is no erasure {id!r:.50}: `ebbtide erasures list` shows the ids")


def _resolve_earlier(connection: Connection, complete: Request, now: datetime) -> None:
    """A complete erasure answers each partial one whose data its search would have found."""

    def answers(name: str | None, earlier: str | None) -> bool:
        if name is None or earlier is None:
            return name is None
        return name == earlier if complete.exact else same_name(name, earlier)

    unresolved = connection.execute(select(*erasures.c["id", "tenant", "owner", "context"]).where(UNRESOLVED))
    ids = [id for id, *names in unresolved if all(map(answers, complete.scope.names.values(), names))]
    for some in chunks(ids):
        resolved = {"resolved_at": now, "resolved_by": f"erasure {complete.id}"}
        connection.execute(erasures.update().where(erasures.c.id.in_(some)).values(resolved))


def _set_due(database: Database, ids: Iterable[str], at: datetime) -> None:
    for some in chunks(ids):
        with database.write() as connection:
            waiting = erasures.update().where(erasures.c.id.in_(some), erasures.c.lease.is_(None))
            connection.execute(waiting.values(due_at=at))


def _leased(*requests: Request) -> Expr:
    ids, leases = [each.id for each in requests], [each.lease for each in requests]
    return erasures.c.id.in_(ids) & erasures.c.lease.in_(leases)


def _locked(connection: Connection, id: str) -> Request:
    row = connection.execute(select(*_FIELDS).filter_by(id=id).with_for_update()).first()
    if row is None:
        raise no_such_erasure(id)
    return Request(*row)


def _row(request: Request) -> dict[str, Any]:
    return vars(request) | {"mark": mark_of(request.id, request.revision), "due_at": request.covers_until}


def _revised(request: Request) -> dict[str, Any]:
    return {"revision": request.revision + 1, "mark": mark_of(request.id, request.revision + 1)}


def _closed(state: State, now: datetime) -> dict[str, Any]:
    return {"state": state, "closed_at": now, "scope": None, "lease": None, **_NOT_WAITING}


def _update(connection: Connection, id: str, values: Mapping[str, Any]) -> Request:
    changed = erasures.update().filter_by(id=id).values(values)
    return Request(*connection.execute(changed.returning(*_FIELDS)).one())


def _audit(
    connection: Connection, request: Request, reason: str, actor: str, now: datetime, **more: Any
) -> None:
    names = request.scope.names
    audit.record(connection, now, "erasure", actor, **names, reason=reason, run=request.id, **more)
