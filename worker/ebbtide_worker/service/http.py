"""What is served at EBBTIDE_LISTEN: the metrics, the probes and, with a token, the API and console."""

import threading
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Protocol
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, start_http_server

from ebbtide_store import InvalidInput

from .exposition import Exposition

if TYPE_CHECKING:
    from starlette.types import ASGIApp

# Returns what is wrong, or None.
Check = Callable[[], str | None]


class Server(Protocol):
    def shutdown(self) -> None: ...

    def server_close(self) -> None: ...


def serve(
    address: tuple[str, int],
    registry: CollectorRegistry,
    checks: Mapping[str, Check],
    apps: Mapping[str, "ASGIApp"],
) -> tuple[Server, threading.Thread]:
    """Starts to answer, on the thread that it returns."""
    host, port = address
    monitoring = _monitoring(registry, checks)
    try:
        if apps:
            from ebbtide_worker.api.server import ApiServer

            with_api = ApiServer(address, apps, monitoring)
            return with_api, with_api.thread
        server, thread = start_http_server(port, host, registry)
    except OSError as error:
        raise InvalidInput(
            f"cannot listen on {host}:{port} ({error.strerror}): change EBBTIDE_LISTEN"
        ) from None
    # The library's own application answers 200 on every path.
    server.set_app(monitoring)
    return server, thread


def _monitoring(registry: CollectorRegistry, checks: Mapping[str, Check]) -> WSGIApplication:
    metrics = Exposition(registry)

    def route(environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path == "/metrics":
            return metrics(environ, respond)
        if path.startswith(("/v1/", "/console")):
            status, body = "404 Not Found", "the API and the console are off: set EBBTIDE_API_TOKENS"
        elif path not in checks:
            status, body = "404 Not Found", f"try /metrics, {', '.join(checks)}"
        elif problem := checks[path]():
            status, body = "503 Service Unavailable", problem
        else:
            status, body = "200 OK", "ok"
        respond(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{body}\n".encode()]

    return route
