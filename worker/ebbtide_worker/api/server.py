"""One uvicorn server for `/v1`, the console, the metrics and the probes, which share a port."""

import asyncio
import socket
import threading
from collections.abc import Callable, Mapping
from typing import Any
from wsgiref.types import WSGIApplication

import uvicorn
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send


class ApiServer:
    """Runs uvicorn on its own thread, with the `shutdown` method of the standard library's servers."""

    def __init__(
        self, address: tuple[str, int], apps: Mapping[str, ASGIApp], monitoring: WSGIApplication
    ) -> None:
        """`apps` has each application under the first segment of its paths."""

        async def route(scope: Scope, receive: Receive, send: Send) -> None:
            if app := apps.get(scope["path"].removeprefix("/").partition("/")[0]):
                await app(scope, receive, send)
            else:
                # The API's routes run on another pool of threads, so these never queue behind them.
                response = await asyncio.to_thread(_call_wsgi, monitoring, Request(scope))
                await response(scope, receive, send)

        # Bound here, so that a port that is taken stops the start.
        family, *_, where = socket.getaddrinfo(*address, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)[0]
        self._socket = socket.create_server(where, family=family, dualstack_ipv6=address[0] == "::")
        # No access log: a path can hold a context's id, and the audit records what the API did.
        quiet: dict[str, Any] = {"log_config": None, "access_log": False, "server_header": False}
        # Failed sign-ins are counted by address, so a header must not be able to name another.
        config = uvicorn.Config(route, lifespan="off", ws="none", proxy_headers=False, **quiet)
        self._server = uvicorn.Server(config)
        self.thread = threading.Thread(target=self._server.run, args=[[self._socket]], daemon=True)
        self.thread.start()

    def shutdown(self) -> None:
        self._server.should_exit = self._server.force_exit = True
        self.thread.join()

    def server_close(self) -> None:
        self._socket.close()


def _call_wsgi(application: WSGIApplication, request: Request) -> Response:
    """Passes on what a scrape or a probe needs. The libraries' adapters would read a body of any size."""
    environ = {
        "REQUEST_METHOD": request.method,
        "PATH_INFO": request.scope["path"],
        "QUERY_STRING": request.scope["query_string"].decode("latin-1"),
        "HTTP_ACCEPT": request.headers.get("accept", ""),
        "HTTP_ACCEPT_ENCODING": request.headers.get("accept-encoding", ""),
    }
    started: list[tuple[int, dict[str, str]]] = []

    def start(status: str, headers: list[tuple[str, str]], _: Any = None, /) -> Callable[[bytes], object]:
        started.append((int(status.split()[0]), dict(headers)))
        return len

    body = b"".join(application(environ, start))
    return Response(body, *started[-1])
