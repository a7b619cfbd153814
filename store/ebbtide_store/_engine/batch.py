"""A batch: some units of one tenant, handed to the database together and deleted one by one."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Text, cast, func, select

from .._books.audit import new_batch
from .._books.tables import audit
from .._database import Database
from .._faults import Fault
from .report import COUNTS, Candidate, Swept

# A batch takes no new unit after this long, which bounds how late a pause or a shutdown is noticed.
BATCH_SECONDS = 0.5

# For each unit tried and not deleted, by position: the verdict that kept it, or what went wrong.
Refusals = dict[int, str | Fault]


@dataclass(frozen=True)
class Batch:
    action: str
    tenant: str
    layout: str
    reason: str
    actor: str
    run: str
    at: datetime
    # None erases.
    cutoff: datetime | None
    holds_at: datetime
    stop_at_failure: bool
    batch: int = field(default_factory=new_batch)

    def committed(self, database: Database) -> tuple[set[int], Swept]:
        """The positions deleted, and their counts. The audit is the only source of either."""
        positions = func.aggregate_strings(cast(audit.c.position, Text), " ")
        query = select(positions, *(func.coalesce(func.sum(audit.c[name]), 0) for name in COUNTS))
        (row,) = database.books(query.where(audit.c.at == self.at, audit.c.batch == self.batch))
        return set(map(int, (row[0] or "").split())), Swept(*row[1:])


def unit_values(position: int, unit: Candidate) -> tuple[Any, ...]:
    """In the order of `Steps.given`."""
    return unit.owner, unit.context, unit.task, position, unit.dated_rows, *unit.key
