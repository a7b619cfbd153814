"""Leases and retries, for the tables whose rows are work that several processes share.

A process claims a row by moving a time in it forward. If the process dies, that time passes and another
claims the row, so no work is lost and no broker has to redeliver anything.
"""

import random
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Column, Connection, Row

from .values import Expr

# A wait is lengthened by up to this share, so that rows which failed together are not retried together.
JITTER = 0.2


@dataclass(frozen=True, eq=False)
class Leases:
    """The leases on the rows of one table."""

    # When a row's lease runs out. In most tables it is also when the row is next due.
    until: Column[datetime]
    # Names the claim, so that a process can tell whether it still has the row. It is NULL between claims.
    token: Column[str] | None = None

    def is_free(self, now: datetime) -> Expr:
        lapsed = self.until <= now
        return lapsed if self.token is None else self.token.is_(None) | lapsed

    def claim(
        self,
        connection: Connection,
        until: datetime,
        *conditions: Expr,
        most: int = 1,
        order_by: Sequence[Expr] = (),
        also: Mapping[str, Any] = {},
    ) -> Sequence[Row[Any]]:
        """Leases the first rows that meet the conditions, passing over those that another is claiming.

        The conditions say which rows are free: `is_free`, or that their time has come. `also` sets other
        columns.
        """
        table = self.until.table
        wanted = sa.select(*table.primary_key).where(*conditions).order_by(*order_by).limit(most)
        # PostgreSQL could run a plain subquery twice, and so claim more than the limit.
        chosen = wanted.with_for_update(skip_locked=True, of=table).cte("chosen")
        values = {self.until.name: until, **also}
        if self.token is not None:
            values[self.token.name] = secrets.token_hex(8)
        lease = table.update().where(sa.tuple_(*table.primary_key).in_(sa.select(chosen))).values(values)
        return connection.execute(lease.returning(table)).all()

    def renew(
        self, connection: Connection, until: datetime, *held: Expr, also: Mapping[str, Any] = {}
    ) -> Sequence[Row[Any]]:
        """Extends the leases that `held` selects. Returns their rows, so a lost lease is missing."""
        table = self.until.table
        renewal = table.update().where(*held).values({self.until.name: until, **also})
        return connection.execute(renewal.returning(table)).all()


def backoff(failures: int, first: timedelta, longest: timedelta) -> timedelta:
    """The wait after this many failures in a row. It doubles from `first` up to `longest`, plus jitter."""
    doubled = first.total_seconds() * 2.0 ** min(failures - 1, 64)
    seconds = min(doubled, max(first, longest).total_seconds())
    return timedelta(seconds=seconds * random.uniform(1, 1 + JITTER))
