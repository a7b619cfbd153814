"""The last write of contexts whose newest rows were deleted by redaction.

Without it such a context would look older than it is, and `keep_contexts` would take it early.
"""

from sqlalchemy import Column, Table, Text

from ebbtide_store.db.tables import metadata
from ebbtide_store.times import UtcDateTime

last_writes = Table(
    "ebbtide_last_writes",
    metadata,
    Column("layout", Text, primary_key=True),
    # The columns of the context's key, as text.
    Column("key", Text, primary_key=True),
    Column("last_write", UtcDateTime, nullable=False),
)
