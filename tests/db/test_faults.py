"""A database's own error comes with its cause and its cure."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from ebbtide_store.db import database as _database
from tests.layouts.support import OLD, SWEEP, only


@only("custom", "fast")
def test_a_role_that_may_not_use_the_schema_is_told_the_grant(site, role):
    site.store.run(
        "CREATE SCHEMA app",
        "CREATE TABLE app.chats (id text PRIMARY KEY, updated_at timestamptz, org text, user_id text)",
        f"GRANT ALL ON ALL TABLES IN SCHEMA public, app TO {role}",
    )

    done = site.command(*SWEEP, schema="app", children=[])

    assert done.status == 1
    assert 'GRANT USAGE, CREATE ON SCHEMA "app"' in " ".join(done.err.split())


@only("custom")
def test_a_failure_says_what_to_do(site, tables):
    tables.add("billed", OLD)
    tables.run("CREATE TABLE bills (chat text REFERENCES chats)", "INSERT INTO bills VALUES ('billed')")

    [failure] = site.run().failed

    assert failure["error"].endswith("a row elsewhere refers to it: `ebbtide doctor` names the key")


@pytest.mark.parametrize("lead", [timedelta(seconds=45), timedelta(days=-400)])
def test_times_go_by_the_servers_clock_whatever_this_machines_says(pg_url, monkeypatch, lead):
    monkeypatch.setattr(_database, "system_clock", lambda: datetime.now(UTC) + lead)

    with closing(_database.Database(pg_url, access="read")) as database:
        assert abs(database.now() - datetime.now(UTC)) < timedelta(seconds=10)
        assert abs(database.clock_lead() - lead) < timedelta(seconds=10)
