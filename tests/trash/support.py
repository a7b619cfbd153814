import itertools
import sqlite3
from contextlib import closing

import psycopg
import pytest

from ebbtide_store.native.tables import metadata as native
from ebbtide_store.sweep.driver import Sweeper
from tests.support.data import sql
from tests.support.operator import ago

EVER = "2000-01-01"
ON_POSTGRES = pytest.mark.parametrize("url", ["pg"], indirect=True)
ON_SQLITE = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
BOTH_RUNNERS = pytest.mark.parametrize("top", ["", "fast_path = false"], ids=["server", "plain"])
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


class Chats:
    """A small application whose schema a test extends, with a policy for it."""

    def __init__(self, site, *statements, layout=""):
        self.site, self.layout, self.time = site, layout, "updated_at"
        self._numbers = itertools.count()
        self.children = '{ table = "messages", key = "chat_id", time = "created_at" }'
        self.run(
            "CREATE TABLE chats (id text PRIMARY KEY, org text, user_id text, title text, "
            "updated_at timestamptz)",
            f"CREATE TABLE messages (id {site.store.pick('serial', 'integer')} PRIMARY KEY, "
            "chat_id text REFERENCES chats, body text, created_at timestamptz)",
            "CREATE INDEX messages_chat ON messages (chat_id)",
            *statements,
        )

    def run(self, *statements):
        self.site.store.run(*statements)

    def add(self, id, days, messages=2, owner="u1", org="acme"):
        at = ago(days).isoformat()
        self.run(
            "INSERT INTO chats (id, org, user_id, title, updated_at) "
            f"VALUES ('{id}', '{org}', '{owner}', 'about {id}', '{at}')",
            *(
                "INSERT INTO messages (chat_id, body, created_at) "
                f"VALUES ('{id}', 'said {n} in {id}', '{at}')"
                for n in range(messages)
            ),
        )

    def say(self, id, days):
        at = ago(days).isoformat()
        self.run(f"INSERT INTO messages (chat_id, body, created_at) VALUES ('{id}', 'later', '{at}')")

    def trigger(self, when, *statements):
        name, body = f"t{next(self._numbers)}", "".join(f"{each}; " for each in statements)
        if self.site.store.pick(True, False):
            self.run(
                f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql "
                f"AS $$ BEGIN {body} RETURN coalesce(NEW, OLD); END $$",
                f"CREATE TRIGGER {name} {when} FOR EACH ROW EXECUTE FUNCTION {name}()",
            )
        else:
            self.run(f"CREATE TRIGGER {name} {when} BEGIN {body} END")

    def before_each_batch(self, monkeypatch, act):
        """Acts in the gap between listing conversations and deleting them."""
        delete = Sweeper.delete
        monkeypatch.setattr(Sweeper, "delete", lambda *arguments: (act(), delete(*arguments))[1])

    def policy(self, windows="", *, deleted="7d", top=""):
        trash = f'keep_deleted = "{deleted}"' if deleted else ""
        self.site.deployment.policy(
            f"""{top}
            [defaults]
            {windows}
            {trash}
            [layouts.app]
            kind = "custom"
            table = "chats"
            key = "id"
            time = "{self.time}"
            tenant = "org"
            owner = "user_id"
            children = [{self.children}]
            {self.layout}
            """
        )

    def sweep(self, windows='keep_contexts = "30d"', *, status=0, **policy):
        self.policy(windows, **policy)
        return self.site.json("sweep", status=status)

    def restore(self, *selection, status=0):
        self.policy()
        chosen = selection or ("--since", EVER)
        return self.site.json("restore", "--tenant", "acme", *chosen, "--yes", status=status)

    def left(self):
        return {id for (id,) in sql(self.site.url, "SELECT id FROM chats")}
