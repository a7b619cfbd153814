"""What the API answers: the JSON that the commands print, or one sentence that says what was wrong."""

from typing import Any

from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError
from starlette.responses import JSONResponse

from ebbtide_schedules.policy.policy_file import PolicyInvalid
from ebbtide_store import EbbtideError, InvalidInput, LayoutMismatch
from ebbtide_store.holds.records import NoSuchHold
from ebbtide_store.reporting import Report, to_json
from ebbtide_worker.erasure import erasure
from ebbtide_worker.erasure import requests as erasures
from ebbtide_worker.erasure.reports import Erasure
from ebbtide_worker.logs import log
from ebbtide_worker.reports.changes import NotWhatWasShown
from ebbtide_worker.workspace import Workspace

from . import requests


class Reply(JSONResponse):
    def render(self, content: Any) -> bytes:
        return to_json(content).encode()


class Refusal(Report):
    detail: str
    """What was wrong, and the cure."""


def erasure_or_404(workspace: Workspace, id: str) -> Erasure:
    if (found := erasure.get(workspace.database, id)) is None:
        raise HTTPException(404, str(erasures.no_such_erasure(id)))
    return found


def refusal_for(request: Request, error: RequestValidationError | EbbtideError) -> HTTPException:
    """The status and the sentence with which `/v1` and the console answer an error."""
    if isinstance(error, RequestValidationError):
        return HTTPException(422, requests.problems(error))
    if isinstance(error, NoSuchHold):
        return HTTPException(404, str(error))
    if isinstance(error, NotWhatWasShown):
        return HTTPException(409, str(error))
    # A policy or a layout is the operator's input, so the same request can succeed later.
    if isinstance(error, InvalidInput) and not isinstance(error, PolicyInvalid | LayoutMismatch):
        return HTTPException(422, str(error))
    log.error("request_failed", route=request.scope["route"].name, error=str(error))
    return HTTPException(503, str(error), {"Retry-After": "5"})
