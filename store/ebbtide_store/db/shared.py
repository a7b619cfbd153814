"""Named JSON values that every replica sees."""

from typing import Any

from sqlalchemy import (
    JSON,
    Column,
    Connection,
    Table,
    Text,
    select,
)

from ebbtide_store.db.tables import metadata

from .database import Database

# Single values that all replicas share: the published policy, approved layouts, the pacing clock.
shared = Table(
    "ebbtide_shared",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", JSON, nullable=False),
)


def get(database: Database, name: str) -> Any:
    rows = database.records(select(shared.c.value).filter_by(name=name))
    return rows[0].value if rows else None


def lock(database: Database, connection: Connection, name: str, initial: Any) -> Any:
    """The value, which is `initial` if there was none, locked until the transaction ends."""
    new = database.insert(shared).values(name=name, value=initial)
    touch = new.on_conflict_do_update(index_elements=["name"], set_={"name": name})
    return connection.scalar(touch.returning(shared.c.value))


def put(database: Database, connection: Connection, name: str, value: Any) -> None:
    new = database.insert(shared).values(name=name, value=value)
    connection.execute(new.on_conflict_do_update(index_elements=["name"], set_={"value": new.excluded.value}))
