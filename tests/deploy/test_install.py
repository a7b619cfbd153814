"""`helm install` against a real API server. No kubelet runs, so test_rendered.py starts the container."""

import json
import ssl
import tomllib
from secrets import token_hex

import httpx
import pytest

from tests.deploy.support import CHART, EVERY_OPTION, Program, container_of, helm, run
from tests.support.servers import free_port, program, wait_until


@pytest.fixture
def cluster(tmp_path):
    """A client for a new API server, which `tmp_path / "kubeconfig"` also names."""
    etcd_url, peer_url = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token = free_port(), token_hex()
    certificate, key = tmp_path / "apiserver.crt", tmp_path / "apiserver.key"
    (tmp_path / "tokens").write_text(f"{token},admin,1,system:masters\n")
    (tmp_path / "signing.key").write_bytes(signing_key())
    etcd = [program("etcd"), f"--listen-client-urls={etcd_url}", f"--advertise-client-urls={etcd_url}"]
    etcd += [f"--listen-peer-urls={peer_url}"]
    server = [
        program("kube-apiserver"),
        f"--etcd-servers={etcd_url}",
        f"--secure-port={port}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--cert-dir={tmp_path}",
        "--token-auth-file=tokens",
        "--service-account-issuer=test",
        "--service-account-key-file=signing.key",
        "--service-account-signing-key-file=signing.key",
    ]
    url = f"https://127.0.0.1:{port}"
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": str(certificate)}}],
        "users": [{"name": "test", "user": {"token": token}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    with (
        Program(etcd, tmp_path / "etcd.log", cwd=tmp_path),
        Program(server, tmp_path / "apiserver.log", cwd=tmp_path) as process,
    ):
        process.wait_for(key.exists, "its certificate")
        trust = ssl.create_default_context(cafile=certificate)
        headers = {"Authorization": f"Bearer {token}"}
        with httpx.Client(base_url=url, verify=trust, headers=headers, trust_env=False, timeout=30) as client:
            process.wait_for(lambda: is_ready(client), "the API server to be ready")
            yield client


def signing_key():
    return run("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout").encode()


def is_ready(client):
    try:
        return client.get("/readyz").is_success
    except httpx.TransportError:
        return False


def create(cluster, path, body):
    response = cluster.post(path, json=body, params={"fieldValidation": "Strict"})
    assert response.is_success, response.text
    return response.json()


def add_operator_kind(cluster, kind):
    """Stands in for the Prometheus Operator's definition, and checks nothing inside `spec`."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "monitoring.coreos.com",
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    body = {"metadata": {"name": f"{plural}.monitoring.coreos.com"}, "spec": spec}
    create(cluster, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", body)
    wait_until(lambda: cluster.get(f"/apis/monitoring.coreos.com/v1/{plural}").is_success, kind)


def admitted_pod(cluster, deployment):
    """Does the absent controller's work, so that admission judges and amends the pod."""
    stored = cluster.get(f"/apis/apps/v1/namespaces/agents/deployments/{deployment}").json()
    template = stored["spec"]["template"]
    template["metadata"]["name"] = deployment
    return create(cluster, "/api/v1/namespaces/agents/pods", template)["spec"]


def has_token(container):
    return any(mount["name"].startswith("kube-api-access") for mount in container["volumeMounts"])


def test_both_modes_install_in_a_restricted_namespace_and_upgrade(cluster, host_chart, tmp_path):
    restricted = {"name": "agents", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    create(cluster, "/api/v1/namespaces", {"metadata": restricted})
    create(cluster, "/api/v1/namespaces/agents/serviceaccounts", {"metadata": {"name": "default"}})
    for kind in ("PodMonitor", "PrometheusRule"):
        add_operator_kind(cluster, kind)

    def deploy(*arguments, values):
        where = ("--namespace", "agents")
        return helm(*arguments, *where, values=values, kubeconfig=tmp_path / "kubeconfig")

    for notes in (
        deploy("install", "main", CHART, values=EVERY_OPTION),
        deploy("install", "agent", host_chart, values={}),
    ):
        assert "celery -A ebbtide_worker call ebbtide.sweep" in notes

    assert not has_token(container_of(admitted_pod(cluster, "main-ebbtide")))
    agent, sidecar = admitted_pod(cluster, "agent")["containers"]
    assert has_token(agent) and not has_token(sidecar)

    policy = {"defaults": {"keep_contexts": "90d"}}
    deploy("upgrade", "agent", host_chart, values={"ebbtide": {"policy": policy}})
    stored = cluster.get("/api/v1/namespaces/agents/configmaps/agent-ebbtide").json()
    assert tomllib.loads(stored["data"]["ebbtide.toml"]) == policy
    host = cluster.get("/apis/apps/v1/namespaces/agents/deployments/agent").json()
    assert host["metadata"]["generation"] == 1, "a new policy must not restart the host"
