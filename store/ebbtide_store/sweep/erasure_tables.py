"""The tables of erasure requests, and of the units that each covers. The journal keeps a copy of both."""

import sqlalchemy as sa
from sqlalchemy import JSON, Boolean, Column, Index, Integer, Table, Text

from ebbtide_store.db.stand_ins import BEFORE_UPGRADE
from ebbtide_store.db.tables import metadata
from ebbtide_store.times import UtcDateTime

UNRESOLVED = sa.text("state = 'partial' AND resolved_at IS NULL")
_HELD_BEFORE_UPGRADE = "CASE WHEN state = 'pending' AND CAST(holds AS text) <> '[]' THEN 'holds' END"

erasures = Table(
    "ebbtide_erasures",
    metadata,
    Column("id", Text, primary_key=True),
    # While it is pending: a digest of whom it names, so that asking again finds the same request.
    Column("scope", Text),
    Column("tenant", Text, nullable=False),
    Column("owner", Text),
    Column("context", Text),
    Column("reason", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("requested_at", UtcDateTime, nullable=False),
    # When it was last asked for. It does not cover what began later.
    Column("covers_until", UtcDateTime, nullable=False),
    Column("state", Text, nullable=False),
    Column("closed_at", UtcDateTime),
    # `revision` rises with each change that the journal must learn of, and `mark` is a checksum of it and
    # the id. Equal sums of marks mean that the journal is current.
    Column("revision", Integer, nullable=False),
    Column("mark", Integer, nullable=False),
    # The settings of each layout when its units were listed. A layout that is missing is yet to be listed.
    Column("listed_by", JSON, nullable=False),
    # The units that it may cover and cannot be sure of, each with the reason. They make it partial.
    Column("not_searched", JSON, nullable=False),
    Column("failures", Integer, nullable=False),
    # The ids of the holds that stopped its last attempt.
    Column("holds", JSON, nullable=False),
    # When to try next. During an attempt, that is when the lease runs out.
    Column("due_at", UtcDateTime, nullable=False),
    Column("lease", Text),
    Column("receipt", JSON(none_as_null=True)),
    *(
        Column(name, Boolean, nullable=False, server_default=sa.false(), info={BEFORE_UPGRADE: "1 = 0"})
        for name in ("everything", "exact")
    ),
    Column("waits_for", Text, info={BEFORE_UPGRADE: _HELD_BEFORE_UPGRADE}),
    # A partial request needs attention until a later one completes, or an operator closes it.
    Column("resolved_at", UtcDateTime),
    Column("resolved_by", Text),
    Index("ebbtide_erasures_scope", "scope", unique=True),
    Index("ebbtide_erasures_state", "state", "mark"),
    Index("ebbtide_erasures_due", "state", "due_at"),
    Index("ebbtide_erasures_waiting", "state", "waits_for", "requested_at"),
    Index("ebbtide_erasures_newest", "requested_at"),
    Index("ebbtide_erasures_unresolved", "tenant", postgresql_where=UNRESOLVED, sqlite_where=UNRESOLVED),
)

units = Table(
    "ebbtide_erasure_units",
    metadata,
    Column("erasure", Text, primary_key=True),
    # A digest, since a key can be too long for an index.
    Column("id", Text, primary_key=True),
    Column("unit", Text, nullable=False),
    Column("done", Boolean, nullable=False),
    # While the request is pending: the unit's event and files, as JSON, in case its rows go first.
    Column("notes", Text),
)
