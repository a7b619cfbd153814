"""Release 0.1.0 itself, to run beside today's code.

Its archive is `git archive --format=tar.gz 7a40988 store schedules worker`.
"""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.deployment import Deployment


@pytest.fixture(scope="session")
def released_path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    shutil.unpack_archive(Path(__file__).with_name("release-0.1.0.tar.gz"), folder)
    return os.pathsep.join(str(folder / package) for package in ("store", "schedules", "worker"))


class Released(Deployment):
    def ebbtide(self, line, status=0):
        done = self.spawn("ebbtide_worker", *line.split())
        assert done.status == status, done
        return done

    def python(self, source):
        (self.folder / "script.py").write_text(source)
        done = self.spawn("script")
        assert done.status == 0, done
        return done.out


@pytest.fixture
def released(tmp_path, url, released_path):
    """It shares its folder, and so its policy file, with `deployment`."""
    with Released(tmp_path, url) as made:
        made.environment["PYTHONPATH"] = released_path
        yield made
