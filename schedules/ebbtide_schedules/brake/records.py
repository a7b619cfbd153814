"""Reads and writes the brake's records of each tenant's windows."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, bindparam, delete, insert, select

from ebbtide_store import audit
from ebbtide_store.db import shared
from ebbtide_store.db.database import Database, chunks
from ebbtide_store.sweep.model import UNLABELLED

from . import tables

_LOCK = "brake"
_ENROLLED = select(tables.windows.c.tenant).where(tables.windows.c.tenant != UNLABELLED)

# The value of a `Choice` where the table has NULL, or no row, for the tenant.
NOT_CHOSEN = "default"
# The value where the tenant's section sets the window, so that the table does not count.
OVERRULED = "overruled"

# A tenant, and the name of a window.
Key = tuple[str, str]


class Record(NamedTuple):
    """One window of one tenant, as the brake knows it."""

    # The window last applied. None is forever.
    applied: timedelta | None
    # A shorter window that `approve` has allowed, and that no policy has used yet.
    approved: timedelta | None = None
    # A shorter window that is braked, and the share that it was found to expire.
    waiting: timedelta | None = None
    waiting_share: float | None = None
    # A protected tenant that vanished as this one appeared. A cut that expires anything then needs approval.
    renamed_from: str | None = None


class SmallCut(NamedTuple):
    """A cut that applied without approval, and how many units it expired."""

    # The layout's name, if the cut consisted of adding a layout.
    layout: str
    shorter: timedelta
    longer: timedelta | None
    units: int
    at: datetime


class Choice(NamedTuple):
    """The last value seen in a tenant's row of `[windows_from]`, and the delay that the value started."""

    value: str
    # Which table and column it was read from.
    source: str
    # When a shorter value applies. None once it has.
    applies_at: datetime | None = None
    # How short the window may then become without passing the brake. None: all of the cut must pass it.
    allowed: timedelta | None = None
    # How many tenants' windows were cut together, if that was too many to apply without approval.
    among: int | None = None


@dataclass
class Update:
    """New values for one key, and the values that they were decided from."""

    key: Key
    was: tuple[Record | None, Choice | None]
    record: Record
    choice: Choice | None
    small_cut: SmallCut | None = None
    # Whether the small cuts so far stop counting, because an approval was used.
    resets: bool = False
    audited: list[str] = field(default_factory=list)


def records(database: Database, tenants: Collection[str] | None) -> dict[Key, Record]:
    """The records of these tenants, or of all tenants."""
    return {(row[0], row[1]): _record(row) for row in _of_tenants(database, tables.windows, tenants)}


def choices(database: Database, tenants: Collection[str] | None) -> dict[Key, Choice]:
    return {(row[0], row[1]): _choice(row) for row in _of_tenants(database, tables.choices, tenants)}


def small_cuts(database: Database, since: datetime) -> dict[Key, list[SmallCut]]:
    found = defaultdict[Key, list[SmallCut]](list)
    for row in database.records(select(tables.small_cuts).where(tables.small_cuts.c.at > since)):
        cut = SmallCut(row.layout, timedelta(seconds=row.shorter), _window(row.longer), row.units, row.at)
        found[row.tenant, row.name].append(cut)
    return dict(found)


def enrolled(database: Database) -> set[str]:
    """The tenants that have had data under a window, whether or not any is left."""
    return {row.tenant for row in database.records(_ENROLLED.distinct())}


def last_applied(database: Database) -> dict[Key, timedelta | None]:
    """Each window that was last applied to each enrolled tenant."""
    query = _ENROLLED.add_columns(tables.windows.c.name, tables.windows.c.applied)
    return {(row.tenant, row.name): _window(row.applied) for row in database.records(query)}


def any_enrolled(database: Database, among: Collection[str] | None = None) -> bool:
    query = _ENROLLED
    if among is not None:
        query = query.where(database.dialect.values.is_one_of(tables.windows.c.tenant, among))
    return bool(database.records(query.limit(1)))


