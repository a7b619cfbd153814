"""examples/chat_app against the real service, with each of the two killed along the way."""

import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from tests.outbox.support import SECRET, end_the_wait
from tests.support.data import sql
from tests.support.deployment import Deployment
from tests.support.servers import free_port, wait_until

EXAMPLE = Path(__file__).parents[2] / "examples" / "chat_app"
SECRETS = {"EBBTIDE_API_TOKEN": "a-token-that-is-long-enough", "EBBTIDE_WEBHOOK_SECRET": SECRET}


class Example(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.url = folder, f"sqlite:///{folder}/chat.db"
        self.app_port, self.worker_port = free_port(), free_port()
        self.deployment = self.enter_context(Deployment(folder, self.url))
        self.deployment.environment |= SECRETS | {"RETENTION_URL": f"http://127.0.0.1:{self.worker_port}"}
        self.deployment.policy((EXAMPLE / "ebbtide.toml").read_text().replace(":8000", f":{self.app_port}"))
        self.web = self.enter_context(
            httpx.Client(base_url=f"http://127.0.0.1:{self.app_port}", trust_env=False, timeout=60)
        )

    def start_app(self):
        command = [sys.executable, EXAMPLE / "app.py", "--port", str(self.app_port)]
        app = self.enter_context(subprocess.Popen(command, cwd=self.folder, env=self.deployment.environment))
        self.callback(app.kill)

        def answers():
            with suppress(httpx.TransportError):
                return self.web.get("/openapi.json").is_success

        wait_until(answers, "the application to start")
        return app

    def start_worker(self):
        worker = self.deployment.start(EBBTIDE_LISTEN=f"127.0.0.1:{self.worker_port}")
        worker.port = self.worker_port
        return worker.ready()

    def chats(self):
        return {id for (id,) in sql(self.url, "SELECT id FROM chats")}

    def files(self):
        return {file.name.partition("-")[0] for file in (self.folder / "files").iterdir()}

    def comes_to(self, *chats):
        def arrived():
            # Leases and backoff would only make the test wait.
            end_the_wait(self.url)
            sql(self.url, "UPDATE ebbtide_erasures SET due_at = requested_at WHERE state = 'pending'")
            return self.chats() == self.files() == {*chats}

        wait_until(arrived, f"the chats and files to be {chats}")


@pytest.mark.slow
def test_a_customer_shortens_their_window_a_user_deletes_their_account_and_the_files_go(tmp_path):
    with Example(tmp_path) as example:
        app, worker = example.start_app(), example.start_worker()
        everything = {"budget", "holiday", "roadmap", "contract"}
        wait_until(lambda: worker.metric("ebbtide_last_success_timestamp_seconds", operation="sweep"))
        assert example.chats() == example.files() == everything

        assert example.web.put("/orgs/acme/retention", json={"days": 30}).is_success
        app.kill()
        wait_until(lambda: sql(example.url, "SELECT 1 FROM ebbtide_events WHERE attempts > 0"), "an attempt")
        assert (example.chats(), example.files()) == (everything - {"budget"}, everything)
        worker.stop(signal.SIGKILL)
        example.start_app()
        assert example.web.delete("/orgs/acme/users/ann").status_code == 503
        worker = example.start_worker()
        example.comes_to("holiday", "roadmap", "contract")

        assert example.web.delete("/orgs/acme/users/ann").status_code == 202
        worker.stop(signal.SIGKILL)
        example.start_worker()
        example.comes_to("roadmap", "contract")
        wait_until(lambda: not sql(example.url, "SELECT 1 FROM ebbtide_events"), "the outbox to empty")
        assert sql(example.url, "SELECT count(*) FROM ebbtide_event_values") == [(0,)]
