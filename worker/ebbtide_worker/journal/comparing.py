"""Compares a journal with the swept database, and changes neither.

A change is made in the swept database first, and copied to the journal afterwards. So whatever the journal
has and the database lacks was lost, provided that the journal is read first.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

from sqlalchemy import func, select

from ebbtide_store.audit import audit
from ebbtide_store.db.database import Database, chunks
from ebbtide_store.holds import records as holds
from ebbtide_store.sweep.erasure_tables import erasures, units

from .entries import Erasure, Hold
from .storage import Storage


@dataclass
class HoldDifferences:
    # The revision of the database's holds that was compared.
    revision: str = ""
    lost: list[Hold] = field(default_factory=list)
    lost_releases: list[Hold] = field(default_factory=list)
    # What the journal has yet to learn: each hold, with whether it was released.
    unwritten: list[tuple[Hold, bool]] = field(default_factory=list)


def compare_holds(storage: Storage, database: Database) -> HoldDifferences:
    journalled = storage.holds()
    revision, rows = holds.snapshot(database)
    present = {hold.key: hold for hold in map(Hold.model_validate, rows)}
    absent = [hold for hold, released in journalled.items() if not (released or hold.key in present)]
    released_since = _released(database, absent)
    return HoldDifferences(
        revision,
        lost=sorted(set(absent) - set(released_since), key=lambda hold: (hold.id, hold.since)),
        lost_releases=[hold for hold, released in journalled.items() if released and hold.key in present],
        unwritten=[
            *((hold, False) for hold in present.values() if hold not in journalled),
            *((hold, True) for hold in released_since),
        ],
    )


def compare_erasures(storage: Storage, database: Database) -> tuple[list[Erasure], list[str]]:
    """The erasures that the database has lost, and the ids of those that the journal has yet to learn."""
    their_marks = storage.erasure_marks()
    sums = database.records(select(func.count(), func.coalesce(func.sum(erasures.c.mark), 0)))
    if their_marks == (tuple(sums[0]) if sums else (0, 0)):
        return [], []
    theirs = storage.erasure_revisions()
    ours = {row.id: row.revision for row in database.records(select(*erasures.c["id", "revision"]))}
    lost = [id for id, revision in theirs.items() if revision > ours.get(id, -1)]
    return storage.erasures(lost), [id for id, revision in ours.items() if revision > theirs.get(id, -1)]


def erasures_to_journal(database: Database, ids: Collection[str]) -> list[Erasure]:
    """These requests as the database has them now."""
    columns = (column for column in erasures.c if column.name in Erasure.model_fields)
    query = select(*columns, (erasures.c.state == "cancelled").label("cancelled"))
    with database.read() as connection:
        requests = connection.execute(query.where(erasures.c.id.in_(ids))).all()
        # An erasure of a whole tenant finds its units again by itself, and may have millions.
        covered: dict[str, list[str]] = {each.id: [] for each in requests if each.owner or each.context}
        for id, unit in connection.execute(
            select(units.c.erasure, units.c.unit).where(units.c.erasure.in_(covered))
        ):
            covered[id].append(unit)
    return [Erasure(**each._asdict(), covered="\n".join(covered.get(each.id, ()))) for each in requests]


def _released(database: Database, absent: Collection[Hold]) -> list[Hold]:
    """The ids of the holds whose release is in the audit. Any other missing hold was lost."""
    query = select(*audit.c["hold", "tenant", "owner", "context"]).filter_by(action="release")
    releases = {
        (row.hold, row.tenant, row.owner or "", row.context or "")
        for some in chunks({hold.id for hold in absent})
        for row in database.records(query.where(audit.c.hold.in_(some)))
    }
    return [hold for hold in absent if (hold.id, hold.tenant, hold.owner, hold.context) in releases]
