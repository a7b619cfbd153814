"""Legal holds: placing, listing and releasing them. `matcher.py` says what one covers."""

import hashlib
import secrets
from collections.abc import Container, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, delete, insert, literal, select

from ebbtide_store import audit
from ebbtide_store.db import shared
from ebbtide_store.db.database import Database
from ebbtide_store.db.folding import folded
from ebbtide_store.errors import InvalidInput
from ebbtide_store.reporting import Report
from ebbtide_store.times import iso

from .table import KEYS, NOT_NAMED, holds, in_force_at, key_of

# The audit indexes a context's id, and an entry of a PostgreSQL index holds about 2,700 bytes.
LONGEST_NAME_BYTES = 2600
# The shared value that is replaced whenever a hold is placed or released.
_LAST_CHANGE = "holds_last_change"
# `revision` also reads this many of the newest holds, to notice what was changed by hand.
_SAMPLED = 200
_PAGE = 500

Hold = Row[Any]
COLUMNS = [column for column in holds.c if column.name not in KEYS]


class Change(NamedTuple):
    """A hold that was placed or released, with the holds' `revision` on either side of that."""

    hold: Hold
    released: bool
    before: str
    after: str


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


def add(
    database: Database,
    tenant: str,
    *,
    owner: str | None = None,
    context: str | None = None,
    reason: str,
    until: datetime | None = None,
    actor: str,
    last_id: int = 0,
) -> Change:
    """Places a hold. `last_id` is the highest id known to have been used, which a restore can hide."""
    now = database.now()
    if until and until <= now:
        raise InvalidInput(f"the hold would end at {iso(until)}, which has passed: give a later end, or none")
    scope = {"tenant": tenant, "owner": owner or NOT_NAMED, "context": context or NOT_NAMED}
    for role, name in scope.items():
        if (size := len(name.encode(errors="replace"))) > LONGEST_NAME_BYTES:
            raise InvalidInput(
                f"the {role} is {size:,} bytes long, and a hold can name at most {LONGEST_NAME_BYTES:,}: "
                "check it, or place a wider hold without it"
            )
    with database.write() as connection:
        before = begin_change(database, connection)
        database.dialect.skip_ids(connection, holds, last_id)
        hold = insert_one(database, connection, **scope, reason=reason, actor=actor, since=now, until=until)
        return Change(hold, False, before, end_change(database, connection))


def release(database: Database, hold_id: int, *, actor: str, reason: str | None = None) -> Change:
    with database.write() as connection:
        before = begin_change(database, connection)
        if (hold := delete_one(database, connection, hold_id, actor=actor, reason=reason)) is None:
            raise NoSuchHold(f"there is no hold {hold_id}: `ebbtide hold list` shows the ids")
        return Change(hold, True, before, end_change(database, connection))


def begin_change(database: Database, connection: Connection) -> str:
    """Locks the holds until the transaction ends, and returns their `revision`."""
    # Deletions share this lock, so none that missed a new hold can commit after it.
    database.dialect.lock_holds(connection)
    return _revision(connection)


def insert_one(database: Database, connection: Connection, **columns: Any) -> Hold:
    """Adds a hold and its audit row, between `begin_change` and `end_change`."""
    hold = connection.execute(insert(holds).values(columns).returning(*COLUMNS)).one()
    why = f"hold {hold.id}{f' until {iso(hold.until)}' if hold.until else ''}: {hold.reason}"
    audit.record(connection, database.now(), "hold", hold.actor, **_scope(hold), hold=hold.id, reason=why)
    return hold


def delete_one(
    database: Database, connection: Connection, hold_id: int, *, actor: str, reason: str | None
) -> Hold | None:
    """Removes a hold and adds the audit row, between `begin_change` and `end_change`."""
    hold = connection.execute(delete(holds).filter_by(id=hold_id).returning(*COLUMNS)).one_or_none()
    if hold is not None:
        why = f"hold {hold.id}: {reason or hold.reason}"
        audit.record(connection, database.now(), "release", actor, **_scope(hold), hold=hold.id, reason=why)
    return hold


def end_change(database: Database, connection: Connection) -> str:
    """Returns the holds' new `revision`."""
    _fill_in_keys(database, connection)
    shared.put(database, connection, _LAST_CHANGE, secrets.token_hex(8))
    return _revision(connection)


def fill_in_keys(database: Database) -> None:
    """Makes the holds that an upgrade or another program left without keys as cheap to match as others."""
    if database.records(select(holds.c.id).where(holds.c.full_key.is_(None)).limit(1)):
        with database.write() as connection:
            _fill_in_keys(database, connection)


def revision(database: Database) -> str:
    """A text that changes when the holds do, also by a restore. Its cost does not grow with their number."""
    if not database.installed:
        return ""
    with database.read() as connection:
        return _revision(connection)


def snapshot(database: Database) -> tuple[str, Sequence[Hold]]:
    """Every hold, lapsed or not, and their `revision` at that moment."""
    if not database.installed:
        return "", []
    with database.read() as connection:
        return _revision(connection), connection.execute(select(*COLUMNS)).all()


def in_force(database: Database, tenant: str | None = None) -> Sequence[Hold]:
    """All the holds that have not lapsed, or those on any spelling of one tenant."""
    query = select(*COLUMNS).where(in_force_at(database.now())).order_by(holds.c.id)
    if tenant is not None:
        query = query.where(folded(holds.c.tenant) == folded(literal(tenant)))
    return database.records(query)


def any_in_force(database: Database) -> bool:
    return bool(database.records(select(holds.c.id).where(in_force_at(database.now())).limit(1)))


def newest_except(database: Database, excepted: Container[int], most: int) -> list[Hold]:
    """The newest holds in force whose ids are not among these. It reads no further than it must."""
    query = select(*COLUMNS).where(in_force_at(database.now())).order_by(holds.c.id.desc()).limit(_PAGE)
    found: list[Hold] = []
    page = database.records(query)
    while page:
        found += (hold for hold in page if hold.id not in excepted)
        page = database.records(query.where(holds.c.id < page[-1].id)) if len(found) < most else []
    return found[:most]


def scope_in_words(hold: Hold) -> str:
    return ", ".join(f"{role} {name!r}" for role, name in _scope(hold).items() if name)


def describe(hold: Hold) -> HoldReport:
    return HoldReport.model_validate(hold._asdict() | _scope(hold))


def _scope(hold: Hold) -> dict[str, str | None]:
    return {"tenant": hold.tenant, "owner": hold.owner or None, "context": hold.context or None}


def _fill_in_keys(database: Database, connection: Connection) -> None:
    if not database.dialect.stores_folded_names:
        keys = {key: key_of(key, dict(holds.c.items())) for key in KEYS}
        connection.execute(holds.update().where(holds.c.full_key.is_(None)).values(keys))


def _revision(connection: Connection) -> str:
    last_change = connection.scalar(select(shared.shared.c.value).filter_by(name=_LAST_CHANGE))
    sample = select(*holds.c["id", "tenant", "owner", "context", "since", "until"])
    newest = connection.execute(sample.order_by(holds.c.id.desc()).limit(_SAMPLED)).all()
    return hashlib.sha256(repr([last_change, newest]).encode()).hexdigest()[:32]
