"""Where ebbtide makes its own tables, and who can use them."""

import sqlite3
import uuid

import pytest
from sqlalchemy.exc import ProgrammingError

from ebbtide_store import Retention, RetentionPolicy, Store
from tests.support.data import DAY, sql
from tests.support.operator import ago

RECORDS = ("ebbtide_holds", "ebbtide_erasures", "ebbtide_audit", "ebbtide_pauses", "ebbtide_shared")
custom = pytest.mark.parametrize("kind", ["custom"])


def role(site, options="LOGIN"):
    """Roles belong to the whole server, so each test has its own."""
    name = f"r{uuid.uuid4().hex}"
    sql(site.url, f"CREATE ROLE {name} {options}")
    return name


def url_of(site, name):
    return site.url.replace("//postgres@", f"//{name}@")


def open_to(site, name):
    """The records on which the role has any privilege."""
    asked = "SELECT has_table_privilege(:role, :table, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE')"
    return {table for table in RECORDS if sql(site.url, asked, {"role": name, "table": table})[0][0]}


def our_schemas(site):
    return sql(site.url, "SELECT schemaname FROM pg_tables WHERE tablename = 'ebbtide_holds'")


@custom
@pytest.mark.parametrize("first", [("sweep",), ("pause", "--reason", "r")])
def test_default_privileges_do_not_open_the_records_to_a_role_that_sees_only_some_rows(pg, first):
    anon, analyst = role(pg, "NOLOGIN"), role(pg, "LOGIN BYPASSRLS")
    pg.store.run(
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {anon}, {analyst}",
        f"ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {anon}, {analyst}",
        "ALTER TABLE chats ENABLE ROW LEVEL SECURITY",
    )
    pg.policy("30d")

    pg.run(*first)

    assert (open_to(pg, anon), open_to(pg, analyst)) == (set(), set(RECORDS))


@custom
def test_existing_records_are_closed_and_a_worker_that_used_the_closed_grant_keeps_its_access(pg):
    pg.policy("30d")
    pg.run("sweep")
    outsider, worker = role(pg), role(pg)
    pg.store.run(
        "GRANT ALL ON ALL TABLES IN SCHEMA public TO PUBLIC",
        "GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO PUBLIC",
        "REVOKE ALL ON chat_turns FROM PUBLIC",
        f"GRANT ALL ON chat_turns TO {worker}",
    )
    (notice,) = (each for each in pg.json("status")["notices"] if each["code"] == "records_open")
    assert "FROM PUBLIC" in notice["sql"][-1]

    pg.run("sweep")

    with pytest.raises(ProgrammingError, match="permission denied"):
        sql(url_of(pg, outsider), "DELETE FROM ebbtide_holds")
    pg.deployment.environment["EBBTIDE_DATABASE_URL"] = url_of(pg, worker)
    pg.add({"old": 40, "held": 40})
    pg.hold("--context", "held")
    pg.run("sweep")
    assert pg.left() == {"held"}


def test_an_agent_that_uses_the_task_store_is_not_locked_out(pg):
    agent = role(pg)
    pg.store.run(
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {agent}",
        f"GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO {agent}",
        "CREATE TABLE chats (id text PRIMARY KEY, at timestamptz)",
    )
    pg.policy("30d", '[layouts.chats]\nkind = "custom"\ntable = "chats"\nkey = "id"\ntime = "at"')
    pg.run("sweep")
    pg.add({"old": 40})

    assert "ebbtide_erasures" not in open_to(pg, agent)
    with Store.open(url_of(pg, agent)) as store:
        store.tenant("acme").tasks.create("t1", context_id="new")
        swept = Retention(store).sweep(RetentionPolicy(30 * DAY), ago(0))
    assert swept.contexts == 1


@custom
def test_a_role_with_another_search_path_makes_no_second_set_of_tables(pg):
    pg.policy("30d")
    pg.run("sweep")
    legal = role(pg, "LOGIN SUPERUSER")
    pg.store.run("CREATE SCHEMA legal", f"ALTER ROLE {legal} SET search_path = legal")
    pg.deployment.environment["EBBTIDE_DATABASE_URL"] = url_of(pg, legal)

    refused = pg.run("hold", "add", "--tenant", "acme", "--reason", "r", status=2)

    assert "search_path" in refused.err and our_schemas(pg) == [("public",)]
    # With the worker's schema later in the path, the hold goes where the sweep reads it.
    pg.store.run(f"ALTER ROLE {legal} SET search_path = legal, public")
    pg.add({"old": 40})
    pg.hold()
    pg.deployment.environment["EBBTIDE_DATABASE_URL"] = pg.url
    pg.run("sweep")
    assert pg.left() == {"old"} and our_schemas(pg) == [("public",)]


def test_a_sqlite_that_is_too_old_is_refused_in_words(lite, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))

    assert "needs 3.35 or later" in lite.run("status", status=2).err
