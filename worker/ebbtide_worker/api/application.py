"""Puts the API together: the gate, the routes, and how each kind of error is answered."""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from ebbtide_store import EbbtideError
from ebbtide_worker.tokens import Token
from ebbtide_worker.workspace import Workspace

from . import privacy_routes, replies, requests, routes
from .access import SignIns
from .gate import Gate, Turns

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def create(tokens: Sequence[Token], workspace: Workspace, turns: Turns) -> ASGIApp:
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
        exception_handlers={RequestValidationError: _answer_error, EbbtideError: _answer_error},
    )
    app.state.workspace, app.state.channel = workspace, "api"
    app.include_router(routes.router)
    app.include_router(privacy_routes.router)
    sign_ins = SignIns(tokens)

    def identify(request: Request) -> Token:
        if token := sign_ins.by_header(request):
            return token
        why = "send the header `Authorization: Bearer SECRET`, with a secret from EBBTIDE_API_TOKENS"
        raise HTTPException(401, why, {"WWW-Authenticate": "Bearer"})

    return Gate(app, turns, identify, _refuse, _HEADERS)


def _refuse(_: Request, refusal: HTTPException) -> replies.Reply:
    return replies.Reply(replies.Refusal(detail=refusal.detail), refusal.status_code, refusal.headers)


async def _answer_error(request: Request, error: RequestValidationError | EbbtideError) -> replies.Reply:
    return _refuse(request, replies.refusal_for(request, error))
