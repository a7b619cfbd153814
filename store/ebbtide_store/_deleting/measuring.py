"""Counts what a window would expire, for the brake. Nothing here writes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime

from sqlalchemy import Connection

from .._database import SCAN_SECONDS, Database
from .._dialects.reading import read_latest
from . import counts
from .model import DEFAULT_TENANT, UNLABELLED, Rules


def expired(
    database: Database, kinds: Sequence[Rules], cutoffs: Mapping[str, datetime], now: datetime
) -> Counter[str]:
    """How many units are past their tenant's cutoff. Held ones count, since they go when the hold ends.

    Unlabelled units count for the default tenant, and under the key `UNLABELLED` by its own cutoff.
    """
    found = Counter[str]()

    def add(connection: Connection, rules: Rules, limits: Mapping[str, datetime], apart: bool) -> None:
        for tally in counts.tally(connection, rules, {**limits, UNLABELLED: now}, now):
            if tally.verdict in ("expired", "held") and (tally.unlabelled or not apart):
                found[UNLABELLED if apart else tally.tenant] += tally.units

    with read_latest(database, SCAN_SECONDS) as connection:
        for rules in kinds:
            add(connection, rules, cutoffs, apart=False)
            if UNLABELLED in cutoffs and rules.unit.may_be_unlabelled:
                add(connection, rules, {DEFAULT_TENANT: cutoffs[UNLABELLED]}, apart=True)
    return found


def present(database: Database, kinds: Sequence[Rules]) -> Counter[str]:
    """How many units each tenant has. Unlabelled ones count for the default tenant, and for `UNLABELLED`."""
    found = Counter({UNLABELLED: unlabelled(database, kinds)})
    with read_latest(database, SCAN_SECONDS) as connection:
        for rules in kinds:
            for tenant, _, units in counts.ages(connection, rules, []):
                found[tenant] += units
    return found


def unlabelled(database: Database, kinds: Sequence[Rules]) -> int:
    with read_latest(database, SCAN_SECONDS) as connection:
        return sum(counts.unlabelled(connection, rules) for rules in kinds)
