"""Tells what some statements really changed, triggers and foreign keys included. A restore uses it.

A deletion makes the same counts in its own steps, so that the server-side loop can run them.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from ebbtide_store.db.copies import TableName
from ebbtide_store.db.dialect import Dialect
from ebbtide_store.errors import LayoutMismatch
from ebbtide_store.sweep.self_check import BASELINE

from .effects import Effects, Forecaster


class Changed(NamedTuple):
    inserted: int
    updated: int
    deleted: int


@dataclass
class Seen:
    """Tables are named as the catalog names them, and a partition as the top of its tree."""

    connection: Connection
    dialect: Dialect
    # The real name of each table that the caller writes.
    roots: dict[TableName, TableName]
    # What writing those is forecast to set off. `effects.blame(table)` names the culprits.
    effects: Effects
    # The tables that may be changed without showing in `changes`. No full-text mirror is among them.
    unwatchable: set[TableName]
    # Filled in at the end of the `with` block.
    changes: dict[TableName, Changed] = field(default_factory=dict)

    def rows_written(self, table: TableName) -> int:
        """How many rows that this transaction wrote are still there. Ask inside the block. It may scan."""
        count = self.dialect.changes.rows_written(self.roots.get(table, table))
        return int(self.connection.execute(sa.select(count)).scalar_one())


@contextmanager
def watch(connection: Connection, dialect: Dialect, tables: Collection[TableName]) -> Iterator[Seen]:
    """Counts the changes of the block, which inserts into and updates `tables`, in an open transaction.

    Deferred triggers and constraints are fired at its end. After an exception, roll the transaction back.
    """
    changes, roots = dialect.changes, dialect.keys.roots(connection, tables)
    if why := changes.why_blind(connection):
        raise LayoutMismatch(f"what a trigger changes cannot be checked, because {why}")
    forecaster = Forecaster(
        connection, dialect, cache(lambda root: dialect.keys.referring_to(connection, [root]))
    )
    effects = forecaster.follow(
        [(root, event) for root in roots.values() for event in ("INSERT", "UPDATE")], widely=True
    )
    fired_by_deleting = forecaster.follow((root, "DELETE") for root in roots.values()).triggers
    indexes = dialect.fulltext.mirrors(connection, {*roots.values()}, fired_by_deleting)
    mirrors = [mirror for mirror in indexes if mirror.table not in roots.values()]
    unwatchable = changes.unwatchable(connection, effects.tables) - {mirror.table for mirror in mirrors}
    for statement in changes.start(connection, effects.tables):
        connection.execute(sa.text(statement.replace(":", r"\:")))
    baseline = changes.baseline(effects.tables)
    before = {BASELINE.key: None if baseline is None else connection.scalar(sa.select(baseline))}
    seen = Seen(connection, dialect, roots, effects, unwatchable)
    yield seen
    for firing in changes.fire_deferred_triggers():
        connection.execute(firing)
    for schema, name, *amounts in connection.execute(sa.select(changes.since(BASELINE)), before):
        if any(amounts) and all((schema, name) != mirror.table for mirror in mirrors):
            seen.changes[schema, name] = Changed(*map(int, amounts))
    for ending in changes.stop():
        connection.execute(ending)
