"""The faults. Each is called while a context is half deleted, and mends what it broke."""

import signal
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from random import Random

import psycopg
import redis

from tests.support.data import sql
from tests.support.servers import Redis, program, wait_until

from .cluster import DATABASE, Cluster
from .erasures import Erasures
from .loops import OUTAGE, Loops
from .traffic import Traffic


@dataclass
class Moment:
    cluster: Cluster
    traffic: list[Traffic]
    erasures: Erasures
    loops: Loops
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


def fail_over_redis(at):
    """The workers' Redis becomes a replica, which refuses writes, and is then promoted again."""
    with Redis() as other, redis.Redis.from_url(at.cluster.redis.url) as client:
        client.replicaof("127.0.0.1", other.port)
        time.sleep(at.random.uniform(0.5, 2))
        client.replicaof("NO", "ONE")


def add_a_trigger(at):
    """It would delete a chat's bill, from a table that the policy does not name."""
    _bill_each_chat(
        at,
        "CREATE TABLE bills (chat text)",
        "CREATE OR REPLACE FUNCTION unbill() RETURNS trigger LANGUAGE plpgsql "
        "AS 'BEGIN DELETE FROM bills WHERE chat = OLD.id; RETURN NULL; END'",
        "CREATE TRIGGER unbill AFTER DELETE ON chats FOR EACH ROW EXECUTE FUNCTION unbill()",
    )


def add_a_table(at):
    """Its key cascades from the chats, and the policy does not name it."""
    _bill_each_chat(at, "CREATE TABLE bills (chat text REFERENCES chats ON DELETE CASCADE)")


def _bill_each_chat(at, *statements):
    url = at.cluster.deployment.url
    with psycopg.connect(url) as migration:
        migration.execute("LOCK chats IN SHARE ROW EXCLUSIVE MODE")
        for statement in statements:
            migration.execute(statement)
        billed = set(migration.execute("INSERT INTO bills SELECT id FROM chats RETURNING chat"))
    time.sleep(at.random.uniform(1, 3))
    with psycopg.connect(url) as migration:
        migration.execute("LOCK chats")
        at.cluster.lost_rows |= billed - set(migration.execute("SELECT chat FROM bills"))
        migration.execute("DROP FUNCTION IF EXISTS unbill CASCADE; DROP TABLE bills")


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


def fail_the_receiver(at):
    at.cluster.receiver.answer = lambda _: 500
    time.sleep(at.random.uniform(0.5, 2))
    at.cluster.receiver.answer = lambda _: 204


def migrate_a_table(at):
    """Adds a column whose default makes PostgreSQL rewrite the table, or drops it again."""
    table = at.random.choice(at.traffic).store.child
    has_it = f"SELECT 1 FROM pg_attribute WHERE attrelid = '{table}'::regclass AND attname = 'added'"
    with suppress(*OUTAGE), psycopg.connect(at.cluster.deployment.url) as migration:
        change = "DROP added" if migration.execute(has_it).fetchone() else "ADD added float DEFAULT random()"
        migration.execute(f"ALTER TABLE {table} {change}")
        time.sleep(at.random.uniform(0, 2))


def kill_a_restore(at):
    """Holds some contexts that are in the trash, kills their restore halfway, and runs it again."""
    cluster, traffic = at.cluster, at.random.choice(at.traffic)
    url, tenant = cluster.deployment.url, traffic.store.tenant_with_trash

    def in_trash():
        query = "SELECT context FROM ebbtide_trash WHERE tenant = :tenant ORDER BY at DESC"
        return [id for (id,) in sql(url, query, {"tenant": tenant})]

    chosen = wait_until(in_trash, "something in the trash", cluster.patience)[:10]
    for id in chosen:
        traffic.place_hold(traffic.sent[id])
    held = {*chosen} & {*in_trash()}
    restore = "restore", "--tenant", tenant, "--since", "2000-01-01", "--yes"
    first = cluster.deployment.start(
        "ebbtide_worker", *restore, EBBTIDE_DATABASE_URL=f"{url}?application_name=restore"
    )
    wait_until(lambda: "restore" in cluster.held_up() or first.popen.poll() is not None, "the restore")
    time.sleep(at.random.uniform(0, 0.1))
    first.stop(signal.SIGKILL)
    # It refuses those that are not held, or that were written to after their sweep, and so exits 1.
    cluster.command(*restore, statuses=(0, 1))
    traffic.protected |= dict.fromkeys(held - {*in_trash()}, "restored")


def restore_a_backup(at):
    """One from before a hold and an erasure. The writers rest, since it would lose their writes too."""
    cluster, traffic = at.cluster, at.random.choice(at.traffic)
    postgres, url, tenant = cluster.postgres, cluster.deployment.url, at.random.choice(traffic.store.tenants)
    deleted = "SELECT DISTINCT context FROM ebbtide_audit WHERE contexts = 1"
    with at.loops.paused():
        scope, theirs = at.erasures.new_person(traffic, tenant)
        # It has expired, and a row lock keeps it until its hold is placed.
        with psycopg.connect(url) as keeper:
            (held,) = traffic.add(tenant, ["expired"])
            keeper.execute(f"SELECT FROM {traffic.store.parent} WHERE id = %s FOR UPDATE", [held.id])
            postgres.execute("CREATE DATABASE backup")
            dump = subprocess.check_output([program("pg_dump"), url])
            subprocess.run(
                [program("psql"), postgres.url("backup")], input=dump, capture_output=True, check=True
            )
            cluster.command("hold", "add", "--tenant", tenant, "--context", held.id, "--reason", "chaos")
        if traffic.store.present([held.id]):
            traffic.protected[held.id] = "held after the backup"
        cluster.command("erase", "--tenant", tenant, "--owner", scope["owner"], "--yes", statuses=(0, 1))
        traffic.erased |= theirs

        postgres.execute(f"ALTER DATABASE {DATABASE} ALLOW_CONNECTIONS false")
        _disconnect_and_rename(postgres, DATABASE, "lost")
        postgres.execute("ALTER DATABASE lost ALLOW_CONNECTIONS true")
        present = {id for each in at.traffic for id in _ids(postgres.url("backup"), each.store.parent)}
        in_trash = {id for (id,) in sql(postgres.url("backup"), "SELECT context FROM ebbtide_trash")}
        undone = (present | in_trash) & {id for (id,) in sql(postgres.url("lost"), deleted)}
        for each in at.traffic:
            each.brought_back |= undone
        cluster.chats.note_restored_backup()
        postgres.execute("DROP DATABASE lost WITH (FORCE)")
        _disconnect_and_rename(postgres, "backup", DATABASE)

        workers = cluster.workers.values()
        wait_until(lambda: 0 in (each.metric("ebbtide_journal_in_step") for each in workers), "the alarm")
        time.sleep(at.random.uniform(0, 2))
        cluster.command("recover", "--yes", statuses=(0, 1))


def _ids(url, table):
    return (id for (id,) in sql(url, f"SELECT id FROM {table}"))


def _disconnect_and_rename(postgres, name, to):
    postgres.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'")
    postgres.execute(f"ALTER DATABASE {name} RENAME TO {to}")


FAULTS = (
    kill_a_worker,
    crash_postgresql,
    restart_redis,
    flush_redis,
    fail_over_redis,
    cut_connections,
    hold_row_locks,
    break_the_policy,
    fail_the_receiver,
    migrate_a_table,
    add_a_trigger,
    add_a_table,
    kill_a_restore,
    restore_a_backup,
)
SLOW = (kill_a_restore, restore_a_backup)
