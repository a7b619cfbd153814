"""Receivers that are slow, strict or far away, and backlogs that must not get in each other's way."""

import contextlib
import json
import select
import socket
import socketserver
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
import sqlalchemy as sa

from ebbtide_store.db.dialects import dialect_of
from ebbtide_store.schema.catalog import Catalog, Shape
from ebbtide_worker.outbox import queue
from ebbtide_worker.outbox.webhook import NotDelivered
from ebbtide_worker.outbox.webhook_client import proxy_for
from tests.outbox.support import LAYOUT
from tests.support.data import engine, sql

on_postgres = pytest.mark.parametrize("chats", ["pg"], indirect=True)
on_sqlite = pytest.mark.parametrize("chats", ["sqlite"], indirect=True)


def sweep_many(chats, count):
    rows = [{"id": f"c{number}"} for number in range(count)]
    sql(chats.url, "INSERT INTO chats VALUES (:id, 'acme', 'u1', '2020-01-01T00:00:00Z')", rows)
    chats.run("sweep")


def test_an_erasure_s_event_goes_ahead_of_a_backlog_that_is_refused(chats):
    sweep_many(chats, 50)
    chats.chat("erased", days=1, owner="u2")
    chats.erase("--owner", "u2")
    chats.receiver.answer = lambda data: 204 if data["action"] == "erase" else 500
    with pytest.raises(NotDelivered):
        chats.deliver()
    assert sql(chats.url, "SELECT count(*), min(action) FROM ebbtide_events") == [(50, "sweep")]


def test_held_events_are_parked_until_the_gate_changes(chats):
    sweep_many(chats, 40)
    hold = chats.hold("--owner", "u1")
    assert chats.deliver() == []
    with chats.runner() as (runner, _):
        watcher, statements = queue.GateWatcher(runner.database), []
        watcher.unpark_outbox()
        sa.event.listen(runner.database.engine, "before_cursor_execute", lambda *a: statements.append(a[2]))
        watcher.unpark_outbox()
        assert statements and not any("ebbtide_events" in each for each in statements)
        assert not queue.EVENTS.any_due(runner.database)
        chats.run("hold", "release", hold["id"])
        watcher.unpark_outbox()
        assert queue.EVENTS.backlog(runner.database).count == 40


@on_sqlite
@pytest.mark.parametrize(
    ("header", "seconds"),
    [("120", 120), (format_datetime(datetime.now(UTC) + timedelta(days=9), True), 3600), ("9" * 400, 3600)],
    ids=["seconds", "date", "huge"],
)
def test_a_receiver_that_asks_for_a_rest_is_sent_nothing(chats, header, seconds):
    sweep_many(chats, 20)
    chats.receiver.answer, chats.receiver.headers = lambda _: 429, {"Retry-After": header}
    with pytest.raises(NotDelivered, match="answered 429"):
        chats.deliver()
    assert (len(chats.receiver.requests), chats.deliver()) == (16, [])
    ((soonest,),) = sql(chats.url, "SELECT min(due_at) FROM ebbtide_events WHERE attempts > 0")
    waits = datetime.fromisoformat(soonest).replace(tzinfo=UTC) - datetime.now(UTC)
    assert seconds - 60 < waits.total_seconds() <= seconds


@on_sqlite
@pytest.mark.parametrize("limit", [20_000, 3_000])
def test_events_are_small_and_are_cut_further_for_a_receiver_that_refuses_them(chats, limit):
    names = [f"{number:04}{'x' * 120}" for number in range(400)]
    chats.chat("old", *names)
    chats.run("sweep")
    taken = []

    def answer(data):
        if len(json.dumps(data)) > limit:
            return 413
        taken.extend(row["s3_key"] for row in data["announced"]["attachments"])
        return 204

    chats.receiver.answer = answer
    chats.deliver()
    assert (sorted(taken), chats.outbox()) == (names, (0, 0))
    assert max(len(json.dumps(event)) for _, _, event in chats.receiver.requests) < 20_000


