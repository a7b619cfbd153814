"""Real workers, beats and brokers."""

import json
import signal
import subprocess
from collections import Counter
from datetime import UTC, datetime

import pytest
import redis as redis_client

from ebbtide_store import InvalidInput
from ebbtide_worker.service.app import Worker
from ebbtide_worker.settings import Settings
from tests.service.support import CONTENT, HOURLY, audited, contexts, parts, refuse_deleting, seed
from tests.support.data import sql
from tests.support.deployment import Deployment
from tests.support.servers import Redis, program, wait_until

PASSWORD = "correct-horse"
NEVER = '[defaults]\nkeep_contexts = "30d"\nsweep_schedule = "0 0 29 2 *"\njanitor_schedule = "0 0 29 2 *"\n'
WIDENING = [
    ("sweep", [], {"tenant": ""}, "not empty"),
    ("sweep", [], {"tenant": None}, "not empty"),
    ("sweep", [], {"tenant": ["acme"]}, "not empty"),
    ("sweep", [" "], {}, "not empty"),
    ("sweep", [], {"tennant": "acme"}, "did you mean"),
    ("sweep", ["acme", True], {}, "by name"),
    ("sweep", [], {"dry_run": "true"}, "without quotes"),
    ("sweep", [], {"dry_run": None}, "without quotes"),
    ("sweep", [], {"now": "2999-01-01"}, "in the future"),
    ("janitor", [], {"Tenant": "acme"}, "no argument"),
    ("erase", [], {"tenant": "globex"}, "never means everyone"),
    ("erase", [], {"owner": "u1"}, "never means everyone"),
    ("erase", [], {"tenant": "globex", "owner": "", "context": "g1"}, "not empty"),
]


def client(url, broker_url, **settings):
    """The application that `celery -A ebbtide_worker` loads, which saves starting Python for each call."""
    return Worker(Settings(database_url=url, broker_url=broker_url, **settings)).app


def outcome(app, task, *args, **kwargs):
    sent = app.send_task(f"ebbtide.{task}", args, kwargs)
    wait_until(sent.ready, f"{task} to end")
    return sent.result


def call(deployment, task, **arguments):
    sent = deployment.celery("call", f"ebbtide.{task}", "--kwargs", json.dumps(arguments))
    return deployment.celery("result", sent.out.strip())


def rows(url):
    kinds = ("contexts", "tasks", "messages")
    return Counter({kind: sql(url, f"SELECT count(*) FROM ebbtide_{kind}")[0][0] for kind in kinds})


