"""The record of every deletion, hold, approval and pause."""

import secrets
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, delete, insert, select, tuple_

from .._database import Database
from .._dialects import DIALECTS
from .tables import audit

COLUMNS = [column.name for column in audit.c if column.name not in ("batch", "position")]
_KEY = tuple_(*audit.primary_key)
_PAGE = 5000


def new_batch() -> int:
    """A new id. It rises with time, so that rows with the same `at` keep their order."""
    return (time.time_ns() // 1000 << 10) | secrets.randbits(10)


def record(connection: Connection, at: datetime, action: str, actor: str, **fields: Any) -> None:
    """Adds a row, in the caller's transaction, and makes that commit wait for the disk."""
    DIALECTS[connection.dialect.name].make_durable(connection)
    row = {"at": at, "batch": new_batch(), "position": 0, "action": action, "actor": actor}
    connection.execute(insert(audit), row | fields)


def read(
    database: Database,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    **equal_to: str | None,
) -> Iterator[dict[str, Any]]:
    """The matching rows, newest first. They are read a page at a time, so that no export is too large."""
    query = select(audit).order_by(*(column.desc() for column in audit.primary_key)).limit(_PAGE)
    query = query.filter_by(**{name: value for name, value in equal_to.items() if value is not None})
    if since:
        query = query.where(audit.c.at >= since)
    if until:
        query = query.where(audit.c.at < until)
    page = database.records(query)
    while page:
        yield from ({name: getattr(row, name) for name in COLUMNS} for row in page)
        last = page[-1]
        page = database.records(
            query.where(tuple_(*audit.primary_key) < (last.at, last.batch, last.position))
        )


def prune(database: Database, before: datetime) -> bool:
    """Deletes one page of old rows. Says whether more may remain."""
    old = select(*audit.primary_key).where(audit.c.at < before).limit(_PAGE)
    with database.write() as connection:
        return connection.execute(delete(audit).where(_KEY.in_(old))).rowcount == _PAGE
