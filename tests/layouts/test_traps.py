"""What is particular to each framework's tables."""

import json
import random
from zoneinfo import ZoneInfo

import pytest

from ebbtide_store import Swept
from tests.layouts.support import KEEP, OLD, RECENT, SWEEP, WINDOW, kept, logged, on, only
from tests.support.data import DAY, NOW
from tests.support.stores import Context
from tests.support.stores.base import naive

BOTH = ("fast", "sqlite")
HOUR = DAY / 24


def task(id, context, status, **columns):
    status = status if isinstance(status, str) else json.dumps(status)
    return "tasks", {"id": id, "context_id": context, "kind": "task", "status": status} | columns


def column(tables, name, table):
    return {value for (value,) in tables.query(f"SELECT {name} FROM {table}")}


@only("a2a-sdk")
def test_a2a_sdk_an_undatable_task_keeps_its_context_and_no_other(site, tables):
    done, old = {"state": "TASK_STATE_COMPLETED"}, {"last_updated": naive(OLD), "owner": "u1"}
    junk = ["", "yesterday", "2025-02-30T00:00:00Z", "2025-01-01", "infinity", 1700000000, None, {}]
    tables.add("beside an old one", OLD)
    tables.insert(
        task("no time", "beside an old one", done, owner="u1"),
        *(task(f"junk{n}", f"junk{n}", done | {"timestamp": time}) for n, time in enumerate(junk)),
        task("nul", "nul", done | {"message": "a\0b"}, **old),
        task("no state", "no state", {}, **old),
        task("no object", "no object", [], **old),
    )
    survivors = tables.dump()
    tables.insert(
        task("a", "nul in history", done, history=json.dumps(["\0", "\ud800"]), **old),
        task("b", "lone surrogate", done | {"message": "\ud800"}, history="null", **old),
        task("c", "only looks like nul", done | {"message": "\\u0000"}, history="{}", **old),
    )

    result = site.sweep()

    assert tables.dump() == survivors
    assert result.swept == Swept(contexts=3, tasks=3, messages=2)
    assert kept(result) == {"undated": len(junk) + 2, "unfinished": 2}


@only("a2a-sdk", *BOTH)
def test_a2a_sdk_an_unmigrated_table_is_dated_by_its_status(site):
    tables, cutoff = site.store, NOW - WINDOW
    tables.run(
        """CREATE TABLE tasks (id varchar(36) PRIMARY KEY, context_id varchar(36), kind varchar(16),
           status json, artifacts json, history json, metadata json)"""
    )
    statuses = {
        "old": ("completed", OLD.isoformat()),
        "waiting": ("input-required", naive(OLD)),
        "old by its offset": ("failed", (cutoff - HOUR).astimezone(ZoneInfo("Asia/Tokyo")).isoformat()),
        "kept by its offset": ("failed", (cutoff + HOUR).astimezone(ZoneInfo("America/Lima")).isoformat()),
        "kept working": ("working", OLD.isoformat()),
    }
    tables.insert(*(task(id, id, {"state": s, "timestamp": at}) for id, (s, at) in statuses.items()))

    site.sweep()

    assert column(tables, "id", "tasks") == {"kept by its offset", "kept working"}


@only("a2a-sdk", *BOTH)
def test_a2a_sdk_a_zone_for_old_rows_does_not_age_the_new_ones(site, tables):
    tokyo, cutoff = ZoneInfo("Asia/Tokyo"), NOW - WINDOW
    tables.add("new", cutoff + HOUR)
    for id, at in {"older": cutoff - HOUR, "newer": cutoff + HOUR}.items():
        tables.insert(task(id, id, {"state": "completed", "timestamp": naive(at, tokyo)}))

    site.sweep(timezone="Asia/Tokyo")

    assert column(tables, "context_id", "tasks") == {"new", "newer"}


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Los_Angeles"])
@only("adk", *BOTH)
def test_adk_1x_appends_in_local_time_and_creates_in_utc(site, tables, zone):
    for id, at in {"older": NOW - WINDOW - HOUR, "newer": NOW - WINDOW + HOUR}.items():
        tables.add(id, OLD)
        local = naive(at, ZoneInfo(zone))
        tables.run(f"UPDATE sessions SET update_time = '{local}' WHERE id = '{id}'")
        tables.run(f"UPDATE events SET timestamp = '{local}' WHERE session_id = '{id}'")
    tables.add("only created", NOW - WINDOW + HOUR, messages=0)

    site.sweep(timezone=zone)

    assert tables.contexts() == {"newer", "only created"}


