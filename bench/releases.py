"""This release against the last one, in one run and on the same rows."""

import contextlib
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from ebbtide_store import Store

from .backlogs import A2aRs, Native
from .one_sweep import sweep
from .sweeps import CONTEXTS, describe_rates, take_turns

RELEASE, COMMIT = "0.2", "fec35d8"
_ROUNDS = 5


@contextlib.contextmanager
def _last_release():
    """Gives a function that runs Python on that release's code, which it takes from git."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", COMMIT], cwd=Path(__file__).parents[1])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        path = os.pathsep.join(f"{folder}/{each}" for each in ("store", "schedules", "worker"))

        def python(*arguments):
            environment = os.environ | {"PYTHONPATH": path}
            return subprocess.check_output([sys.executable, *arguments], cwd=folder, env=environment)

        yield python


def _seconds(layout, python, url):
    return sweep(url, layout.name, python=python).seconds


def releases(postgres, report):
    """The backlog of `rates`, swept by this release and by the last"""
    from .frameworks import Adk, LangGraph

    with _last_release() as python:
        for layout in (Native, A2aRs, LangGraph, Adk):
            with postgres.database() as old:
                python("-c", "import sys, ebbtide_store; ebbtide_store.Store.open(sys.argv[1]).close()", old)
                layout.fill(old, CONTEXTS)
                with postgres.database(template=old.rpartition("/")[2]) as upgraded:
                    Store.open(upgraded).close()
                    contestants = {
                        RELEASE: (old, partial(_seconds, layout, python)),
                        "this release": (upgraded, partial(_seconds, layout, None)),
                    }
                    rates = take_turns(postgres, layout, contestants, _ROUNDS)
            report.note(describe_rates(layout, rates))
            ratio = rates["this release"] / rates[RELEASE]
            # That release kept no copy for a LangGraph run that resumes.
            floor = 0.4 if layout is LangGraph else 0.7
            report.at_least(f"{layout.name}: rate / release {RELEASE}", ratio, 1, floor=floor)
