"""Events reach the receiver at least once, whatever it does, and never before their deletion is on disk."""

import contextlib
import threading
from datetime import timedelta

import pytest

from ebbtide_store import InvalidInput
from ebbtide_store.db.database import Database
from ebbtide_worker.outbox import events, queue, webhook_client
from ebbtide_worker.outbox.webhook import NotDelivered
from ebbtide_worker.settings import Settings
from tests.outbox.support import SECRET, Chats
from tests.support.data import sql
from tests.support.deployment import Deployment
from tests.support.servers import Postgres, free_port

on_sqlite = pytest.mark.parametrize("chats", ["sqlite"], indirect=True)


def backlog(chats):
    with contextlib.closing(Database(chats.url, access="read")) as database:
        return queue.EVENTS.backlog(database)


@on_sqlite
@pytest.mark.parametrize(
    ("status", "why"), [(500, "answered 500"), (410, "answered 410"), (307, "no redirect is followed")]
)
def test_an_event_that_is_not_taken_waits_and_is_sent_again_with_the_same_id(chats, status, why):
    chats.chat("old", "a.png")
    chats.run("sweep")
    chats.receiver.answer = lambda _: status
    with pytest.raises(NotDelivered, match=why) as failure:
        chats.deliver()
    assert "a.png" not in str(failure.value)
    waits = sql(chats.url, "SELECT attempts, due_at > final_at FROM ebbtide_events")
    assert waits == [(1, True)] and why in backlog(chats).error

    chats.receiver.answer = lambda _: 200
    chats.end_the_wait()
    chats.deliver()
    first, second = chats.receiver.requests
    assert first == second and first[0] == "/ebbtide"
    assert backlog(chats) == queue.Backlog()


def test_the_wait_doubles_up_to_ten_minutes_with_jitter():
    for failures, seconds in {1: 2, 2: 4, 3: 8, 9: 512, 10: 600, 10**6: 600}.items():
        waits = {queue.retry_delay(failures).total_seconds() for _ in range(20)}
        assert len(waits) > 1 and seconds <= min(waits) and max(waits) <= 1.2 * seconds


@on_sqlite
def test_a_receiver_that_never_answers_is_given_up_on(chats, monkeypatch):
    monkeypatch.setattr(webhook_client, "TIMEOUT_SECONDS", 0.05)
    chats.chat("old")
    chats.run("sweep")
    over = threading.Event()
    chats.receiver.answer = lambda _: over.wait() and 204
    with pytest.raises(NotDelivered, match="did not answer"):
        chats.deliver()
    over.set()
    assert backlog(chats).count == 1


def test_an_attempt_ends_well_before_its_lease():
    assert timedelta(seconds=2 * webhook_client.TIMEOUT_SECONDS) <= queue.LEASE


@on_sqlite
def test_a_receiver_that_is_down_loses_nothing_and_its_password_is_not_shown(chats):
    up, chats.receiver.url = chats.receiver.url, f"http://user:hunter2@127.0.0.1:{free_port()}/"
    chats.policy()
    for number in range(40):
        chats.chat(f"c{number}", f"{number}.png")
    chats.run("sweep")
    with pytest.raises(NotDelivered, match="cannot be reached") as failure:
        chats.deliver()
    assert "hunter2" not in str(failure.value)
    assert (chats.left(), backlog(chats).count) == (set(), 40)

    chats.receiver.url = up
    chats.policy()
    chats.end_the_wait()
    assert chats.announced() == {f"c{number}": [f"{number}.png"] for number in range(40)}


def test_one_event_that_is_always_refused_holds_up_no_other(chats):
    for number in range(20):
        chats.chat(f"c{number:02}")
    chats.run("sweep")
    chats.receiver.answer = lambda data: 400 if data["context"] == "c00" else 204
    with contextlib.suppress(NotDelivered):
        chats.deliver()
    assert sql(chats.url, "SELECT context FROM ebbtide_events") == [("c00",)]


def test_an_event_that_a_dead_worker_claimed_is_sent_when_its_lease_ends(chats):
    chats.chat("old", "a.png")
    chats.run("sweep")
    with chats.runner() as (runner, _):
        assert len(events.claim(runner.database, 10)) == 1
        assert events.claim(runner.database, 10) == []
    chats.end_the_wait()
    assert chats.announced() == {"old": ["a.png"]}


def test_nothing_is_sent_before_the_log_is_flushed_past_it(tmp_path, receiver):
    with Postgres() as server, Deployment(tmp_path, server.url()) as deployment:
        chats = Chats(deployment, receiver)
        chats.chat("old")
        chats.run("sweep")
        # From here on only a commit that asks for it is flushed.
        server.execute("ALTER SYSTEM SET synchronous_commit = off")
        server.execute("ALTER SYSTEM SET wal_writer_delay = '10s'")
        server.execute("ALTER SYSTEM SET wal_writer_flush_after = '1GB'")
        server.stop()
        server.start()
        chats.end_the_wait()
        ((written,),) = sql(chats.url, "SELECT pg_current_wal_insert_lsn()")
        flushed = []

        def answer(_):
            flushed.extend(sql(chats.url, f"SELECT pg_current_wal_flush_lsn() >= '{written}'"))
            return 204

        receiver.answer = answer
        chats.deliver()
        assert flushed == [(True,)]


@pytest.mark.parametrize("secret", [None, "", "whsec_", "whsec_c2hvcnQ=", SECRET[6:], f"whsec_{'!' * 44}"])
def test_a_secret_that_cannot_sign_is_refused_and_not_shown(secret):
    with pytest.raises(InvalidInput, match="openssl rand") as refusal:
        Settings(webhook_secret=secret).webhook_key()
    assert SECRET[6:] not in str(refusal.value)
