"""Puts the API together: the gate, the routes, and how each kind of error is answered."""

from importlib.metadata import version

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.types import ASGIApp

from ebbtide_schedules.policy.policy_file import PolicyInvalid
from ebbtide_store import EbbtideError, InvalidInput, LayoutMismatch
from ebbtide_worker.logs import log
from ebbtide_worker.workspace import Workspace

from . import replies, requests, routes
from .gate import Gate


def create(token: str, workspace: Workspace) -> ASGIApp:
    app = FastAPI(
        title="ebbtide",
        version=version("ebbtide"),
        openapi_url="/v1/openapi.json",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        # The gate checks the token. `HTTPBearer` only puts it in the description.
        dependencies=[Depends(HTTPBearer(auto_error=False)), Depends(requests.refuse_what_would_be_ignored)],
        responses={status: {"model": replies.Refusal} for status in ("4XX", "503")},
        exception_handlers={RequestValidationError: _malformed, EbbtideError: _refused},
    )
    app.state.workspace = workspace
    app.include_router(routes.router)
    return Gate(app, token)


async def _malformed(_: Request, error: RequestValidationError) -> replies.Reply:
    return replies.refusal(422, requests.problems(error))


async def _refused(request: Request, error: EbbtideError) -> replies.Reply:
    # A policy or a layout is the operator's input, so the same request can succeed later.
    if isinstance(error, InvalidInput) and not isinstance(error, PolicyInvalid | LayoutMismatch):
        return replies.refusal(422, str(error))
    log.error("request_failed", route=request.scope["route"].name, error=str(error))
    return replies.refusal(503, str(error), {"Retry-After": "5"})
