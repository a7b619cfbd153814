"""What a request must pass before it reaches a route of `/v1` or the console: a token, and the limits."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ebbtide_worker.tokens import Token

LARGEST_BODY_BYTES = 64 * 1024
# Each route in progress takes a connection from the pool that the sweeps and the probes use too.
AT_ONCE = 3
READS_AT_ONCE = AT_ONCE - 1
MOST_WAITING = 200
# A client that stalls for this long, while sending or receiving, is dropped.
_STALL_SECONDS = 30
_DOWNLOADS = (".csv", "/exports")


class Turns:
    """Limits the requests in progress. One turn is kept from readers, so that a hold can always be placed."""

    def __init__(self) -> None:
        self._any = asyncio.Semaphore(AT_ONCE)
        self._reads = asyncio.Semaphore(READS_AT_ONCE)
        self._downloads = asyncio.Semaphore(1)
        self._admitted = {True: 0, False: 0}

    @asynccontextmanager
    async def take(self, request: Request, token: Token) -> AsyncIterator[None]:
        is_download = request.scope["path"].endswith(_DOWNLOADS)
        is_read = is_download or request.method == "GET" or token.role == "viewer"
        if self._admitted[is_read] >= AT_ONCE + MOST_WAITING:
            raise HTTPException(503, "too many requests are waiting: try again shortly", {"Retry-After": "1"})
        self._admitted[is_read] += 1
        try:
            async with AsyncExitStack() as held:
                for semaphore in [self._downloads] * is_download + [self._reads] * is_read + [self._any]:
                    await held.enter_async_context(semaphore)
                yield
        finally:
            self._admitted[is_read] -= 1


class Gate:
    """ASGI middleware. It stands before the router, so that a new route cannot be left open by mistake.

    `identify` returns the request's token, or None for a path that is open and needs no database. It
    refuses a request by raising `HTTPException`, which `refuse` turns into the reply.
    """

    def __init__(
        self,
        app: ASGIApp,
        turns: Turns,
        identify: Callable[[Request], Token | None],
        refuse: Callable[[Request, HTTPException], Response],
        headers: dict[str, str],
    ) -> None:
        self._app, self._turns, self._identify, self._refuse = app, turns, identify, refuse
        self._headers = [(name.lower().encode(), value.encode()) for name, value in headers.items()]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = dict(message["headers"])
                message["headers"] = [*message["headers"], *(h for h in self._headers if h[0] not in own)]
            await asyncio.wait_for(send(message), _STALL_SECONDS)

        with suppress(ClientDisconnect, TimeoutError):
            try:
                await self._admit(request, send_with_headers)
            except HTTPException as refusal:
                await self._refuse(request, refusal)(scope, receive, send_with_headers)

    async def _admit(self, request: Request, send: Send) -> None:
        token = request.state.token = self._identify(request)
        body = await asyncio.wait_for(_read_body(request), _STALL_SECONDS)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await request.receive()

        async with AsyncExitStack() as turn:
            if token:
                await turn.enter_async_context(self._turns.take(request, token))
            await self._app(request.scope, replay, send)


async def _read_body(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > LARGEST_BODY_BYTES:
            raise HTTPException(413, f"the body is larger than {LARGEST_BODY_BYTES:,} bytes")
    return body
