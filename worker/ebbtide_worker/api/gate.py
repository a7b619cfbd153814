"""What a request must pass before it reaches a route: the token, and the limits of size and load."""

import asyncio
import hashlib
import hmac
from contextlib import suppress

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .replies import refusal

LARGEST_BODY_BYTES = 64 * 1024
# Each route in progress takes a connection from the pool that the sweeps and the probes use too.
AT_ONCE = 3
MOST_WAITING = 200


class Gate:
    """ASGI middleware. It stands before the router, so that a new route cannot be left open by mistake."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token_digest = app, _digest(token)
        self._turns = asyncio.Semaphore(AT_ONCE)
        self._in_progress = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if not self._has_token(request):
            why = "send the header `Authorization: Bearer TOKEN`, with the value of EBBTIDE_API_TOKEN"
            await refusal(401, why, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
        elif self._in_progress >= AT_ONCE + MOST_WAITING:
            why = "too many requests are waiting: try again shortly"
            await refusal(503, why, {"Retry-After": "1"})(scope, receive, send)
        else:
            self._in_progress += 1
            try:
                with suppress(ClientDisconnect):
                    await self._admit(request, send)
            finally:
                self._in_progress -= 1

    def _has_token(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        # Digests have one length, so the time taken says nothing even of the token's.
        return hmac.compare_digest(_digest(token.strip()), self._token_digest) and scheme.lower() == "bearer"

    async def _admit(self, request: Request, send: Send) -> None:
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > LARGEST_BODY_BYTES:
                why = f"the body is larger than {LARGEST_BODY_BYTES:,} bytes"
                await refusal(413, why)(request.scope, request.receive, send)
                return
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await request.receive()

        async with self._turns:
            await self._app(request.scope, replay, send)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
