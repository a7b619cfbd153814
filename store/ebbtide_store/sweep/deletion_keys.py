"""How a trash entry and an event name their deletion: by the batch and position of its audit row."""

from collections.abc import Iterable
from itertools import groupby

import sqlalchemy as sa

from ebbtide_store.db.conditions import either
from ebbtide_store.db.values import Expr


def among(table: sa.Table, keys: Iterable[tuple[int, int]]) -> Expr:
    """The table's rows that belong to these deletions. SQLite would not use an index for a list of pairs."""
    by_batch = groupby(sorted(keys), lambda key: key[0])
    some = ((table.c.batch == batch) & table.c.position.in_([n for _, n in its]) for batch, its in by_batch)
    return either(*some)
