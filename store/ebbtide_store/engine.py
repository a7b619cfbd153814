"""All that ebbtide's other two packages may import from this one, beside its public names.

It is not for applications: these names can change in any release.
"""

from ._binding import (
    copying,
    discovery,
    drafting,
    exporting,
    grants,
    inspection,
    personal_data,
    searching,
    sizes,
)
from ._binding.binder import Binder, Layout, require_can_delete
from ._binding.catalog import NeedsChange
from ._binding.grants import CannotRead
from ._binding.inspection import RowStatistics
from ._database import SCAN_SECONDS, Database, chunks
from ._deleting import (
    candidates,
    counts,
    event_bodies,
    forecast,
    history,
    measuring,
    remnants,
    rendering,
    restoring,
    shortlists,
)
from ._deleting.batch import BATCH_SECONDS, Batch
from ._deleting.model import (
    DEFAULT_TENANT,
    GOVERNS,
    JOB_OF,
    JOBS,
    UNLABELLED,
    WINDOW_OF,
    WINDOWS_OF,
    Key,
    Rules,
)
from ._deleting.outcomes import BLOCKED_REASONS, COUNTS, Candidate, Outcome, Progress
from ._deleting.pacing import Pacing
from ._deleting.sweeper import Interrupted, Position, Run, Target, new_run_id, sweep
from ._layouts import KINDS
from ._layouts.options import LayoutOptions, Name, Section, Zone, nearest
from ._native import counting
from ._records import (
    audit,
    batches,
    erasures,
    events,
    failures,
    holds,
    journal,
    pauses,
    policies,
    tenant_windows,
    timetable,
    trash,
    windows,
)
from ._time import EARLIEST, LATEST, Clock, cutoff, iso, spell, system_clock, utc
from ._urls import UnusableUrl, display, parse_url

__all__ = [
    "BATCH_SECONDS",
    "BLOCKED_REASONS",
    "COUNTS",
    "DEFAULT_TENANT",
    "EARLIEST",
    "GOVERNS",
    "JOBS",
    "JOB_OF",
    "KINDS",
    "LATEST",
    "SCAN_SECONDS",
    "UNLABELLED",
    "WINDOWS_OF",
    "WINDOW_OF",
    "Batch",
    "Binder",
    "Candidate",
    "CannotRead",
    "Clock",
    "Database",
    "Interrupted",
    "Key",
    "Layout",
    "LayoutOptions",
    "Name",
    "NeedsChange",
    "Outcome",
    "Pacing",
    "Position",
    "Progress",
    "RowStatistics",
    "Rules",
    "Run",
    "Section",
    "Target",
    "UnusableUrl",
    "Zone",
    "audit",
    "batches",
    "candidates",
    "chunks",
    "copying",
    "counting",
    "counts",
    "cutoff",
    "discovery",
    "display",
    "drafting",
    "erasures",
    "event_bodies",
    "events",
    "exporting",
    "failures",
    "forecast",
    "grants",
    "history",
    "holds",
    "inspection",
    "iso",
    "journal",
    "measuring",
    "nearest",
    "new_run_id",
    "parse_url",
    "pauses",
    "personal_data",
    "policies",
    "remnants",
    "rendering",
    "require_can_delete",
    "restoring",
    "searching",
    "shortlists",
    "sizes",
    "spell",
    "sweep",
    "system_clock",
    "tenant_windows",
    "timetable",
    "trash",
    "utc",
    "windows",
]
