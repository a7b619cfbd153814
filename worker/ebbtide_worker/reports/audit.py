"""The audit's rows as a report, and as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from pydantic import ConfigDict

from ebbtide_store import Swept, audit
from ebbtide_store.db.database import Database
from ebbtide_store.reporting import Report
from ebbtide_store.sweep.outcomes import COUNTS
from ebbtide_store.times import iso
from ebbtide_worker.wording import printable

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


def read(database: Database, **filters: Any) -> Iterator[AuditRow]:
    """The rows that match `audit.read`'s filters, newest first."""
    return map(AuditRow.model_validate, audit.read(database, **filters))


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
