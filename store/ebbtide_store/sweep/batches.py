"""How ids reach the server-side loop without becoming SQL text, and how its answers come back."""

from datetime import datetime, timedelta

from sqlalchemy import BigInteger, Column, Table, Text

from ebbtide_store.audit import new_batch
from ebbtide_store.db.database import Database
from ebbtide_store.db.tables import metadata
from ebbtide_store.times import UtcDateTime

batches = Table(
    "ebbtide_batches",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("at", UtcDateTime, nullable=False),
    Column("body", Text, nullable=False),
)


def put(database: Database, at: datetime, body: str) -> int:
    """Stores a body, and returns the id of its row."""
    row = new_batch()
    with database.write() as connection:
        connection.execute(batches.insert().values(id=row, at=at, body=body))
    return row


def take(database: Database, row: int) -> str:
    """Deletes the row, and returns the body that it has now. The batch is then on disk."""
    with database.write() as connection:
        # This commit waits for the disk whatever the server's default, and so for all those before it.
        database.dialect.make_durable(connection)
        return str(connection.scalar(batches.delete().filter_by(id=row).returning(batches.c.body)))


def prune(database: Database) -> None:
    """Deletes the rows left by a worker that died in the middle of a batch."""
    with database.write() as connection:
        connection.execute(batches.delete().where(batches.c.at < database.now() - timedelta(hours=1)))