def test_a_worker_on_redis_sweeps_on_schedule_and_on_call_and_counts_what_went(tmp_path, pg_url, redis):
    now = datetime.now(UTC)
    seed(pg_url, now, "scheduled", "s1", "s2", "bad")
    seed(pg_url, now, "acme", "a1")
    seed(pg_url, now, "acme", "a-recent", days=1)
    seed(pg_url, now, "acme", "a-erased", days=1, owner="u2")
    seed(pg_url, now, "globex", "g1")
    refuse_deleting(pg_url, "bad")
    before = rows(pg_url)
    redis_client.Redis(port=redis.port).config_set("requirepass", PASSWORD)
    broker_url = redis.url.replace("//", f"//:{PASSWORD}@")
    with Deployment(tmp_path, pg_url.replace("@", f":{PASSWORD}@"), broker_url) as deployment:
        deployment.policy(
            f'{NEVER}keep_finished_tasks = "1h"\n[tenants.scheduled]\nsweep_schedule = "every 1h"\n'
            "[retry]\nattempts = 1"
        )
        worker = deployment.start().ready()
        (run,) = wait_until(lambda: worker.events("run_finished"), "the scheduled sweep")
        assert (run["tenant"], run["contexts"], run["failed"]) == ("scheduled", 2, 1)
        assert [each["context"] for each in worker.events("delete_failed")] == ["bad"]
        assert worker.metric("ebbtide_swept_total", tenant="globex") == 0

        app, untouched = client(pg_url, broker_url), rows(pg_url)
        for task, args, kwargs, cure in WIDENING:
            refusal = outcome(app, task, *args, **kwargs)
            assert isinstance(refusal, InvalidInput) and cure in str(refusal), (task, args, kwargs, refusal)
        assert len(worker.events("run_failed")) == len(WIDENING)
        assert outcome(app, "sweep", tenant="acmee")["swept"]["contexts"] == 0
        assert outcome(app, "sweep", dry_run=True, now="2999-01-01")["swept"]["contexts"] == 5
        assert rows(pg_url) == untouched

        assert (
            "'swept': {'contexts': 1, 'tasks': 1, 'messages': 2,"
            in call(deployment, "sweep", tenant="acme").out
        )
        assert outcome(app, "erase", tenant="acme", owner="u2")["complete"]
        assert outcome(app, "janitor", tenant="acme")["swept"]["tasks"] == 1
        assert (contexts(pg_url), parts(pg_url, "a-recent")) == ({"bad", "a-recent", "g1"}, (0, 2))
        assert audited(pg_url) == ["a-erased", "a1", "s1", "s2"]
        gone = before - rows(pg_url)
        assert {kind: worker.metric("ebbtide_swept_total", kind=kind) for kind in before} == gone
        wait_until(lambda: worker.metric("ebbtide_failed_contexts", state="quarantined") == 1)
        assert (worker.get("/healthz")[0], worker.get("/")[0]) == (200, 404)
        shown = worker.get("/metrics")[1]

        redis.stop()
        wait_until(lambda: worker.events("watch_broker_failed") and "Connection to broker lost" in worker.log)
        assert worker.get("/healthz")[0] == 200
        assert worker.stop() == 0
    assert PASSWORD not in shown + worker.log
    assert CONTENT not in shown + worker.log
    # Celery announces its shutdown on standard output.
    assert all(json.loads(line)["event"] for line in worker.log.splitlines())


def test_a_call_to_a_broker_that_is_down_says_so_in_a_line(tmp_path, sqlite_url):
    with Redis() as stopped:
        deployment = Deployment(tmp_path, sqlite_url, stopped.url)

    done = deployment.celery("call", "ebbtide.sweep")

    (line,) = done.err.splitlines()
    assert done.status == 1 and f"Redis at 127.0.0.1:{stopped.port} does not answer" in line


@pytest.mark.slow
def test_plain_celery_commands_share_a_redis_with_a_host_and_another_deployment(
    tmp_path, pg_url, sqlite_url, redis
):
    for url in pg_url, sqlite_url:
        seed(url, datetime.now(UTC), "acme", "old")
    hosts = redis.url.replace("/0", "/1")
    host = {
        f"CELERY_{name}": hosts
        for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND")
    }
    host |= {"CELERY_CONFIG_MODULE": "host.celery", "DJANGO_SETTINGS_MODULE": "host.settings"}
    with Deployment(tmp_path, pg_url, redis.url) as one, Deployment(tmp_path, sqlite_url, redis.url) as other:
        one.policy(HOURLY)
        one.environment |= host
        workers = [
            deployment.start("celery", "-A", "ebbtide_worker", "worker", EBBTIDE_NAME=name)
            for deployment, name in ((one, "one"), (other, "other"))
        ]
        one.start("celery", "-A", "ebbtide_worker", "beat", EBBTIDE_NAME="one")
        wait_until(
            lambda: workers[0].metric("ebbtide_swept_total", kind="contexts") == 1, "a scheduled sweep"
        )
        assert (contexts(pg_url), contexts(sqlite_url)) == (set(), {"old"})

        assert outcome(client(sqlite_url, redis.url, name="other"), "sweep")["swept"]["contexts"] == 1
        assert outcome(client(pg_url, redis.url, name="one"), "sweep")["swept"]["contexts"] == 0
        ticked = [worker.metric("ebbtide_last_tick_timestamp_seconds") > 0 for worker in workers]
        assert ticked == [True, False]
        keys = redis_client.Redis(port=redis.port).keys()
        assert {key.partition(b":")[0] for key in keys} == {b"one", b"other"}
        assert redis_client.Redis.from_url(hosts).keys() == []
        assert workers[0].stop() == 0


