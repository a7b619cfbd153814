"""Signed cookies for a browser that has signed in, and the checks against cross-site requests.

A cookie is signed with its token's secret and stored nowhere. So every replica accepts it, and changing or
removing a token ends that token's sessions.
"""

import base64
import hmac
import json
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from fastapi import HTTPException, Request, Response

from ebbtide_worker.tokens import Token

SESSION_COOKIE = "ebbtide_session"
_NOTES_COOKIE = "ebbtide_notes"
SESSION_SECONDS = 8 * 3600
# A browser drops a cookie of more than about 4,000 bytes.
_NOTES_BYTES = 2700
_LONGEST_NOTE = 400
_MOST_SIGNED_OUT = 10_000


class Note(NamedTuple):
    """A sentence about an action, for the page that follows it."""

    level: Literal["ok", "warning", "problem"]
    text: str


@dataclass(frozen=True)
class Session:
    token: Token
    id: str

    @property
    def form_key(self) -> str:
        """Every form must send this. Another site cannot read it."""
        return _signature(self.token, "form", self.id)


class Sessions:
    def __init__(self, tokens: Sequence[Token], clock: Callable[[], float] = time.time) -> None:
        self._tokens, self._clock = {token.name: token for token in tokens}, clock
        # Ordered, so that the oldest can be dropped.
        self._signed_out: dict[str, None] = {}

    def start(self, request: Request, response: Response, token: Token) -> None:
        claim = f"{token.name.encode().hex()}.{int(self._clock()) + SESSION_SECONDS}.{secrets.token_hex(16)}"
        _set_cookie(request, response, SESSION_COOKIE, f"{claim}.{_signature(token, 'session', claim)}")

    def find(self, request: Request) -> Session | None:
        claim, _, signature = request.cookies.get(SESSION_COOKIE, "").rpartition(".")
        with suppress(ValueError, KeyError):
            name, ends, id = claim.split(".")
            token = self._tokens[bytes.fromhex(name).decode()]
            is_signed = same(signature, _signature(token, "session", claim))
            if is_signed and self._clock() < int(ends) and id not in self._signed_out:
                return Session(token, id)
        return None

    def end(self, request: Request, response: Response) -> None:
        if session := self.find(request):
            self._signed_out[session.id] = None
            if len(self._signed_out) > _MOST_SIGNED_OUT:
                del self._signed_out[next(iter(self._signed_out))]
        response.delete_cookie(SESSION_COOKIE, path="/console")


def refuse_other_sites(request: Request) -> None:
    """Refuses a form that the browser says came from another origin, such as another port of this host."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        is_ours = site in ("same-origin", "none")
    else:
        hosts = headers.get("host"), headers.get("x-forwarded-host")
        is_ours = "origin" not in headers or headers["origin"].partition("://")[2] in filter(None, hosts)
    if not is_ours:
        raise HTTPException(403, "this form was sent from another site, so nothing was done")


def leave_notes(request: Request, response: Response, notes: Sequence[Note]) -> None:
    kept = [Note(level, text[:_LONGEST_NOTE] + "…" * (len(text) > _LONGEST_NOTE)) for level, text in notes]
    while len(text := json.dumps(kept, ensure_ascii=False).encode(errors="replace")) > _NOTES_BYTES:
        kept[-2:] = [Note("warning", "There were more warnings than fit here.")]
    payload = base64.urlsafe_b64encode(text).decode().rstrip("=")
    signed = f"{payload}.{_signature(request.state.token, 'notes', payload)}"
    _set_cookie(request, response, _NOTES_COOKIE, signed, seconds=600)


def notes_of(request: Request, token: Token) -> list[Note]:
    payload, _, signature = request.cookies.get(_NOTES_COOKIE, "").rpartition(".")
    if not same(signature, _signature(token, "notes", payload)):
        return []
    return [Note(*each) for each in json.loads(base64.urlsafe_b64decode(f"{payload}=="))]


def clear_notes(response: Response) -> None:
    response.delete_cookie(_NOTES_COOKIE, path="/console")


def local_page(address: str | None) -> str:
    """The address if it is a page of the console, and otherwise the overview. It is safe to redirect to."""
    if address and address.startswith("/console/") and address.isascii() and address.isprintable():
        path = urlsplit(address).path
        if not any(sign in path for sign in ("..", "\\", "%", "//")):
            return address
    return "/console/"


def same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def _signature(token: Token, purpose: str, text: str) -> str:
    message = f"{purpose} {token.name} {token.role} {text}".encode(errors="replace")
    return hmac.new(token.secret.encode(), message, "sha256").hexdigest()


def _set_cookie(
    request: Request, response: Response, name: str, value: str, seconds: int | None = None
) -> None:
    """The worker has no TLS of its own, so the browser or a proxy must say whether the page came by HTTPS."""
    headers = request.headers
    is_https = headers.get("origin", "").startswith("https:") or "https" in headers.get(
        "x-forwarded-proto", ""
    )
    response.set_cookie(name, value, seconds, path="/console", secure=is_https, httponly=True, samesite="lax")
