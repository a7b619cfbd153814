"""The trash: copies of swept units, each kept until its date. This is the only place that holds content."""

from collections import Counter
from collections.abc import Collection, Generator, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from threading import Event
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection, Row, func, select

from ebbtide_store import audit
from ebbtide_store.db.copies import EntryKey, Source
from ebbtide_store.db.database import SCAN_SECONDS, Database, chunks
from ebbtide_store.db.values import Expr
from ebbtide_store.holds import matcher
from ebbtide_store.holds.table import holds
from ebbtide_store.sweep import gate, large_objects, pauses
from ebbtide_store.sweep.deletion_keys import among
from ebbtide_store.sweep.model import Key, Kind
from ebbtide_store.sweep.outcomes import COUNTS, Swept
from ebbtide_store.sweep.trash_tables import pieces, trash
from ebbtide_worker.outbox import queue

_SUBJECT = matcher.Subject.stored_in(trash)
_PAGE = 2000
# How many entries one transaction destroys. On SQLite the application's writers wait for it.
_DESTROYED_AT_ONCE = 200


@dataclass(frozen=True)
class Selection:
    """A filter on trash entries. Each field that is set narrows it."""

    tenant: str | None = None
    owner: str | None = None
    context: str | None = None
    run: str | None = None
    # Deleted at this time or later.
    since: datetime | None = None
    # Leaves out the copies that only serve a resumed LangGraph run.
    restorable: bool = False

    @property
    def conditions(self) -> list[Expr]:
        named = {name: getattr(self, name) for name in ("tenant", "owner", "context", "run")}
        conditions: list[Expr] = [
            trash.c[name] == value for name, value in named.items() if value is not None
        ]
        conditions += [trash.c.at >= self.since] if self.since else []
        return conditions + ([trash.c.resume_only.is_not(sa.true())] if self.restorable else [])


class Entry(NamedTuple):
    batch: int
    position: int
    at: datetime
    until: datetime
    last_write: datetime
    action: str
    run: str
    tenant: str
    layout: str
    kind: Kind
    owner: str | None
    context: str | None
    task: str | None
    owner_unknown: bool
    unlabelled: bool
    # `trash_tables` explains these four.
    dating: str | None
    dangling_keys: str | None
    thread: str | None
    resume_only: bool | None
    # Whether a hold keeps it, and so keeps it past `until`.
    held: bool
    key: Key
    swept: Swept

    @property
    def id(self) -> EntryKey:
        return self.batch, self.position

    @property
    def name(self) -> str:
        return next((name for name in (self.task, self.context, self.owner) if name is not None), "")


@dataclass(frozen=True)
class Totals:
    entries: int = 0
    held: int = 0
    # The first and the last date on which an entry is to be destroyed.
    earliest: datetime | None = None
    latest: datetime | None = None
    # The date of the most overdue entry that no hold or pause keeps.
    overdue_since: datetime | None = None
    # Entries that only a pause keeps.
    paused: int = 0
    # Entries that only serve a resumed LangGraph run, and cannot be restored by hand.
    resume_only: int = 0


def entries(database: Database, selection: Selection, *, held_at: datetime | None = None) -> Iterator[Entry]:
    """The selected entries, newest first, a page at a time. `held` is as of now, unless a time is given."""
    held = _is_held(database, held_at or database.now()).label("held")
    query = select(trash, held).where(*selection.conditions).limit(_PAGE)
    query = query.order_by(trash.c.batch.desc(), trash.c.position.desc())
    page = database.records(query)
    while page:
        yield from (_entry(database, row) for row in page)
        earlier = sa.tuple_(trash.c.batch, trash.c.position) < (page[-1].batch, page[-1].position)
        page = database.records(query.where(earlier)) if len(page) == _PAGE else []


def get(database: Database, connection: Connection, id: EntryKey) -> Entry:
    """An entry as this transaction sees it, without regard to holds."""
    query = select(trash, sa.false().label("held")).where(among(trash, [id]))
    return _entry(database, connection.execute(query).one())


def _entry(database: Database, row: Row[*tuple[Any, ...]]) -> Entry:
    (key,) = database.dialect.copies.unpack(row.key)
    swept = Swept(*(getattr(row, name) or 0 for name in COUNTS))
    return Entry._make([*(getattr(row, name) for name in Entry._fields[:-2]), tuple(key), swept])


def rows(database: Database, entry: EntryKey) -> Generator[tuple[str, dict[str, Any]], None, None]:
    """The entry's own rows, each with its table's name. Only one piece is in memory at a time."""
    mine = select(pieces.c.part, pieces.c.number, pieces.c.source).where(among(pieces, [entry]))
    with database.read(SCAN_SECONDS) as connection:
        for part, number, described in connection.execute(
            mine.order_by(pieces.c.part, pieces.c.number)
        ).all():
            source = Source.from_json(described)
            # Rows that merely referred to the unit are someone else's.
            if not source.cleared:
                piece = connection.scalar(
                    mine.with_only_columns(pieces.c.cells).filter_by(part=part, number=number)
                )
                for row in database.dialect.copies.unpack(piece):
                    yield source.table, dict(zip(source.names, row, strict=True))


