"""The policy files of the workers, the one that is published, and the layouts that the brake accepted."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import (
    Boolean,
    Column,
    Table,
    Text,
    delete,
    select,
    update,
)

from ebbtide_store import audit
from ebbtide_store.db import shared
from ebbtide_store.db.database import Database
from ebbtide_store.db.tables import metadata
from ebbtide_store.times import UtcDateTime

_workers = Table(
    "ebbtide_workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("actor", Text, nullable=False),
    Column("seen_at", UtcDateTime, nullable=False),
    Column("valid", Boolean, nullable=False),
    Column("edition", Text, nullable=False),
    Column("name", Text),
    Column("text", Text, nullable=False),
)

# Names of shared values. Release 0.1 reads all but the last.
HEADER, TEXT, RELEASED_LAYOUTS, LAYOUTS = "policy", "policy_text", "layouts", "swept_layouts"

get = shared.get


class Worker(NamedTuple):
    id: str
    actor: str
    seen_at: datetime
    # False while its file is broken. The edition is then that of its last valid one.
    valid: bool
    edition: str


def workers(database: Database) -> list[Worker]:
    query = select(*_workers.c[Worker._fields]).order_by(_workers.c.id)
    return [Worker._make(row) for row in database.records(query)]


def file_of(database: Database, edition: str) -> tuple[str, str | None] | None:
    """The text and name of a worker's file, unless no worker has it any more."""
    rows = database.records(select(_workers.c.text, _workers.c.name).filter_by(edition=edition).limit(1))
    return (rows[0].text, rows[0].name) if rows else None


def register(
    database: Database, worker: Worker, text: str, name: str | None, *, dead_before: datetime
) -> None:
    """Records a worker with its file, and forgets those that were last seen too long ago."""
    row = worker._asdict() | {"text": text, "name": name}
    new = database.insert(_workers).values(row).on_conflict_do_update(index_elements=["id"], set_=row)
    with database.write() as connection:
        # Two workers that each found the other dead would otherwise deadlock.
        shared.lock(database, connection, HEADER, {})
        connection.execute(new)
        connection.execute(delete(_workers).where(_workers.c.seen_at < dead_before))


def mark_alive(database: Database, worker: str, now: datetime) -> None:
    with database.write() as connection:
        connection.execute(update(_workers).filter_by(id=worker).values(seen_at=now))


def deregister(database: Database, worker: str) -> None:
    with database.write() as connection:
        connection.execute(delete(_workers).filter_by(id=worker))


def replace(
    database: Database,
    name: str,
    expected: dict[str, Any],
    values: Mapping[str, Any],
    audited: Sequence[Mapping[str, Any]] = (),
) -> bool:
    """Writes shared values and audit rows, unless the value `name` is no longer the `expected` one."""
    with database.write() as connection:
        if shared.lock(database, connection, name, {}) != expected:
            return False
        for each, value in values.items():
            shared.put(database, connection, each, value)
        for row in audited:
            audit.record(connection, database.now(), **row)
    return True
