"""What `ebbtide sweep` does, in a process of its own, timed from opening the database."""

import gc
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from ebbtide_schedules.policy import policy_file
from ebbtide_store.db.database import Database
from ebbtide_worker import logs
from ebbtide_worker.sweep.runner import Runner


class Measured(NamedTuple):
    seconds: float
    contexts: int
    peak_mib: float
    # By `time.time()`.
    started: float


def sweep(url, layout, defaults="", options="", *, window="keep_contexts", python=None):
    """`python` runs the interpreter with some arguments, for another release than this one."""
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as policy:
        policy.write(f'[defaults]\n{window} = "30d"\n{defaults}\n[layouts.{layout}]\n{options}')
        policy.flush()
        output = (python or _this_release)("-m", __name__, url, policy.name)
    return Measured(*json.loads(output))


def _this_release(*arguments):
    return subprocess.check_output([sys.executable, *arguments])


def _measure(url, path):
    # As the command and the worker do once they have loaded.
    gc.freeze()
    logs.configure("warning")
    policy = policy_file.load(Path(path)).policy
    started = time.time()
    result = Runner(Database(url), "bench").run("sweep", lambda: policy)
    seconds = time.time() - started
    if not result.ok:
        raise RuntimeError(result.as_json())
    # Not ru_maxrss, which starts from the parent's.
    peak_kib = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return Measured(seconds, result.swept.contexts, int(peak_kib) / 1024, started)


if __name__ == "__main__":
    print(json.dumps(_measure(*sys.argv[1:])))
