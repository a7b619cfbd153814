"""The table in which each worker records that it is alive, and with which policy file."""

from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import BigInteger, Boolean, Column, Table, Text, delete, func, select, update

from ebbtide_store.db import shared
from ebbtide_store.db.database import Database
from ebbtide_store.db.stand_ins import BEFORE_UPGRADE
from ebbtide_store.db.tables import metadata
from ebbtide_store.times import UtcDateTime

# A worker that has not been heard of for this long is dead.
ALIVE = timedelta(seconds=30)
_LOCK = "workers"

_workers = Table(
    "ebbtide_workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("actor", Text, nullable=False),
    Column("seen_at", UtcDateTime, nullable=False),
    Column("edition", Text, nullable=False),
    Column("name", Text),
    Column("text", Text, nullable=False),
    Column("error", Text),
    Column("stopped", Boolean, nullable=False, server_default="0"),
    Column("report_number", BigInteger, nullable=False, server_default="0", info={BEFORE_UPGRADE: "0"}),
    Column("file_number", BigInteger, nullable=False, server_default="0", info={BEFORE_UPGRADE: "0"}),
)


class Worker(NamedTuple):
    id: str
    actor: str
    seen_at: datetime
    # A hash of its last valid file.
    edition: str
    # What is wrong with its file, while that is broken.
    error: str | None
    # Whether it has shut down. Only the last worker to stop keeps its row, so that its file stays in force.
    stopped: bool = False
    # Reports of a start or of a changed file are numbered, because clocks cannot put them in order.
    # These are the worker's latest report, and the one that first brought its file to the live workers.
    report_number: int = 0
    file_number: int = 0

    def is_alive(self, now: datetime) -> bool:
        return not self.stopped and now - self.seen_at <= ALIVE


def listed(database: Database) -> list[Worker]:
    """Every worker on record. The one whose file has been in use for longest comes first."""
    order = _workers.c.file_number, _workers.c.report_number, _workers.c.id
    rows = database.records(select(*_workers.c[Worker._fields]).order_by(*order))
    return [Worker._make(row) for row in rows]


def file_of(database: Database, edition: str) -> tuple[str, str | None] | None:
    """The text and name of a worker's file, unless no worker has it any more."""
    rows = database.records(select(_workers.c.text, _workers.c.name).filter_by(edition=edition).limit(1))
    return (rows[0].text, rows[0].name) if rows else None


def report(database: Database, worker: Worker, text: str, name: str | None) -> Worker:
    """Records a worker with its file, and forgets the workers that are long gone. Returns it as stored."""
    now, columns = worker.seen_at, _workers.c
    alive = ~columns.stopped & (columns.seen_at >= now - ALIVE)
    with database.write() as connection:
        shared.lock(database, connection, _LOCK, {})
        number = (connection.scalar(select(func.max(columns.report_number))) or 0) + 1
        first = connection.scalar(select(func.min(columns.file_number)).where(alive, columns.text == text))
        worker = worker._replace(report_number=number, file_number=number if first is None else first)
        row = worker._asdict() | {"text": text, "name": name}
        new = database.insert(_workers).values(row)
        connection.execute(new.on_conflict_do_update(index_elements=["id"], set_=row))
        connection.execute(delete(_workers).where(columns.stopped | (columns.seen_at < now - 2 * ALIVE)))
    return worker


def mark_alive(database: Database, worker_id: str, now: datetime) -> None:
    with database.write() as connection:
        connection.execute(update(_workers).filter_by(id=worker_id).values(seen_at=now))


def mark_stopped(database: Database, worker_id: str) -> None:
    """Removes a worker that is shutting down. The last one alive stays on record, in place of the dead."""
    columns, now = _workers.c, database.now()
    is_other = columns.id != worker_id
    with database.write() as connection:
        shared.lock(database, connection, _LOCK, {})
        alive = select(columns.id).where(is_other, ~columns.stopped, columns.seen_at >= now - ALIVE)
        if connection.scalar(alive.limit(1)):
            connection.execute(delete(_workers).filter_by(id=worker_id))
        elif connection.execute(update(_workers).filter_by(id=worker_id).values(stopped=True)).rowcount:
            connection.execute(delete(_workers).where(is_other))
