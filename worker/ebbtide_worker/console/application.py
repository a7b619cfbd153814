"""Puts the console together: signing in, the protections that cover every page, and the error pages."""

from collections.abc import Sequence
from importlib.resources import files

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp

from ebbtide_store import EbbtideError
from ebbtide_worker.api import replies, requests
from ebbtide_worker.api.access import SignIns
from ebbtide_worker.api.gate import Gate, Turns
from ebbtide_worker.logs import log
from ebbtide_worker.tokens import Token
from ebbtide_worker.workspace import Workspace

from . import sessions
from .background import Background, StillWorking
from .pages import audit, changes, erasures, holds, overview, person, tenant, trash
from .rendering import Form, Reports, done, read_form, render
from .sessions import Sessions
from .templating import url

# No page has a script, so none is allowed.
CONTENT_POLICY = (
    "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": CONTENT_POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_STATIC = {"console.css": "text/css", "certificate.css": "text/css", "icon.svg": "image/svg+xml"}
_OPEN_PATHS = {"/console", url("sign-in"), *(url(f"static/{name}") for name in _STATIC)}

_router = APIRouter()


def create(tokens: Sequence[Token], workspace: Workspace, turns: Turns) -> ASGIApp:
    errors = RequestValidationError, EbbtideError, HTTPException, StillWorking, Exception
    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        dependencies=[Depends(_refuse_forged_form), Depends(requests.refuse_unknown_parameters)],
        exception_handlers=dict.fromkeys(errors, _answer_error),
    )
    app.state.workspace, app.state.channel = workspace, "console"
    app.state.reports = Reports(surveys=Background(), lookups=Background())
    app.state.sessions = signed_in = Sessions(tokens)
    app.state.sign_ins = sign_ins = SignIns(tokens)
    app.include_router(_router, prefix="/console")
    for page in overview, tenant, person, erasures, holds, trash, audit, changes:
        app.include_router(page.router, prefix="/console")

    def identify(request: Request) -> Token | None:
        if request.scope["path"] in _OPEN_PATHS:
            return None
        # A proxy that signs people in may send a header of its own, so the cookie is tried first.
        session = request.state.session = signed_in.find(request)
        if token := session.token if session else sign_ins.by_header(request):
            return token
        raise HTTPException(401, "sign in first", {"WWW-Authenticate": "Bearer"})

    return Gate(app, turns, identify, _refuse, _HEADERS)


async def _refuse_forged_form(request: Request) -> None:
    """A browser sends its cookie with any site's form. It never adds a bearer token by itself."""
    if request.method == "POST":
        sessions.refuse_other_sites(request)
        if session := getattr(request.state, "session", None):
            sent = (await read_form(request)).optional("form_key") or ""
            if not sessions.same(sent, session.form_key):
                raise HTTPException(403, "this form is out of date, so nothing was done: load its page again")


@_router.get("")
async def add_slash() -> Response:
    return RedirectResponse(url(""), 308)


@_router.get("/static/{name}")
async def static_file(name: str) -> Response:
    if name not in _STATIC:
        raise HTTPException(404)
    content = files("ebbtide_worker.console").joinpath("static", name).read_bytes()
    return Response(content, media_type=_STATIC[name], headers={"Cache-Control": "max-age=300"})


@_router.get("/sign-in")
async def sign_in_page(request: Request) -> Response:
    return render(request, "sign_in", to=url(""), error=None)


@_router.post("/sign-in")
async def sign_in(request: Request, form: Form, to: str | None = None) -> Response:
    to = sessions.local_page(to)
    token = request.app.state.sign_ins.by_form(request, form.required("token"))
    if token is None:
        return render(request, "sign_in", status_code=401, to=to, error="That token is not known here.")
    log.info("signed_in", name=token.name, role=token.role)
    response = RedirectResponse(to, 303)
    request.app.state.sessions.start(request, response, token)
    return response


@_router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    response = RedirectResponse(url("sign-in"), 303)
    request.app.state.sessions.end(request, response)
    return response


@_router.post("/refresh")
async def refresh(request: Request, to: str | None = None) -> Response:
    return done(request, sessions.local_page(to), None)


def _refuse(request: Request, refusal: HTTPException) -> Response:
    status = refusal.status_code
    if status == 401:
        # Only a page that is safe to load is returned to after signing in.
        to = f"{request.url.path}?{request.url.query}".removesuffix("?") if request.method == "GET" else None
        ended = "Your session has ended, so nothing was done." if request.method == "POST" else None
        response = render(request, "sign_in", status_code=401, to=sessions.local_page(to), error=ended)
    else:
        referrer = request.headers.get("referer", "")
        back = sessions.local_page(referrer[referrer.find("/console/") :])
        response = render(request, "error", status_code=status, status=status, why=refusal.detail, back=back)
    response.headers.update(refusal.headers or {})
    return response


async def _answer_error(request: Request, error: Exception) -> Response:
    if isinstance(error, StillWorking):
        response = render(request, "working", status_code=202)
        response.headers["Refresh"] = "1"
        return response
    if isinstance(error, RequestValidationError | EbbtideError):
        return _refuse(request, replies.refusal_for(request, error))
    if isinstance(error, HTTPException):
        return _refuse(request, error)
    return _refuse(request, HTTPException(500, "the worker's log has the cause"))
