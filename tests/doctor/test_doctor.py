import re
from datetime import UTC, datetime

import pytest
from sqlalchemy import inspect

from ebbtide_schedules.policy import policy_file
from tests.layouts.support import KEEP, OLD, RECENT, SWEEP, logged, on, only
from tests.layouts.test_rows_read import wait_for_statistics
from tests.support.data import DAY, engine
from tests.support.operator import publish
from tests.support.stores import STORES, Context
from tests.support.stores.base import SECRET

NEVER_SWEPT = True
BOTH = ("fast", "sqlite")


def doctor(site, **policy):
    """With no policy given, as a newcomer runs it."""
    done = (
        site.command("doctor", "--json", **policy) if policy else site.deployment.command("doctor", "--json")
    )
    assert done.status == (0 if done.json["ok"] else 1)
    assert SECRET not in done.out + done.err
    return done.json


def troubles(report):
    return [(each["level"], each["check"]) for each in report["findings"] if each["level"] != "ok"]


def message(report, check):
    return "\n".join(each["message"] for each in report["findings"] if each["check"] == check)


def statements(report):
    return [statement for each in report["findings"] for statement in each["sql"]]


@on(kinds=[kind for kind in STORES if kind != "custom"], modes=BOTH)
def test_the_starter_policy_keeps_everything_until_its_window_is_set(site, tables):
    tables.add_many([Context("idle", OLD), Context("live", RECENT)])
    folder = site.deployment.folder
    names = set(inspect(engine(site.url)).get_table_names())

    report = doctor(site)

    zoned = "timezone" in tables.options
    # The fixture's checkpoints have only what dates them, which is too little to trim by.
    expected = [("warning", "timezone")] * zoned + [("warning", "history")] * (tables.kind == "langgraph")
    assert (troubles(report), list(report["found"])) == (expected, [tables.kind])
    assert ("# timezone = " in report["starter_policy"]) == zoned
    # With no zone, a time at noon in UTC is read as midnight.
    days = (
        "2025-04-23 to 2025-06-01" if tables.options.get("timezone") == "UTC" else "2025-04-22 to 2025-05-31"
    )
    assert message(report, "contexts") == f"2 contexts, last written from {days}"
    assert set(inspect(engine(site.url)).get_table_names()) == names
    assert [path.name for path in folder.iterdir() if not path.name.startswith("store.db")] == []
    assert not policy_file.parse(report["starter_policy"], "starter").policy.windows_set
    site.deployment.policy(report["starter_policy"].replace("forever", "30d"))
    assert site.deployment.command(*SWEEP, "--dry-run").json["swept"] == vars(tables.size)


@only("a2a-sdk", "fast")
def test_what_a_newcomer_reads(site):
    site.store.create(indexed=False).add("c", OLD)

    done = site.deployment.command("doctor")

    assert done.status == 0
    assert [line for line in done.out.splitlines() if not re.search(r"database:|journal:|\d k?B", line)] == [
        "ok       broker: embedded, for one machine; set EBBTIDE_BROKER_URL to use Redis",
        "ok       policy: there is no ebbtide.toml and no EBBTIDE_POLICY, so everything is kept",
        "ok       layouts: found a2a-sdk",
        "warning  [layouts.a2a-sdk] sweeps read a whole table for each context, until you run:",
        "           CREATE INDEX CONCURRENTLY ON tasks (context_id);",
        "ok       [layouts.a2a-sdk] 1 context, last written from 2025-04-22 to 2025-04-22",
        "",
        "Found 1 warning.",
        "A starter policy, to save as ebbtide.toml:",
        "",
        "[defaults]",
        'keep_contexts = "forever"  # set a window, such as "30d"',
        'keep_deleted = "7d"  # what is swept can be restored for this long',
        "",
        "[layouts.a2a-sdk]",
    ]


