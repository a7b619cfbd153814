import asyncio
import contextlib
import subprocess
import sys
from datetime import UTC, datetime

import httpx
import pytest
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_artifact_text, new_text_message
from a2a.types import GetTaskRequest, ListTasksRequest, Role, SendMessageRequest, TaskState
from a2a.utils.errors import InvalidParamsError, TaskNotFoundError

from ebbtide_store import Retention, RetentionPolicy, Store
from examples import a2a_server
from tests.support.data import DAY
from tests.support.servers import Postgres, free_port, wait_until


def readiness(address):
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(f"{address}/readyz", trust_env=False).status_code


@contextlib.contextmanager
def server(url):
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    with subprocess.Popen(
        [sys.executable, a2a_server.__file__, "--database", url, f"--port={port}"]
    ) as process:
        try:
            wait_until(lambda: process.poll() is not None or readiness(address), "the server to start")
            assert readiness(address) == 200
            yield address
        finally:
            process.terminate()


def ask(address, key, question):
    async def main():
        async with httpx.AsyncClient(headers={"Authorization": f"Bearer {key}"}, trust_env=False) as http:
            return await question(await create_client(address, ClientConfig(httpx_client=http)))

    return asyncio.run(main())


def say(address, key, text):
    async def send(client):
        request = SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER))
        return [reply async for reply in client.send_message(request)][-1].task

    return ask(address, key, send)


def echoes(address, key, **params):
    request = ListTasksRequest(include_artifacts=True, **params)
    page = ask(address, key, lambda client: client.list_tasks(request))
    return [get_artifact_text(task.artifacts[0]) for task in page.tasks]


@pytest.mark.slow
def test_two_tenants_tasks_outlive_a_restart_until_ones_are_swept():
    with Postgres() as database:
        with server(database.url()) as address:
            first = say(address, "acme-key", "first")
            say(address, "acme-key", "second")
            say(address, "globex-key", "theirs")
            assert first.status.state == TaskState.TASK_STATE_COMPLETED

        def get_first(client):
            return client.get_task(GetTaskRequest(id=first.id))

        with server(database.url()) as address:
            assert ask(address, "acme-key", get_first) == first
            assert echoes(address, "acme-key") == ["second", "first"]
            assert echoes(address, "globex-key") == ["theirs"]
            assert echoes(address, "wrong-key", tenant="acme") == []
            with pytest.raises(TaskNotFoundError):
                ask(address, "globex-key", get_first)
            with pytest.raises(InvalidParamsError, match="no tenant"):
                say(address, "wrong-key", "hello")

            with Store.open(database.url()) as store:
                later = datetime.now(UTC) + 2 * DAY
                swept = Retention(store).sweep(RetentionPolicy(keep_contexts=DAY), later, tenant="acme")
            assert (swept.contexts, swept.tasks) == (2, 2)
            assert (echoes(address, "acme-key"), echoes(address, "globex-key")) == ([], ["theirs"])

            database.stop()
            assert readiness(address) == 503
