import sqlite3
from contextlib import closing

import psycopg
import pytest

from ebbtide_store.native.tables import metadata as native
from tests.support.data import sql

EVER = "2000-01-01"
ON_POSTGRES = pytest.mark.parametrize("url", ["pg"], indirect=True)
ON_SQLITE = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
_PLAIN = (
    "-c DateStyle=ISO -c IntervalStyle=postgres -c extra_float_digits=3 -c TimeZone=UTC -c bytea_output=hex"
)


def everything(url):
    """Every row of the application's, in a form that shows any difference. It uses no code of ebbtide's."""
    if url.startswith("postgresql"):
        with psycopg.connect(url, options=_PLAIN) as connection:
            names = connection.execute(
                "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
            ).fetchall()
            return {
                name: sorted(connection.execute(f'SELECT CAST(ROW(t.*) AS text) FROM "{name}" t').fetchall())
                for name in _the_applications(names)
            }
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
        names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        connection.text_factory = bytearray
        return {
            name: sorted(map(repr, connection.execute(f'SELECT * FROM "{name}"')))
            for name in _the_applications(names)
        }


def _the_applications(names):
    own = ("ebbtide_", "sqlite_")
    data = native.tables.keys() - {"ebbtide_task_counts"}
    return [name for (name,) in names if name in data or not name.startswith(own)]


def sweep(site, window="30d", *, deleted="7d", status=0, **more):
    site.policy(window, deleted=deleted, **more)
    return site.json("sweep", status=status)


def restore(site, *selection, status=0, **policy):
    """Mends the policy first, as one would. With no selection, it takes all of the tenant's."""
    site.policy(deleted="7d", **policy)
    chosen = selection or ("--since", EVER)
    return site.json("restore", "--tenant", site.tenant, *chosen, "--yes", status=status)


def in_trash(site):
    return sorted(each["task"] or each["context"] or each["owner"] for each in site.json("trash", "list"))


def refusals(result):
    return {each["task"] or each["context"] or each["owner"]: each["reason"] for each in result["refused"]}


def pieces(site):
    return sql(site.url, "SELECT count(*) FROM ebbtide_trash_pieces")[0][0]


def let_time_pass(site, *contexts):
    """Makes these entries, or all, a day overdue."""
    for context in contexts or [None]:
        past = site.store.pick("now() - interval '1 day'", "datetime('now', '-1 day') || '.000000'")
        which = f"WHERE context = '{context}'" if context else ""
        sql(site.url, f"UPDATE ebbtide_trash SET until = {past} {which}")
