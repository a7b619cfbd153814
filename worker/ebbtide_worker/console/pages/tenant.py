"""One tenant: what goes now and soon, and what stays. Also the look-up of one conversation."""

from dataclasses import dataclass

from fastapi import APIRouter, Request, Response

from ebbtide_store.sweep import pauses
from ebbtide_worker.api.access import AsViewer
from ebbtide_worker.api.requests import Text
from ebbtide_worker.console import wording
from ebbtide_worker.console.rendering import render, reports
from ebbtide_worker.reports.explain import Explanation, explain
from ebbtide_worker.reports.plan import TenantPlan, plan
from ebbtide_worker.reports.status import Status, status
from ebbtide_worker.workspace import Workspace

router = APIRouter()


@dataclass(frozen=True)
class Survey:
    status: Status
    plan: TenantPlan


def _survey(workspace: Workspace, tenant: str) -> Survey:
    report = status(workspace, tenant)
    return Survey(report, plan(workspace.bind_workers_policy(), [tenant], report.now).tenants[tenant])


@router.get("/tenant")
def tenant_page(request: Request, workspace: AsViewer, tenant: Text) -> Response:
    dated = reports(request).surveys.latest(("tenant", tenant), lambda: _survey(workspace, tenant))
    paused = pauses.in_force(workspace.database)
    pause, all_paused = paused.get(tenant), pauses.EVERYONE in paused
    cuts = wording.cuts_by_finding(dated.report.status.tenants)
    return render(
        request, "tenant", dated=dated, tenant=tenant, pause=pause, all_paused=all_paused, cuts=cuts
    )


@router.get("/conversation")
def conversation(request: Request, workspace: AsViewer, tenant: Text, context: Text) -> Response:
    def look_up() -> Explanation:
        return explain(workspace.bind_last_valid(), workspace.file, tenant, context, workspace.database.now())

    dated = reports(request).lookups.current(("conversation", tenant, context), look_up)
    return render(request, "conversation", dated=dated, report=dated.report)
