"""Tables that must not be swept, and a role that cannot sweep them."""

import re
from contextlib import closing
from unittest.mock import patch

import pytest
from sqlalchemy import event

from ebbtide_schedules.policy.policy_file import parse
from ebbtide_store import LayoutMismatch
from ebbtide_store.db.database import Database
from ebbtide_store.layouts.binding import Binder
from tests.layouts.support import OLD, RECENT, SWEEP, assert_refused, logged, on, only
from tests.support.stores import STORES

NEVER_SWEPT = True
FOREIGN = [kind for kind in STORES if kind != "native"]


@pytest.mark.parametrize(
    ("site", "named", "words"),
    [
        ("a2a-rs/fast", "a2a-sdk", "'tasks' has no column 'kind'"),
        ("a2a-sdk/sqlite", "a2a-rs", "'tasks' has no column 'status_state'"),
        ("adk/sqlite", "langgraph", "there is no table 'checkpoints'"),
        ("adk/sqlite", "milo", "there is no table 'conversations'"),
    ],
    indirect=["site"],
)
def test_another_products_tables_stop_even_the_layout_that_matches(site, tables, named, words):
    assert_refused(site, words, section=f"{tables.section()}[layouts.{named}]\n")


@pytest.mark.parametrize(
    ("site", "change", "words"),
    [
        ("adk/sqlite", "UPDATE adk_internal_metadata SET value = '2'", "version '2'"),
        ("adk/fast", "UPDATE adk_internal_metadata SET value = '1.1'", "version '1.1'"),
        ("langgraph/fast", "INSERT INTO checkpoint_migrations VALUES (10)", "version 10"),
        ("milo/fast", "ALTER TABLE a2a_tasks DROP CONSTRAINT a2a_tasks_pkey", "primary key of 'a2a_tasks'"),
    ],
    indirect=["site"],
)
def test_a_newer_version_is_refused(site, tables, change, words):
    tables.run(change)
    assert_refused(site, words)


@pytest.mark.parametrize(
    ("site", "options", "words"),
    [
        ("adk/sqlite", {"schema": "agent"}, "SQLite has no schemas"),
        ("adk/fast", {"schema": "agent"}, "there is no table"),
        ("adk/sqlite", {"tenant_from": "owner"}, "record their own tenant"),
        ("adk/sqlite", {"timezone": "CET"}, "not a time zone"),
        ("adk/sqlite", {"tables": {"sessions": "other"}}, "no table 'sessions' to rename"),
        ("a2a-sdk/sqlite", {"tables": {"task_events": "absent"}}, "there is no table 'absent'"),
        ("a2a-sdk/sqlite", {"tenant_from": "prefix:"}, "write one of"),
        ("openai-agents/sqlite", {"timezone": "Asia/Tokyo"}, "always UTC"),
        ("openai-agents/sqlite", {"tenant_from": "owner"}, "write one of"),
        ("langgraph/sqlite", {"owner_from": "user_id"}, 'write "metadata:KEY"'),
    ],
    indirect=["site"],
)
def test_an_option_that_cannot_apply_is_refused(site, tables, options, words):
    assert_refused(site, words, **options)


@only("openai-agents", "sqlite")
def test_messages_of_another_sessions_table_are_refused(site, tables):
    tables.run(tables.ddl()[0].replace("agent_sessions", "other"))
    assert_refused(site, "belongs to another table", tables={"agent_sessions": "other"})


@only("openai-agents", "sqlite")
def test_an_unknown_column_is_only_a_warning(site, tables):
    tables.add("idle", OLD)
    tables.run("ALTER TABLE agent_sessions ADD pinned boolean")

    done = site.command(*SWEEP)

    assert (done.status, tables.contexts()) == (0, set())
    assert "'pinned'" in logged(done, "layout_warning")[0]["advice"]


