"""A batch: some units under one window, handed to a runner together and deleted one by one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import func, select

from ebbtide_store.audit import audit, new_batch
from ebbtide_store.db.database import Database
from ebbtide_store.db.driver_errors import DriverError

from .check_plan import SCHEMA_CHANGED
from .history_steps import OUTCOME_OF, PIECE
from .listing import Limits, key_values
from .model import BoundUnit, Kind
from .outcomes import COUNTS, Candidate, Outcome, Swept
from .step import FAILED, Step
from .threads import RESUME_COPY_LASTS
from .transaction import steps

# A batch takes no new unit after this long, which bounds how late a pause or a shutdown is noticed.
BATCH_SECONDS = 0.5

# Units, and what became of those that were tried, by their position in the batch.
Units = Mapping[int, Candidate]
Outcomes = dict[int, Outcome]


@dataclass(frozen=True)
class Batch:
    bound_unit: BoundUnit
    limits: Limits
    action: str
    layout: str
    reason: str
    actor: str
    run: str
    at: datetime
    stop_at_failure: bool
    keep_deleted: timedelta | None
    announces: bool
    id: int = field(default_factory=new_batch)

    @property
    def kind(self) -> Kind:
        return self.bound_unit.unit.kind

    @property
    def steps(self) -> list[Step]:
        return steps(self.bound_unit, self.limits.purpose, bool(self.keep_deleted), self.announces)

    @property
    def values(self) -> dict[str, Any]:
        """The variables that are the same for each of its units."""
        own = {name: getattr(self, name) for name in ("action", "layout", "reason", "actor", "run", "at")}
        own |= {"batch": self.id, "restorable_until": self.at + (self.keep_deleted or RESUME_COPY_LASTS)}
        return {f"ebbtide_{name}": value for name, value in own.items()} | self.limits.values

    def outcome(self, unit: Candidate, answer: str | DriverError) -> Outcome:
        """Reads how a transaction ended: "deleted", the refusal of one of its steps, or a database error."""
        if isinstance(answer, DriverError):
            if answer.locked:
                return Outcome(unit, "locked")
            return Outcome(unit, "failed", str(answer), answer.foreign_key)
        if answer in ("deleted", "gone", "held", SCHEMA_CHANGED, *OUTCOME_OF):
            return Outcome(unit, OUTCOME_OF.get(answer, answer))
        if answer == "redacted":
            # Someone else has just done it, or what text is left is shared with another context.
            return Outcome(unit, "gone")
        if answer.startswith(FAILED):
            return Outcome(unit, "failed", answer.removeprefix(FAILED))
        counting = self.bound_unit.check_plan.counting
        if failure := counting and counting.failure(answer):
            return Outcome(unit, "failed", failure.message, referred_to=failure.about_others)
        for guard in self.bound_unit.unit.guards:
            if guard.reason == answer:
                return Outcome(unit, "failed", answer, referred_to=guard.after is None)
        # The unit was listed as expired, so any other verdict means that it has changed.
        return Outcome(unit, "written_since")

    def swept(self, database: Database) -> dict[str, Swept]:
        """What it has deleted, by tenant. The counts are read from the audit, so they are of commits only."""
        sums = select(audit.c.tenant, *(func.sum(audit.c[name]) for name in COUNTS)).group_by(audit.c.tenant)
        rows = database.records(sums.filter_by(at=self.at, batch=self.id))
        return {row.tenant: Swept(*row[1:]) for row in rows}

    def committed(self, database: Database) -> set[int]:
        """The positions of the units that it has deleted, for when a runner could not say."""
        query = select(audit.c.position).filter_by(at=self.at, batch=self.id)
        return {row.position for row in database.records(query)}


def unit_values(position: int, unit: Candidate) -> dict[str, Any]:
    """The variables that differ from unit to unit."""
    values = {
        "ebbtide_position": position,
        "ebbtide_tenant": unit.tenant,
        "ebbtide_owner": unit.owner,
        "ebbtide_context": unit.context,
        "ebbtide_task": unit.task,
        "ebbtide_dated_rows": unit.dated_rows,
    }
    if unit.piece:
        values |= {PIECE[name].key: value for name, value in unit.piece._asdict().items()}
    return values | key_values(unit.key)
