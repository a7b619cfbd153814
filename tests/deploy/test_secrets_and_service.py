"""The chart's side of the API, the webhook and the journal. Each is closed until it is set."""

import shutil

import kubernetes_validate
import pytest
import yaml

from tests.deploy.support import CHART, LEAST, Failed, render
from tests.deploy.test_chart import environment, pod

OPEN = {
    "journal": {"existingSecret": "journal"},
    "api": {"existingSecret": "retention"},
    "apiTokens": {"existingSecret": "retention"},
    "webhook": {"existingSecret": "retention", "secretKey": "signing"},
    "service": {"enabled": True, "annotations": {"team": "data"}},
}
SECRETS = {
    "EBBTIDE_JOURNAL_URL": {"secretKeyRef": {"name": "journal", "key": "url"}},
    "EBBTIDE_API_TOKEN": {"secretKeyRef": {"name": "retention", "key": "token"}},
    "EBBTIDE_API_TOKENS": {"secretKeyRef": {"name": "retention", "key": "tokens"}},
    "EBBTIDE_WEBHOOK_SECRET": {"secretKeyRef": {"name": "retention", "key": "signing"}},
}


def test_by_default_there_is_no_token_and_no_service():
    objects = render(LEAST)
    assert "Service" not in objects
    assert not SECRETS.keys() & environment(objects).keys()


def test_secrets_reach_the_container_and_the_service_finds_it_in_both_modes(host_chart):
    for objects in render(LEAST | OPEN), render({"ebbtide": OPEN}, host_chart):
        assert SECRETS.items() <= environment(objects).items()
        kubernetes_validate.validate(objects["Service"], "1.37", strict=True)
        service = objects["Service"]["spec"]
        assert service["type"] == "ClusterIP"
        assert (
            service["selector"] and service["selector"].items() <= pod(objects)["metadata"]["labels"].items()
        )
        assert service["ports"] == [{"name": "http", "port": 9712, "targetPort": "ebbtide"}]


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"api": {"token": "in the clear"}}, "'token' not allowed"),
        ({"apiTokens": {"tokens": "ann:admin:in the clear"}}, "'tokens' not allowed"),
        ({"service": {"enabled": True, "type": "LoadBalancer"}}, "'type' not allowed"),
        ({"policy": {"webhook": {"url": "http://app/ebbtide"}}}, "set webhook.existingSecret"),
        ({"policyToml": '[defaults]\n[webhook]\nurl = "http://app/"'}, "set webhook.existingSecret"),
    ],
)
def test_values_that_would_expose_or_lose_something_fail_the_render(values, reason):
    with pytest.raises(Failed, match=reason):
        render(LEAST | values)


def test_the_values_of_release_0_1_still_render(tmp_path):
    """`helm upgrade --reuse-values` uses the old chart's defaults, which lack the newer sections."""
    chart = shutil.copytree(CHART, tmp_path / "ebbtide")
    defaults = yaml.safe_load((chart / "values.yaml").read_text())
    (chart / "values.yaml").write_text(yaml.safe_dump({k: v for k, v in defaults.items() if k not in OPEN}))
    assert render(LEAST, chart) == render(LEAST)
    turned_on = render(LEAST | {"api": {"existingSecret": "retention"}}, chart)
    assert environment(turned_on)["EBBTIDE_API_TOKEN"] == SECRETS["EBBTIDE_API_TOKEN"]
