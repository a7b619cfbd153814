"""The routes. Each is a thin shell over the function that its command uses."""

from datetime import time
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Path, Request

from ebbtide_store.holds import records as holds
from ebbtide_worker import inputs
from ebbtide_worker.erasure import erasure
from ebbtide_worker.holds import placing
from ebbtide_worker.reports.explain import explain
from ebbtide_worker.workspace import Workspace

from . import replies
from .replies import Reply
from .requests import ErasureRequest, HoldRequest, Text


def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


_Workspace = Annotated[Workspace, Depends(_workspace)]
router = APIRouter(prefix="/v1")


@router.post("/erasures", status_code=202, response_model=replies.AcceptedErasure)
def request_erasure(asked: ErasureRequest, workspace: _Workspace) -> Reply:
    """Records an erasure on disk, for the service to carry out. While it is pending, a repeat has its id."""
    runner, scope = workspace.runner, erasure.Scope(asked.tenant, asked.owner, asked.context)
    id = erasure.request(runner, workspace.bind_for_erasure(), scope, asked.reason)
    return Reply({"id": id, "state": "pending"}, 202, {"Location": f"/v1/erasures/{id}"})


@router.get("/erasures/{id}", response_model=replies.Erasure)
def read_erasure(id: Text, workspace: _Workspace) -> Reply:
    """An erasure's state, and its receipt as of the last attempt. A cancelled one is partial."""
    if (status := erasure.status(workspace.database, id)) is None:
        raise HTTPException(404, "there is no erasure with this id: `ebbtide erasures list` shows the ids")
    return Reply(status._asdict())


@router.post("/holds", status_code=201, response_model=replies.PlacedHold)
def place_hold(asked: HoldRequest, workspace: _Workspace) -> Reply:
    """Places a legal hold. Once this has answered, nothing that the hold covers is deleted."""
    until = asked.until and inputs.instant(asked.until, "until", time_of_day=time.max)
    details: dict[str, Any] = asked.model_dump() | {"until": until, "actor": workspace.actor}
    return Reply(placing.place(workspace.runner, workspace.bind_last_valid(), **details), 201)


@router.get("/holds", response_model=list[replies.Hold])
def list_holds(workspace: _Workspace, tenant: Text | None = None) -> Reply:
    """The holds in force."""
    return Reply([holds.describe(hold) for hold in holds.in_force(workspace.database, tenant)])


@router.delete("/holds/{id}", response_model=replies.Hold)
def release_hold(
    id: Annotated[int, Path(ge=1, le=2**31 - 1)], workspace: _Workspace, reason: Text | None = None
) -> Reply:
    """Ends a hold, and says which erasures that frees."""
    try:
        return Reply(placing.release(workspace.runner, id, reason))
    except holds.NoSuchHold as error:
        raise HTTPException(404, str(error)) from None


@router.get("/contexts/{id:path}", response_model=replies.Explanation)
def explain_context(id: Text, tenant: Text, workspace: _Workspace) -> Reply:
    """Why a context is kept, when it expires, or when it was deleted."""
    now = workspace.database.now()
    return Reply(explain(workspace.bind_last_valid().refuse_mismatch(), workspace.file, tenant, id, now))