@pytest.mark.slow
def test_the_embedded_broker_is_reached_from_another_folder(tmp_path, sqlite_url):
    seed(sqlite_url, datetime.now(UTC), "acme", "old")
    (tmp_path / "elsewhere").mkdir()
    with Deployment(tmp_path, "sqlite:///store.db") as deployment:
        deployment.policy(NEVER)
        worker = deployment.start().ready()
        elsewhere = Deployment(tmp_path / "elsewhere", "sqlite:///../store.db")
        elsewhere.environment["TMPDIR"] = str(tmp_path)
        refused = call(elsewhere, "sweep", tenant="")
        assert refused.status != 0 and "tenant must be text that is not empty" in refused.out + refused.err
        assert contexts(sqlite_url) == {"old"}
        elsewhere.celery("call", "ebbtide.sweep")
        wait_until(lambda: not contexts(sqlite_url), "the sweep")

        (broker,) = tmp_path.glob("ebbtide-*/*.db")
        assert broker.parent.stat().st_mode & 0o077 == 0
        delivered = "SELECT count(*) FROM kombu_message"
        wait_until(lambda: sql(f"sqlite:///{broker}", delivered) == [(0,)], "old messages to be pruned")
        assert worker.stop(signal.SIGINT) == 0


class TlsRedis(Redis):
    def command(self):
        subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        files = ["-keyout", "key.pem", "-out", "cert.pem"]
        request = [program("openssl"), "req", "-x509", "-nodes", "-newkey", "rsa:2048", *subject, *files]
        subprocess.run(request, cwd=self.folder, check=True, capture_output=True)
        (self.folder / "key.pem").chmod(0o644)
        tls = ["--tls-cert-file", "cert.pem", "--tls-key-file", "key.pem", "--tls-auth-clients", "no"]
        return [*super().command(), "--port", "0", "--tls-port", str(self.port), *tls]


def test_a_tls_broker_is_trusted_only_with_its_certificate(tmp_path, sqlite_url):
    seed(sqlite_url, datetime.now(UTC), "acme", "old")
    with TlsRedis() as server:
        url = server.url.replace("redis:", "rediss:")
        with (
            client(sqlite_url, url).connection_for_write() as doubting,
            pytest.raises(Exception, match="CERT"),
        ):
            doubting.ensure_connection(max_retries=0)
        url += f"?ssl_ca_certs={server.folder}/cert.pem"
        with Deployment(tmp_path, sqlite_url, url) as deployment:
            deployment.policy(NEVER)
            worker = deployment.start().ready()
            assert outcome(client(sqlite_url, url), "sweep")["swept"]["contexts"] == 1
            assert not worker.events("watch_broker_failed")


@pytest.mark.parametrize(
    "url",
    [
        f"redis://:12/{PASSWORD}@127.0.0.1/0",
        f"redis://:a#{PASSWORD}@127.0.0.1/0",
        f"redis://:a;{PASSWORD}@127.0.0.1/0",
        f"redis://127.0.0.1/0?password={PASSWORD}",
        "redis://127.0.0.1/0?ssl_cert_reqs=required",
        "redis://127.0.0.1:99999/0",
        "redis://127.0.0.1/zero",
        "redis://",
    ],
)
def test_a_broker_url_that_could_be_misread_is_refused_without_its_password(sqlite_url, url):
    with pytest.raises(InvalidInput, match="percent-encoded") as refusal:
        client(sqlite_url, url)
    assert PASSWORD not in str(refusal.value)
