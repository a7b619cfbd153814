"""The tables in which the brake records what it has decided."""

from sqlalchemy import BigInteger, Column, Double, Integer, Table, Text

from ebbtide_store.db.tables import metadata
from ebbtide_store.times import UtcDateTime

# Each tenant's windows, in seconds. A NULL `applied` is forever.
windows = Table(
    "ebbtide_windows",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("applied", Double),
    Column("approved", Double),
    Column("waiting", Double),
    Column("waiting_share", Double),
    Column("renamed_from", Text),
)

small_cuts = Table(
    "ebbtide_small_cuts",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("layout", Text, primary_key=True),
    Column("shorter", Double, primary_key=True),
    Column("longer", Double),
    Column("units", BigInteger, nullable=False),
    Column("at", UtcDateTime, nullable=False),
)

choices = Table(
    "ebbtide_choices",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("applies_at", UtcDateTime),
    Column("allowed", Double),
    Column("among", Integer),
)
