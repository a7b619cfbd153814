"""Three workers, one Redis and one durable PostgreSQL, all started here on the loopback address."""

import os
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ebbtide_schedules._timetable import LEASE
from tests.support.data import sql
from tests.support.deployment import Deployment
from tests.support.servers import Postgres, Redis, wait_until
from tests.support.stores.base import SECRET

from .stores import A2aRs, Native
from .traffic import WINDOW

WORKERS = ("worker0", "worker1", "worker2")
_LINGER_SECONDS = 0.03
# One attempt, so that a context charged for an outage is quarantined and stays to be seen.
_POLICY = f"""[defaults]
keep_contexts = "{WINDOW.days}d"
sweep_schedule = "every 1s"
[retry]
attempts = 1
"""


class Cluster:
    def __init__(self, postgres, redis, deployment, *, haste, recheck):
        self.postgres, self.redis, self.deployment = postgres, redis, deployment
        self.lease_seconds = LEASE.total_seconds() / haste
        self.patience = 60 + 3 * self.lease_seconds
        self.stores = [kind(deployment.url).create() for kind in (Native, A2aRs)]
        for store in self.stores:
            store.slow_down(_LINGER_SECONDS)
        self.policy = _POLICY + "".join(store.section() for store in self.stores)
        self.write_policy(self.policy)
        deployment.environment |= {
            "PYTHONPATH": os.pathsep.join(sys.path),
            # Named, or a worker that starts while it is missing would publish "keep everything".
            "EBBTIDE_POLICY": str(deployment.policy_path),
            "CHAOS_HASTE": str(haste),
            "CHAOS_RECHECK": str(recheck),
        }
        self.workers, self._ever_started = {}, []
        # What a fault leaves running while the next ones come.
        self.lingering = ExitStack()

    @classmethod
    @contextmanager
    def started(cls, **options):
        with (
            tempfile.TemporaryDirectory(prefix="ebbtide-chaos-") as folder,
            Postgres(durable=True) as postgres,
            Redis() as redis,
            Deployment(Path(folder), postgres.url(), redis.url) as deployment,
        ):
            cluster = cls(postgres, redis, deployment, **options)
            for name in WORKERS:
                cluster.start_worker(name)
            for worker in cluster.workers.values():
                worker.ready()
            yield cluster

    def start_worker(self, name):
        url = f"{self.deployment.url}?application_name={name}"
        worker = self.deployment.start("chaos.worker", "run", "--keep-trying", EBBTIDE_DATABASE_URL=url)
        self.workers[name] = worker
        self._ever_started.append(worker)

    def write_policy(self, text):
        draft = self.deployment.folder / "draft"
        draft.write_text(text)
        draft.replace(self.deployment.policy_path)

    def mid_deletion(self):
        """Waits until some workers have a context half deleted, and names them."""
        query = (
            "SELECT DISTINCT application_name FROM pg_stat_activity WHERE wait_event = 'PgSleep' ORDER BY 1"
        )
        found = wait_until(lambda: sql(self.deployment.url, query), "sweeps to resume", self.patience)
        return [name for (name,) in found]

    def stop(self):
        """Stops the workers, and says what they did that no fault excuses."""
        died = {name for name, worker in self.workers.items() if worker.popen.poll() is not None}
        living = {name: worker.ready() for name, worker in self.workers.items() if name not in died}
        lines = [line for worker in self._ever_started for line in worker.log.splitlines()]
        return {
            "workers that died or did not stop cleanly": died | {n for n in living if living[n].stop()},
            "log lines with content": {line for line in lines if SECRET in line},
            "errors that ebbtide did not expect": {
                line for line in lines if '_failed"' in line and '"exception":' in line
            },
        }
