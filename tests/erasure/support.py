import contextlib

import pytest
import sqlalchemy as sa

from ebbtide_worker.erasure import erasure
from tests.support.data import Clock, engine, sql
from tests.support.operator import ago

# For a test of `app` in which the database has no say, or which needs PostgreSQL.
on_sqlite, on_postgres = (pytest.mark.parametrize("database", [name]) for name in ("sqlite", "pg"))
BY_ORG = {"tenant_from": "metadata:org"}


def everything(url):
    """The text of every row of every table, ebbtide's own included, by table."""
    with engine(url).connect() as connection:
        if url.startswith("sqlite"):
            connection.connection.driver_connection.text_factory = lambda raw: raw.decode(errors="replace")
        tables = sa.inspect(connection).get_table_names()
        return {t: sorted(map(repr, connection.exec_driver_sql(f"SELECT * FROM {t}"))) for t in tables}


def holding(url, marker):
    """The tables in which the marker can be found, as text or as the hexadecimal of the trash."""
    spellings = marker, marker.encode().hex(), marker.encode().hex().upper()
    return {table for table, rows in everything(url).items() if any(s in str(rows) for s in spellings)}


def without_foreign_keys(store, *statements):
    """As an application does on SQLite, where they are off, or a bulk loader on PostgreSQL."""
    store.run(*["SET LOCAL session_replication_role = replica"] * store.postgres, *statements)


def left(receipt):
    return sorted((each["name"], each["reason"]) for each in receipt["kept"])


def states(site):
    return [each["state"] for each in site.json("erasures", "list")]


@contextlib.contextmanager
def worker(site, *, minutes_later=0):
    """A runner and its policy, on a clock that is ahead of the database's by less than it would refuse."""
    clock = Clock(ago(0))
    clock.advance(minutes=minutes_later)
    with site.runner(clock=clock) as (runner, policy):
        yield runner, policy


def carry_on(site, *, minutes_later=0):
    """What the service does every two seconds. Returns the state of each request that it tried."""
    with worker(site, minutes_later=minutes_later) as (runner, policy):
        return [receipt.state for receipt in erasure.Eraser(runner, lambda: policy).carry_on_erasures()]


def request(site, owner="u1"):
    with site.runner() as (runner, policy):
        scope = erasure.Scope(site.tenant, owner)
        return erasure.request(runner, erasure.prepare(runner, policy), scope, None)


def status(site, id):
    with site.runner() as (runner, _):
        return erasure.status(runner.database, id)


def refuse_deleting(url, table):
    when = f"BEFORE DELETE ON {table} FOR EACH ROW"
    if url.startswith("sqlite"):
        sql(url, f"CREATE TRIGGER refuse {when} BEGIN SELECT RAISE(ABORT, 'no'); END")
    else:
        sql(url, "CREATE FUNCTION refuse() RETURNS trigger AS $$ BEGIN RAISE 'no'; END $$ LANGUAGE plpgsql")
        sql(url, f"CREATE TRIGGER refuse {when} EXECUTE FUNCTION refuse()")


def allow_deleting(url, table):
    sql(url, "DROP TRIGGER refuse" + ("" if url.startswith("sqlite") else f" ON {table}"))
