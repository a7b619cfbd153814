"""The routes that answer a person's request: finding them, their data, an export and an erasure."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from ebbtide_store.reporting import Report
from ebbtide_worker.erasure import erasure, people
from ebbtide_worker.erasure.reports import Erasure, Person, Receipt, State
from ebbtide_worker.erasure.scope import Scope
from ebbtide_worker.reports.stored import Stored, stored
from ebbtide_worker.workspace import Workspace

from . import downloads
from .access import AsPrivacy, AsViewer, require_role_for
from .replies import Reply, erasure_or_404
from .requests import (
    CancelRequest,
    CloseRequest,
    ErasureRequest,
    ExportRequest,
    Limit,
    Offset,
    SubjectRequest,
    Text,
)

router = APIRouter(prefix="/v1")


class Accepted(Report):
    id: str
    state: Literal["pending"]


class Progress(Report):
    id: str
    state: Literal["pending", "partial", "complete"]
    receipt: Receipt | None
    """As of the last attempt. Null before the first."""


class Cancelled(Erasure):
    warnings: list[str]


def _scope(request: Request, workspace: Workspace, asked: SubjectRequest) -> Scope:
    owner = people.owner_meant(workspace, asked.tenant, asked.owner, asked.person)
    scope = Scope(asked.tenant, owner, asked.context, asked.everything, asked.exact)
    require_role_for(request, scope)
    return scope


@router.get("/people", response_model=list[Person])
def find_people(workspace: AsViewer, text: Text, tenant: Text | None = None) -> Reply:
    """The accounts in `[people]` that have this id, or this text in a column of `find_by`."""
    return Reply(people.find(workspace.database, workspace.last_valid_policy(), text, tenant))


@router.get("/stored", response_model=Stored)
def read_stored(
    workspace: AsViewer,
    tenant: Text,
    owner: Text | None = None,
    context: Text | None = None,
    everything: bool = False,
) -> Reply:
    """What is stored and where, and what an erasure would take. It searches the swept tables."""
    return Reply(stored(workspace, Scope(tenant, owner, context, everything)))


@router.post("/exports", response_class=Response)
def export(request: Request, asked: ExportRequest, workspace: AsPrivacy) -> Response:
    """The data itself, as JSON Lines or as text. Its end says whether it is complete."""
    return downloads.export(workspace, _scope(request, workspace, asked), readable=asked.readable)


@router.post("/erasures", status_code=202, response_model=Accepted)
def request_erasure(request: Request, asked: ErasureRequest, workspace: AsPrivacy) -> Reply:
    """Records an erasure on disk, for the service to carry out. While it is pending, a repeat has its id."""
    scope = _scope(request, workspace, asked)
    id = erasure.request(workspace.runner, workspace.bind_for_erasure(), scope, asked.reason)
    return Reply(Accepted(id=id, state="pending"), 202, {"Location": f"/v1/erasures/{id}"})


@router.get("/erasures", response_model=list[Erasure])
def list_erasures(
    workspace: AsViewer,
    tenant: Text | None = None,
    owner: Text | None = None,
    state: State | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Reply:
    """The requests, newest first, each with who asked and what it waits for."""
    filters = {"tenant": tenant, "owner": owner, "state": state}
    return Reply(erasure.listed(workspace.database, **filters, limit=limit, offset=offset))


@router.get("/erasures/{id}", response_model=Progress)
def read_erasure(id: Text, workspace: AsViewer) -> Reply:
    """An erasure's state, and its receipt as of the last attempt. A cancelled one is partial."""
    status = erasure.status(workspace.database, erasure_or_404(workspace, id).id)
    assert status, "a request is never deleted"
    return Reply(status._asdict())


@router.post("/erasures/{id}/cancel", response_model=Cancelled)
def cancel_erasure(request: Request, id: Text, _: CancelRequest, workspace: AsPrivacy) -> Reply:
    """Gives up what is left of a pending erasure. What it has deleted stays deleted."""
    require_role_for(request, erasure_or_404(workspace, id).scope)
    cancelled, warnings = erasure.cancel(workspace.runner, id)
    return Reply(Cancelled(**dict(cancelled), warnings=warnings))


@router.post("/erasures/{id}/close", response_model=Erasure)
def close_erasure(request: Request, id: Text, asked: CloseRequest, workspace: AsPrivacy) -> Reply:
    """Records that what a partial erasure left has been dealt with, which ends its alert."""
    require_role_for(request, erasure_or_404(workspace, id).scope)
    return Reply(erasure.close(workspace.runner, id, asked.reason))
