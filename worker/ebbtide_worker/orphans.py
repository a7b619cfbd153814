"""What a sweep does before it takes orphans: it brakes a table that is mostly orphans, and dates the rest.

A wrong `key` makes every row of a table look orphaned. So a layout's orphans wait while one of its tables is
mostly orphans, until someone approves that table's key.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from sqlalchemy import func

from ebbtide_store import audit
from ebbtide_store.db import shared
from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.derived import columns_read_by
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.sweep import last_writes
from ebbtide_store.sweep.driver import Run
from ebbtide_store.sweep.model import BoundUnit, Part, rows_of

# The shared value that lists the approved links.
_APPROVED = "approved_orphans"


@dataclass(frozen=True)
class MostlyOrphans:
    """A table in which more than half of the rows that name a parent are orphans."""

    layout: str
    table: str
    # The table, and the columns that tie its rows to their parents. An approval is for exactly this.
    link: str
    orphans: int
    rows: int

    def __str__(self) -> str:
        return (
            f"[layouts.{self.layout}] finds that {self.orphans:,} of {self.rows:,} rows of {self.table} are "
            "orphans, as a wrong `key` would"
        )


def waiting(database: Database, layouts: Iterable[Layout]) -> list[MostlyOrphans]:
    """The tables that wait for approval. It reads each table that can hold orphans, and writes nothing."""
    measured = (
        _measure(database, each.name, each.units["orphan"]) for each in layouts if "orphan" in each.units
    )
    return _unapproved(database, [table for tables in measured for table in tables])


def review(database: Database, layouts: Iterable[Layout], run: Run) -> list[MostlyOrphans]:
    """`waiting`, for a sweep. It reads the tables once in each run, and notes the orphans that are new."""
    measured = (
        _review_once(database, each.name, each.units["orphan"], run.id, run.dry_run)
        for each in layouts
        if "orphan" in each.units
    )
    return _unapproved(database, [table for tables in measured for table in tables])


def describe_wait(tables: Sequence[MostlyOrphans]) -> str:
    return f"{'; '.join(map(str, tables))}. No orphan of such a layout goes until `ebbtide approve`."


def approve(database: Database, tables: Sequence[MostlyOrphans], actor: str) -> None:
    """Records that these tables' keys are right. They are not asked about again."""
    with database.write() as connection:
        approved = shared.lock(database, connection, _APPROVED, [])
        shared.put(database, connection, _APPROVED, sorted({*approved, *(table.link for table in tables)}))
        for table in tables:
            audit.record(connection, database.now(), "approve", actor, layout=table.layout, reason=str(table))


@lru_cache(maxsize=32)
def _review_once(
    database: Database, layout: str, bound_unit: BoundUnit, _run_id: str, dry_run: bool
) -> list[MostlyOrphans]:
    if not dry_run:
        last_writes.note_sightings(database, bound_unit.unit)
    return _measure(database, layout, bound_unit)


def _measure(database: Database, layout: str, bound_unit: BoundUnit) -> list[MostlyOrphans]:
    found = []
    with database.read(SCAN_SECONDS) as connection:
        for part in bound_unit.unit.anchors:
            if not (orphans := connection.scalar(rows_of(part).add_columns(func.count()))):
                continue
            every = rows_of(replace(part, unless=None)).add_columns(func.count())
            rows = connection.execute(every).scalar_one()
            if 2 * orphans > rows:
                found.append(MostlyOrphans(layout, part.table.name, _link(part), orphans, rows))
    return found


def _link(part: Part) -> str:
    assert part.unless is not None
    return f"{part.table.fullname}: {' '.join(sorted(map('.'.join, columns_read_by(part.unless))))}"


def _unapproved(database: Database, tables: list[MostlyOrphans]) -> list[MostlyOrphans]:
    approved = (shared.get(database, _APPROVED) or ()) if tables else ()
    return [table for table in tables if table.link not in approved]
