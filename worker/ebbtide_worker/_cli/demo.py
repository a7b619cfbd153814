"""`demo`: sample data and the real service, in a scratch folder."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from http.client import HTTPConnection
from pathlib import Path

from sqlalchemy import func, select

from ebbtide_store import EbbtideError, Store
from ebbtide_store._native import tables
from ebbtide_store.engine import system_clock

from .output import say, table

_POLICY = """\
[defaults]
keep_contexts = "30d"
keep_finished_tasks = "1h"
sweep_schedule = "every 1h"

[tenants.acme]
keep_contexts = "7d"

[tenants."eu bank"]
keep_contexts = "forever"
keep_finished_tasks = "forever"
"""
_TENANTS = ("acme", "eu bank", "globex")
_IDLE_DAYS = (0, 2, 5, 10, 20, 45, 90, 400)
_SHOWN = {"contexts": tables.contexts, "tasks": tables.tasks, "messages": tables.messages}
_PATIENCE_SECONDS = 60

_Counts = dict[str, list[int]]


def demo() -> None:
    """Sweep sample data with the real service. Touches no database of yours."""
    # Unwinds as Ctrl-C does, so that neither the service nor the folder is left behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="ebbtide-demo-") as scratch:
        url = f"sqlite:///{scratch}/demo.db"
        Path(scratch, "ebbtide.toml").write_text(_POLICY)
        say(f"Each tenant has conversations idle for {', '.join(map(str, _IDLE_DAYS))} days.", "bold")
        say("The oldest still has a task at work. The policy:", "bold")
        print(f"\n{_POLICY}")
        _fill(url)
        before = _count(url)
        say("Starting `ebbtide run`: Celery beat, a worker and /metrics ...", "bold")
        with _service(scratch, url) as (process, port):
            metrics = _metrics_once_all_have_run(process, port, Path(scratch, "log"))
        after = _count(url)
    say()
    rows = ([t, *(f"{b} -> {a}" for b, a in zip(before[t], after[t], strict=True))] for t in _TENANTS)
    table(["tenant", *_SHOWN], rows)
    say()
    say("From /metrics:", "bold")
    for line in sorted(metrics):
        if line.startswith(("ebbtide_swept_total", "ebbtide_blocked")) and not line.endswith(" 0.0"):
            say(line)


def _fill(url: str) -> None:
    for days in _IDLE_DAYS:
        written = system_clock() - timedelta(days=days)
        with Store.open(url, clock=lambda: written) as store:  # noqa: B023
            for tenant in map(store.tenant, _TENANTS):
                state = "working" if days == _IDLE_DAYS[-1] else "completed"
                tenant.tasks.create(f"task-{days}", context_id=f"chat-{days}", owner="u1", state=state)
                for role, text in (("user", "Where is my order?"), ("agent", "It is on its way.")):
                    tenant.conversations.append(f"chat-{days}", {"role": role, "text": text})


def _count(url: str) -> _Counts:
    with Store.open(url) as store, store._database.read() as connection:
        return {
            tenant: [
                connection.execute(select(func.count()).where(each.c.tenant == tenant)).scalar_one()
                for each in _SHOWN.values()
            ]
            for tenant in _TENANTS
        }


@contextmanager
def _service(scratch: str, url: str) -> Iterator[tuple[subprocess.Popen[bytes], int]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    foreign = ("EBBTIDE_", "CELERY_", "CONVERSATION_STORE_URL")
    environment = {name: value for name, value in os.environ.items() if not name.upper().startswith(foreign)}
    environment |= {"EBBTIDE_DATABASE_URL": url, "EBBTIDE_LISTEN": f"127.0.0.1:{port}", "TMPDIR": scratch}
    command = [sys.executable, "-m", "ebbtide_worker", "run"]
    with (
        Path(scratch, "log").open("wb") as log,
        subprocess.Popen(command, cwd=scratch, env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            yield process, port
        finally:
            process.terminate()


def _metrics_once_all_have_run(process: subprocess.Popen[bytes], port: int, log: Path) -> list[str]:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.2)
        connection = HTTPConnection("127.0.0.1", port, timeout=_PATIENCE_SECONDS)
        with suppress(ConnectionError), closing(connection):
            connection.request("GET", "/metrics")
            lines = connection.getresponse().read().decode().splitlines()
            # A sweep and a janitor run for each tenant.
            if sum(line.startswith("ebbtide_last_success") for line in lines) == 2 * len(_TENANTS):
                return lines
    raise EbbtideError(f"the service did not finish its first runs. Its log:\n{log.read_text()}")
