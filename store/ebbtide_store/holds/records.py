"""Legal holds: placing, listing and releasing them. `_deleting/expiry.py` says what one covers."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Row, delete, insert, or_, select

from ebbtide_store import audit
from ebbtide_store.db.database import Database
from ebbtide_store.errors import InvalidInput
from ebbtide_store.holds.table import holds
from ebbtide_store.reporting import Report
from ebbtide_store.times import iso

# In `owner` or `context`: the hold is not narrowed by it.
ANY = ""

_Expr = ColumnElement[Any]
# For the packages that do not import SQLAlchemy.
Hold = Row[Any]


class HoldReport(Report):
    """A legal hold. With neither an owner nor a context, it covers the whole tenant."""

    id: int
    tenant: str
    owner: str | None
    context: str | None
    reason: str
    actor: str
    since: datetime
    until: datetime | None


class NoSuchHold(InvalidInput):
    """No hold has this id: it was released, or never placed."""


def in_force_at(at: _Expr | datetime) -> _Expr:
    return or_(holds.c.until.is_(None), holds.c.until > at)


def add(
    database: Database,
    tenant: str,
    *,
    owner: str | None = None,
    context: str | None = None,
    reason: str,
    until: datetime | None = None,
    actor: str,
) -> Hold:
    now = database.now()
    if until and until <= now:
        raise InvalidInput(f"the hold would end at {iso(until)}, which has passed: give a later end, or none")
    scope = {"tenant": tenant, "owner": owner or ANY, "context": context or ANY}
    with database.write() as connection:
        # Deletions share this lock, so none that missed the new hold can commit after this returns.
        database.dialect.lock_holds(connection)
        new = insert(holds).values(**scope, reason=reason, actor=actor, since=now, until=until)
        hold = connection.execute(new.returning(holds)).one()
        why = f"hold {hold.id}{f' until {iso(until)}' if until else ''}: {reason}"
        audit.record(connection, now, "hold", actor, tenant=tenant, owner=owner, context=context, reason=why)
    return hold


def release(database: Database, hold_id: int, *, actor: str, reason: str | None = None) -> Hold:
    with database.write() as connection:
        hold = connection.execute(delete(holds).where(holds.c.id == hold_id).returning(holds)).one_or_none()
        if hold is None:
            raise NoSuchHold(f"there is no hold {hold_id}: `ebbtide hold list` shows the ids")
        scope = {"tenant": hold.tenant, "owner": hold.owner or None, "context": hold.context or None}
        why = f"hold {hold.id}: {reason or hold.reason}"
        audit.record(connection, database.now(), "release", actor, **scope, reason=why)
    return hold


def in_force(database: Database, tenant: str | None = None) -> Sequence[Hold]:
    query = select(holds).where(in_force_at(database.now())).order_by(holds.c.id)
    return database.records(query if tenant is None else query.where(holds.c.tenant == tenant))


def describe(hold: Hold) -> HoldReport:
    return HoldReport.model_validate(
        hold._asdict() | {"owner": hold.owner or None, "context": hold.context or None}
    )
