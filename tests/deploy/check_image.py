"""Builds the Dockerfile and runs the image on a read-only root: `make image-check`.

It needs root, buildah and crun, and so is named for `pytest` to pass over unless asked.
"""

import json
import os
from datetime import UTC, datetime
from uuid import uuid4

import pytest

from ebbtide_store import Store
from tests.deploy.support import ROOT, Process, get, run
from tests.support.data import DAY, sql
from tests.support.servers import free_port

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def image():
    """The image's configuration, and its files."""
    name = f"ebbtide-check-{uuid4().hex}"
    base = [f"--build-arg=BASE={os.environ['BASE']}"] if os.environ.get("BASE") else []
    run("buildah", "build", "--network=host", *base, "--tag", name, ROOT)
    container = run("buildah", "from", "--pull-never", name).strip()
    config = json.loads(run("buildah", "inspect", "--type=image", name))["OCIv1"]["config"]
    yield config, run("buildah", "mount", container).strip()
    run("buildah", "rm", container)
    run("buildah", "rmi", name)


def start(image, folder, **environment):
    """Runs the default command as PID 1, as the image's user, with no capabilities, on the host's network."""
    config, files = image
    uid, gid = map(int, config["User"].split(":"))
    assert uid > 0
    policy = folder / "policy"
    policy.mkdir(mode=0o755)
    (policy / "ebbtide.toml").write_text('[defaults]\nkeep_contexts = "30d"\nsweep_schedule = "every 1h"\n')
    env = dict(item.split("=", 1) for item in config["Env"]) | environment
    spec = {
        "ociVersion": "1.0.0",
        "root": {"path": files, "readonly": True},
        "process": {
            "args": config["Entrypoint"] + config["Cmd"],
            "env": [f"{name}={value}" for name, value in env.items()],
            "cwd": config["WorkingDir"],
            "user": {"uid": uid, "gid": gid},
            "noNewPrivileges": True,
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
            {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs", "options": ["mode=1777"]},
            {"destination": "/etc/ebbtide", "type": "bind", "source": str(policy), "options": ["bind", "ro"]},
        ],
        "linux": {"namespaces": [{"type": "pid"}, {"type": "mount"}]},
    }
    (folder / "config.json").write_text(json.dumps(spec))
    return Process(["crun", "run", "--bundle", folder, uuid4().hex], folder / "log")


def test_it_refuses_to_start_without_a_database_url(image, tmp_path):
    with start(image, tmp_path) as container:
        assert container.process.wait(60) == 2
        assert "EBBTIDE_DATABASE_URL" in container.log.read_text()


def test_it_sweeps_and_stops_on_sigterm(image, pg_url, tmp_path):
    assert "EBBTIDE_LISTEN=0.0.0.0:9712" in image[0]["Env"]
    for days in (1, 40):
        with Store.open(pg_url, clock=lambda days=days: datetime.now(UTC) - days * DAY) as store:
            store.tenant("acme").conversations.append(f"{days}d", {"text": "hello"})
    port = free_port()
    with start(image, tmp_path, EBBTIDE_DATABASE_URL=pg_url, EBBTIDE_LISTEN=f"127.0.0.1:{port}") as container:
        container.wait_for(lambda: get(port, "/readyz")[0] == 200, "readiness")
        container.wait_for(lambda: sql(pg_url, "SELECT id FROM ebbtide_contexts") == [("1d",)], "the sweep")
        assert container.stop() == 0
