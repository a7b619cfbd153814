"""The services of compose.yaml as plain processes: a real Prometheus scrapes a real worker."""

import contextlib
import json
import re
import shutil
import sys
from urllib.parse import urlencode

import pytest
import yaml

from tests.deploy.support import ALERTS, BIN, ROOT, Process, get, run
from tests.support.data import sql
from tests.support.servers import Redis, free_port, program, wait_until

SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
DASHBOARD = json.loads((ROOT / "deploy" / "dashboard.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
# These exist only while something is amiss.
OCCASIONAL = {"ebbtide_paused_since_timestamp_seconds"}


def mounts(service):
    """Each path in the container, with its source in the checkout."""
    volumes = (volume.split(":") for volume in SERVICES[service]["volumes"])
    return {target: ROOT / source for source, target, _ in volumes}


def outside(service, text):
    for target, source in mounts(service).items():
        text = text.replace(target, str(source))
    return text


class Trial:
    def __init__(self, database, broker, folder):
        self.database, self.folder = database, folder
        self.port, self.prometheus_port = free_port(), free_port()
        self.env = {name: outside("ebbtide", v) for name, v in SERVICES["ebbtide"]["environment"].items()} | {
            "EBBTIDE_DATABASE_URL": database,
            "EBBTIDE_BROKER_URL": broker,
            "EBBTIDE_LISTEN": f"127.0.0.1:{self.port}",
            "PATH": str(BIN),
        }

    def start(self, name, *command):
        return Process(command, self.folder / f"{name}.log", env=self.env, cwd=self.folder)

    def start_prometheus(self):
        for target, source in mounts("prometheus").items():
            shutil.copy(source, self.folder / target.removeprefix("/etc/prometheus/"))
        config = self.folder / "prometheus.yml"
        text = config.read_text().replace("ebbtide:9712", f"127.0.0.1:{self.port}")
        config.write_text(text.replace("15s", "250ms"))
        listen = f"--web.listen-address=127.0.0.1:{self.prometheus_port}"
        places = [f"--config.file={config}", f"--storage.tsdb.path={self.folder / 'data'}"]
        return self.start("prometheus", program("prometheus"), listen, *places)

    def api(self, path, **parameters):
        status, body = get(self.prometheus_port, f"/api/v1/{path}?{urlencode(parameters)}")
        assert status == 200, body
        return json.loads(body)["data"]

    def values(self, query):
        found = [sample["value"][1] for sample in self.api("query", query=query)["result"]]
        return [float(value) for value in found if value != "NaN"]


@pytest.fixture(scope="module")
def trial(postgres, tmp_path_factory):
    with postgres.database() as url, Redis() as redis:
        trial = Trial(url, redis.url, tmp_path_factory.mktemp("trial"))
        with trial.start_prometheus():
            script = outside("agent", SERVICES["agent"]["entrypoint"][1])
            with trial.start("agent", sys.executable, script) as agent:
                agent.wait_for(lambda: "wrote" in agent.log.read_text(), "the first conversations")
            with trial.start("ebbtide", "ebbtide", "run") as worker:
                worker.wait_for(lambda: get(trial.prometheus_port, "/-/ready")[0] == 200, "Prometheus")
                swept = 'sum(ebbtide_swept_total{kind="contexts"})'
                worker.wait_for(lambda: trial.values(swept) == [3], "the sweep to be scraped")
                # A rate needs a run between two scrapes, and the first may have come before any.
                trial.start("call", "celery", "-A", "ebbtide_worker", "call", "ebbtide.sweep").process.wait()
                yield trial


def test_the_trial_sweeps_each_tenant_by_its_own_window(trial):
    counts = sql(trial.database, "SELECT tenant, count(*) FROM ebbtide_contexts GROUP BY tenant")
    assert dict(counts) == {"acme": 1, "globex": 2, "archive": 3}


def test_promtool_accepts_the_metrics(trial):
    _, metrics = get(trial.port, "/metrics")
    assert "ebbtide_swept_total" in metrics
    run(program("promtool"), "check", "metrics", input=metrics)


def test_each_dashboard_query_gets_data(trial):
    queries = [
        q.replace("$job", "ebbtide").replace("$tenant", ".*").replace("$__range", "2d") for q in QUERIES
    ]
    with contextlib.suppress(TimeoutError):
        wait_until(lambda: all(map(trial.values, queries)), seconds=30)
    assert [query for query in queries if not trial.values(query)] == []


def test_each_dashboard_variable_has_choices(trial):
    choices = {}
    for variable in DASHBOARD["templating"]["list"][1:]:
        match, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        choices[label] = trial.api(f"label/{label}/values", **{"match[]": match.replace("$job", "ebbtide")})
    assert choices == {"job": ["ebbtide"], "tenant": ["acme", "archive", "globex"]}


def test_the_alerts_read_series_that_the_worker_serves(trial):
    _, metrics = get(trial.port, "/metrics")
    for selector, name in set(re.findall(r"((ebbtide_\w+)\{.*?\})", ALERTS.read_text())):
        if name in OCCASIONAL:
            assert f"# TYPE {name} gauge" in metrics
        else:
            wait_until(lambda selector=selector: trial.values(selector), selector, seconds=30)


def test_a_healthy_worker_raises_no_alert(trial):
    def rules():
        return trial.api("rules")["groups"][0]["rules"]

    wait_until(
        lambda: {(r["health"], r["state"]) for r in rules()} == {("ok", "inactive")}, "calm", seconds=30
    )
