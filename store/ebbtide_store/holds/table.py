"""The table of holds, and the keys by which a hold is looked up."""

from collections.abc import Mapping
from datetime import datetime
from functools import reduce

import sqlalchemy as sa
from sqlalchemy import Column, Index, Integer, Table, Text

from ebbtide_store.db.folding import folded
from ebbtide_store.db.stand_ins import BEFORE_UPGRADE
from ebbtide_store.db.tables import metadata
from ebbtide_store.db.values import Expr
from ebbtide_store.times import UtcDateTime

# In `owner` or `context`: the hold is not narrowed by it.
NOT_NAMED = ""
# The same in a key. A folded name has no capitals, so neither this nor the separator can be part of one.
ANY: Expr = sa.literal_column("'ANY'", Text)
_SEPARATOR = sa.literal_column("' AND '", Text)

# Each key joins some of a hold's folded names. The shorter ones serve data whose other names are unknown.
KEYS = {
    "full_key": ("tenant", "owner", "context"),
    "any_owner_key": ("tenant", "context"),
    "any_tenant_key": ("owner", "context"),
    "context_key": ("context",),
}


def joined(*names: Expr) -> Expr:
    """The key that these folded names make. It is NULL if one of them is."""
    return reduce(lambda key, name: key.concat(_SEPARATOR).concat(name), names)


def key_of(key: str, hold: Mapping[str, Expr]) -> Expr:
    """One of a hold's keys, from its tenant, owner and context."""
    return joined(*(sa.case((hold[r] == NOT_NAMED, ANY), else_=folded(hold[r])) for r in KEYS[key]))


_KEY_TYPE = Text().with_variant(Text(collation="C"), "postgresql")
_NAMES = {role: sa.column(role, Text) for role in KEYS["full_key"]}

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
    # PostgreSQL computes these. On SQLite they are NULL until `records.fill_in_keys` has run.
    *(Column(key, _KEY_TYPE, info={BEFORE_UPGRADE: key_of(key, _NAMES)}) for key in KEYS),
    *(Index(f"ebbtide_holds_{key}", key) for key in KEYS),
    Index("ebbtide_holds_until", "until"),
    sqlite_autoincrement=True,
)


def in_force_at(at: Expr | datetime) -> Expr:
    return holds.c.until.is_(None) | (holds.c.until > at)
