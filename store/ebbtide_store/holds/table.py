"""The table of holds."""

from sqlalchemy import Column, Index, Integer, Table, Text

from ebbtide_store.db.tables import metadata
from ebbtide_store.times import UtcDateTime

holds = Table(
    "ebbtide_holds",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("context", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("since", UtcDateTime, nullable=False),
    Column("until", UtcDateTime),
    Index("ebbtide_holds_scope", "tenant", "context", "owner"),
    sqlite_autoincrement=True,
)