@only("adk", "fast")
def test_the_same_layout_in_another_schema_gets_a_section_of_its_own(site, tables):
    tables.run("CREATE SCHEMA elsewhere")
    STORES["adk"](f"{site.url}?options=-csearch_path%3Delsewhere").create()
    tables.run('ALTER SCHEMA elsewhere RENAME TO "it\'s \x1b[1m""ø"""')
    tables.add("c", OLD)

    report = doctor(site, keep=KEEP)

    assert troubles(report) == [("warning", "not_named")]
    whole = tables.section() + report["starter_policy"]
    assert (troubles(again := doctor(site, section=whole)), again["starter_policy"]) == ([], None)


@only("adk", "sqlite")
def test_a_policy_that_sweeps_only_empty_tables_is_a_problem(site, tables):
    tables.add("c", OLD)

    report = doctor(site, section="\n")

    assert troubles(report) == [("problem", "not_named")]
    assert report["starter_policy"].startswith("[layouts.adk]\n# timezone")


@only("custom", "sqlite")
def test_tables_that_only_share_a_name_are_not_a_layout(site, tables):
    tables.run(*(f"CREATE TABLE {name} (id text)" for name in ("tasks", "sessions", "events", "checkpoints")))

    assert (troubles(report := doctor(site)), report["found"]) == ([("warning", "layouts")], {})
    assert troubles(doctor(site, keep=KEEP)) == []
    assert troubles(doctor(site, section="[layouts.adk]\n")) == [
        ("warning", "layouts"),
        ("problem", "tables"),
    ]


@only("adk", "sqlite")
def test_a_broken_policy_broker_and_database_are_all_reported_with_no_password(site, redis):
    redis.stop()
    site.deployment.environment["EBBTIDE_BROKER_URL"] = redis.url.replace("//", f"//:{SECRET}@")

    report = doctor(site, keep='[defaults]\nkeep_contexts = "30"\n')

    assert troubles(report) == [("problem", "policy"), ("problem", "broker"), ("problem", "database")]
    assert not (site.deployment.folder / "store.db").exists()
    redis.start()
    site.deployment.environment["EBBTIDE_BROKER_URL"] = redis.url
    site.store.create()
    assert (troubles(report := doctor(site)), report["starter_policy"]) == ([("problem", "policy")], None)


@only("openai-agents", "sqlite")
def test_a_policy_is_set_against_the_data_and_against_what_the_workers_use(site, tables):
    tables.add("acme:1", RECENT)
    site.sweep()
    publish(site.url, theirs := policy_file.parse(site.policy(), "theirs.toml"))
    assert (troubles(report := doctor(site)), message(report, "policy")) == ([], "as published by a worker")
    publish(site.url, theirs, error="line 3")

    report = doctor(site, keep=KEEP + 'keep_user_state = "1d"\n[tenants.acne]\n', tenant_from="prefix::")

    assert troubles(report) == [
        *[(level, "policy") for level in ("problem", "warning", "problem")],
        ("warning", "windows"),
        ("warning", "tenants"),
    ]
    assert "did you mean 'acme'?" in message(report, "tenants")
    assert "until `ebbtide approve`" in message(report, "policy")


@on(kinds=["native", "adk"], modes=["fast"])
def test_the_grants_that_it_prints_are_enough(site, tables, role):
    tables.add("idle", OLD)
    tables.run(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")

    report = doctor(site, keep=KEEP)

    assert troubles(report) == [("problem", "privileges")] * 2
    tables.run(*statements(report))
    assert troubles(doctor(site, keep=KEEP)) == []
    assert site.command("hold", "add", "--tenant", "acme", "--context", "other", "--reason", "r").status == 0
    assert (site.command(*SWEEP).status, tables.contexts()) == (0, set())


@only("milo", "fast")
def test_a_role_that_sees_no_rows_or_only_some_is_a_problem(site, tables, role):
    tables.run(f"GRANT CREATE ON SCHEMA public TO {role}")
    assert f"GRANT SELECT, DELETE ON messages TO {role};" in statements(doctor(site))
    tables.run(
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}",
        "ALTER TABLE a2a_tasks ENABLE ROW LEVEL SECURITY",
    )

    report = doctor(site)

    assert troubles(report) == [("problem", "tables")]
    assert "row-level security hides rows of a2a_tasks" in message(report, "tables")


