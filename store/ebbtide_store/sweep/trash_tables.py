"""The tables of the trash, which the deleting transaction fills. Only these hold conversations' content."""

from collections.abc import Collection

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, Table, Text
from sqlalchemy.dialects.postgresql import ARRAY, OID

from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.stand_ins import BEFORE_UPGRADE
from ebbtide_store.db.tables import metadata
from ebbtide_store.times import UtcDateTime

from .outcomes import COUNTS

_CELLS = sa.LargeBinary().with_variant(ARRAY(Text(), dimensions=2), "postgresql")
_OF_THREADS = sa.text("thread IS NOT NULL")

# One entry for each deleted unit, with the batch and position of its audit row. It holds no content.
trash = Table(
    "ebbtide_trash",
    metadata,
    Column("batch", BigInteger, primary_key=True),
    Column("position", Integer, primary_key=True),
    *(Column(name, UtcDateTime, nullable=False) for name in ("at", "until", "last_write")),
    *(Column(name, Text, nullable=False) for name in ("action", "run", "tenant", "layout", "kind")),
    Column("owner", Text),
    Column("context", Text),
    Column("task", Text),
    Column("key", _CELLS, nullable=False),
    # What holds and erasures go by. It is stored, because the layout may be gone before the entry is.
    Column("guests", Text),
    Column("other_ids", Text),
    Column("tenantless", Boolean, server_default=sa.false(), info={BEFORE_UPGRADE: "tenant = 'default'"}),
    *(
        Column(name, Boolean, nullable=False)
        for name in ("has_owner", "owner_unknown", "unlabelled", "claimed")
    ),
    *(Column(name, Integer) for name in COUNTS),
    # A digest of how the layout dated the unit. Under another layout, `last_write` says nothing.
    Column("dating", Text),
    # The foreign keys that already led nowhere when the rows were deleted, a label on each line.
    Column("dangling_keys", Text),
    # For LangGraph: the thread, and its greatest checkpoint id at the deletion.
    Column("thread", Text),
    Column("newest_checkpoint", Text),
    # Whether the entry has only what a resumed run needs, and so cannot undo the deletion.
    Column("resume_only", Boolean),
    # If a resumed run needs it, and this role may not put it back: the statements that would allow that.
    Column("needed_grants", Text),
    Index("ebbtide_trash_threads", "at", postgresql_where=_OF_THREADS, sqlite_where=_OF_THREADS),
    Index("ebbtide_trash_until", "until", "batch", "position"),
    Index("ebbtide_trash_context", "context"),
)

# The copied rows. Each part of an entry is one table's, in numbered pieces of about a megabyte.
pieces = Table(
    "ebbtide_trash_pieces",
    metadata,
    Column("batch", BigInteger, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("row_count", Integer, nullable=False),
    Column("source", Text, nullable=False),
    Column("cells", _CELLS, nullable=False),
    # For rows that other units may share: the table and key of their `via` row, as a JSON object.
    Column("via_row", Text),
)

# The large objects to which an entry's rows point. The column's type makes `vacuumlo` spare them too.
objects = Table(
    "ebbtide_trash_objects",
    metadata,
    Column("batch", BigInteger, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("object", BigInteger().with_variant(OID(), "postgresql"), primary_key=True),
    Index("ebbtide_trash_objects_object", "object"),
)


def mark_ownership_unknown(database: Database, layout: str, roles: Collection[str]) -> None:
    """Notes that the layout now reads its "tenant" or "owner" otherwise, so its entries may be anyone's."""
    values = {"unlabelled": True, "claimed": False} if "tenant" in roles else {}
    values |= {"has_owner": True, "owner_unknown": True} if "owner" in roles else {}
    not_yet = sa.or_(*(trash.c[name] != value for name, value in values.items()))
    with database.write(SCAN_SECONDS) as connection:
        connection.execute(trash.update().where(trash.c.layout == layout, not_yet).values(values))
