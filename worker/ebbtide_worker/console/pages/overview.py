"""The overview: whether retention is working, and each tenant's standing. Also pausing and resuming."""

from collections import defaultdict
from dataclasses import dataclass

from fastapi import APIRouter, Request, Response

from ebbtide_schedules.brake.decision import Cut
from ebbtide_store.findings import Finding
from ebbtide_store.sweep import pauses
from ebbtide_worker import coverage
from ebbtide_worker.api.access import AsAdmin, AsViewer
from ebbtide_worker.api.requests import Text
from ebbtide_worker.console import wording
from ebbtide_worker.console.rendering import Filter, Form, Page, PageNumber, done, render, reports
from ebbtide_worker.console.templating import url
from ebbtide_worker.erasure import requests as erasures
from ebbtide_worker.reports import audit
from ebbtide_worker.reports.status import Status, status
from ebbtide_worker.workspace import Workspace

router = APIRouter()

_MOST_OF_ONE_KIND = 3


@dataclass(frozen=True)
class Survey:
    """The data of the overview page. Its totals are worked out once, not at each load."""

    status: Status
    days: list[audit.Day]
    # What needs attention, problems first, each with how many more findings of its kind are not shown.
    attention: list[tuple[Finding, int]]
    cuts: dict[Finding, Cut]
    overdue: int
    holds: int
    open_erasures: int
    deletes_anything: bool


def _survey(workspace: Workspace) -> Survey:
    report = status(workspace)
    by_code = defaultdict[str, list[Finding]](list)
    for entry in report.tenants:
        for finding in entry.findings:
            by_code[finding.code].append(finding)
    attention = [(finding, 0) for finding in report.notices if finding.level != "ok"]
    for alike in by_code.values():
        *first, last = alike[:_MOST_OF_ONE_KIND]
        attention += [*((finding, 0) for finding in first), (last, len(alike) - len(first) - 1)]
    return Survey(
        status=report,
        days=audit.deleted_by_day(workspace.database, report.now),
        attention=sorted(attention, key=lambda each: not each[0].stops_deleting),
        cuts=wording.cuts_by_finding(report.tenants),
        overdue=sum(entry.overdue for entry in report.tenants),
        holds=sum(entry.holds for entry in report.tenants),
        open_erasures=sum(each.requests for each in erasures.backlogs(workspace.database).values()),
        deletes_anything=any(any(entry.in_force.values()) for entry in report.tenants),
    )


@router.get("/")
def overview(request: Request, workspace: AsViewer, name: Filter = None, page: PageNumber = 1) -> Response:
    dated = reports(request).surveys.latest("overview", lambda: _survey(workspace))
    wanted = (name or "").strip().casefold()
    tenants = (entry for entry in dated.report.status.tenants if wanted in entry.tenant.casefold())
    pause = pauses.in_force(workspace.database).get(pauses.EVERYONE)
    return render(request, "overview", dated=dated, tenants=Page.of(tenants, page), name=name, pause=pause)


@router.post("/pause")
def pause(request: Request, workspace: AsAdmin, form: Form, tenant: Text | None = None) -> Response:
    pauses.pause(workspace.database, tenant, actor=workspace.actor, reason=form.optional("reason"))
    message = f"Deleting is paused for {tenant or 'all tenants'}. Erasures still go ahead."
    return done(request, _page_of(tenant), message, coverage.unseen_by_others(workspace.database))


@router.post("/resume")
def resume(request: Request, workspace: AsAdmin, tenant: Text | None = None) -> Response:
    pauses.resume(workspace.database, tenant, actor=workspace.actor)
    is_still_paused = tenant and pauses.is_paused(workspace.database, tenant)
    warnings = ["All tenants are still paused together."] if is_still_paused else []
    return done(request, _page_of(tenant), f"The pause on {tenant or 'all tenants'} is lifted.", warnings)


def _page_of(tenant: str | None) -> str:
    return url("tenant", tenant=tenant) if tenant else url("")