@only("milo", "fast")
def test_a_database_that_takes_no_writes_is_a_problem(site, tables):
    tables.run(f"ALTER DATABASE {site.url.rpartition('/')[2]} SET default_transaction_read_only = on")
    assert troubles(doctor(site)) == [("problem", "privileges")]


@pytest.mark.parametrize(
    ("action", "level", "words"),
    [
        ("RESTRICT", "problem", "fails while"),
        ("SET NULL", "warning", "also changes"),
    ],
)
@only("openai-agents", *BOTH)
def test_a_foreign_key_from_outside_the_layout_is_named_here_and_by_a_sweep(
    site, tables, action, level, words
):
    rule = f"ON DELETE {action}"
    tables.run(f"CREATE TABLE invoices (id int PRIMARY KEY, chat varchar REFERENCES Agent_Sessions {rule})")

    report = doctor(site)

    assert troubles(report) == [(level, "foreign_keys"), ("warning", "inventory")]
    expected = f"invoices (chat) has a foreign key to agent_sessions: deleting a row there {words}"
    assert expected in message(report, "foreign_keys")
    assert expected in logged(site.command(*SWEEP, "--dry-run"), "layout_warning")[0]["advice"]
    # Once the policy names the table, only a key that keeps conversations is worth a word.
    assert troubles(doctor(site, leave=["invoices"])) == [(level, "foreign_keys")] * (action == "RESTRICT")


@only("custom", *BOTH)
def test_neither_a_reply_nor_a_root_that_points_at_its_last_message_is_a_trouble(site, tables):
    tables.run("ALTER TABLE chat_turns ADD reply_to text REFERENCES chat_turns")
    assert troubles(doctor(site, keep=KEEP)) == []
    tables.run("ALTER TABLE chats ADD last_turn text REFERENCES chat_turns")
    assert troubles(doctor(site, keep=KEEP)) == []


@only("adk", *BOTH)
def test_times_in_the_future_betray_a_wrong_zone(site, tables):
    tables.add("written in Tokyo", datetime.now(UTC) + 9 * DAY / 24)
    tables.run("UPDATE sessions SET create_time = '2025-01-01 00:00:00'")

    report = doctor(site, keep=KEEP)

    assert troubles(report) == [("problem", "future_times")]
    assert "Set `timezone`" in message(report, "future_times")
    assert troubles(doctor(site, timezone="Asia/Tokyo")) == []


@only("custom", *BOTH)
def test_some_undated_contexts_are_a_warning_and_all_of_them_a_problem(site, tables):
    tables.add_many([Context("a", OLD), Context("b", OLD)])
    tables.run("UPDATE chat_turns SET sent_at = NULL WHERE chat_id = 'b'")

    report = doctor(site, keep=KEEP)

    assert troubles(report) == [("warning", "undated")]
    assert "1 context with no usable time, such as 'b'" in message(report, "undated")
    tables.run("UPDATE chats SET updated_at = NULL")
    assert troubles(doctor(site, keep=KEEP)) == [("problem", "undated")]


@only("a2a-rs", "fast")
def test_undated_user_state_is_a_warning(site, tables):
    tables.run("INSERT INTO context_state VALUES ('user', 'u1', 'name', '', 'infinity')")
    assert "for 1 owner, such as 'u1'" in message(doctor(site), "undated")


@only("langgraph", "fast")
def test_a_thread_in_two_tenants_is_a_warning(site, tables):
    tables.insert(*(tables.checkpoint("c", OLD, sequence=n, org=org) for n, org in enumerate("ab")))
    assert "such as 'c'" in message(doctor(site, tenant_from="metadata:org"), "tenants")


