"""What the chart renders, and what it refuses to."""

import tomllib
from importlib.metadata import version

import kubernetes_validate
import pytest
import yaml

from tests.deploy.support import (
    CHART,
    EVERY_OPTION,
    LEAST,
    MONITORED,
    ROOT,
    Failed,
    container_of,
    helm,
    render,
)


def pod(objects):
    return objects["Deployment"]["spec"]["template"]


def environment(objects):
    return {e["name"]: e.get("value") or e["valueFrom"] for e in container_of(pod(objects)["spec"])["env"]}


def policy(objects):
    return tomllib.loads(objects["ConfigMap"]["data"]["ebbtide.toml"])


def rules(objects):
    return {rule["alert"]: rule for rule in objects["PrometheusRule"]["spec"]["groups"][0]["rules"]}


def test_both_charts_pass_lint(host_chart):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=EVERY_OPTION)
    assert "0 chart(s) failed" in helm("lint", "--strict", host_chart)


@pytest.mark.parametrize("kubernetes", ["1.25", "1.37"])
def test_objects_fit_the_kubernetes_schemas(host_chart, kubernetes):
    objects = [*render(EVERY_OPTION).values(), *render({}, host_chart).values()]
    built_in = [found for found in objects if "monitoring.coreos.com" not in found["apiVersion"]]
    assert len(built_in) == 5
    for found in built_in:
        kubernetes_validate.validate(found, kubernetes, strict=True)


def test_a_secret_alone_gives_one_replica_on_the_embedded_broker_that_deletes_nothing():
    objects = render(LEAST)
    assert set(objects) == {"ConfigMap", "Deployment"}
    assert objects["Deployment"]["spec"]["replicas"] == 1
    assert "EBBTIDE_BROKER_URL" not in environment(objects)
    assert policy(objects) == {}
    assert container_of(pod(objects)["spec"])["image"] == f"ebbtide:{version('ebbtide')}"


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"database": {}}, "database.existingSecret is required"),
        ({"database": {"url": "postgresql://db/agent"}}, "'url' not allowed"),
        ({"replicaCount": 2}, "set broker.url or broker.existingSecret"),
        ({"broker": {"url": "redis://redis", "existingSecret": "redis"}}, "not both"),
        ({"broker": {"url": "redis://:secret@redis"}}, "holds a password"),
        ({"policy": {"keep_audit": "1d"}, "policyToml": "[defaults]"}, "not both"),
        ({"policy": {"tenants": {"bank": {"keep_contexts": None}}}}, "bank/keep_contexts.*null"),
        ({"policy": {"layouts": {"adk": None}}}, "layouts/adk.*null"),
        ({"polcy": {}}, "'polcy' not allowed"),
        ({"prometheusRule": {"enabled": True}}, "would find no metrics"),
        ({**MONITORED, "prometheusRule": {"enabled": True, "disabled": ["Nope"]}}, "no such alert"),
        ({"mode": "sidecar", "networkPolicy": {"enabled": True}}, "host's own traffic"),
        ({"mode": "sidecar", "replicaCount": 2}, "one sidecar in each"),
    ],
)
def test_bad_values_fail_the_render_and_say_why(values, reason):
    with pytest.raises(Failed, match=reason):
        render(LEAST | values)


def test_the_policy_arrives_unchanged():
    assert policy(render(EVERY_OPTION)) == EVERY_OPTION["policy"]
    text = '  # indented\n[tenants."{{ x }}"]\nkeep_contexts = "7d"'
    assert render(LEAST | {"policyToml": text})["ConfigMap"]["data"]["ebbtide.toml"] == text


def test_a_changed_policy_reaches_the_pods_without_a_restart():
    before, after = render(LEAST), render(LEAST | {"policy": EVERY_OPTION["policy"]})
    assert pod(before) == pod(after)
    assert not any("subPath" in mount for mount in container_of(pod(after)["spec"])["volumeMounts"])


