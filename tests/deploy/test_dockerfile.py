"""What can be told of the image with no container runtime. check_image.py does the rest."""

import json
import re
import shlex
import tomllib

import pytest

from tests.deploy.support import BIN, ROOT, Failed, run

TEXT = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")


def instructions(name):
    return re.findall(rf"^{name} (.*)$", TEXT, re.M)


def test_the_default_command_refuses_to_start_without_a_database_url(tmp_path):
    env = dict(pair.split("=", 1) for pair in shlex.split(instructions("ENV")[-1])) | {"PATH": str(BIN)}
    command = json.loads(instructions("ENTRYPOINT")[0]) + json.loads(instructions("CMD")[0])
    with pytest.raises(Failed, match=r"(?s)exited 2.*EBBTIDE_DATABASE_URL"):
        run(*command, env=env, cwd=tmp_path, timeout=60)
    assert list(tmp_path.iterdir()) == []


def test_the_build_is_given_all_that_the_wheel_is_made_from():
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = pyproject["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {"pyproject.toml", "constraints.txt", pyproject["project"]["readme"]}
    needed |= {*pyproject["project"]["license-files"], *(path.split("/")[0] for path in packages)}
    copied = {word for line in instructions("COPY") if "--from" not in line for word in line.split()[:-1]}
    admitted = set(re.findall(r"^!(.*)$", (ROOT / ".dockerignore").read_text(), re.M))
    assert copied == admitted == needed