@on_postgres
@pytest.mark.parametrize("depth", [200, 1200])
def test_a_value_that_is_nested_too_deep_holds_up_only_its_own_event(chats, depth):
    sql(chats.url, "ALTER TABLE attachments ADD COLUMN meta json")
    chats.policy(layout=LAYOUT.replace('["s3_key"]', '["s3_key", "meta"]'))
    for id in ("deep", "sound"):
        chats.chat(id, f"{id}.png")
    sql(chats.url, f"UPDATE attachments SET meta = '{'[' * depth}{']' * depth}' WHERE chat_id = 'deep'")
    chats.run("sweep")
    assert chats.announced() == {"sound": ["sound.png"]}
    assert "nested more than 100 deep" in sql(chats.url, "SELECT error FROM ebbtide_events")[0][0]


@pytest.mark.parametrize(
    ("kind", "value"), [("uuid", "0b0e7c1e-8a52-4d0c-9a57-1f2e3d4c5b6a"), ("bigint", "7"), ("text", "7")]
)
def test_a_shared_file_is_looked_up_by_its_index_whatever_its_type(url, kind, value):
    sql(url, f"CREATE TABLE uploads (file {kind} UNIQUE)")
    sql(url, f"INSERT INTO uploads VALUES ('{value}')")
    with engine(url).connect() as connection:
        column = Catalog(connection, "", None, {}, {}).named("uploads", Shape("")).c.file
        query = sa.select(column).where(dialect_of(connection).values.is_spelt(column, [value, "junk"]))
        assert list(map(str, connection.scalars(query))) == [value]
        explain = "EXPLAIN QUERY PLAN " if url.startswith("sqlite") else "EXPLAIN "
        connection.exec_driver_sql("SELECT 1" if url.startswith("sqlite") else "SET enable_seqscan = off")
        sa.event.listen(connection, "before_cursor_execute", lambda *a: (explain + a[2], a[3]), retval=True)
        plan = str(connection.execute(query).cursor.fetchall())
    assert "Index Cond" in plan or "SEARCH" in plan


@pytest.mark.parametrize(
    ("url", "proxied"),
    [
        ("http://[::1]:8000/", False),
        ("http://10.1.2.3/", False),
        ("https://app.svc.example/", False),
        ("http://user:secret@app:8000/", False),
        ("http://app:9000/", True),
        ("https://notsvc.example/", True),
    ],
)
def test_no_proxy_is_read_as_other_programs_read_it(monkeypatch, url, proxied):
    proxy_environment(
        monkeypatch, all_proxy="127.0.0.1:1", no_proxy="[::1], 10.0.0.0/8,.svc.example,app:8000"
    )
    assert proxy_for(url) == ("http://127.0.0.1:1" if proxied else None)


def proxy_environment(monkeypatch, **variables):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name.upper(), value)


class _Socks(socketserver.BaseRequestHandler):
    """A SOCKS5 proxy that leads only to the test's receiver."""

    def handle(self):
        self.request.recv(64)
        self.request.sendall(b"\x05\x00")
        self.server.targets.append(int.from_bytes(self.request.recv(64)[-2:]))
        self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
        with socket.create_connection(self.server.receiver) as upstream, contextlib.suppress(OSError):
            peers = {self.request: upstream, upstream: self.request}
            while data := (source := select.select(peers, [], [])[0][0]).recv(65536):
                peers[source].sendall(data)


@on_sqlite
def test_events_go_through_a_socks_proxy(chats, monkeypatch):
    chats.chat("old", "a.png")
    chats.run("sweep")
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Socks) as proxy:
        proxy.receiver, proxy.targets, proxy.daemon_threads = chats.receiver.server_address, [], True
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        proxy_environment(
            monkeypatch, all_proxy=f"socks5://127.0.0.1:{proxy.server_address[1]}", no_proxy="[::1]"
        )
        assert chats.announced() == {"old": ["a.png"]}
    assert proxy.targets == [chats.receiver.server_port]
