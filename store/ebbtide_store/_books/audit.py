"""The record of every deletion, hold, approval and pause."""

import secrets
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, delete, insert, select, tuple_

from .._database import Database
from .tables import audit

COLUMNS = [column.name for column in audit.c if column.name not in ("batch", "position")]
_KEY = tuple_(*audit.primary_key)
_PAGE = 5000
_DURABLE = (
    "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
)


def new_batch() -> int:
    """Rises with time, so that rows with the same `at` keep their order; random enough not to collide."""
    return (time.time_ns() // 1000 << 10) | secrets.randbits(10)


def make_durable(connection: Connection) -> None:
    """This transaction's commit will wait for the disk, whatever the server's default."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(_DURABLE)


def record(connection: Connection, at: datetime, action: str, actor: str, **fields: Any) -> None:
    """What an operator was told is done, such as a hold, must outlive a crash."""
    make_durable(connection)
    row = {"at": at, "batch": new_batch(), "position": 0, "action": action, "actor": actor}
    connection.execute(insert(audit), row | fields)


def read(
    database: Database,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    **equal_to: str | None,
) -> Iterator[dict[str, Any]]:
    """Newest first, a page at a time, so that no export is too large."""
    query = select(audit).order_by(*(column.desc() for column in audit.primary_key)).limit(_PAGE)
    query = query.filter_by(**{name: value for name, value in equal_to.items() if value is not None})
    if since:
        query = query.where(audit.c.at >= since)
    if until:
        query = query.where(audit.c.at < until)
    page = database.books(query)
    while page:
        yield from ({name: getattr(row, name) for name in COLUMNS} for row in page)
        last = page[-1]
        page = database.books(query.where(tuple_(*audit.primary_key) < (last.at, last.batch, last.position)))


def prune(database: Database, before: datetime) -> bool:
    """Deletes one page of old rows. Says whether more may remain."""
    old = select(*audit.primary_key).where(audit.c.at < before).limit(_PAGE)
    with database.write() as connection:
        return connection.execute(delete(audit).where(_KEY.in_(old))).rowcount == _PAGE
