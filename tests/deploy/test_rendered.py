"""ebbtide started with the command, environment and policy that the chart renders.

The test does the kubelet's part: it resolves Secrets, and moves each mount into a scratch folder.
"""

import contextlib
import itertools
import json
import re
import shlex
from datetime import UTC, datetime

from ebbtide_store import Store
from tests.deploy.support import (
    BIN,
    CHART,
    EVERY_OPTION,
    LEAST,
    Process,
    container_of,
    get,
    helm,
    render,
    run,
)
from tests.support.data import DAY, sql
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


class Container(Process):
    def __init__(self, objects, secrets, root):
        pod = objects["Deployment"]["spec"]["template"]["spec"]
        self.spec = container_of(pod)
        self.port = self.spec["ports"][0]["containerPort"]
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
        super().__init__(self.spec["command"] + self.spec["args"], root / "log", env=self.env, cwd=root)

    def execute(self, *command):
        return run(*command, env=self.env, cwd="/")


def write(url, days_ago, *tenants):
    with Store.open(url, clock=lambda: datetime.now(UTC) - days_ago * DAY) as store:
        for tenant in tenants:
            store.tenant(tenant).conversations.append(f"{days_ago}d", {"text": "hello"})


def left(url):
    return set(sql(url, "SELECT tenant, id FROM ebbtide_contexts"))


def commands_in_notes(values):
    notes = helm("install", "main", CHART, "--dry-run=client", values=values)
    return [shlex.split(command) for command in re.findall(r"-c ebbtide -- (celery .*?)\)?$", notes, re.M)]


def test_standalone_sweeps_by_its_policy_and_answers_its_probes_and_notes(pg_url, redis, tmp_path):
    bank = 'eu "bank".no'
    for days_ago in (1, 10, 40):
        write(pg_url, days_ago, "acme", "007", bank)
    values = EVERY_OPTION | {"port": free_port()}
    secrets = {"agent-database": {"url": pg_url}, "agent-redis": {"redis-url": redis.url}}
    kept = {("acme", "1d"), ("acme", "10d"), (bank, "1d"), ("007", "1d"), ("007", "10d"), ("007", "40d")}

    with Container(render(values), secrets, tmp_path) as container:
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            path = container.spec[probe]["httpGet"]["path"]
            container.wait_for(lambda path=path: get(container.port, path)[0] == 200, probe)
        container.wait_for(lambda: left(pg_url) == kept, "the scheduled sweep")

        call, result = commands_in_notes(values)
        task = container.execute(*call).strip()
        answer = container.execute(*(task if word == "$ID" else word for word in result))
        assert re.search("dry_run.: [Tt]rue", answer)
        assert container.stop() == 0


def test_a_sidecar_outlasts_a_bad_policy_and_picks_up_the_mended_one(host_chart, pg_url, tmp_path):
    for days_ago in (1, 40):
        write(pg_url, days_ago, "acme")
    port = free_port()

    def rendered(window):
        policy = {"defaults": {"keep_contexts": window, "sweep_schedule": "every 1h"}}
        return render({"ebbtide": {"port": port, "policy": policy}}, host_chart)

    with Container(rendered("30"), {"agent-database": {"url": pg_url}}, tmp_path) as container:
        container.wait_for(lambda: "keep_contexts" in container.log.read_text(), "the error")
        assert len(left(pg_url)) == 2
        project(container.policy_folder, rendered("30d"))
        container.wait_for(lambda: left(pg_url) == {("acme", "1d")}, "the sweep")
        assert container.stop() == 0


def test_default_values_delete_nothing(pg_url, tmp_path):
    write(pg_url, 4000, "acme")
    objects = render(LEAST | {"port": free_port()})
    with Container(objects, {"agent-database": {"url": pg_url}}, tmp_path) as container:
        report = json.loads(container.execute("ebbtide", "sweep", "--json"))
        container.wait_for(lambda: get(container.port, "/readyz")[0] == 200, "readiness")
    assert set(report["swept"].values()) == {0}
    assert left(pg_url) == {("acme", "4000d")}
