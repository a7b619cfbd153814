"""The audit, a page at a time or as CSV."""

from dataclasses import dataclass
from datetime import time
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Depends, Request, Response

from ebbtide_store import InvalidInput
from ebbtide_store.audit import COLUMNS, Action
from ebbtide_worker import inputs
from ebbtide_worker.api.access import AsViewer
from ebbtide_worker.api.downloads import Download
from ebbtide_worker.console.rendering import PAGE_ROWS, Filter, render, reports
from ebbtide_worker.reports import audit

router = APIRouter()


@dataclass(frozen=True)
class _Filters:
    tenant: Filter = None
    owner: Filter = None
    context: Filter = None
    action: Filter = None
    run: Filter = None
    since: Filter = None
    until: Filter = None

    def for_reading(self) -> dict[str, Any]:
        if self.action not in (None, *get_args(Action)):
            raise InvalidInput(f"the action must be one of {', '.join(get_args(Action))}")
        return vars(self) | {
            "since": self.since and inputs.instant(self.since, "the first day"),
            "until": self.until and inputs.instant(self.until, "the last day", time_of_day=time.max),
        }


_Filtered = Annotated[_Filters, Depends()]


@router.get("/audit")
def audit_page(request: Request, workspace: AsViewer, filters: _Filtered, after: Filter = None) -> Response:
    wanted = filters.for_reading()

    def read() -> audit.AuditPage:
        return audit.page(workspace.database, PAGE_ROWS, after, **wanted)

    # The audit has an index only on its time and its context. Another filter may read all of it.
    is_slow = not filters.context and any((filters.tenant, filters.owner, filters.action, filters.run))
    page = reports(request).lookups.current(("audit", filters, after), read).report if is_slow else read()
    kinds = {name: options.kind for name, options in workspace.last_valid_policy().layouts.items()}
    return render(
        request, "audit", page=page, filters=vars(filters), after=after, kinds=kinds, actions=get_args(Action)
    )


@router.get("/audit.csv")
def audit_csv(workspace: AsViewer, filters: _Filtered) -> Response:
    rows = audit.read(workspace.database, **filters.for_reading())
    return Download("audit.csv", "text/csv", audit.csv_lines(COLUMNS, rows))
