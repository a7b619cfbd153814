"""Running the deployment tools, and starting a worker as a container would."""

import contextlib
import http.client
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from tests.support.servers import program, wait_until

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm" / "ebbtide"
ALERTS = CHART / "files" / "alerts.yaml"
BIN = Path(sys.executable).parent
EVERY_OPTION = yaml.safe_load(Path(__file__).with_name("every_option.yaml").read_text())
LEAST = {"database": {"existingSecret": "agent-database"}}


class Failed(Exception):
    pass


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    if done.returncode:
        raise Failed(f"{command[0]} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def helm(*arguments, values=None, kubeconfig=os.devnull):
    """Never sees the developer's own cluster or repositories."""
    if values is not None:
        arguments = (*arguments, "--values", "-")
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "KUBECONFIG": str(kubeconfig)}
        return run(program("helm"), *arguments, input=yaml.safe_dump(values), env=env)


def render(values, chart=CHART, release="main", namespace="agents"):
    """The rendered objects, by kind."""
    text = helm("template", release, chart, "--namespace", namespace, values=values)
    return {found["kind"]: found for found in yaml.safe_load_all(text) if found}


def container_of(pod_spec):
    [container] = [c for c in pod_spec["containers"] if c["name"] == "ebbtide"]
    return container


def get(port, path):
    """The status and the body; no status while nothing listens."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=20)) as connection:
        try:
            connection.request("GET", path)
            response = connection.getresponse()
        except ConnectionError:
            return None, ""
        return response.status, response.read().decode()


class Process:
    """Stops with SIGTERM, as a container does."""

    def __init__(self, command, log, **options):
        self.log = log
        with log.open("w") as output:
            self.process = subprocess.Popen([*map(str, command)], stdout=output, stderr=output, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        print(self.log.read_text()[-4000:])

    def wait_for(self, condition, what):
        def met():
            assert self.process.poll() is None, f"exited {self.process.returncode} before {what}"
            return condition()

        return wait_until(met, what)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(30)
