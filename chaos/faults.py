"""The faults. Each is called while a context is half deleted, and mends what it broke."""

import signal
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from random import Random

import psycopg
import redis

from tests.support.data import sql
from tests.support.servers import wait_until

from .cluster import Cluster
from .traffic import OUTAGE, Traffic


@dataclass
class Moment:
    cluster: Cluster
    traffic: list[Traffic]
    random: Random
    # The workers that are in the middle of a deletion.
    deleting: list[str]


def kill_a_worker(at):
    name = at.random.choice(at.deleting)
    worker = at.cluster.workers[name]
    # One that had died by itself stays dead, to be reported.
    if worker.stop(signal.SIGKILL) == -signal.SIGKILL:
        at.cluster.start_worker(name)


def crash_postgresql(at):
    at.cluster.postgres.crash()
    time.sleep(at.random.uniform(0, 2))
    at.cluster.postgres.start()


def restart_redis(at):
    at.cluster.redis.process.kill()
    at.cluster.redis.process.wait()
    time.sleep(at.random.uniform(0, 2))
    at.cluster.redis.start()


def flush_redis(at):
    with redis.Redis.from_url(at.cluster.redis.url) as client:
        client.flushall()


def cut_connections(at):
    """Every one that is in a transaction, the writers' too."""
    others = "backend_type = 'client backend' AND xact_start IS NOT NULL AND pid <> pg_backend_pid()"
    sql(at.cluster.deployment.url, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")


def hold_row_locks(at):
    """On expired contexts, for three leases, or until another fault ends the connection."""
    connection = psycopg.connect(at.cluster.deployment.url)
    for traffic in at.traffic:
        with suppress(*OUTAGE):
            ids = [
                context.id
                for context in traffic.add(at.random.choice(traffic.store.tenants), ["expired"] * 5)
            ]
            connection.execute(f"SELECT FROM {traffic.store.parent} WHERE id = ANY(%s) FOR UPDATE", [ids])
    release = threading.Timer(3 * at.cluster.lease_seconds, connection.close)
    release.daemon = True
    release.start()
    at.cluster.lingering.callback(connection.close)
    at.cluster.lingering.callback(release.cancel)


def break_the_policy(at):
    """With a window that would expire everything, were any of the file applied."""
    cluster, workers = at.cluster, at.cluster.workers.values()
    greedy = cluster.policy.replace('keep_contexts = "', 'keep_contexts = "1s" # ')
    broken = at.random.choice([greedy + "[retry", greedy.replace("attempts", "atempts"), None])
    if broken:
        cluster.write_policy(broken)
    else:
        cluster.deployment.policy_path.unlink()
    wait_until(
        lambda: 0 in (each.metric("ebbtide_policy_valid") for each in workers), "the metric to show it"
    )
    time.sleep(at.random.uniform(0, 1))
    cluster.write_policy(cluster.policy)


FAULTS = (
    kill_a_worker,
    crash_postgresql,
    restart_redis,
    flush_redis,
    cut_connections,
    hold_row_locks,
    break_the_policy,
)
