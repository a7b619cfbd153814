"""Builds the Dockerfile and runs the image: `make image-check`.

It needs root and buildah, and so is named for `pytest` to pass over unless asked.
"""

import contextlib
import json
import os
import re
import signal
from importlib.metadata import distributions
from pathlib import Path
from uuid import uuid4

import psutil
import pytest
from packaging.utils import canonicalize_name

from tests.deploy.support import PINNED, ROOT, Failed, Program, conversations, run, write_conversations
from tests.support.servers import free_port

pytestmark = pytest.mark.timeout(900)

GIVEN_BY_THE_RUNTIME = ("dev", "proc", "run", "sys", "tmp")


class Image:
    def __init__(self, name):
        self.config = json.loads(run("buildah", "inspect", "--type=image", name))["OCIv1"]["config"]
        self.container = run("buildah", "from", "--pull-never", name).strip()
        self.files = Path(run("buildah", "mount", self.container).strip())

    def command(self, *arguments, options=()):
        """Runs as the image's user, with no capabilities, and by default its own entry point."""
        # `buildah run` has no --read-only, so each folder of the image is mounted read-only over itself.
        folders = (path for path in self.files.iterdir() if path.is_dir() and not path.is_symlink())
        mounts = [f"--volume={p}:/{p.name}:ro" for p in folders if p.name not in GIVEN_BY_THE_RUNTIME]
        arguments = arguments or self.config["Entrypoint"] + self.config["Cmd"]
        confined = ["--network=host", "--no-hosts", "--cap-drop=ALL", *mounts, *options]
        return ["buildah", "run", *confined, self.container, "--", *arguments]


@pytest.fixture(scope="module")
def image():
    name = f"ebbtide-check-{uuid4().hex}"
    base = [f"--build-arg=BASE={os.environ['BASE']}"] if os.environ.get("BASE") else []
    run("buildah", "build", "--network=host", *base, "--tag", name, ROOT)
    built = Image(name)
    yield built
    run("buildah", "rm", built.container)
    run("buildah", "rmi", name)


@contextlib.contextmanager
def service(image, folder, url):
    """The default command, and its process as the host sees it."""
    policy, port = folder / "policy", free_port()
    policy.mkdir(mode=0o755)
    (policy / "ebbtide.toml").write_text('[defaults]\nkeep_contexts = "30d"\nsweep_schedule = "every 1h"\n')
    options = [f"--env=EBBTIDE_DATABASE_URL={url}", f"--env=EBBTIDE_LISTEN=127.0.0.1:{port}"]
    command = image.command(options=[*options, f"--volume={policy}:/etc/ebbtide:ro"])
    with Program(command, folder / "log", port) as container:
        container.ready()
        family = psutil.Process(container.popen.pid).children(recursive=True)
        [process] = [member for member in family if member.name() == "ebbtide"]
        try:
            yield container, process
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def test_it_holds_only_pinned_packages(image):
    [folder] = image.files.glob("opt/ebbtide/lib/*/site-packages")
    installed = {canonicalize_name(each.name): each.version for each in distributions(path=[str(folder)])}
    assert {name for name, version in installed.items() if PINNED.get(name) != version} == {"ebbtide"}


@pytest.mark.parametrize("folder", ["/var/tmp", "/opt/ebbtide", "/etc/ebbtide"])
def test_these_checks_run_on_read_only_folders(image, folder):
    with pytest.raises(Failed, match="Read-only file system"):
        run(*image.command("touch", f"{folder}/file"))


def test_it_refuses_to_start_without_a_database_url(image):
    with pytest.raises(Failed, match=r"(?s)exited 2.*EBBTIDE_DATABASE_URL is not set"):
        run(*image.command(), timeout=60)


def test_it_sweeps_unprivileged_and_stops_on_sigterm(image, pg_url, tmp_path):
    assert "EBBTIDE_LISTEN=0.0.0.0:9712" in image.config["Env"]
    write_conversations(pg_url, ["acme"], 1, 40)
    with service(image, tmp_path, pg_url) as (container, process):
        container.wait_for(lambda: conversations(pg_url) == {("acme", "1d")}, "the sweep")
        assert {*process.uids(), *process.gids()} == {10001}
        status = Path(f"/proc/{process.pid}/status").read_text()
        masks = dict(re.findall(r"(\w+):\t([0-9a-f]{16})$", status, re.M))
        assert int(masks["CapEff"], 16) == 0
        # PID 1 gets only the signals that it has a handler for.
        assert int(masks["SigCgt"], 16) & 1 << signal.SIGTERM - 1
        process.terminate()
        assert container.popen.wait(30) == 0
        assert container.events("stopped")


def test_the_demo_runs_in_it(image):
    assert "ebbtide_swept_total" in run(*image.command("ebbtide", "demo"))
