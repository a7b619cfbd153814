"""ebbtide started with the command, environment and policy that the chart renders.

The test does the kubelet's part: it resolves Secrets, and moves each mount into a scratch folder.
"""

import contextlib
import itertools
import re
import shlex

import yaml

from tests.deploy.support import (
    BIN,
    CHART,
    EVERY_OPTION,
    LEAST,
    Program,
    container_of,
    conversations,
    helm,
    render,
    run,
    write_conversations,
)
from tests.support.servers import free_port

_versions = itertools.count()


def project(folder, objects):
    """Writes a ConfigMap as the kubelet does: links into `..data`, which is swapped at one stroke."""
    version = folder / f"..{next(_versions)}"
    version.mkdir(parents=True)
    for name, text in objects["ConfigMap"]["data"].items():
        (version / name).write_text(text)
        with contextlib.suppress(FileExistsError):
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..next").symlink_to(version.name)
    (folder / "..next").replace(folder / "..data")


class Container(Program):
    def __init__(self, objects, secrets, root):
        pod = objects["Deployment"]["spec"]["template"]["spec"]
        self.spec = container_of(pod)
        mounts = {mount["name"]: mount["mountPath"] for mount in self.spec["volumeMounts"]}
        for path in mounts.values():
            (root / path[1:]).mkdir(parents=True)
        [volume] = [v for v in pod["volumes"] if "configMap" in v]
        assert volume["configMap"]["name"] == objects["ConfigMap"]["metadata"]["name"]
        self.policy_folder = root / mounts[volume["name"]][1:]
        project(self.policy_folder, objects)

        self.env = {"PATH": str(BIN), "TMPDIR": str(root / "tmp")}
        for variable in self.spec["env"]:
            if secret := variable.get("valueFrom", {}).get("secretKeyRef"):
                value = secrets[secret["name"]][secret["key"]]
            else:
                value = re.sub("^/", f"{root}/", variable["value"])
            self.env[variable["name"]] = value
        command, port = self.spec["command"] + self.spec["args"], self.spec["ports"][0]["containerPort"]
        super().__init__(command, root / "log", port, env=self.env, cwd=root)

    def execute(self, *command):
        return run(*command, env=self.env, cwd="/")


def follow_the_notes(container, values):
    """Runs their `celery call` and `celery result`, and returns the report."""
    notes = helm("install", "main", CHART, "--dry-run=client", values=values)
    call, result = re.findall(r"-c ebbtide -- (celery .*?)\)?$", notes, re.M)
    task = container.execute(*shlex.split(call)).strip()
    return yaml.safe_load(container.execute(*shlex.split(result.replace("$ID", task))))


def test_standalone_sweeps_by_its_policy_and_answers_its_probes_and_notes(pg_url, redis, tmp_path):
    bank = 'eu "bank".no'
    write_conversations(pg_url, ["acme", "007", bank], 1, 10, 40)
    values = EVERY_OPTION | {"port": free_port()}
    secrets = {"agent-database": {"url": pg_url}, "agent-redis": {"redis-url": redis.url}}
    kept = {("acme", "1d"), ("acme", "10d"), (bank, "1d"), ("007", "1d"), ("007", "10d"), ("007", "40d")}

    with Container(render(values), secrets, tmp_path) as container:
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            path = container.spec[probe]["httpGet"]["path"]
            container.wait_for(lambda path=path: container.get(path)[0] == 200, probe)
        container.wait_for(lambda: conversations(pg_url) == kept, "the scheduled sweep")
        assert follow_the_notes(container, values)["dry_run"] is True
        assert container.stop() == 0


def test_a_sidecar_outlasts_a_bad_policy_and_picks_up_the_mended_one(host_chart, pg_url, tmp_path):
    write_conversations(pg_url, ["acme"], 1, 40)
    port = free_port()

    def rendered(window):
        policy = {"defaults": {"keep_contexts": window, "sweep_schedule": "every 1h"}}
        return render({"ebbtide": {"port": port, "policy": policy}}, host_chart)

    with Container(rendered("30"), {"agent-database": {"url": pg_url}}, tmp_path) as container:
        container.wait_for(lambda: "keep_contexts" in container.log, "the error")
        assert len(conversations(pg_url)) == 2
        project(container.policy_folder, rendered("30d"))
        container.wait_for(lambda: conversations(pg_url) == {("acme", "1d")}, "the sweep")


def test_default_values_delete_nothing(pg_url, tmp_path):
    write_conversations(pg_url, ["acme"], 4000)
    values = LEAST | {"port": free_port()}
    with Container(render(values), {"agent-database": {"url": pg_url}}, tmp_path) as container:
        report = follow_the_notes(container.ready(), values)
        container.execute("ebbtide", "sweep")
    assert set(report["swept"].values()) == {0}
    assert conversations(pg_url) == {("acme", "4000d")}
