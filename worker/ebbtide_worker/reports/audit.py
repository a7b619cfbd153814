"""The audit as reports: its rows, a page of them, CSV, and the deletions of each day."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from itertools import islice
from typing import Any

from pydantic import ConfigDict
from sqlalchemy import func, select

from ebbtide_store import InvalidInput, Swept, audit
from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.reporting import Report
from ebbtide_store.sweep.outcomes import COUNTS
from ebbtide_store.times import iso
from ebbtide_worker.wording import printable

_CURSOR_TIME = "%Y%m%d%H%M%S%f"
# A spreadsheet runs a cell that starts so, unless an apostrophe comes first. Some split cells at semicolons.
_BEFORE_FORMULA = re.compile(r"""(?:^|(?<=;))(?=[\s"]*[=+@-])""")


class AuditRow(Report):
    """One deletion, hold, approval, pause or export, or one day on which retention ran."""

    model_config = ConfigDict(extra="allow")

    at: datetime
    action: str
    tenant: str | None
    layout: str | None
    owner: str | None
    context: str | None
    task: str | None
    reason: str | None
    actor: str | None
    run: str | None
    contexts: int | None
    tasks: int | None
    messages: int | None
    digests: int | None
    state_keys: int | None

    @property
    def counts(self) -> Swept | None:
        return None if self.contexts is None else Swept(*(getattr(self, name) or 0 for name in COUNTS))


class AuditPage(Report):
    rows: list[AuditRow]
    next: str | None
    """The `after` that gives the older rows, if there are any."""


class Day(Report):
    """The contexts that were deleted on one day, in UTC."""

    day: date
    swept: int
    erased: int


def read(database: Database, **filters: Any) -> Iterator[AuditRow]:
    """The rows that match `audit.read`'s filters, newest first."""
    return map(AuditRow.model_validate, audit.read(database, **filters))


def page(database: Database, size: int, after: str | None = None, **filters: Any) -> AuditPage:
    """One page of the audit, newest first.

    A cursor is a time, and how many rows of that time were shown, so new rows do not shift the pages.
    """
    at, shown = _parse_cursor(after) if after else (None, 0)
    if at:
        filters["until"] = min(filter(None, [at + timedelta(microseconds=1), filters.get("until")]))
    rows = list(islice(read(database, page_rows=shown + size + 2, **filters), shown, shown + size + 1))
    if len(rows) <= size:
        return AuditPage(rows=rows, next=None)
    rows, last = rows[:size], rows[size - 1].at
    shown = sum(row.at == last for row in rows) + (shown if last == at else 0)
    return AuditPage(rows=rows, next=f"{last.astimezone(UTC):{_CURSOR_TIME}}-{shown}")


def _parse_cursor(cursor: str) -> tuple[datetime, int]:
    if found := re.fullmatch("([2-8][0-9]{19})-([0-9]{1,6})", cursor):
        with suppress(ValueError):
            return datetime.strptime(found[1], _CURSOR_TIME).replace(tzinfo=UTC), int(found[2])
    raise InvalidInput("`after` must be the `next` of an earlier page")


def deleted_by_day(database: Database, now: datetime, days: int = 30) -> list[Day]:
    """The last days, oldest first. Each is one range of the audit's primary key."""
    row, found = audit.audit.c, []
    contexts = func.sum(row.contexts)
    totals = select(contexts.filter(row.action == "sweep"), contexts.filter(row.action == "erase"))
    for day in (now.astimezone(UTC).date() - timedelta(days=back) for back in reversed(range(days))):
        start = datetime.combine(day, time.min, UTC)
        swept = erased = None
        if database.installed:
            with database.read(SCAN_SECONDS) as connection:
                of_the_day = totals.where(row.at >= start, row.at < start + timedelta(days=1))
                swept, erased = connection.execute(of_the_day).one()
        found.append(Day(day=day, swept=swept or 0, erased=erased or 0))
    return found


def csv_lines(columns: Iterable[str], rows: Iterable[Report]) -> Iterator[str]:
    """A header, and a line for each row. No cell can act as a formula in a spreadsheet."""
    names = list(columns)
    yield _csv_line(names)
    for row in rows:
        yield _csv_line(getattr(row, name) for name in names)


def _csv_line(values: Iterable[Any]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(_csv_cell, values))
    return line.getvalue()


def _csv_cell(value: Any) -> Any:
    if not isinstance(value, str):
        return iso(value) if isinstance(value, datetime) else value
    return printable(_BEFORE_FORMULA.sub("'", value))
