"""A batch: some units of one tenant, handed to the database together and deleted one by one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import select

from .._books.audit import new_batch
from .._books.tables import audit
from .._database import Database
from .._faults import Fault
from .listing import key_values
from .report import COUNTS, Candidate, Swept

# A batch takes no new unit after this long, which bounds how late a pause or a shutdown is noticed.
BATCH_SECONDS = 0.25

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
        query = select(audit.c.position, *audit.c[COUNTS]).filter_by(at=self.at, batch=self.batch)
        columns: Sequence[Sequence[int]] = list(zip(*database.books(query), strict=True)) or [()]
        return set(columns[0]), Swept(*map(sum, columns[1:]))


def unit_values(position: int, candidate: Candidate) -> dict[str, Any]:
    """In the order of `steps.UNIT_VALUES`, then the key."""
    return {
        "owner": candidate.owner,
        "context": candidate.context,
        "task": candidate.task,
        "position": position,
        "dated_rows": candidate.dated_rows,
        **key_values(candidate.key),
    }