@on(kinds=FOREIGN, modes=["fast"])
def test_the_grants_that_are_asked_for_are_enough(site, tables, role):
    tables.add("idle", OLD)
    tables.add("live", RECENT)
    tables.run(f"GRANT CREATE ON SCHEMA public TO {role}")

    refused = site.command(*SWEEP)
    assert (refused.status, tables.contexts()) == (1, {"idle", "live"})
    tables.run(*re.findall("GRANT [^;]*", refused.err))

    assert (site.command(*SWEEP).status, tables.contexts()) == (0, {"live"})


@only("adk", "fast")
def test_a_role_that_only_reads_can_dry_run_and_is_refused_even_with_nothing_to_delete(site, tables, role):
    tables.run(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    assert site.command(*SWEEP, "--dry-run").status == 0
    tables.run(f"GRANT CREATE ON SCHEMA public TO {role}")

    done = site.command(*SWEEP)

    assert done.status == 1
    assert f"GRANT UPDATE, DELETE ON sessions TO {role};" in done.err


@only("adk", "fast")
def test_row_level_security_is_refused_until_the_role_sees_every_row(site, tables, role):
    tables.run(
        f"GRANT ALL ON SCHEMA public TO {role}",
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}",
        "ALTER TABLE events ENABLE ROW LEVEL SECURITY",
    )
    assert_refused(site, "row-level security hides rows of events")
    policies = [
        "CREATE POLICY old ON events USING (timestamp < '2025-05-01')",
        "CREATE POLICY reading ON events FOR SELECT USING (true)",
        "CREATE POLICY others ON events TO postgres USING (true)",
        "CREATE POLICY everything ON events USING (true);"
        "CREATE POLICY narrowing ON events AS RESTRICTIVE USING (app_name = 'globex')",
    ]
    for policy in policies:
        tables.run(policy)
        assert site.command(*SWEEP).status == 2, policy
    tables.run("DROP POLICY narrowing ON events")

    assert (site.command(*SWEEP).status, tables.contexts()) == (0, set())


@only("native", "fast")
def test_row_level_security_that_would_hide_a_hold_is_refused(site, tables, role):
    tables.run(
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}",
        "ALTER TABLE ebbtide_holds ENABLE ROW LEVEL SECURITY",
    )
    assert_refused(site, "row-level security hides rows of ebbtide_holds")


@only("custom", "fast", "sqlite")
def test_an_unchanged_database_is_not_read_again_and_any_change_is_seen_at_once(site, tables):
    options = parse(tables.section(), "policy").policy.layouts["custom"]
    with closing(Database(site.url)) as database:
        binder, statements = Binder(database), []
        first = binder.bind("custom", options)
        event.listen(database.engine, "before_cursor_execute", lambda *given: statements.append(given[2]))

        assert binder.bind("custom", options) is first
        assert len(statements) < 8, statements

        tables.run("CREATE TABLE bills (chat text REFERENCES chats ON DELETE CASCADE)")
        assert [each.code for each in binder.bind("custom", options).findings] == ["table_not_named"]
        tables.run("DROP TABLE bills", "ALTER TABLE chats RENAME COLUMN id TO other")
        with pytest.raises(LayoutMismatch, match="no column 'id'"):
            binder.bind("custom", options)


@only("custom", "fast")
def test_a_table_that_is_dropped_while_the_schema_is_read_does_no_harm(site, tables):
    tables.run("CREATE TABLE bills (chat_id text REFERENCES chats ON DELETE CASCADE)")
    options = parse(tables.section(), "test").policy.layouts["custom"]
    with closing(Database(site.url)) as database:
        define = database.dialect.copies.define

        def drop_and_define(*arguments):
            tables.run("DROP TABLE IF EXISTS bills")
            return define(*arguments)

        with patch.object(database.dialect.copies, "define", drop_and_define):
            layout = Binder(database).bind("custom", options)

    assert (layout.findings, layout.reach.changed_by) == ((), {})
