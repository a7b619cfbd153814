"""Erasure requests: how far each has come, its certificate, and cancelling or closing one."""

from fastapi import APIRouter, Request, Response
from starlette.responses import HTMLResponse

from ebbtide_worker.api.access import AsPrivacy, AsViewer, require_role_for
from ebbtide_worker.api.replies import erasure_or_404
from ebbtide_worker.api.requests import Text
from ebbtide_worker.console import certificate
from ebbtide_worker.console.rendering import PAGE_ROWS, Filter, Form, Page, PageNumber, done, render
from ebbtide_worker.console.templating import url
from ebbtide_worker.erasure import erasure

router = APIRouter()

# While the worker is at an erasure, its page loads itself again after this many seconds.
_RELOAD_SECONDS = "2"


@router.get("/erasures")
def erasures_page(
    request: Request,
    workspace: AsViewer,
    tenant: Filter = None,
    owner: Filter = None,
    state: Filter = None,
    page: PageNumber = 1,
) -> Response:
    filters = {"tenant": tenant, "owner": owner, "state": state}
    rows = erasure.listed(workspace.database, **filters, limit=PAGE_ROWS + 1, offset=(page - 1) * PAGE_ROWS)
    shown = Page(rows[:PAGE_ROWS], page, has_next=len(rows) > PAGE_ROWS)
    return render(request, "erasures", erasures=shown, filters=filters, now=workspace.database.now())


@router.get("/erasures/{id}")
def erasure_page(request: Request, workspace: AsViewer, id: Text) -> Response:
    found = erasure_or_404(workspace, id)
    is_under_way = found.state == "pending" and found.waits_for is None
    response = render(request, "erasure", erasure=found, is_under_way=is_under_way)
    if is_under_way:
        response.headers["Refresh"] = _RELOAD_SECONDS
    return response


@router.get("/erasures/{id}/certificate")
def certificate_page(workspace: AsViewer, id: Text) -> Response:
    return HTMLResponse(certificate.html(erasure_or_404(workspace, id), standalone=False))


@router.post("/erasures/{id}/cancel")
def cancel(request: Request, workspace: AsPrivacy, id: Text) -> Response:
    require_role_for(request, erasure_or_404(workspace, id).scope)
    _, warnings = erasure.cancel(workspace.runner, id)
    return done(request, url(f"erasures/{id}"), "What was left of the erasure is cancelled.", warnings)


@router.post("/erasures/{id}/close")
def close(request: Request, workspace: AsPrivacy, form: Form, id: Text) -> Response:
    require_role_for(request, erasure_or_404(workspace, id).scope)
    erasure.close(workspace.runner, id, form.required("reason"))
    return done(request, url(f"erasures/{id}"), "The erasure is closed, and no longer needs attention.")
