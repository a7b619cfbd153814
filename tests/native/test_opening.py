import socket
import subprocess
import sys
import traceback

import psycopg
import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import inspect

import ebbtide_worker.cli.app  # noqa: F401  Every feature declares its tables as it is imported.
from ebbtide_store import Retention, RetentionPolicy, Store, StoreUnavailable, Swept
from ebbtide_store.db import migrate as _schema
from ebbtide_store.db import tables as records
from ebbtide_store.native import tables as native
from tests.support.data import DAY, NOW, engine, sql
from tests.support.servers import Postgres

REPLICA = """
import sys
import alembic.command
from ebbtide_store import Store

print("ready", flush=True)
sys.stdin.read()
with Store.open(sys.argv[1]) as store:
    store.tenant("acme").conversations.append("c1", "hello")
"""


@pytest.mark.slow
def test_replicas_that_start_together_all_come_up(url):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    replicas = [subprocess.Popen([sys.executable, "-c", REPLICA, url], text=True, **pipes) for _ in range(4)]
    for replica in replicas:
        assert replica.stdout.readline() == "ready\n"
    for replica in replicas:
        replica.stdin.close()
    for replica in replicas:
        with replica:
            assert (replica.stderr.read(), replica.wait()) == ("", 0)
    assert sql(url, "SELECT seq FROM ebbtide_messages ORDER BY seq") == [(1,), (2,), (3,), (4,)]
    assert sql(url, "SELECT count(*) FROM ebbtide_version") == [(1,)]


def test_a_database_from_a_newer_release_is_refused_and_left_alone(url):
    Store.open(url).close()
    sql(url, "UPDATE ebbtide_version SET version_num = '9999'")
    with pytest.raises(StoreUnavailable, match=r"newer ebbtide.*upgrade ebbtide"):
        Store.open(url)
    assert sql(url, "SELECT version_num FROM ebbtide_version") == [("9999",)]


def as_of(url, revision):
    """The tables of an earlier release, with a conversation in them."""
    with engine(url).begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_schema.MIGRATIONS))
        command.upgrade(config, revision)
        times = {"created_at": NOW - 2 * DAY, "updated_at": NOW - 2 * DAY}
        connection.execute(native.contexts.insert(), {"tenant": "acme", "id": "c1", **times})
        message = {"tenant": "acme", "context_id": "c1", "seq": 1, "data": '"hello"', "created_at": NOW}
        connection.execute(native.messages.insert(), message)


@pytest.mark.parametrize("revision", ["0001", "0002", "0003", "0007"])
def test_an_earlier_releases_data_opens_whole_and_can_be_swept(url, revision):
    as_of(url, revision)
    before = sql(url, "SELECT * FROM ebbtide_contexts, ebbtide_messages")
    with Store.open(url) as store:
        assert sql(url, "SELECT * FROM ebbtide_contexts, ebbtide_messages") == before
        assert Retention(store).sweep(RetentionPolicy(keep_contexts=DAY), NOW) == Swept(
            contexts=1, messages=1
        )


def test_an_upgrade_gives_way_to_a_long_transaction(postgres, monkeypatch):
    monkeypatch.setattr(_schema, "_TABLE_WAIT", "10ms")
    with postgres.database() as url:
        as_of(url, "0002")
        with psycopg.connect(url) as backup:
            backup.execute("SELECT FROM ebbtide_contexts")
            with pytest.raises(StoreUnavailable, match=r"need an upgrade.*try again"):
                Store.open(url)
        assert sql(url, "SELECT * FROM ebbtide_version") == [("0002",)]
        Store.open(url).close()


def test_the_migrations_build_the_tables_that_the_code_describes(migrated):
    described = [native.metadata, records.metadata]
    options = {"version_table": "ebbtide_version", "compare_server_default": True}
    with engine(migrated).connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection, opts=options), described) == []
        # Alembic does not compare primary keys.
        for table in (table for metadata in described for table in metadata.sorted_tables):
            key = inspect(connection).get_pk_constraint(table.name)["constrained_columns"]
            assert key == [column.name for column in table.primary_key]
            assert table.name.startswith("ebbtide_")


def test_a_database_that_cannot_be_used_fails_the_start_without_its_password(postgres, tmp_path):
    password = "hunter2"
    (tmp_path / "junk.db").write_text("not a database, but long enough to be read as one" * 10)
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as silent:
        closed.bind(("127.0.0.1", 0))
        refusing, mute = (f"127.0.0.1:{server.getsockname()[1]}" for server in (closed, silent))
        for url in (
            f"postgresql://app:{password}@{refusing}/db",
            f"postgresql://app@{refusing}/db?password={password}",
            f"postgresql://app:{password}@{mute}/db?connect_timeout=2",
            f"postgresql://absent:{password}@127.0.0.1:{postgres.port}/postgres",
            f"postgresql://app:{password}@127.0.0.1:port/db",
            f"mysql://app:{password}@{refusing}/db",
            f"sqlite:///{tmp_path}/absent/store.db",
            f"sqlite:///{tmp_path}/junk.db",
        ):
            with pytest.raises(StoreUnavailable) as failure:
                Store.open(url)
            assert password not in "".join(traceback.format_exception(failure.value))


def test_ping_follows_the_database_down_and_up_again():
    with Postgres() as server, Store.open(server.url()) as store:
        task = store.tenant("acme").tasks.create("t1", context_id="c1")
        server.stop()
        with pytest.raises(StoreUnavailable):
            store.ping()
        server.start()
        store.ping()
        assert store.tenant("acme").tasks.get("t1") == task


def test_a_closed_store_says_so(store, acme):
    store.close()
    for call in (store.ping, acme.tasks.list, lambda: acme.conversations.append("c1", 1)):
        with pytest.raises(StoreUnavailable, match="closed"):
            call()
