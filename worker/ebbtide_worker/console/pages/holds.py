"""The holds in force, and placing and releasing one."""

from collections.abc import Iterator
from datetime import time
from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Request, Response

from ebbtide_store import InvalidInput
from ebbtide_store.holds import records
from ebbtide_store.names import same_name
from ebbtide_worker import inputs
from ebbtide_worker.api.access import AsPrivacy, AsViewer
from ebbtide_worker.api.downloads import Download
from ebbtide_worker.api.requests import Text
from ebbtide_worker.console import wording
from ebbtide_worker.console.rendering import Filter, Form, Page, PageNumber, done, render
from ebbtide_worker.console.templating import url
from ebbtide_worker.erasure import requests as erasures
from ebbtide_worker.holds import placing, reach
from ebbtide_worker.reports.audit import csv_lines
from ebbtide_worker.wording import counted
from ebbtide_worker.workspace import Workspace

router = APIRouter()

_HoldId = Annotated[int, Path(ge=1, le=2**31 - 1)]


def _matching(workspace: Workspace, tenant: str | None, words: str | None) -> Iterator[records.HoldReport]:
    """Newest first. The tenant matches as a hold does, in any spelling."""
    wanted = (words or "").casefold()
    for hold in reversed(records.in_force(workspace.database)):
        is_tenants = not tenant or same_name(hold.tenant, tenant)
        if is_tenants and any(wanted in text.casefold() for text in (hold.owner, hold.context, hold.reason)):
            yield records.describe(hold)


@router.get("/holds")
def holds_page(
    request: Request, workspace: AsViewer, tenant: Filter = None, words: Filter = None, page: PageNumber = 1
) -> Response:
    rows = Page.of(_matching(workspace, tenant, words), page)
    return render(request, "holds", holds=rows, filters={"tenant": tenant, "words": words})


@router.get("/holds.csv")
def holds_csv(workspace: AsViewer, tenant: Filter = None, words: Filter = None) -> Response:
    lines = csv_lines(records.HoldReport.model_fields, _matching(workspace, tenant, words))
    return Download("holds.csv", "text/csv", lines)


@router.get("/holds/new")
def hold_form(
    request: Request,
    _: AsPrivacy,
    tenant: Text | None = None,
    owner: Text | None = None,
    context: Text | None = None,
) -> Response:
    return render(request, "hold_new", scope={"tenant": tenant, "owner": owner, "context": context})


@router.post("/holds")
def place_hold(
    request: Request,
    workspace: AsPrivacy,
    form: Form,
    tenant: Text | None = None,
    owner: Text | None = None,
    context: Text | None = None,
) -> Response:
    """A link from a person or a conversation has the exact ids in its address. Otherwise they are typed."""
    if tenant is None:
        if owner or context:
            raise InvalidInput("the tenant is missing from the address")
        tenant, owner, context = form.required("tenant"), form.optional("owner"), form.optional("context")
    last_day = form.optional("until")
    hold = placing.place(
        workspace.runner,
        workspace.bind_last_valid(),
        tenant,
        owner=owner,
        context=context,
        reason=form.required("reason"),
        until=inputs.instant(last_day, "the last day", time_of_day=time.max) if last_day else None,
        actor=workspace.actor,
    )
    covered = [
        f"{'at least ' * (counts.total() >= reach.MOST_COUNTED)}"
        f"{counted(count, wording.label(kind, wording.KINDS))} in {layout}"
        for layout, counts in hold.covers.items()
        for kind, count in counts.items()
    ]
    message = f"Hold {hold.id} is in force." + f" It covers {', '.join(covered)}." * bool(covered)
    return done(request, url("holds"), message, hold.warnings)


@router.get("/holds/{id}/release")
def release_form(request: Request, workspace: AsPrivacy, id: _HoldId) -> Response:
    hold = next((each for each in records.in_force(workspace.database) if each.id == id), None)
    if hold is None:
        raise HTTPException(404, f"hold {id} is not in force: it has ended, or was released")
    waiting = [each for each in erasures.listed(workspace.database, state="pending") if id in each.holds]
    return render(request, "hold_release", hold=records.describe(hold), waiting=waiting)


@router.post("/holds/{id}/release")
def release_hold(request: Request, workspace: AsPrivacy, form: Form, id: _HoldId) -> Response:
    hold = placing.release(workspace.runner, id, form.optional("reason"))
    warnings = [
        *hold.warnings,
        *(f"Erasure {each} now goes ahead." for each in hold.frees_erasures),
        *(f"Erasure {each} still waits for another hold." for each in hold.erasures_still_held),
    ]
    return done(request, url("holds"), f"Hold {id} is released.", warnings)