def test_releases_share_neither_a_queue_nor_alerts():
    places = [("a-b", "c"), ("a", "b-c"), ("a", "c")]
    releases = [render(LEAST | MONITORED, namespace=space, release=name) for space, name in places]
    assert len({environment(objects)["EBBTIDE_NAME"] for objects in releases}) == 3
    jobs = set()
    for objects in releases:
        job = objects["PodMonitor"]["spec"]["podMetricsEndpoints"][0]["relabelings"][0]["replacement"]
        jobs.add(job)
        for rule in rules(objects).values():
            assert rule["expr"].count(f'{{job="{job}"') == rule["expr"].count("{") > 0
    assert len(jobs) == 3


def test_an_alert_can_be_left_out_and_the_rest_link_to_a_runbook():
    options = {"enabled": True, "disabled": ["EbbtideLayoutUnswept"], "runbookUrl": "https://wiki.example/r"}
    every = rules(render(LEAST | MONITORED))
    kept = rules(render(LEAST | MONITORED | {"prometheusRule": options}))
    assert set(every) - set(kept) == {"EbbtideLayoutUnswept"}
    for name, rule in kept.items():
        assert rule["annotations"]["runbook_url"] == f"https://wiki.example/r#{name.lower()}"


def test_selectors_find_the_pod_in_both_modes(host_chart):
    standalone, hosted = render(EVERY_OPTION), render({"ebbtide": MONITORED}, host_chart)
    for objects, selector in [
        (standalone, standalone["NetworkPolicy"]["spec"]["podSelector"]),
        (standalone, standalone["PodMonitor"]["spec"]["selector"]),
        (hosted, hosted["PodMonitor"]["spec"]["selector"]),
    ]:
        assert selector["matchLabels"]
        assert selector["matchLabels"].items() <= pod(objects)["metadata"]["labels"].items()
        [port] = container_of(pod(objects)["spec"])["ports"]
        assert objects["PodMonitor"]["spec"]["podMetricsEndpoints"][0]["port"] == port["name"]


def test_a_sidecar_has_no_probe_that_could_make_its_host_unready(host_chart):
    spec = pod(render({}, host_chart))["spec"]
    assert [container["name"] for container in spec["containers"]] == ["agent", "ebbtide"]
    assert [key for key in container_of(spec) if key.endswith("Probe")] == []


def test_a_native_sidecar_is_the_same_container_and_is_refused_where_it_would_block_the_host(host_chart):
    native = {"nativeSidecar": True}
    ordinary, deployment = container_of(pod(render({}, host_chart))["spec"]), render(native, host_chart)
    spec = pod(deployment)["spec"]
    assert [container["name"] for container in spec["containers"]] == ["agent"]
    assert spec["initContainers"] == [ordinary | {"restartPolicy": "Always"}]
    kubernetes_validate.validate(deployment["Deployment"], "1.37", strict=True)
    with pytest.raises(Failed, match=r"needs Kubernetes 1\.29"):
        helm("template", host_chart, "--kube-version", "1.28.9-eks", values=native)


def test_no_volume_keeps_the_autoscaler_from_removing_a_node(host_chart):
    for objects in (render(LEAST), render({}, host_chart)):
        scratch = [each["emptyDir"] for each in pod(objects)["spec"]["volumes"] if "emptyDir" in each]
        assert scratch and all(each == {"medium": "Memory"} for each in scratch)


def test_a_host_that_forgets_the_mode_is_told(host_chart):
    with pytest.raises(Failed, match="mode to sidecar"):
        render({"ebbtide": {"mode": "standalone"}}, host_chart)


def test_the_chart_runs_as_the_image_s_user():
    context = yaml.safe_load((CHART / "values.yaml").read_text())["securityContext"]
    assert f"\nUSER {context['runAsUser']}:{context['runAsGroup']}\n" in (ROOT / "Dockerfile").read_text()
