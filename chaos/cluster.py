"""Three workers, a Redis, a durable PostgreSQL and a webhook's receiver, all on the loopback address."""

import os
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg

from ebbtide_schedules.timetable import LEASE
from tests.outbox import support as events
from tests.support.data import sql
from tests.support.deployment import Deployment
from tests.support.servers import Postgres, Redis, wait_until
from tests.support.stores.base import SECRET

from . import chats, graphs
from .stores import A2aRs, Native
from .traffic import WINDOW

WORKERS = ("worker0", "worker1", "worker2")
API_TOKEN = "the-token-of-this-chaos-run"
DATABASE = "swept"
_LINGER_SECONDS = 0.03
# One attempt, so that a context charged for an outage is quarantined and stays to be seen.
_POLICY = f"""[defaults]
keep_contexts = "{WINDOW.days}d"
sweep_schedule = "every 1s"
[retry]
attempts = 1
"""


class Cluster:
    def __init__(self, postgres, redis, receiver, deployment, *, haste, recheck):
        self.postgres, self.redis, self.receiver, self.deployment = postgres, redis, receiver, deployment
        for name in (DATABASE, "journal"):
            postgres.execute(f"CREATE DATABASE {name}")
        self.graphs = graphs.Graphs(deployment.url)
        self.chats = chats.Chats(deployment.url, deployment.folder / "uploads")
        self.lease_seconds = LEASE.total_seconds() / haste
        self.patience = 60 + 3 * self.lease_seconds
        self.stores = [kind(deployment.url).create() for kind in (Native, A2aRs)]
        for store in self.stores:
            store.slow_down(_LINGER_SECONDS)
        sections = (
            f'[tenants.{store.tenant_with_trash}]\nkeep_deleted = "10s"\n{store.section()}'
            for store in self.stores
        )
        self.policy = f'{_POLICY}[webhook]\nurl = "{receiver.url}"\n{"".join(sections)}{graphs.POLICY}'
        self.policy += self.chats.policy
        self.write_policy(self.policy)
        deployment.environment |= {
            "PYTHONPATH": os.pathsep.join(sys.path),
            # Named, or a worker that starts while it is missing would publish "keep everything".
            "EBBTIDE_POLICY": str(deployment.policy_path),
            "EBBTIDE_JOURNAL_URL": postgres.url("journal"),
            "EBBTIDE_API_TOKEN": API_TOKEN,
            "EBBTIDE_WEBHOOK_SECRET": events.SECRET,
            "CHAOS_HASTE": str(haste),
            "CHAOS_RECHECK": str(recheck),
        }
        for tenant in chats.TENANTS:
            self.command("hold", "add", "--tenant", tenant, "--owner", chats.HELD_GUEST, "--reason", "chaos")
        self.workers, self._ever_started = {}, []
        # The chats whose row in a table that the policy does not name was deleted.
        self.lost_rows = set()
        # What a fault leaves running while the next ones come.
        self.lingering = ExitStack()

    @classmethod
    @contextmanager
    def started(cls, workers, **options):
        with (
            tempfile.TemporaryDirectory(prefix="ebbtide-chaos-") as folder,
            Postgres(durable=True) as postgres,
            Redis() as redis,
            events.Receiver() as receiver,
            Deployment(Path(folder), postgres.url(DATABASE), redis.url) as deployment,
        ):
            cluster = cls(postgres, redis, receiver, deployment, **options)
            for name in WORKERS[:workers]:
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

    def vacuum(self, _):
        """Each crash resets the counts that autovacuum goes by, so in a long run it would seldom come."""
        with psycopg.connect(self.deployment.url, autocommit=True) as connection:
            connection.execute("VACUUM (ANALYZE, SKIP_LOCKED)")

    def mid_deletion(self):
        """Waits until some workers have a context half deleted, and names them."""
        return wait_until(lambda: sorted(self.held_up() & {*WORKERS}), "sweeps to resume", self.patience)

    def held_up(self):
        """The programs that a trigger is holding up in the middle of a context."""
        query = "SELECT application_name FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        return {name for (name,) in sql(self.deployment.url, query)}

    def command(self, *arguments, statuses=(0,)):
        done = self.deployment.spawn("ebbtide_worker", *arguments)
        if done.status not in statuses:
            raise RuntimeError(f"ebbtide {arguments} exited with {done.status}: {done.out}{done.err}")
        return done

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
