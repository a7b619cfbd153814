"""ebbtide as an operator has it: a folder with a policy file, an environment, and real processes."""

import contextlib
import gzip
import io
import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from http.client import HTTPConnection
from unittest.mock import patch

from prometheus_client.parser import text_string_to_metric_families

from ebbtide_worker import cli
from tests.support.servers import free_port, wait_until


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Process:
    """A running `ebbtide run` or `celery worker`."""

    def __init__(self, deployment, command, environment):
        self.port = free_port()
        self.log_path = deployment.folder / f"process-{self.port}.log"
        environment = deployment.environment | {"EBBTIDE_LISTEN": f"127.0.0.1:{self.port}"} | environment
        with self.log_path.open("w") as log:
            self.popen = subprocess.Popen(
                [sys.executable, "-m", *command],
                cwd=deployment.folder,
                env=environment,
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return self.log_path.read_text()

    def events(self, name):
        entries = (json.loads(line) for line in self.log.splitlines(True) if line.endswith("}\n"))
        return [entry for entry in entries if entry["event"] == name]

    def get(self, path, headers=None):
        """The status and body, or (None, "") if nothing listens yet."""
        assert self.popen.poll() is None, f"it exited with {self.popen.returncode}:\n{self.log}"
        with (
            contextlib.suppress(ConnectionError),
            contextlib.closing(HTTPConnection("127.0.0.1", self.port)) as web,
        ):
            web.request("GET", path, headers=headers or {})
            response = web.getresponse()
            body, packed = response.read(), response.getheader("Content-Encoding") == "gzip"
            return response.status, (gzip.decompress(body) if packed else body).decode()
        return None, ""

    def metric(self, name, **labels):
        """The sum of the matching samples, or None if there are none."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        values = [sample.value for sample in samples if labels.items() <= sample.labels.items()]
        return sum(values) if values else None

    def ready(self):
        wait_until(lambda: self.get("/readyz")[0] == 200 and self.events("started"), "the worker to start")
        return self

    def stop(self, how=signal.SIGTERM):
        self.popen.send_signal(how)
        return self.popen.wait(30)


class Deployment:
    def __init__(self, folder, database_url, broker_url=None):
        self.folder, self.url = folder, database_url
        self.policy_path = folder / "ebbtide.toml"
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith("EBBTIDE_")
        }
        self.environment |= {"EBBTIDE_DATABASE_URL": database_url, "TMPDIR": str(folder)}
        # The default journal of one test must be neither another's nor the developer's.
        self.environment["XDG_STATE_HOME"] = str(folder / "state")
        if broker_url:
            self.environment["EBBTIDE_BROKER_URL"] = broker_url
        self._processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.stop(signal.SIGKILL)

    def policy(self, text):
        self.policy_path.write_text(text)

    def start(self, *command, **environment):
        """`ebbtide run`, unless another module and its arguments are given."""
        self._processes.append(Process(self, command or ("ebbtide_worker", "run"), environment))
        return self._processes[-1]

    def command(self, *arguments, stdin=""):
        """Runs the real entry point in this process, to save starting Python. Not for use from threads."""
        out, err = io.StringIO(), io.StringIO()
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        streams = {"stdin": io.StringIO(stdin), "stdout": out, "stderr": err}
        with (
            contextlib.chdir(self.folder),
            patch.dict(os.environ, self.environment, clear=True),
            patch.multiple(sys, argv=["ebbtide", *map(str, arguments)], **streams),
        ):
            try:
                cli.main()
            except SystemExit as exited:
                return Finished(exited.code or 0, out.getvalue(), err.getvalue())
            finally:
                for number, handler in handlers.items():
                    signal.signal(number, handler)

    def spawn(self, module, *arguments):
        """Runs `python -m module` to its end, as a process of its own."""
        command = [sys.executable, "-m", module, *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, text=True, timeout=120
        )
        return Finished(done.returncode, done.stdout, done.stderr)

    def celery(self, *arguments):
        return self.spawn("celery", "-A", "ebbtide_worker", *arguments)
