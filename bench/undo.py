"""What it costs to keep a copy of each context, and how fast the copies come back."""

import statistics
import tempfile
import time
from pathlib import Path

from ebbtide_store.db.database import Database
from tests.support.deployment import Deployment

from .backlogs import A2aRs, Native, copy_of, rows_left
from .one_sweep import sweep
from .sweeps import CONTEXTS, ROUNDS

_TRASH = 'keep_deleted = "7d"'


def _restore_everything(layout, url):
    """Its time in seconds."""
    tenant = "acme" if layout is Native else "default"
    with tempfile.TemporaryDirectory() as folder, Deployment(Path(folder), url) as deployment:
        deployment.policy(f'[defaults]\nkeep_contexts = "90d"\n{_TRASH}\n[layouts.{layout.name}]\n')
        start = time.perf_counter()
        done = deployment.command("restore", "--tenant", tenant, "--since", "2000-01-01", "--yes")
        if done.status:
            raise RuntimeError(done.err)
        return time.perf_counter() - start


def undo(postgres, report):
    """The backlog of `rates`, swept with and without `keep_deleted`, and then restored"""
    for layout in (A2aRs, Native):
        plain, copying, restoring = [], [], []
        with postgres.database() as original:
            layout.fill(original, CONTEXTS)
            Database(original).close()
            whole = rows_left(layout, original)
            for _ in range(ROUNDS):
                with copy_of(postgres, original) as url:
                    plain.append(sweep(url, layout.name).seconds)
                with copy_of(postgres, original) as url:
                    copying.append((short := sweep(url, layout.name, _TRASH)).seconds)
                    restoring.append(_restore_everything(layout, url))
                    if (left := rows_left(layout, url)) != whole:
                        raise RuntimeError(f"the restore left {left} rows of {layout.tables}, not {whole}")
        rates = [CONTEXTS / 2 / statistics.median(each) for each in (plain, copying, restoring)]
        report.note(
            "{}, contexts a second: {:,.0f} plain, {:,.0f} copying, {:,.0f} back".format(layout.name, *rates)
        )
        report.at_least(f"{layout.name}: rate with the trash / without", rates[1] / rates[0], 0.6, floor=0.4)
        report.at_least(
            f"{layout.name}: restoring / sweeping to the trash", rates[2] / rates[1], 0.1, floor=0.07
        )
    with postgres.database() as url:
        Native.fill(url, 1, expired_if="true", messages=100_000)
        long = sweep(url, Native.name, _TRASH)
    report.at_most("one context of 100,000 messages: peak memory", long.peak_mib / short.peak_mib, 1.15)
