"""Whether a layout's times are read in the right zone."""

from datetime import datetime, timedelta

from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.layouts.binding import Binder, Layout
from ebbtide_store.times import format_duration
from ebbtide_worker.wording import counted

from . import inspection
from .inspection import RowStatistics
from .report import Report

# Writers' clocks differ a little. The smallest difference between two zones is three times this.
_CLOCK_SLACK = timedelta(minutes=5)
# A clock in the eastmost zone, read as if it were in the westmost.
_WIDEST_GAP = timedelta(hours=26)


def future_from(layout: Layout, now: datetime) -> datetime:
    """A context that was written later than this has a wrong time."""
    return now + _CLOCK_SLACK + _WIDEST_GAP * layout.units["context"].unit.zone_unknown


def check(report: Report, database: Database, layout: Layout, contexts: RowStatistics, now: datetime) -> None:
    if contexts.future and contexts.newest:
        lead = format_duration(timedelta(minutes=round((contexts.newest - now) / timedelta(minutes=1))))
        zoned = "timezone" in type(layout.options).model_fields and contexts.newest - now < _WIDEST_GAP
        cure = "Set `timezone` to the zone that the writers use" if zoned else "Check the writers' clocks"
        message = f"{counted(contexts.future, 'context')} last written in the future, by up to {lead}."
        report.add("problem", "future_times", f"{message} {cure}.", layout.name)
    if layout.units["context"].unit.zone_unknown and _depends_on_the_zone(database, layout, contexts, now):
        message = (
            "its times have no offset, so they are read as late as they can be, and data written in UTC "
            "stays 12 hours longer. Set `timezone` to the zone that the writers use."
        )
        report.add("warning", "timezone", message, layout.name)


def _depends_on_the_zone(database: Database, layout: Layout, contexts: RowStatistics, now: datetime) -> bool:
    """A column of text may hold only times that have an offset. Reading it in another zone tells."""
    in_utc = Binder(database).bind(layout.name, layout.options.model_copy(update={"timezone": "UTC"}))
    with database.read(SCAN_SECONDS) as connection:
        other = inspection.statistics(connection, in_utc.units["context"], now)
    return (other.oldest, other.newest) != (contexts.oldest, contexts.newest)
