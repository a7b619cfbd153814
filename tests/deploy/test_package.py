"""The package as a user gets it: built, installed outside the checkout, and run."""

import os
import re
import shutil
import sys
import tomllib
import zipfile
from email import message_from_bytes
from importlib.metadata import distribution

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.deploy.support import CONSTRAINTS, PINNED, ROOT, run

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    return folder


@pytest.fixture
def wheel(dist):
    return next(dist.glob("*.whl"))


@pytest.fixture
def git_url(dist, tmp_path):
    """A repository of the working tree, so that changes not yet committed are tested."""
    shutil.unpack_archive(next(dist.glob("*.tar.gz")), tmp_path / "source")
    [repository] = (tmp_path / "source").iterdir()
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--message", "Test"]):
        run(*git, *command, cwd=repository, env={"PATH": os.environ["PATH"]})
    return f"git+{repository.as_uri()}"


def test_the_wheel_holds_the_packages_whole_with_their_licence(wheel):
    with zipfile.ZipFile(wheel) as archive:
        files = set(archive.namelist())
        [info] = [name.removesuffix("METADATA") for name in files if name.endswith(".dist-info/METADATA")]
        metadata = message_from_bytes(archive.read(f"{info}METADATA"))
        assert b"Apache License" in archive.read(f"{info}licenses/LICENSE")
    assert metadata["License-Expression"] == "Apache-2.0"

    packages = [ROOT / path for path in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]
    sources = {str(path.relative_to(p.parent)) for p in packages for path in p.rglob("*.py")}
    sources |= {str(path.relative_to(p.parent)) for p in packages for path in p.rglob("*.toml")}
    assert "ebbtide_store/layouts/presets/open-webui.toml" in sources
    assert "ebbtide_store/db/migrations/versions/0001_native.py" in sources
    assert sources | {f"{package.name}/py.typed" for package in packages} <= files


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_the_demo_runs_from_an_install_with_no_extras(source, request, tmp_path):
    uv, home = [sys.executable, "-m", "uv"], tmp_path / "venv"
    run(*uv, "venv", "--python", sys.executable, home)
    install = ["pip", "install", "--python", home, "--constraint", CONSTRAINTS]
    run(*uv, *install, request.getfixturevalue(source), cwd=tmp_path)
    output = run(home / "bin" / "ebbtide", "demo", cwd=tmp_path, env={"PATH": str(home / "bin")})
    assert re.search(r'ebbtide_swept_total\{.*kind="contexts".*\} [1-9]', output)
    # The demo uses the embedded broker, and the tests' own packages would hide one that Redis needs.
    run(home / "bin" / "python", "-c", "import kombu.transport.redis, celery.backends.redis", cwd=tmp_path)


def needs(requirement, seen):
    """Adds to `seen` the (name, extra) of a requirement and of all that it brings."""
    name = canonicalize_name(requirement.name)
    for extra in {"", *requirement.extras}:
        if (name, extra) not in seen:
            seen.add((name, extra))
            for child in map(Requirement, distribution(name).requires or []):
                if not child.marker or child.marker.evaluate({"extra": extra}):
                    needs(child, seen)


def test_all_that_the_image_and_the_tests_install_is_pinned():
    project, seen = PROJECT["project"], set()
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for dependency in group:
            needs(Requirement(dependency), seen)
    assert {name for name, _ in seen} - PINNED.keys() == set()
