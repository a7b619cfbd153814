"""The changes that wait for approval, and approving them."""

from fastapi import APIRouter, Request, Response

from ebbtide_worker.api.access import AsAdmin, AsViewer
from ebbtide_worker.api.requests import Text
from ebbtide_worker.console.rendering import Page, PageNumber, done, render, reports
from ebbtide_worker.console.templating import url
from ebbtide_worker.reports import changes

router = APIRouter()


@router.get("/changes")
def changes_page(request: Request, workspace: AsViewer, page: PageNumber = 1) -> Response:
    key = "changes", workspace.file.policy.digest
    dated = reports(request).surveys.latest(key, lambda: changes.waiting(workspace))
    return render(
        request, "changes", dated=dated, report=dated.report, cuts=Page.of(dated.report.windows, page)
    )


@router.post("/changes")
def approve(request: Request, workspace: AsAdmin, digest: Text) -> Response:
    try:
        changes.approve(workspace, digest)
    except changes.NotWhatWasShown:
        reports(request).surveys.expire()
        raise
    return done(
        request,
        url("changes"),
        "Approved. What these changes expire goes at the next run, or after its delay.",
    )