@on(kinds=["a2a-sdk", "langgraph"], modes=BOTH)
def test_rows_that_no_context_leads_to_are_counted(site, tables):
    root, *others = tables.links
    tables.add("deleted by the framework", OLD)
    tables.run(f"DELETE FROM {root}")
    tables.add("whole", OLD)

    report = doctor(site)

    assert message(report, "contexts").startswith("1 context,")
    (offer,) = (each for each in report["findings"] if each["check"] == "orphans")
    assert ", ".join(f"1 row of {table!r}" for table in sorted(others)) in offer["message"]
    assert offer["policy_lines"] == ["sweep_orphans = true"]


@only("custom", *BOTH)
def test_a_draft_of_the_applications_own_tables_sweeps_them_and_keeps_what_is_pinned(site, tables):
    tables.run("ALTER TABLE chats ADD pinned boolean", "ALTER TABLE chats ADD edited_ms bigint")
    tables.add_many(Context(id, OLD) for id in ("idle", "pinned", "edited"))
    tables.run(
        "UPDATE chats SET pinned = (id = 'pinned')",
        f"UPDATE chats SET edited_ms = {int(RECENT.timestamp() * 1000)} WHERE id = 'edited'",
    )

    done = site.deployment.command("doctor", "--table", "chats", "--write")

    assert (done.status, "guess:" in done.out) == (0, True), done
    site.deployment.policy(site.deployment.policy_path.read_text().replace("forever", "30d"))
    assert site.deployment.command(*SWEEP).json["swept"] == vars(tables.size)
    assert tables.contexts() == {"pinned", "edited"}
    assert tables.query("SELECT tenant, owner FROM ebbtide_audit WHERE action = 'sweep'") == [("acme", "u1")]


@only("langgraph", *BOTH)
def test_the_keys_of_langgraphs_metadata_are_offered(site, tables):
    tables.insert(
        *(tables.checkpoint(f"c{n}", OLD, org_id="acme", user_id=f"u{n}", topic="x") for n in (1, 2))
    )

    starter = doctor(site)["starter_policy"]

    options = policy_file.parse(starter, "starter").policy.layouts["langgraph"]
    assert (options.tenant_from, options.owner_from) == ("metadata:org_id", "metadata:user_id")
    assert "topic (in 100% of threads, 1 value)" in starter


@on(kinds=["langgraph", "openai-agents", "custom"], modes=["fast"])
def test_the_index_that_it_offers_for_a_cheaper_night_is_used(site, tables):
    sources = {"langgraph": {"tenant_from": "metadata:user_id"}, "openai-agents": {"tenant_from": "prefix::"}}
    options, keep = sources.get(tables.kind, {}), '[tenants.t7]\nkeep_contexts = "30d"\n'
    tenants = [f"t{n}" for n in range(300)]
    tables.add_many(Context(f"{t}:c", OLD, t if tables.has_tenant else None, t, messages=1) for t in tenants)

    [statement] = statements(doctor(site, keep=keep, **options))
    tables.run(statement.replace("CONCURRENTLY", ""), "ANALYZE")

    assert statements(doctor(site, keep=keep, **options)) == []
    # The table is so small that the planner would rather read it all.
    tables.run(
        f"ALTER DATABASE {site.url.rpartition('/')[2]} SET enable_seqscan = off", "SELECT pg_stat_reset()"
    )
    assert site.sweep(keep=keep, **options).swept.contexts == 1
    wait_for_statistics(tables)
    newest = (
        "SELECT idx_scan > 0 FROM pg_stat_user_indexes WHERE relname !~ '^ebbtide' ORDER BY indexrelid DESC"
    )
    assert tables.query(newest)[0] == (True,)


def test_a_policy_that_would_name_no_tables_is_not_saved(lite):
    lite.store.run("CREATE TABLE talks (id text PRIMARY KEY, updated_at text)")
    assert "Add --table NAME" in lite.run("doctor", "--write", status=1).out
    lite.run("doctor", "--table", "talks", "--write")
    assert "[layouts.talks]" in lite.deployment.policy_path.read_text()
