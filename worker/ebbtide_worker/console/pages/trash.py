"""What is in the trash, and restoring it."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from ebbtide_worker import inputs
from ebbtide_worker.api.access import AsAdmin, AsViewer
from ebbtide_worker.api.downloads import Download
from ebbtide_worker.api.requests import Text
from ebbtide_worker.console import wording
from ebbtide_worker.console.rendering import Filter, Page, PageNumber, done, render, reports
from ebbtide_worker.console.templating import url
from ebbtide_worker.reports.audit import csv_lines
from ebbtide_worker.trash import restore as restoring
from ebbtide_worker.trash.entries import Selection

router = APIRouter()

_CSV_COLUMNS = "tenant layout kind owner context task run deleted_at restorable_until held"


@dataclass(frozen=True)
class _Filters:
    tenant: Filter = None
    owner: Filter = None
    context: Filter = None
    run: Filter = None
    since: Filter = None

    def selection(self) -> Selection:
        since = inputs.instant(self.since, "the first day") if self.since else None
        return Selection(self.tenant, self.owner, self.context, self.run, since)


@dataclass(frozen=True)
class _Wanted(_Filters):
    """What to restore. Unlike a filter, an empty field is refused, as it would widen the restore."""

    tenant: Text | None = None
    owner: Text | None = None
    context: Text | None = None
    run: Text | None = None
    since: Text | None = None


@router.get("/trash")
def trash_page(
    request: Request, workspace: AsViewer, filters: Annotated[_Filters, Depends()], page: PageNumber = 1
) -> Response:
    entries = Page.of(restoring.restorable(workspace.database, filters.selection()), page)
    is_used = workspace.last_valid_policy().uses_trash
    return render(request, "trash", entries=entries, filters=vars(filters), is_used=is_used)


@router.get("/trash.csv")
def trash_csv(workspace: AsViewer, filters: Annotated[_Filters, Depends()]) -> Response:
    entries = restoring.restorable(workspace.database, filters.selection())
    return Download("trash.csv", "text/csv", csv_lines(_CSV_COLUMNS.split(), entries))


@router.get("/restore")
def restore_form(request: Request, workspace: AsAdmin, wanted: Annotated[_Wanted, Depends()]) -> Response:
    selection = wanted.selection()
    dated = reports(request).lookups.current(
        selection, lambda: restoring.restore(workspace, selection, dry_run=True)
    )
    return render(request, "restore", report=dated.report, wanted=vars(wanted))


@router.post("/restore")
def restore(request: Request, workspace: AsAdmin, wanted: Annotated[_Wanted, Depends()]) -> Response:
    report = restoring.restore(workspace, wanted.selection())
    warnings = [report.error] if report.error else []
    if report.refused:
        first = report.refused[0]
        warnings.append(
            f"{report.refused_total:,} could not be restored, such as {first.name}: {first.error}"
        )
    elif not report.entries_total:
        warnings.append("Nothing was restored, as nothing in the trash matches any more.")
    if report.links_lost:
        warnings.append(f"{report.links_lost:,} links from other rows could not be set again.")
    size = wording.amounts(report.restored_by_name) if +report.restored_by_name else "what was selected"
    return done(request, url("trash"), f"Restored {size}." if report.entries_total else None, warnings)
