"""Broker URLs as people write them, and Redis servers that cannot carry the queue."""

import contextlib
import select
import socket
import socketserver
import threading
from datetime import UTC, datetime

import pytest
import redis as redis_client

from ebbtide_store import InvalidInput
from ebbtide_worker.service.app import Worker
from ebbtide_worker.settings import Settings
from tests.service.support import seed
from tests.service.test_celery import NEVER, TlsRedis, client, outcome
from tests.support.deployment import Deployment
from tests.support.servers import Redis, free_port, wait_until

PASSWORD = "correct-horse"


@pytest.fixture(scope="module")
def tls():
    with TlsRedis() as server:
        yield server


def tls_url(server, options):
    return f"rediss://127.0.0.1:{server.port}/0?" + options.format(ca=f"{server.folder}/cert.pem")


def test_a_call_works_with_the_url_that_celery_s_manual_gives(tls, tmp_path, installed_sqlite_url):
    seed(installed_sqlite_url, datetime.now(UTC), "acme", "old")
    url = tls_url(tls, "ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={ca}")
    with Deployment(tmp_path, installed_sqlite_url, url) as deployment:
        deployment.policy(NEVER)
        worker = deployment.start().ready()
        assert outcome(client(installed_sqlite_url, url), "sweep")["swept"]["contexts"] == 1
        assert not worker.events("watch_broker_failed")


@pytest.mark.parametrize(
    ("options", "connects"),
    [
        ("ssl_cert_reqs=CERT_REQUIRED", False),
        ("ssl_cert_reqs=Required", False),
        ("ssl_cert_reqs=CERT_OPTIONAL&ssl_ca_certs={ca}", True),
        ("ssl_cert_reqs=CERT_NONE", True),
        ("ssl_check_hostname=False&ssl_ca_certs={ca}", True),
    ],
)
def test_the_queue_the_results_and_the_tick_agree_about_a_certificate(tls, sqlite_url, options, connects):
    app = client(sqlite_url, tls_url(tls, options))
    worked = []
    with app.connection_for_write() as queue:
        for attempt in (
            lambda: queue.ensure_connection(max_retries=0),
            app.backend.client.ping,
            app.own_broker.last_tick,
        ):
            with contextlib.suppress(Exception):
                attempt()
                worked.append(attempt)
    assert len(worked) == (3 if connects else 0)


@pytest.mark.parametrize(
    ("url", "cure"),
    [
        ("rediss://:{}@127.0.0.1/0?ssl_cert_reqs=requierd", "write one of required, optional, none"),
        ("rediss://:{}@127.0.0.1/0?ssl_cert_reqs=", "write one of required"),
        ("rediss://:{}@127.0.0.1/0?ssl_cert_reqs=required&ssl_cert_reqs=none", "twice"),
        ("rediss://:{}@127.0.0.1/0?ssl_check_hostname=0", "write one of true, false"),
        ("rediss://:{}@127.0.0.1/0?ssl_ca_cert=/ca.pem", "ssl_ca_certs"),
        ("rediss://:{}@127.0.0.1/0?ssl_ca_certs=%2Fno%2Fca.pem", "'/no/ca.pem', which cannot be read"),
        ("redis://:{}@127.0.0.1:0/0", "cannot be read"),
        ("sentinel://:{}@127.0.0.1:26379/0", "starts with sentinel://"),
        ("amqp://guest:{}@127.0.0.1//", "starts with amqp://"),
    ],
)
def test_a_url_that_would_fail_later_or_check_nothing_is_refused_by_name(sqlite_url, url, cure):
    with pytest.raises(InvalidInput, match=cure) as refusal:
        client(sqlite_url, url.format(PASSWORD))
    assert PASSWORD not in str(refusal.value)


class ClusterRedis(Redis):
    def command(self):
        return [*super().command(), "--cluster-enabled", "yes", "--cluster-port", str(free_port())]


def test_a_redis_in_cluster_mode_is_refused_by_name_however_it_answers(sqlite_url):
    def refused(url):
        with pytest.raises(InvalidInput, match="is in cluster mode"):
            Worker(Settings(database_url=sqlite_url, broker_url=url)).service()

    with ClusterRedis() as server, redis_client.Redis(port=server.port) as admin:
        refused(server.url)
        refused(server.url.replace("/0", "/1"))
        admin.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        wait_until(lambda: admin.cluster("info")["cluster_state"] == "ok", "the cluster to form")
        refused(server.url)


def test_a_database_number_that_redis_lacks_stops_the_start(redis, sqlite_url):
    with pytest.raises(InvalidInput, match="DB index is out of range"):
        Worker(Settings(database_url=sqlite_url, broker_url=redis.url.replace("/0", "/99"))).service()


def test_a_sidecar_outlasts_a_bad_broker_url(tmp_path, sqlite_url):
    with Deployment(tmp_path, sqlite_url, "redis://") as deployment:
        worker = deployment.start("ebbtide_worker", "run", "--keep-trying")
        (failure, *_) = wait_until(lambda: worker.events("start_failed"), "the refusal", 30)
        assert "EBBTIDE_BROKER_URL" in failure["error"]
        assert worker.stop() == 0


class _Forward(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.primary.port)) as upstream:
            peers = {self.request: upstream, upstream: self.request}
            with contextlib.suppress(OSError):
                while data := (source := select.select(peers, [], [])[0][0]).recv(65536):
                    peers[source].sendall(data)


@contextlib.contextmanager
def primary_endpoint(primary):
    """Like a managed Redis's address: new connections go to the primary, and old ones stay where they are."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Forward) as endpoint:
        endpoint.primary, endpoint.daemon_threads = primary, True
        threading.Thread(target=endpoint.serve_forever, args=[0.01], daemon=True).start()
        yield endpoint
        endpoint.shutdown()


@pytest.mark.slow
def test_a_worker_follows_a_failover(redis, tmp_path, installed_sqlite_url):
    with Redis() as successor, primary_endpoint(redis) as endpoint:
        url = f"redis://127.0.0.1:{endpoint.server_address[1]}/0"
        with Deployment(tmp_path, installed_sqlite_url, url) as deployment:
            deployment.policy(NEVER)
            worker = deployment.start().ready()
            assert outcome(client(installed_sqlite_url, url), "sweep")["swept"]["contexts"] == 0

            endpoint.primary = successor
            with redis_client.Redis(port=redis.port) as demoted:
                demoted.replicaof("127.0.0.1", successor.port)
            seed(installed_sqlite_url, datetime.now(UTC), "acme", "old")
            assert outcome(client(installed_sqlite_url, url), "sweep")["swept"]["contexts"] == 1
            assert worker.stop() == 0


@pytest.mark.slow
def test_results_follow_a_failover(redis, sqlite_url):
    with Redis() as successor, primary_endpoint(redis) as endpoint:
        backend = client(sqlite_url, f"redis://127.0.0.1:{endpoint.server_address[1]}/0").backend
        backend.store_result("before", 1, "SUCCESS")
        endpoint.primary = successor
        with redis_client.Redis(port=redis.port) as demoted:
            demoted.replicaof("127.0.0.1", successor.port)
        backend.store_result("after", 2, "SUCCESS")
        assert client(sqlite_url, successor.url).backend.get_result("after") == 2
