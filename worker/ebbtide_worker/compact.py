"""`ebbtide compact`: gives the space that deleted rows have left back to the disk."""

import threading
import time
from typing import Literal

from ebbtide_store.db.compaction import Rewritable
from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.tables import metadata
from ebbtide_store.errors import StoreUnavailable
from ebbtide_store.reporting import Report
from ebbtide_store.sweep.copy_plan import name_of

from .bound_policy import BoundPolicy
from .wording import format_bytes

# A rewrite locks the application out, so it must gain both this much and this share.
_LEAST_BYTES, _LEAST_SHARE = 200_000, 0.2
# How long a table that is in use is tried for, and how long between two tries.
PATIENCE_SECONDS, _PAUSE_SECONDS = 10.0, 0.1


class Rewrite(Report):
    name: str
    """A table, or on SQLite the file."""
    bytes: int
    gain: int
    """An estimate of the bytes that would be freed."""
    needs: int
    """The free disk space that the rewrite takes while it runs."""
    state: Literal["planned", "refused", "compacted", "in_use", "failed"]
    why: str | None = None
    freed: int = 0


class Compacting(Report):
    rewrites: list[Rewrite]
    """The one that gains most comes first."""
    locks: str
    free_disk: int | None
    """Null where it cannot be told, as on PostgreSQL."""

    @property
    def planned(self) -> list[Rewrite]:
        return [each for each in self.rewrites if each.state == "planned"]


def plan(bound: BoundPolicy) -> Compacting:
    """What is worth rewriting among the layouts' tables and ebbtide's own. It changes nothing."""
    database, compaction = bound.database, bound.database.dialect.compaction
    units = [bound_unit.unit for layout in bound.layouts for bound_unit in layout.units.values()]
    tables = {*(part.table for unit in units for part in unit.parts), *metadata.tables.values()}
    with database.read(SCAN_SECONDS) as connection:
        found = compaction.survey(connection, {name_of(table) for table in tables}, _LEAST_BYTES)
    free_disk = compaction.free_disk(database.url)
    rewrites = [_planned(each, free_disk) for each in found]
    worthwhile = [each for each in rewrites if each.gain >= max(_LEAST_BYTES, _LEAST_SHARE * each.bytes)]
    worthwhile.sort(key=lambda each: -each.gain)
    return Compacting(rewrites=worthwhile, locks=compaction.locks, free_disk=free_disk)


def carry_out(database: Database, planned: Rewrite, stopping: threading.Event) -> None:
    """Makes one rewrite, and records in it how that went."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    try:
        with database.connect() as connection:
            while (size := database.dialect.compaction.rewrite(connection, planned.name)) is None:
                if time.monotonic() > deadline or stopping.wait(_PAUSE_SECONDS):
                    planned.state, planned.why = "in_use", "it was in use: try again at a quieter time"
                    return
    except StoreUnavailable as error:
        planned.state, planned.why = "failed", str(error)
        return
    planned.state, planned.freed = "compacted", max(planned.bytes - size, 0)


def _planned(found: Rewritable, free_disk: int | None) -> Rewrite:
    why = found.obstacle
    if free_disk is not None and free_disk < found.bytes_needed:
        why = (
            f"it needs {format_bytes(found.bytes_needed)} of free disk, and there is "
            f"{format_bytes(free_disk)}"
        )
    return Rewrite(
        name=found.name,
        bytes=found.bytes,
        gain=found.bytes - found.bytes_after,
        needs=found.bytes_needed,
        state="refused" if why else "planned",
        why=why,
    )
