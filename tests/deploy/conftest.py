import shutil

import pytest

from tests.deploy.support import ROOT, helm


@pytest.fixture(scope="session")
def host_chart(tmp_path_factory):
    """The example, with its dependency built in a copy so that the checkout stays clean."""
    copy = tmp_path_factory.mktemp("charts") / "helm"
    shutil.copytree(ROOT / "helm", copy, ignore=shutil.ignore_patterns("charts", "Chart.lock"))
    helm("dependency", "build", copy / "example-host")
    return copy / "example-host"
