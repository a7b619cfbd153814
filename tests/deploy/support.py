"""Running the deployment tools, and data for them to act on."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import yaml

from ebbtide_store import Store
from tests.support.data import DAY, Clock, sql
from tests.support.deployment import Process
from tests.support.servers import program, wait_until

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm" / "ebbtide"
ALERTS = CHART / "files" / "alerts.yaml"
CONSTRAINTS = ROOT / "constraints.txt"
PINNED = dict(re.findall(r"^([\w-]+)==([\w.]+)$", CONSTRAINTS.read_text(), re.M))
BIN = Path(sys.executable).parent
EVERY_OPTION = yaml.safe_load(Path(__file__).with_name("every_option.yaml").read_text())
LEAST = {"database": {"existingSecret": "agent-database"}}
MONITORED = {"podMonitor": {"enabled": True}, "prometheusRule": {"enabled": True}}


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


def write_conversations(url, tenants, *idle_days):
    """Gives each tenant a conversation of each age, named after it: `40d`."""
    for days in idle_days:
        with Store.open(url, clock=Clock(datetime.now(UTC) - days * DAY)) as store:
            for tenant in tenants:
                store.tenant(tenant).conversations.append(f"{days}d", {"text": "hello"}, owner="u1")


def conversations(url):
    return set(sql(url, "SELECT tenant, id FROM ebbtide_contexts"))


def create_sessions_tables(url):
    """The least that passes for the `openai-agents` layout."""
    sessions = "session_id text PRIMARY KEY, created_at timestamp, updated_at timestamp"
    messages = "id int PRIMARY KEY, session_id text, message_data text, created_at timestamp"
    sql(url, f"CREATE TABLE agent_sessions ({sessions})")
    sql(url, f"CREATE TABLE agent_messages ({messages})")


class Program(Process):
    """A `Process` of any command."""

    def __init__(self, command, log_path, port=None, **options):
        self.port, self.log_path = port, log_path
        with log_path.open("w") as log:
            self.popen = subprocess.Popen([*map(str, command)], stdout=log, stderr=log, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)
        print(self.log[-4000:])

    def wait_for(self, condition, what):
        def met():
            assert self.popen.poll() is None, f"exited {self.popen.returncode} before {what}"
            return condition()

        return wait_until(met, what)