def save(database: Database, updates: Sequence[Update], action: str, actor: str) -> bool:
    """Makes all the updates, or none if another process has since changed what they were decided from."""
    with database.write() as connection:
        shared.lock(database, connection, _LOCK, {})
        if not _still_as_read(database, connection, updates):
            return False
        changed = [(each.key, each.record) for each in updates if each.record != each.was[0]]
        _put(database, connection, tables.windows, changed)
        chosen = [(each.key, each.choice) for each in updates if each.choice and each.choice != each.was[1]]
        _put(database, connection, tables.choices, chosen)
        if reset := [{"tenant": each.key[0], "name": each.key[1]} for each in updates if each.resets]:
            removal = delete(tables.small_cuts).filter_by(tenant=bindparam("tenant"), name=bindparam("name"))
            connection.execute(removal, reset)
        _put(database, connection, tables.small_cuts, [(u.key, u.small_cut) for u in updates if u.small_cut])
        common = {"at": database.now(), "batch": audit.new_batch(), "action": action, "actor": actor}
        if reasons := [{"tenant": u.key[0] or None, "reason": why} for u in updates for why in u.audited]:
            database.dialect.make_durable(connection)
            rows = [common | row | {"position": number} for number, row in enumerate(reasons)]
            connection.execute(insert(audit.audit), rows)
    return True


def add_small_cuts(database: Database, cuts: Sequence[tuple[Key, SmallCut]]) -> None:
    with database.write() as connection:
        shared.lock(database, connection, _LOCK, {})
        _put(database, connection, tables.small_cuts, cuts)


def forget(database: Database, connection: Connection, tenants: Collection[str]) -> None:
    """Removes all records of these tenants, in the caller's transaction."""
    shared.lock(database, connection, _LOCK, {})
    for some in chunks(tenants):
        for table in (tables.windows, tables.choices, tables.small_cuts):
            connection.execute(delete(table).where(table.c.tenant.in_(some)))


def _still_as_read(database: Database, connection: Connection, updates: Sequence[Update]) -> bool:
    def stored(table: Table) -> dict[Key, Any]:
        rows = _rows_of(database, connection, table, {update.key[0] for update in updates})
        return {(row[0], row[1]): row for row in rows}

    rows, chosen = stored(tables.windows), stored(tables.choices)
    return all(
        each.was[0] == (_record(rows[each.key]) if each.key in rows else None)
        and (not each.choice or each.was[1] == (_choice(chosen[each.key]) if each.key in chosen else None))
        for each in updates
    )


def _of_tenants(database: Database, table: Table, tenants: Collection[str] | None) -> Sequence[Sequence[Any]]:
    if tenants is None or not database.installed:
        return database.records(select(table))
    with database.read() as connection:
        return _rows_of(database, connection, table, tenants)


def _rows_of(
    database: Database, connection: Connection, table: Table, tenants: Collection[str]
) -> list[Sequence[Any]]:
    dialect = database.dialect
    dialect.prefer_indexes(connection)
    queries = (
        select(table).where(dialect.values.is_one_of(table.c.tenant, some)) for some in chunks(tenants)
    )
    return [row for query in queries for row in connection.execute(query)]


def _put(database: Database, connection: Connection, table: Table, values: Sequence[tuple[Key, Any]]) -> None:
    rows = [
        {"tenant": tenant, "name": name}
        | {k: v.total_seconds() if isinstance(v, timedelta) else v for k, v in value._asdict().items()}
        for (tenant, name), value in values
    ]
    if rows:
        new, parameters = database.dialect.insert_rows(table, rows)
        others = {column.name: new.excluded[column.name] for column in table.c if not column.primary_key}
        upsert = new.on_conflict_do_update(index_elements=table.primary_key, set_=others)
        connection.execute(upsert, parameters)


def _record(row: Sequence[Any]) -> Record:
    _, _, applied, approved, waiting, share, renamed_from = row
    return Record(_window(applied), _window(approved), _window(waiting), share, renamed_from)


def _choice(row: Sequence[Any]) -> Choice:
    _, _, value, source, applies_at, allowed, among = row
    return Choice(value, source, applies_at, _window(allowed), among)


def _window(seconds: float | None) -> timedelta | None:
    return timedelta(seconds=seconds) if seconds else None
