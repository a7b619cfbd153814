"""An A2A agent that echoes what it is told, and keeps its tasks in ebbtide's store.

    pip install 'ebbtide[a2a]' 'a2a-sdk[http-server]' uvicorn
    python examples/a2a_server.py --database sqlite:///ebbtide.db

Clients send `Authorization: Bearer KEY`, with a key from DEMO_KEYS.
"""

import argparse
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.context import ServerCallContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from ebbtide_store import EbbtideError, Store, StoreUnavailable
from ebbtide_store.a2a import A2ATaskStore, Caller
from ebbtide_store.aio import AsyncStore

# A real server asks its identity provider.
DEMO_KEYS = {"acme-key": Caller("acme", "alice"), "globex-key": Caller("globex", "bob")}


def caller(context: ServerCallContext) -> Caller:
    """The tenant comes from the credentials, never from what the request says about itself."""
    key = context.state["headers"].get("authorization", "").removeprefix("Bearer ")
    return DEMO_KEYS.get(key, Caller(tenant=None))


class Echo(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message is not None
        task = context.current_task
        if task is None:
            task = new_task_from_user_message(context.message)
            await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        await updater.add_artifact([new_text_part(context.get_user_input())], name="echo")
        await updater.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.task_id and context.context_id
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def create_app(store: AsyncStore, address: str) -> Starlette:
    card = AgentCard(
        name="Echo",
        description="Repeats what it is told.",
        version="1.0",
        supported_interfaces=[
            AgentInterface(url=address, protocol_binding="JSONRPC", protocol_version="1.0")
        ],
        capabilities=AgentCapabilities(streaming=False),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id="echo", name="Echo", description="Repeats a message.", tags=["demo"])],
    )
    handler = DefaultRequestHandler(Echo(), A2ATaskStore(store, resolver=caller), card)

    async def ready(_: Request) -> PlainTextResponse:
        try:
            await store.ping()
        except StoreUnavailable:
            return PlainTextResponse("the task store is unavailable", 503)
        return PlainTextResponse("ready")

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with store:
            yield
            await handler.aclose()

    routes = [Route("/readyz", ready), *create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")]
    return Starlette(routes=routes, lifespan=lifespan)


def main() -> None:
    parser = argparse.ArgumentParser(description="An A2A echo agent on ebbtide's task store.")
    parser.add_argument("--database", default="sqlite:///ebbtide.db", help="a PostgreSQL or SQLite URL")
    parser.add_argument("--port", type=int, default=9999)
    options = parser.parse_args()
    try:
        store = AsyncStore(Store.open(options.database))
    except EbbtideError as error:
        raise SystemExit(str(error)) from None
    uvicorn.run(create_app(store, f"http://127.0.0.1:{options.port}/"), host="127.0.0.1", port=options.port)


if __name__ == "__main__":
    main()
