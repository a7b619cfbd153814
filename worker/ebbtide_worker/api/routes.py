"""The routes. Each is a thin shell over the function that its command uses."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import time
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Path, Request

from ebbtide_schedules.policy.model import Policy
from ebbtide_schedules.policy.policy_file import PolicyFile
from ebbtide_store.holds import records as holds
from ebbtide_worker import holds as holding
from ebbtide_worker import inputs
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.erasure import erasure
from ebbtide_worker.reports.explain import explain
from ebbtide_worker.sweep.runner import Runner

from . import replies
from .replies import Reply
from .requests import ErasureRequest, HoldRequest, Text


@dataclass(frozen=True)
class Backend:
    """What the routes work with. The policy is the last valid one, since none of them applies a window."""

    runner: Runner
    policy: Callable[[], Policy]
    file: Callable[[], PolicyFile]

    def bound(self) -> BoundPolicy:
        return self.runner.prepare(self.policy(), deleting=False)


def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


_Backend = Annotated[Backend, Depends(_backend)]
router = APIRouter(prefix="/v1")


@router.post("/erasures", status_code=202, response_model=replies.AcceptedErasure)
def request_erasure(asked: ErasureRequest, backend: _Backend) -> Reply:
    """Records an erasure on disk, for the service to carry out. While it is pending, a repeat has its id."""
    runner, scope = backend.runner, erasure.Scope(asked.tenant, asked.owner, asked.context)
    id = erasure.request(runner, erasure.prepare(runner, backend.policy()), scope, asked.reason)
    return Reply({"id": id, "state": "pending"}, 202, {"Location": f"/v1/erasures/{id}"})


@router.get("/erasures/{id}", response_model=replies.Erasure)
def read_erasure(id: Text, backend: _Backend) -> Reply:
    """An erasure's state, and its receipt as of the last attempt. A cancelled one is partial."""
    if (status := erasure.status(backend.runner.database, id)) is None:
        raise HTTPException(404, "there is no erasure with this id: `ebbtide erasures list` shows the ids")
    return Reply(status._asdict())


@router.post("/holds", status_code=201, response_model=replies.PlacedHold)
def place_hold(asked: HoldRequest, backend: _Backend) -> Reply:
    """Places a legal hold. Once this has answered, nothing that the hold covers is deleted."""
    until = asked.until and inputs.instant(asked.until, "until", time_of_day=time.max)
    details: dict[str, Any] = asked.model_dump() | {"until": until, "actor": backend.runner.actor}
    return Reply(holding.place(backend.runner, backend.bound(), **details), 201)


@router.get("/holds", response_model=list[replies.Hold])
def list_holds(backend: _Backend, tenant: Text | None = None) -> Reply:
    """The holds in force."""
    return Reply([holds.describe(hold) for hold in holds.in_force(backend.runner.database, tenant)])


@router.delete("/holds/{id}", response_model=replies.Hold)
def release_hold(
    id: Annotated[int, Path(ge=1, le=2**31 - 1)], backend: _Backend, reason: Text | None = None
) -> Reply:
    """Ends a hold, and says which erasures that frees."""
    try:
        return Reply(holding.release(backend.runner, id, reason))
    except holds.NoSuchHold as error:
        raise HTTPException(404, str(error)) from None


@router.get("/contexts/{id:path}", response_model=replies.Explanation)
def explain_context(id: Text, tenant: Text, backend: _Backend) -> Reply:
    """Why a context is kept, when it expires, or when it was deleted."""
    now = backend.runner.database.now()
    return Reply(explain(backend.bound().refuse_mismatch(), backend.file(), tenant, id, now).as_json())
