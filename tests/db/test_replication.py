"""ebbtide beside logical replication and server-side limits, on real servers."""

import contextlib
import struct
from datetime import timedelta

import psycopg
import pytest
from alembic import command
from alembic.config import Config

from ebbtide_store.db import migrate
from ebbtide_store.db.database import Database
from tests.support.data import sql
from tests.support.deployment import Deployment
from tests.support.operator import Operator
from tests.support.servers import Postgres, PostgresRelease, wait_until


def publishing(server, *arguments):
    class Publishing(server):
        def command(self):
            return [*super().command(), "--wal_level=logical"]

    return Publishing(*arguments)


@pytest.fixture(scope="module")
def primary():
    with publishing(Postgres) as server:
        yield server


@pytest.fixture(scope="module")
def newest():
    with publishing(PostgresRelease, 18) as server:
        yield server


@contextlib.contextmanager
def site_on(server, folder):
    with server.database() as url, Deployment(folder, url) as deployment:
        site = Operator(deployment, "custom")
        site.add({"old": 40, "new": 1})
        site.policy("30d")
        yield site
        slots = "FROM pg_replication_slots WHERE database = current_database()"
        wait_until(lambda: not sql(url, f"SELECT 1 {slots} AND active"), "the subscriber to leave")
        sql(url, f"SELECT pg_drop_replication_slot(slot_name) {slots}")


@pytest.fixture
def site(primary, tmp_path):
    with site_on(primary, tmp_path) as made:
        yield made


def run_alone(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


def add_slot(site):
    sql(site.url, "SELECT pg_create_logical_replication_slot('slot', 'pgoutput')")


def follow_the_doctor(site):
    findings = site.json("doctor", status=1)["findings"]
    cures = [statement for each in findings if each["level"] == "problem" for statement in each["sql"]]
    assert cures, findings
    for statement in cures:
        run_alone(site.url, statement)


def our_tables(site):
    return sql(site.url, "SELECT tablename FROM pg_tables WHERE starts_with(tablename, 'ebbtide_')")


@pytest.mark.parametrize("published", ["ALL TABLES", "TABLES IN SCHEMA public"])
def test_no_table_is_made_that_would_halt_a_subscriber_and_the_cure_keeps_it_going(primary, site, published):
    site.store.run(
        "ALTER TABLE chat_files REPLICA IDENTITY FULL", f"CREATE PUBLICATION everything FOR {published}"
    )
    add_slot(site)
    with primary.database() as copy:
        for statement in site.store.ddl():
            sql(copy, statement)
        source = f"CONNECTION '{site.url}' PUBLICATION everything"
        run_alone(copy, f"CREATE SUBSCRIPTION copy {source} WITH (create_slot = false, slot_name = slot)")

        assert "halts replication" in site.run("sweep", status=1).err
        assert our_tables(site) == []
        follow_the_doctor(site)
        site.run("sweep")
        site.add({"later": 1})

        wait_until(lambda: sql(copy, "SELECT id FROM chats ORDER BY 1") == [("later",), ("new",)], "the copy")
        run_alone(copy, "DROP SUBSCRIPTION copy")


def test_a_published_trash_is_given_no_content(site):
    site.store.run("ALTER TABLE chat_files REPLICA IDENTITY FULL", "CREATE PUBLICATION p FOR ALL TABLES")
    site.policy("30d", deleted="7d")

    refused = site.deployment.command("sweep")

    assert refused.status and "would send every copy" in refused.err
    assert site.left() == {"old", "new"} and sql(site.url, "SELECT * FROM ebbtide_trash") == []


def test_an_upgrade_adds_no_column_to_a_published_table(site):
    with contextlib.closing(Database(site.url, own_tables=False)) as database, database.write() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(migrate.MIGRATIONS))
        command.upgrade(config, "0007")
    site.store.run("CREATE PUBLICATION p FOR TABLE ebbtide_holds")
    add_slot(site)

    assert "ALTER PUBLICATION p DROP TABLE ebbtide_holds;" in site.run("sweep", status=1).err
    assert sql(site.url, "SELECT * FROM ebbtide_version") == [("0007",)]


def test_the_doctor_finds_a_row_filter_that_would_fail_every_deletion(site):
    site.store.run("CREATE PUBLICATION p FOR TABLE chats WHERE (org = 'acme')")

    follow_the_doctor(site)
    site.run("sweep")

    assert site.left() == {"new"}


def test_a_consumer_that_reports_a_time_in_1999_does_not_look_decades_behind(site):
    site.store.run("CREATE PUBLICATION p FOR TABLE chats")
    add_slot(site)
    with psycopg.connect(site.url, replication="database", autocommit=True) as consumer:
        stream = consumer.pgconn
        stream.exec_(b"START_REPLICATION SLOT slot LOGICAL 0/0 (proto_version '1', publication_names 'p')")
        # A standby status update: written, flushed, applied, and microseconds since the year 2000.
        stream.put_copy_data(b"r" + struct.pack("!qqqq?", 1, 1, 1, -(10**13), False))
        stream.flush()
        behind = "SELECT 1 FROM pg_stat_replication WHERE reply_time < '2000-01-01' AND replay_lsn < sent_lsn"
        wait_until(lambda: sql(site.url, behind), "the reply")

        with contextlib.closing(Database(site.url, access="read")) as database, database.read() as connection:
            assert database.dialect.replica_lag(connection) < timedelta(minutes=1)
        consumer.close()


@pytest.mark.slow
def test_the_doctor_finds_an_unpublished_generated_column(newest, tmp_path):
    with site_on(newest, tmp_path) as site:
        site.store.run(
            "ALTER TABLE chat_files ADD size int GENERATED ALWAYS AS (length(body)) STORED",
            "ALTER TABLE chat_files REPLICA IDENTITY FULL",
            "CREATE PUBLICATION p FOR TABLE chat_files",
        )

        follow_the_doctor(site)
        site.run("sweep")

        assert site.left() == {"new"}


@pytest.mark.slow
@pytest.mark.parametrize("top", ["", "fast_path = false"])
def test_a_transaction_timeout_does_not_let_one_slow_context_block_the_others(newest, tmp_path, top):
    with site_on(newest, tmp_path) as site:
        site.add({"a slow one": 50})
        site.policy("30d", top=top)
        site.store.run(
            """CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql
               AS $$ BEGIN PERFORM pg_sleep(3.5); RETURN OLD; END $$""",
            """CREATE TRIGGER slow BEFORE DELETE ON chats
               FOR EACH ROW WHEN (OLD.id = 'a slow one') EXECUTE FUNCTION slow()""",
            "ALTER ROLE postgres SET transaction_timeout = '3s'",
        )

        done = site.deployment.command("sweep")

        sql(site.url, "ALTER ROLE postgres RESET transaction_timeout")
        assert (done.status, site.left()) == (0, {"new"}), done