@only("adk", "fast", "plain")
def test_adk_1x_has_jsonb_and_no_version_table(site, tables):
    tables.run("DROP TABLE adk_internal_metadata", "ALTER TABLE user_states ALTER state TYPE jsonb")
    tables.add("c", OLD)
    tables.add_user_state("u1", OLD)

    result = site.sweep(keep=KEEP + 'keep_user_state = "30d"\n')

    assert result.swept == tables.size + Swept(state_keys=1)
    assert tables.query("SELECT user_id, state FROM user_states") == [("u1", {})]


@only("adk")
def test_adk_user_state_with_a_nul_is_emptied_like_any_other(site, tables):
    who = {"app_name": "acme", "user_id": "u1", "update_time": naive(OLD)}
    tables.insert(("user_states", who | {"state": json.dumps({"a\0": "\0", "\ud800": 1})}))

    assert site.sweep(keep='[defaults]\nkeep_user_state = "30d"\n').swept == Swept(state_keys=2)
    assert tables.user_states() == set()


@pytest.mark.parametrize(
    ("site", "table", "time", "key"),
    [
        (f"{kind}/{mode}", *columns)
        for kind, *columns in [
            ("adk", "events", "timestamp", "session_id"),
            ("openai-agents", "agent_sessions", "updated_at", "session_id"),
            ("a2a-rs", "task_history", "timestamp", "context_id"),
            ("custom", "chat_turns", "sent_at", "chat_id"),
        ]
        for mode in BOTH
    ]
    + [("milo/fast", "conversations", "last_active_at", "context_id")],
    indirect=["site"],
)
def test_a_junk_time_keeps_its_own_context_and_stops_no_other(site, tables, table, time, key):
    placeholders = ["'infinity'", "'-infinity'", "'0001-01-01 00:00:00'", "'1970-01-01 00:00:00'"]
    junk = placeholders + tables.pick(
        [], ["''", "'soon'", "0", "-1", "1e300", "x'ff00'", "CAST(x'ff' AS text)"]
    )
    junk += ["NULL"] * (tables.kind == "custom")
    tables.add_many(Context(f"junk{n}", OLD) for n in range(len(junk)))
    tables.run(*(f"UPDATE {table} SET {time} = {v} WHERE {key} = 'junk{n}'" for n, v in enumerate(junk)))
    tables.add("sound", OLD)

    result = site.sweep()

    assert tables.contexts() == {f"junk{n}" for n in range(len(junk))}
    assert (result.swept, kept(result)) == (tables.size, {"undated": len(junk)})


@only("langgraph", *BOTH)
def test_langgraph_a_checkpoint_with_no_time_keeps_its_thread(site, tables):
    tables.add_many([Context("junk", OLD), Context("sound", OLD)])
    table, row = tables.checkpoint("junk", OLD, namespace="sub")
    uuid4 = "1e000000-0000-4000-8000-000000000000"
    tables.insert((table, row | {"checkpoint_id": uuid4, "checkpoint": '{"ts": "soon"}'}))

    assert kept(site.sweep()) == {"undated": 1}
    assert tables.contexts() == {"junk"}


@only("openai-agents", "fast")
def test_openai_agents_writers_may_be_in_another_zone_than_the_server(site, tables):
    tables.zone = ZoneInfo("America/Los_Angeles")
    tables.add_many([Context("older", NOW - WINDOW - HOUR), Context("newer", NOW - WINDOW + HOUR)])

    site.sweep(timezone="America/Los_Angeles")

    assert tables.contexts() == {"newer"}


