"""The record of every deletion, hold, approval and pause, and of the days on which retention ran."""

import hashlib
import secrets
import time
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta
from itertools import groupby
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Index,
    Integer,
    Select,
    Table,
    Text,
    column,
    delete,
    exists,
    insert,
    select,
    table,
    text,
    tuple_,
)

from ebbtide_store.db.database import Database, chunks
from ebbtide_store.db.dialects import dialect_of
from ebbtide_store.db.tables import metadata
from ebbtide_store.times import EARLIEST, UtcDateTime, cutoff

_BYTES_ORDER = Text().with_variant(Text(collation="C"), "postgresql")
# Named here, because the holds write to the audit and so cannot be imported by it.
_holds = table("ebbtide_holds", column("id"))
_OF_A_HOLD = text("hold IS NOT NULL")

# The key needs no sequence, and serves reading by time, pruning, and counting a batch again.
audit = Table(
    "ebbtide_audit",
    metadata,
    Column("at", UtcDateTime, primary_key=True),
    Column("batch", BigInteger, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("action", Text, nullable=False),
    Column("tenant", Text),
    Column("layout", Text),
    Column("owner", Text),
    Column("context", _BYTES_ORDER),
    Column("task", Text),
    Column("reason", Text),
    Column("actor", Text),
    Column("run", Text),
    Column("contexts", Integer),
    Column("tasks", Integer),
    Column("messages", Integer),
    Column("digests", Integer),
    Column("state_keys", Integer),
    # The id of the hold that was placed or released.
    Column("hold", Integer),
    # For a restore: the kind of unit that returned, or "resume" for only what a resumed run needed.
    Column("kind", Text),
    # For an erasure's outcome: the warnings of its receipt, one on each line.
    Column("warnings", Text),
    Index("ebbtide_audit_context", "context"),
    Index("ebbtide_audit_hold", "hold", postgresql_where=_OF_A_HOLD, sqlite_where=_OF_A_HOLD),
)

Action = Literal[
    "sweep",
    "janitor",
    "redact",
    "restore",
    "empty_trash",
    "delete_files",
    "forget_files",
    "erase",
    "erasure",
    "export",
    "hold",
    "release",
    "approve",
    "pause",
    "resume",
    "publish",
    "window",
    "ran",
    "recover",
]
# Only these rows go at `keep_audit`. The others are evidence, and stay for `KEEP_EVIDENCE` at least.
_ROUTINE = ("sweep", "janitor", "redact", "restore", "empty_trash", "delete_files")
KEEP_EVIDENCE = timedelta(days=2557)

COLUMNS = [each.name for each in audit.c if each.name not in ("batch", "position", "hold", "kind")]
_KEY = tuple_(*audit.primary_key)
_DELETED_A_CONTEXT = audit.c.action.in_(["sweep", "erase"]) & (audit.c.contexts > 0)
_PAGE = 5000


class Ran(NamedTuple):
    """That a job ran today, and how. With no tenant, it ran for those that have no row of their own."""

    tenant: str | None
    description: str


def new_batch() -> int:
    """A new id. It rises with time, so that rows with the same `at` keep their order."""
    return (time.time_ns() // 1000 << 10) | secrets.randbits(10)


def record(connection: Connection, at: datetime, action: str, actor: str, **fields: Any) -> None:
    """Adds a row, in the caller's transaction, and makes that commit wait for the disk."""
    record_each(connection, at, action, actor, [fields])


def record_each(
    connection: Connection, at: datetime, action: str, actor: str, rows: Iterable[dict[str, Any]]
) -> None:
    """The same for several rows, which have the same fields."""
    dialect_of(connection).make_durable(connection)
    common = {"at": at, "batch": new_batch(), "action": action, "actor": actor}
    connection.execute(insert(audit), [common | {"position": n} | row for n, row in enumerate(rows)])


def record_runs(database: Database, day: datetime, runs: Iterable[Ran], *, actor: str, run: str) -> None:
    """Adds the day's `ran` rows that are not there yet. A row's key is a hash of its content."""
    new = database.insert(audit).values(at=day, position=0, action="ran", actor=actor, run=run)
    for some in chunks(runs):
        rows = [{"batch": _key_of(each), "tenant": each.tenant, "reason": each.description} for each in some]
        with database.write() as connection:
            # In one order, so that two workers cannot deadlock.
            connection.execute(new.on_conflict_do_nothing(), sorted(rows, key=itemgetter("batch")))


def read(
    database: Database,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    tenant: str | None = None,
    page_rows: int = _PAGE,
    **equal_to: str | None,
) -> Iterator[dict[str, Any]]:
    """The matching rows, newest first. They are read a page at a time, so that no export is too large."""
    query = select(audit).order_by(*(each.desc() for each in audit.primary_key)).limit(page_rows)
    query = query.filter_by(**{name: value for name, value in equal_to.items() if value is not None})
    if since:
        query = query.where(audit.c.at >= since)
    if until:
        query = query.where(audit.c.at < until)
    if tenant is None:
        return _pages(database, query, page_rows)
    for_all = (audit.c.action == "ran") & audit.c.tenant.is_(None)
    return _own_runs_first(_pages(database, query.where((audit.c.tenant == tenant) | for_all), page_rows))


def deleted_contexts(
    database: Database, layout: str, ids: Iterable[str]
) -> dict[str, tuple[str, str | None]]:
    """For each of these contexts that ebbtide has deleted, the tenant and owner that it last had."""
    query = select(*audit.c["context", "tenant", "owner"]).order_by(audit.c.at)
    query = query.where(audit.c.layout == layout, _DELETED_A_CONTEXT)
    rows = (row for some in chunks(ids) for row in database.records(query.where(audit.c.context.in_(some))))
    return {row.context: (row.tenant, row.owner) for row in rows}


def contexts_deleted_of(database: Database, **among: Collection[str]) -> Iterator[dict[str, Any]]:
    """The rows of the contexts that ebbtide has deleted, and whose `tenant` or `owner` is one of these."""
    query = select(audit).order_by(*(each.desc() for each in audit.primary_key)).limit(_PAGE)
    query = query.where(_DELETED_A_CONTEXT, *(audit.c[role].in_(names) for role, names in among.items()))
    return _pages(database, query)


def prune(database: Database, now: datetime, keep: timedelta, *, since: datetime = EARLIEST) -> bool:
    """Deletes one page of old rows, and says whether more may remain.

    Evidence piles up before the other rows. `since` skips it, where those are known to have gone.
    """
    row = audit.c
    of_an_erasure = (row.action == "empty_trash") & row.run.is_not(None)
    routine = (row.at >= since) & (row.at < cutoff(now, keep)) & row.action.in_(_ROUTINE) & ~of_an_erasure
    still_held = (row.action == "hold") & exists().where(_holds.c.id == row.hold)
    ancient = (row.at < cutoff(now, max(keep, KEEP_EVIDENCE))) & ~still_held
    with database.write() as connection:
        pages = (select(*audit.primary_key).where(old).limit(_PAGE) for old in (routine, ancient))
        return _PAGE in [connection.execute(delete(audit).where(_KEY.in_(page))).rowcount for page in pages]


def _pages(database: Database, query: Select[Any], page_rows: int = _PAGE) -> Iterator[dict[str, Any]]:
    page = database.records(query)
    while page:
        yield from ({name: getattr(row, name) for name in COLUMNS} for row in page)
        if len(page) < page_rows:
            return
        last = page[-1]
        page = database.records(
            query.where(tuple_(*audit.primary_key) < (last.at, last.batch, last.position))
        )


def _own_runs_first(rows: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Leaves out a day's row for all tenants, where this tenant has its own for the same job."""

    def job(row: dict[str, Any]) -> str:
        return str(row["reason"]).split()[0]

    for (_, action), alike in groupby(rows, itemgetter("at", "action")):
        if action != "ran":
            yield from alike
            continue
        of_the_day = list(alike)
        own = {job(row) for row in of_the_day if row["tenant"]}
        yield from (row for row in of_the_day if row["tenant"] or job(row) not in own)


def _key_of(ran: Ran) -> int:
    """A batch number made from a row's content. It is negative, so no real batch has it."""
    return -1 - int.from_bytes(hashlib.sha256(repr(tuple(ran)).encode()).digest()[:7])
