"""`demo`: sample data and the real service, in a scratch folder."""

import os
import secrets
import shutil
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
from typing import Annotated

import typer

from ebbtide_store import EbbtideError, InvalidInput, Store
from ebbtide_store.db.database import Database
from ebbtide_store.native import counting
from ebbtide_store.times import system_clock
from ebbtide_worker import logs
from ebbtide_worker.demo import sample

from .output import say, table

_POLICY = """\
[defaults]
keep_contexts = "30d"
keep_finished_tasks = "1h"
keep_deleted = "7d"
sweep_schedule = "every 1h"

[tenants.acme]
keep_contexts = "7d"

[tenants."eu bank"]
keep_contexts = "forever"
keep_finished_tasks = "forever"
"""
_TENANTS = ("acme", "eu bank", "globex")
_IDLE_DAYS = (0, 2, 5, 10, 20, 45, 90, 400)
_TOKEN_NAMES = {"admin": "operations", "privacy": "privacy-team", "viewer": "auditor"}
_PATIENCE_SECONDS = 60
_EBBTIDE = (sys.executable, "-m", "ebbtide_worker")

_Counts = dict[str, list[int]]


def demo(
    serve: Annotated[bool, typer.Option("--serve", help="Stay up, and serve the web console.")] = False,
    port: Annotated[
        int | None, typer.Option(min=1, max=65_535, help="For --serve. Unset, it is any free port.")
    ] = None,
) -> None:
    """Sweep sample data with the real service, and undo a deletion. Touches no database of yours."""
    if port and not serve:
        raise InvalidInput("--port is the console's port: add --serve")
    # Unwinds as Ctrl-C does, so that neither the service nor the folder is left behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="ebbtide-demo-") as scratch:
        if serve:
            _serve_console(scratch, _free_port(port))
        else:
            _sweep_and_undo(scratch, _free_port())


def _sweep_and_undo(scratch: str, port: int) -> None:
    url = f"sqlite:///{scratch}/demo.db"
    Path(scratch, "ebbtide.toml").write_text(_POLICY)
    say(f"Each tenant has conversations idle for {', '.join(map(str, _IDLE_DAYS))} days.", "bold")
    say("The oldest still has a task at work. The policy:", "bold")
    print(f"\n{_POLICY}")
    _fill(url)
    before = _count(url)
    say("Starting `ebbtide run`: Celery beat, a worker and /metrics ...", "bold")
    with _service(scratch, url, port) as process:
        # A sweep and a janitor run for each tenant.
        metrics = _metrics_after(2 * len(_TENANTS), process, port, Path(scratch, "log"))
    _show_sweep(before, _count(url), metrics)
    _show_undo(scratch, url)
    say()
    say(f"To see the web console, run `ebbtide demo --serve`{_where_installed()}.", "bold")


def _where_installed() -> str:
    """`make demo` installs the command where the shell does not look."""
    is_off_path = Path(sys.argv[0]).name == "ebbtide" and not shutil.which("ebbtide")
    return f" (here: {os.path.relpath(sys.argv[0])} demo --serve)" if is_off_path else ""


def _serve_console(scratch: str, port: int) -> None:
    say("Making a month of sample data. This takes a few seconds ...")
    logs.configure("error")
    url, log = sample.create(Path(scratch)), Path(scratch, "log")
    tokens = [(name, role, secrets.token_hex(16)) for role, name in _TOKEN_NAMES.items()]
    with _service(scratch, url, port, EBBTIDE_API_TOKENS=",".join(map(":".join, tokens))) as process:
        _metrics_after(1, process, port, log)
        say()
        say(f"The console is at http://127.0.0.1:{port}/console/", "bold")
        say()
        table(["name", "role", "token"], tokens)
        say()
        say(f"Sign in with a token, then find {sample.SOMEONE}, or review the change that waits.")
        say(f"The policy is {Path(scratch, 'ebbtide.toml')}. Ctrl-C stops the worker and deletes the sample.")
        with suppress(KeyboardInterrupt):
            process.wait()
            raise EbbtideError(f"the service has stopped. Its log:\n{log.read_text()}")


def _show_sweep(before: _Counts, after: _Counts, metrics: list[str]) -> None:
    say()
    rows = ([t, *(f"{b} -> {a}" for b, a in zip(before[t], after[t], strict=True))] for t in _TENANTS)
    table(["tenant", *counting.KINDS], rows)
    say()
    say("From /metrics:", "bold")
    for line in sorted(metrics):
        if line.startswith(("ebbtide_swept_total", "ebbtide_blocked")) and not line.endswith(" 0.0"):
            say(line)


def _show_undo(scratch: str, url: str) -> None:
    say()
    say("Say that acme's window should have been 14 days. We mend the policy, and then:", "bold")
    mended = _POLICY.replace('keep_contexts = "7d"', 'keep_contexts = "14d"')
    Path(scratch, "ebbtide.toml").write_text(mended)
    arguments = ["restore", "--tenant", "acme", "--context", "chat-10", "--yes"]
    say(f"$ ebbtide {' '.join(arguments)}")
    done = subprocess.run(
        [*_EBBTIDE, *arguments], cwd=scratch, env=_environment(scratch, url), capture_output=True, text=True
    )
    if done.returncode:
        raise EbbtideError(f"the restore failed:\n{done.stdout}{done.stderr}")
    print(done.stdout)
    say("The agent reads chat-10 again:", "bold")
    with Store.open(url) as store:
        for message in store.tenant("acme").conversations.messages("chat-10"):
            say("{role}: {text}".format(**message.data))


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
    with closing(Database(url, access="read")) as database:
        counts = [counting.by_tenant(database, kind) for kind in counting.KINDS]
    return {tenant: [each.get(tenant, 0) for each in counts] for tenant in _TENANTS}


def _environment(scratch: str, url: str) -> dict[str, str]:
    """This process's environment, without the variables that could lead to a real database or broker."""
    foreign = ("EBBTIDE_", "CELERY_", "CONVERSATION_STORE_URL")
    environment = {name: value for name, value in os.environ.items() if not name.upper().startswith(foreign)}
    return environment | {"EBBTIDE_DATABASE_URL": url, "TMPDIR": scratch, "XDG_STATE_HOME": scratch}


def _free_port(wanted: int | None = None) -> int:
    try:
        with socket.create_server(("127.0.0.1", wanted or 0)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise InvalidInput(f"cannot listen on port {wanted} ({error.strerror}): change --port") from None


@contextmanager
def _service(scratch: str, url: str, port: int, **settings: str) -> Iterator[subprocess.Popen[bytes]]:
    environment = _environment(scratch, url) | {"EBBTIDE_LISTEN": f"127.0.0.1:{port}"} | settings
    command = [*_EBBTIDE, "run"]
    with (
        Path(scratch, "log").open("wb") as log,
        subprocess.Popen(command, cwd=scratch, env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


def _metrics_after(runs: int, process: subprocess.Popen[bytes], port: int, log: Path) -> list[str]:
    """The lines of /metrics, as soon as they show that this many runs have succeeded."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.2)
        connection = HTTPConnection("127.0.0.1", port, timeout=_PATIENCE_SECONDS)
        with suppress(ConnectionError), closing(connection):
            connection.request("GET", "/metrics")
            lines = connection.getresponse().read().decode().splitlines()
            if sum(line.startswith("ebbtide_last_success") for line in lines) >= runs:
                return lines
    raise EbbtideError(f"the service did not finish its first runs. Its log:\n{log.read_text()}")