@only("a2a-rs")
def test_a2a_rs_a_context_may_be_in_any_one_table(site, tables):
    for age, at in {"old": tables.time(OLD), "live": tables.time(RECENT)}.items():
        only_a_task = {"id": age, "context_id": f"{age} task", "status_state": "failed", "updated_at": at}
        tables.insert(("tasks", only_a_task), ("contexts", {"id": f"{age} row", "updated_at": at}))
    tables.insert(tables.state("context", "old state", OLD), tables.state("context", "live state", RECENT))

    assert site.sweep().swept == Swept(contexts=3, tasks=1, state_keys=1)

    assert column(tables, "id", "tasks") == {"live"}
    assert column(tables, "id", "contexts") == {"live row"}
    assert column(tables, "scope_key", "context_state") == {"live state"}


@only("a2a-rs")
def test_a2a_rs_history_is_reached_by_its_task_or_by_its_context_id(site, tables):
    def message(of_task, context, at):
        row = {"task_id": of_task.task, "context_id": context, "status_state": "completed", "message": "{}"}
        return "task_history", row | {"timestamp": tables.time(at)}

    host, idle, _ = tables.add_many([Context("host", RECENT), Context("idle", OLD), Context("dated", OLD)])
    tables.insert(message(host, "dated", RECENT))
    survivors = [row for row in tables.dump()["task_history"] if "'idle'" not in row]
    tables.insert(message(idle, None, OLD), message(host, "idle", OLD))

    assert site.sweep().swept == tables.size + Swept(messages=2)

    assert tables.contexts() == {"host", "dated"}
    assert tables.dump()["task_history"] == survivors


@only("a2a-rs", "sqlite")
def test_a2a_rs_rows_left_by_a_delete_without_foreign_keys_are_swept(site, tables):
    tables.add_many([Context("history", OLD), Context("digest", OLD)])
    tables.run(
        *(
            f"DELETE FROM {table}"
            for table in ("tasks", "contexts", "context_state", "push_notification_configs")
        ),
        "DELETE FROM task_history WHERE context_id = 'digest'",
        "DELETE FROM context_digests WHERE context_id = 'history'",
    )

    assert site.sweep().swept == Swept(contexts=2, messages=2, digests=1)
    assert tables.contexts() == set()


@only("a2a-rs")
def test_a2a_rs_later_versions_add_events_and_artifacts_and_push_configs_date_nothing(site, tables):
    tables.run(
        """CREATE TABLE task_events (task_id text, id bigint, kind text, payload text,
           created_at timestamptz, PRIMARY KEY (task_id, id))""",
        """CREATE TABLE task_artifacts (task_id text REFERENCES tasks ON DELETE CASCADE, artifact_id text,
           seq bigint, body text, PRIMARY KEY (task_id, artifact_id))""",
    )
    idle, streamed = tables.add_many([Context("idle", OLD), Context("streamed", OLD)])
    for context, at in ((idle, OLD), (streamed, RECENT)):
        tables.insert(
            ("task_events", {"task_id": context.task, "id": 1, "created_at": tables.time(at)}),
            ("task_artifacts", {"task_id": context.task, "artifact_id": "a"}),
        )
    tables.run("UPDATE push_notification_configs SET token = 'new'")

    site.sweep()

    assert tables.contexts() == {"streamed"}
    assert (
        column(tables, "task_id", "task_events")
        == column(tables, "task_id", "task_artifacts")
        == {streamed.task}
    )


@only("a2a-rs")
def test_a2a_rs_user_state_goes_as_a_whole_or_not_at_all(site, tables):
    ages = {("idle", "a"): OLD, ("idle", "b"): OLD, ("active", "a"): OLD, ("active", "b"): RECENT}
    tables.insert(*(tables.state("user", owner, at, name) for (owner, name), at in ages.items()))
    tables.insert(tables.state("context", "idle", OLD), tables.state("app", "idle", OLD))

    assert site.sweep(keep='[defaults]\nkeep_user_state = "30d"\n').swept == Swept(state_keys=2)

    left = sorted(tables.query("SELECT scope, scope_key FROM context_state"))
    assert left == [("app", "idle"), ("context", "idle"), ("user", "active"), ("user", "active")]


