"""The services of compose.yaml as plain processes: a real Prometheus scrapes a real worker."""

import contextlib
import json
import re
import shutil
import signal
import sys
from datetime import UTC, datetime
from urllib.parse import urlencode

import yaml

from ebbtide_store import Store
from tests.deploy.support import (
    ALERTS,
    ROOT,
    Program,
    conversations,
    create_sessions_tables,
    run,
    write_conversations,
)
from tests.support.data import DAY, Clock, sql
from tests.support.deployment import Deployment
from tests.support.servers import Redis, free_port, program, wait_until

SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
DASHBOARD = json.loads((ROOT / "deploy" / "dashboard.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]


def mounts(service):
    """Each path in the container, with its source in the checkout."""
    volumes = (volume.split(":") for volume in SERVICES[service]["volumes"])
    return {target: ROOT / source for source, target, _ in volumes}


def outside(service, path):
    [(target, source)] = mounts(service).items()
    return path.replace(target, str(source))


class Prometheus(Program):
    """With the trial's configuration and alerts, only quicker."""

    def __init__(self, folder, worker):
        for target, source in mounts("prometheus").items():
            shutil.copy(source, folder / target.removeprefix("/etc/prometheus/"))
        config, port = folder / "prometheus.yml", free_port()
        text = config.read_text().replace("ebbtide:9712", f"127.0.0.1:{worker.port}")
        config.write_text(text.replace("15s", "1s"))
        command = [program("prometheus"), f"--web.listen-address=127.0.0.1:{port}", f"--config.file={config}"]
        super().__init__([*command, "--storage.tsdb.path=data"], folder / "prometheus.log", port, cwd=folder)

    def api(self, path, **parameters):
        self.wait_for(lambda: self.get("/-/ready")[0] == 200, "Prometheus")
        status, body = self.get(f"/api/v1/{path}?{urlencode(parameters)}")
        assert status == 200, body
        return json.loads(body)["data"]

    def values(self, query):
        found = [sample["value"][1] for sample in self.api("query", query=query)["result"]]
        return [float(value) for value in found if value != "NaN"]

    def raised(self):
        """The alerts whose conditions hold now, and any that Prometheus could not judge."""
        rules = self.api("rules")["groups"][0]["rules"]
        return {rule["name"] for rule in rules if (rule["health"], rule["state"]) != ("ok", "inactive")}


def comes_to(measure, expected):
    with contextlib.suppress(TimeoutError):
        wait_until(lambda: measure() == expected)
    assert measure() == expected


def test_the_trial_sweeps_and_fills_the_dashboard(pg_url, tmp_path):
    with Redis() as redis, Deployment(tmp_path, pg_url, redis.url) as deployment:
        script = outside("agent", SERVICES["agent"]["entrypoint"][1])
        with Program([sys.executable, script], tmp_path / "agent.log", env=deployment.environment) as agent:
            agent.wait_for(lambda: "wrote" in agent.log, "the first conversations")
        policy = outside("ebbtide", SERVICES["ebbtide"]["environment"]["EBBTIDE_POLICY"])
        worker = deployment.start(EBBTIDE_POLICY=policy)
        with Prometheus(tmp_path, worker) as prometheus:
            comes_to(lambda: prometheus.values('sum(ebbtide_swept_total{kind="contexts"})'), [3])
            left = sorted(tenant for tenant, _ in conversations(pg_url))
            assert left == ["acme", *["archive"] * 3, *["globex"] * 2]
            run(program("promtool"), "check", "metrics", input=worker.get("/metrics")[1])

            # A rate needs a run between two scrapes, and the first may have come before any.
            assert deployment.celery("call", "ebbtide.sweep").status == 0
            comes_to(lambda: [query for query in QUERIES if not prometheus.values(filled(query))], [])
            choices = {}
            for variable in DASHBOARD["templating"]["list"][1:]:
                match, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
                choices[label] = prometheus.api(f"label/{label}/values", **{"match[]": filled(match)})
            assert choices == {"job": ["ebbtide"], "tenant": ["acme", "archive", "globex"]}
            comes_to(prometheus.raised, set())


def filled(query):
    return query.replace("$job", "ebbtide").replace("$tenant", ".*").replace("$__range", "2d")


POLICY = """
[defaults]
keep_contexts = "30d"
sweep_schedule = "every 1h"
[tenants.cut]
keep_contexts = "{cut}"
[retry]
attempts = 1
[layouts.native]
"""
TROUBLES = {
    "EbbtideDataOverdue",
    "EbbtideNoSuccessfulRun",
    "EbbtideContextsQuarantined",
    "EbbtideContextsBlocked",
    "EbbtideBrakeWaiting",
    "EbbtidePausedForLong",
    "EbbtideLayoutUnswept",
    "EbbtideTablesUnaccounted",
}


def cause_troubles(deployment):
    url = deployment.url
    write_conversations(url, ["stuck"], 40)
    write_conversations(url, ["cut"], 10)
    with Store.open(url, clock=Clock(datetime.now(UTC) - 40 * DAY)) as store:
        store.tenant("busy").tasks.create("t1", context_id="c1", state="working")
    sql(url, "CREATE TABLE invoices (a text, b text, FOREIGN KEY (a, b) REFERENCES ebbtide_contexts)")
    sql(url, "INSERT INTO invoices VALUES ('stuck', '40d')")
    create_sessions_tables(url)
    deployment.policy(POLICY.format(cut="30d"))
    assert deployment.command("sweep").status == 1
    deployment.policy(POLICY.format(cut="1d"))
    assert deployment.command("pause", "--tenant", "busy").status == 0
    sql(url, "UPDATE ebbtide_pauses SET since = since - interval '2 days'")
    sql(url, "UPDATE ebbtide_schedules SET success_due_at = now() - interval '1 hour' WHERE tenant = 'cut'")


def test_real_troubles_raise_their_alerts_and_the_runbook_cures_them(pg_url, tmp_path):
    with Deployment(tmp_path, pg_url) as deployment:
        cause_troubles(deployment)
        worker = deployment.start()
        with Prometheus(tmp_path, worker) as prometheus:
            comes_to(prometheus.raised, TROUBLES)
            selectors = re.findall(r"ebbtide_\w+\{.*?\}", ALERTS.read_text().replace(', tenant="*"', ""))
            comes_to(lambda: [selector for selector in selectors if not prometheus.values(selector)], [])
            deployment.policy(POLICY.format(cut="1"))
            prometheus.wait_for(lambda: "EbbtidePolicyInvalid" in prometheus.raised(), "the policy's alert")

            deployment.policy(POLICY.format(cut="1d") + "[layouts.openai-agents]")
            wait_until(lambda: worker.metric("ebbtide_policy_valid"), "the mended policy to be published")
            # A new worker reads its gauges at once, where this one might take minutes on a slow machine.
            worker.stop(signal.SIGKILL)
            sql(pg_url, "DROP TABLE invoices")
            for cure in (
                "resume --tenant busy",
                "erase --tenant busy --context c1 --yes",
                "approve --tenant cut --yes",
                "failures retry",
                "sweep",
            ):
                done = deployment.command(*cure.split())
                assert done.status == 0, done
            deployment.start(EBBTIDE_LISTEN=f"127.0.0.1:{worker.port}")
            comes_to(prometheus.raised, set())
    assert conversations(pg_url) == set()
