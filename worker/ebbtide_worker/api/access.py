"""Who is calling, and whether their role allows the route. `/v1` and the console share these rules."""

import hashlib
import math
import secrets
import time
from collections.abc import Callable, Sequence
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from ebbtide_worker import tokens
from ebbtide_worker.erasure.scope import Scope
from ebbtide_worker.logs import log
from ebbtide_worker.tokens import Role, Token
from ebbtide_worker.workspace import Workspace

MOST_FAILURES = 10
FAILURE_SECONDS = 300
_MOST_ADDRESSES = 10_000


class SignIns:
    """Checks secrets, and stops checking them for an address that has tried too many wrong ones.

    Many callers can share an address, as behind a proxy, and one must not lock out another's program. So in
    a header the same wrong secret counts once, and a token that has worked from the address goes on working.
    It is used only on the server's event loop, and so needs no lock.
    """

    def __init__(self, known: Sequence[Token], clock: Callable[[], float] = time.monotonic) -> None:
        self._known, self._clock = known, clock
        # By address: when each failure was, and which tokens have been accepted in a header.
        self._failures: dict[str, dict[bytes, float]] = {}
        self._accepted: dict[str, set[str]] = {}

    def by_header(self, request: Request) -> Token | None:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (secret := secret.strip()):
            return None
        address, token = _address(request), tokens.find(self._known, secret)
        if token and token.name in self._accepted.get(address, ()):
            return token
        self._count(address, token, hashlib.sha256(secret.encode()).digest())
        if token:
            self._accepted.setdefault(address, set()).add(token.name)
            _drop_oldest(self._accepted)
        return token

    def by_form(self, request: Request, secret: str) -> Token | None:
        token = tokens.find(self._known, secret.strip())
        self._count(_address(request), token, secrets.token_bytes())
        return token

    def _count(self, address: str, token: Token | None, attempt: bytes) -> None:
        """Refuses an address that is locked out. Otherwise it records the attempt, if that failed."""
        now = self._clock()
        recent = {
            key: at for key, at in self._failures.get(address, {}).items() if now - at < FAILURE_SECONDS
        }
        if len(recent) >= MOST_FAILURES:
            wait = math.ceil(min(recent.values()) + FAILURE_SECONDS - now)
            why = f"too many wrong tokens came from this address: try again in {wait} seconds"
            raise HTTPException(429, why, {"Retry-After": str(wait)})
        if token is None and attempt not in recent:
            self._failures[address] = recent | {attempt: now}
            _drop_oldest(self._failures)
            log.warning("wrong_token", address=address, failures=len(recent) + 1)


def _address(request: Request) -> str:
    return request.client.host if request.client else ""


def _drop_oldest(by_address: dict[str, dict[bytes, float]] | dict[str, set[str]]) -> None:
    if len(by_address) > _MOST_ADDRESSES:
        del by_address[next(iter(by_address))]


def _require(request: Request, role: Role) -> None:
    token: Token = request.state.token
    if not token.may(role):
        raise HTTPException(403, f"this needs the role {role}, and the token {token.name} has {token.role}")


def require_role_for(request: Request, scope: Scope) -> None:
    """Only an admin may erase or export a whole tenant, or end such an erasure."""
    _require(request, "admin" if scope.everything else "privacy")


def _workspace_for(role: Role) -> Callable[[Request], Workspace]:
    def workspace(request: Request) -> Workspace:
        _require(request, role)
        shared: Workspace = request.app.state.workspace
        return shared.acting_as(f"{request.app.state.channel}:{request.state.token.name}")

    return workspace


# A route reaches the database only through one of these, so it must name the role that it needs.
AsViewer = Annotated[Workspace, Depends(_workspace_for("viewer"))]
AsPrivacy = Annotated[Workspace, Depends(_workspace_for("privacy"))]
AsAdmin = Annotated[Workspace, Depends(_workspace_for("admin"))]