@only("milo", "fast", "plain")
def test_milo_takes_tasks_with_no_project_and_leaves_the_projects_own_data(site, tables):
    tables.add("c", OLD)
    tables.run(
        "CREATE TABLE capability_gap_report (project_name text, context_id text)",
        "INSERT INTO capability_gap_report VALUES ('acme', 'c')",
        "INSERT INTO project_memory VALUES ('acme', 'c', 'v', '2020-01-01', '2020-01-01')",
        "UPDATE conversations SET name = 'renamed', archived_at = now()",
    )
    tables.insert(tables.task("no project", "c", OLD, tenant=""), tables.task("live", "d", RECENT, tenant=""))

    result = site.sweep()

    assert result.by_tenant == {"acme": tables.size, "default": Swept(contexts=1, tasks=1)}
    assert column(tables, "task_id", "a2a_tasks") == {"live"}
    assert (
        column(tables, "key", "project_memory")
        == column(tables, "context_id", "capability_gap_report")
        == {"c"}
    )


@only("milo", "fast", "plain")
def test_milo_the_janitor_leaves_a_task_that_is_its_conversations_last_write(site, tables):
    tables.add("c", OLD)
    tables.add("c", NOW, tenant="globex", state="working")
    tables.insert(tables.task("last write", "c", RECENT), tables.task("alone", "no conversation", OLD))

    assert site.sweep("janitor", keep='[defaults]\nkeep_finished_tasks = "1h"\n').swept == Swept(tasks=1)

    assert column(tables, "task_id", "a2a_tasks WHERE project_name = 'acme'") == {"last write", "alone"}


@on(kinds=["adk"])
def test_a_context_whose_delete_a_trigger_cancels_is_neither_torn_nor_counted(site, tables):
    tables.add("soft", OLD)
    whole = tables.dump()
    tables.add("hard", OLD)
    trigger = "CREATE TRIGGER soft BEFORE DELETE ON sessions FOR EACH ROW WHEN (OLD.id = 'soft')"
    function = "CREATE FUNCTION skip() RETURNS trigger AS $$ BEGIN RETURN NULL; END $$ LANGUAGE plpgsql"
    on_sqlite = [f"{trigger} BEGIN SELECT RAISE(IGNORE); END"]
    tables.run(*tables.pick([function, f"{trigger} EXECUTE FUNCTION skip()"], on_sqlite))

    done = site.command(*SWEEP)

    assert (Swept(**done.json["swept"]), tables.dump()) == (tables.size, whole)
    assert (done.status, [each["context"] for each in done.json["failed"]]) == (1, ["soft"])


@only("langgraph", "fast")
def test_a_tenant_name_too_long_for_an_index_stops_no_other_tenant(site, tables):
    incompressible = random.Random(0).randbytes(3000).hex()
    tables.insert(tables.checkpoint("a", OLD, org="acme"), tables.checkpoint("b", OLD, org=incompressible))

    done = site.command(*SWEEP, tenant_from="metadata:org")

    assert (done.status, tables.query("SELECT thread_id FROM checkpoints")) == (0, [("b",)])
    assert logged(done, "tenant_name_too_long")[0]["in_all"] == 1


@only("native", "fast", "plain")
def test_the_servers_style_of_dates_hides_no_context(site, tables, monkeypatch):
    monkeypatch.setattr("ebbtide_store.sweep.listing.PAGE_SIZE", 2)
    tables.add_many([*(Context(f"c{n}", OLD + n * DAY / 24) for n in range(5)), Context("live", RECENT)])
    # China's "CST" reads back as Chicago's.
    settings = "DateStyle = 'SQL, DMY'", "TimeZone = 'Asia/Shanghai'"
    tables.run(*(f"ALTER DATABASE {site.url.rpartition('/')[2]} SET {each}" for each in settings))

    assert site.sweep().swept.contexts == 5
    assert tables.query("SELECT id FROM ebbtide_contexts") == [("live",)]