def totals(database: Database, tenant: str | None = None) -> Totals:
    now = database.now()
    held, paused = _is_held(database, now), pauses.stop(trash.c.tenant)
    judged = select(trash.c.until, trash.c.resume_only, held.label("held"), paused.label("paused"))
    # As a table of its own, so that the holds are looked up once for each entry.
    entry = judged.where(*Selection(tenant).conditions).cte("ebbtide_entries").prefix_with("MATERIALIZED").c
    query = select(
        func.count(),
        func.count().filter(entry.held),
        func.min(entry.until),
        func.max(entry.until),
        func.min(entry.until).filter(entry.until <= now, ~entry.held, ~entry.paused),
        func.count().filter(entry.paused, ~entry.held),
        func.count().filter(entry.resume_only),
    )
    found = database.records(query)
    return Totals(*found[0]) if found else Totals()


def any_due(database: Database) -> bool:
    """Whether any entry is past its date. It costs little, so an idle worker can ask often."""
    return bool(database.records(select(trash.c.batch).where(trash.c.until <= database.now()).limit(1)))


def size(database: Database) -> int:
    """The bytes that the trash takes, or 0 while it is empty."""
    if not database.records(select(trash.c.batch).limit(1)):
        return 0
    with database.read(SCAN_SECONDS) as connection:
        return database.dialect.copies.bytes_used(connection)


def empty(
    database: Database,
    tenant: str | None,
    *,
    actor: str,
    due_by: datetime | None = None,
    deleted_by: datetime | None = None,
    stopping: Event | None = None,
) -> int:
    """Destroys the entries that no hold or pause keeps, and counts them. `due_by` spares later ones."""
    conditions = Selection(tenant).conditions
    conditions += [trash.c.until <= due_by] if due_by else []
    conditions += [trash.c.at <= deleted_by] if deleted_by else []
    reason = "past their date" if due_by else "emptied early"
    return _destroy(database, conditions, stopping or Event(), actor=actor, reason=reason)


def erase(database: Database, keys: Sequence[EntryKey], *, actor: str, run: str) -> int:
    """Destroys those of these entries that no hold keeps, for an erasure, which no pause stops."""
    pages = (keys[start : start + _DESTROYED_AT_ONCE] for start in range(0, len(keys), _DESTROYED_AT_ONCE))
    how = {"actor": actor, "reason": "erased", "run": run}
    return sum(_destroy(database, [among(trash, page)], Event(), **how) for page in pages)


def _destroy(
    database: Database,
    conditions: Sequence[Expr],
    stopping: Event,
    *,
    actor: str,
    reason: str,
    run: str | None = None,
) -> int:
    order = trash.c.until, trash.c.batch, trash.c.position
    destroyed, after = 0, sa.and_(sa.true())
    while not stopping.is_set():
        may_go = gate.lets_through(_SUBJECT, database.dialect, database.now(), erasing=run is not None)
        free = [*conditions, may_go]
        page = database.records(select(*order).where(after, *free).order_by(*order).limit(_DESTROYED_AT_ONCE))
        if not page:
            break
        with database.write(SCAN_SECONDS) as connection:
            chosen = [among(trash, [(row.batch, row.position) for row in page]), *free]
            tenants = _destroy_page(database, connection, chosen, erasure=run)
            for tenant, count in tenants.items():
                why = f"{count} {'entry' if count == 1 else 'entries'}: {reason}"
                audit.record(
                    connection, database.now(), "empty_trash", actor, tenant=tenant, reason=why, run=run
                )
        destroyed += tenants.total()
        after = sa.tuple_(*order) > tuple(page[-1])
    return destroyed


def _destroy_page(
    database: Database, connection: Connection, conditions: Sequence[Expr], *, erasure: str | None
) -> Counter[str]:
    gate.keep_new_holds_waiting(connection, database.dialect)
    removal = trash.delete().where(*conditions).returning(trash.c.batch, trash.c.position, trash.c.tenant)
    gone = connection.execute(removal).all()
    keys = [(row.batch, row.position) for row in gone]
    connection.execute(pieces.delete().where(among(pieces, keys)))
    large_objects.destroy(connection, database.dialect.copies, keys)
    queue.release(connection, keys, database.server_time(connection), erasure=erasure)
    return Counter(row.tenant for row in gone)


def holds_on(database: Database, keys: Collection[EntryKey]) -> dict[EntryKey, list[int]]:
    """The ids of the holds that cover each of these entries."""
    found: dict[EntryKey, list[int]] = {key: [] for key in keys}
    covered = matcher.with_covering_holds(trash, _SUBJECT, database.dialect, database.now())
    query = select(trash.c.batch, trash.c.position, holds.c.id).select_from(covered).distinct()
    for some in chunks(keys):
        for batch, position, hold in database.records(query.where(among(trash, some)).order_by(holds.c.id)):
            found[batch, position].append(hold)
    return found


def _is_held(database: Database, at: datetime) -> Expr:
    return matcher.is_held(_SUBJECT, database.dialect, at)
