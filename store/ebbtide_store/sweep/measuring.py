"""Counts what a window would expire, for the brake. Nothing here writes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime

from sqlalchemy import Connection

from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.reading import read_latest

from . import counts, history_counts
from .model import DEFAULT_TENANT, UNLABELLED, BoundUnit


def expired(
    database: Database, kinds: Sequence[BoundUnit], cutoffs: Mapping[str, datetime], now: datetime
) -> Counter[str]:
    """How many units are past their tenant's cutoff. Held ones count, since they go when the hold ends.

    Unlabelled units count for the default tenant, and under the key `UNLABELLED` by its own cutoff.
    """
    found = Counter[str]()

    def add(
        connection: Connection, bound_unit: BoundUnit, limits: Mapping[str, datetime], apart: bool
    ) -> None:
        moment = counts.Moment(now, {**limits, UNLABELLED: now})
        for group in counts.groups(connection, bound_unit, [moment], only_old=True):
            if group.verdicts[0] in ("expired", "held") and (group.unlabelled or not apart):
                found[UNLABELLED if apart else group.tenant] += group.units

    with read_latest(database, SCAN_SECONDS) as connection:
        for bound_unit in kinds:
            add(connection, bound_unit, cutoffs, apart=False)
            if UNLABELLED in cutoffs and bound_unit.unit.may_be_unlabelled:
                add(connection, bound_unit, {DEFAULT_TENANT: cutoffs[UNLABELLED]}, apart=True)
    return found


def present(database: Database, kinds: Sequence[BoundUnit]) -> Counter[str]:
    """How many units each tenant has. Unlabelled ones count for the default tenant, and for `UNLABELLED`."""
    found = Counter({UNLABELLED: 0})
    with read_latest(database, SCAN_SECONDS) as connection:
        for bound_unit in kinds:
            groups = counts.by_tenant(connection, bound_unit)
            found[UNLABELLED] += sum(group.units for group in groups if group.unlabelled)
            if bound_unit.unit.kind == "history":
                # A shorter window takes more of the same threads, so history is counted in checkpoints.
                found.update(history_counts.by_tenant(connection, bound_unit))
            else:
                for group in groups:
                    found[group.tenant] += group.units
    return found


def unlabelled(database: Database, kinds: Sequence[BoundUnit]) -> int:
    with read_latest(database, SCAN_SECONDS) as connection:
        return sum(counts.unlabelled(connection, bound_unit) for bound_unit in kinds)
