"""The presets: the rules of deleting and the trash on each, and then what is special to each store."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from ebbtide_schedules.policy.policy_file import PolicyInvalid, parse
from ebbtide_store import Swept
from ebbtide_store.db.database import Database
from ebbtide_store.layouts.kinds import KINDS
from ebbtide_store.layouts.preset import Preset, preset_files
from ebbtide_worker.outbox import webhook
from ebbtide_worker.settings import Settings
from ebbtide_worker.sweep.runner import Runner
from tests.layouts import test_dify
from tests.layouts import test_rules as bound_unit
from tests.layouts.support import KEEP, OLD, RECENT, SWEEP, kept, on, only
from tests.outbox.support import SECRET, Receiver
from tests.support.data import DAY, NOW
from tests.support.stores import PRESETS, Context
from tests.support.stores.base import SECRET as WORDS
from tests.support.stores.base import naive
from tests.trash.support import everything

BOTH = ("fast", "sqlite")
every_preset = on(kinds=PRESETS, modes=BOTH)


def doctor(site, **policy):
    arguments = "doctor", "--json"
    return (site.command(*arguments, **policy) if policy else site.deployment.command(*arguments)).json


def levels(report):
    return {each["check"]: each["level"] for each in report["findings"] if each["level"] != "ok"}


def run_its_statements(site, report):
    statements = [statement for each in report["findings"] for statement in each["sql"]]
    site.store.run(*(each.replace(" CONCURRENTLY", "") for each in statements))


def test_every_preset_has_a_fixture():
    assert {kind for kind, options in KINDS.items() if options is Preset} == set(PRESETS) - {"dify-runs"}


@every_preset
def test_the_rules_of_age_and_of_holds(site, tables):
    bound_unit.test_exactly_the_contexts_idle_past_the_window_go_whatever_their_ids(site, tables)
    site.sweep(now=NOW + 40 * DAY)
    assert tables.contexts() == set()
    bound_unit.test_holds_keep_their_context_and_their_owners(site, tables)


@on(kinds=PRESETS, modes=["plain", "sqlite"])
def test_the_rules_of_failure_and_of_user_state(site, tables):
    if tables.has_user_state:
        bound_unit.test_user_state_has_a_window_of_its_own(site, tables)
    bound_unit.test_a_context_that_cannot_be_deleted_stays_whole_and_stops_no_other(site, tables)


@every_preset
def test_a_write_to_any_part_keeps_a_context_and_the_trash_gives_back_the_rest(site, tables):
    for n, statement in enumerate(tables.writes):
        tables.add(f"written {n}", OLD)
        tables.run(statement.format(id=f"written {n}", at=naive(RECENT), s=int(RECENT.timestamp())))
    survivors = tables.dump()
    tables.add('it\'s "idle", 100%', OLD)
    if tables.has_user_state:
        tables.add_user_state("u1", OLD)
    before = everything(site.url)
    keep = KEEP + 'keep_user_state = "30d"\nkeep_deleted = "3650d"\n'

    swept = site.sweep(keep=keep).swept

    assert (tables.dump(), swept) == (survivors, tables.size + Swept(state_keys=tables.has_user_state))
    done = site.command("restore", "--tenant", tables.tenant, "--since", "2000-01-01", "--yes", keep="")
    assert (done.status, everything(site.url)) == (0, before), done


@on(kinds=["open-webui", "dify", "dify-runs", "litellm"], modes=BOTH)
def test_redaction_takes_all_the_words_of_an_idle_context_and_the_trash_gives_them_back(site, tables):
    def rows_with_words():
        return [row for rows in everything(site.url).values() for row in rows if WORDS in str(row)]

    tables.add("live", RECENT)
    live = rows_with_words()
    tables.add("idle", OLD)
    before = everything(site.url)
    assert rows_with_words() != live != []

    site.sweep(keep='[defaults]\nredact_after = "30d"\nkeep_deleted = "3650d"\n')

    assert (rows_with_words(), tables.contexts()) == (live, {"live", "idle"})
    done = site.command("restore", "--tenant", tables.tenant, "--since", "2000-01-01", "--yes", keep="")
    assert (done.status, everything(site.url)) == (0, before), done


@every_preset
def test_the_doctor_finds_it_and_what_it_prints_is_enough(site, tables):
    tables.add_many([Context("idle", OLD), Context("live", RECENT)])

    report = doctor(site)

    found = ["dify", "dify-runs"] if tables.kind.startswith("dify") else [tables.kind]
    assert (report["ok"], list(report["found"])) == (True, found), report
    assert ("outside" in levels(report)) == (tables.kind not in ("langchain", "spring-ai"))
    run_its_statements(site, report)
    site.deployment.policy(report["starter_policy"].replace("forever", "30d").replace("# timez", "timez"))
    # Chainlit's steps refer to each other, its own delete leaves the feedback, and its files stay.
    assert levels(doctor(site)).keys() <= {
        "outside",
        *["foreign_keys", "files"] * (tables.kind == "chainlit"),
    }
    assert (site.deployment.command(*SWEEP).status, tables.contexts()) == (0, {"live"})


@on("has_owner", kinds=PRESETS, modes=BOTH)
def test_erasure_takes_a_persons_contexts_and_memory_and_no_one_elses(site, tables):
    tables.add("another's", RECENT, owner="u2")
    theirs = tables.dump()
    tables.add("mine", RECENT)
    for owner in ("u1", "u2") * tables.has_user_state:
        tables.add_user_state(owner, RECENT)

    erase = "erase", "--tenant", tables.tenant, "--owner", "u1", "--yes", "--json"

    # An erasure is partial while one of Dify's two layouts is not in the policy.
    done = site.command(*erase, section=test_dify.BOTH if tables.kind.startswith("dify") else None)

    assert (done.json["complete"], tables.dump()) == (True, theirs), done
    assert not tables.has_user_state or tables.user_states() == {"u2"}


@only("open-webui")
def test_open_webui_keeps_what_its_users_expect(site, tables):
    changes = {
        "pinned": "pinned = true",
        "shared": "share_id = 'x'",
        "timer": "timer_at = 1",
        "of pinned": """meta = '{"internal": true, "parent_chat_id": "pinned"}'""",
        "of none": """meta = '{"internal": true, "parent_chat_id": "deleted"}'""",
        "archived": "archived = true",
        "never set": "pinned = NULL",
    }
    tables.add_many(Context(id, OLD) for id in [*changes, "cut off"])
    tables.add("replying", NOW - 6 * DAY)
    tables.run(
        *(f"UPDATE chat SET {change} WHERE id = '{id}'" for id, change in changes.items()),
        "UPDATE chat_message SET done = false WHERE chat_id IN ('replying', 'cut off')",
        "INSERT INTO access_grant VALUES ('of a note', 'note', 'of none', '*')",
    )
    archived = [{"column": "archived", "is": True}]

    assert kept(
        site.sweep(keep=KEEP.replace("30d", "1d"), section=tables.section(keep=archived, without=["shared"]))
    ) == {"kept": 5}

    assert tables.contexts() == {"pinned", "timer", "of pinned", "archived", "replying"}
    assert tables.query("SELECT resource_id FROM access_grant WHERE resource_type = 'note'") == [("of none",)]


@only("open-webui")
def test_in_an_older_open_webui_a_shared_copy_stays_and_goes_with_its_original(site):
    at = int(OLD.timestamp())
    site.store.run(
        """CREATE TABLE chat (id text PRIMARY KEY, user_id text, title text, chat text, share_id text,
           archived boolean, updated_at bigint)""",
        f"""INSERT INTO chat (id, user_id, share_id, updated_at) VALUES
            ('a', 'u1', 'a2', {at}), ('a2', 'shared-a', NULL, {at}), ('plain', 'u1', NULL, {at}),
            ('b', 'u2', 'b2', {at}), ('b2', 'shared-b', NULL, {at}), ('stray', 'shared-gone', NULL, {at})""",
    )

    def left():
        return {id for (id,) in site.store.query("SELECT id FROM chat")}

    assert (site.sweep().swept.contexts, left()) == (2, {"a", "a2", "b", "b2"})
    done = site.command("erase", "--tenant", "default", "--owner", "u1", "--yes", "--json")
    assert (done.json["complete"], left()) == (True, {"b", "b2"})


@on(kinds=["open-webui", "chainlit"], modes=BOTH)
def test_files_are_announced_but_not_one_that_another_chat_uses(site, tables):
    _, forked, live = tables.add_many([Context("idle", OLD), Context("forked", OLD), Context("live", RECENT)])
    table, column = {"open-webui": ("chat_file", "file_id"), "chainlit": ("Element", "objectKey")}[
        tables.kind
    ]
    tables.run(
        *["INSERT INTO file (id) VALUES ('own'), ('shared')"] * (tables.kind == "open-webui"),
        f"""UPDATE "{table}" SET "{column}" =
            CASE WHEN id IN ('{forked.task}', '{live.task}') THEN 'shared' ELSE 'own' END""",
    )

    with Receiver() as receiver, closing(Database(site.url)) as database:
        keep = f'{KEEP}[webhook]\nurl = "{receiver.url}"\n'
        site.sweep(keep=keep)
        policy = parse(site.policy(keep), "ebbtide.toml").policy
        webhook.deliver_events(Runner(database, "test"), policy, Settings(webhook_secret=SECRET))

    announced = {event["data"]["context"]: event["data"]["announced"] for _, _, event in receiver.requests}
    assert announced == {"idle": {table: [{column: "own"}]}, "forked": {table: []}}


@only("agno", *BOTH)
def test_agno_2_keeps_a_session_whose_json_has_a_running_run(site, tables):
    tables.run("ALTER TABLE agno_sessions ADD runs " + tables.pick("jsonb", "json"))
    for status in ("RUNNING", "COMPLETED"):
        tables.add(status, OLD)
        runs = json.dumps([{"status": status, "content": "RUNNING"}])
        runs = tables.pick(runs, json.dumps(runs))
        tables.run(f"UPDATE agno_sessions SET runs = '{runs}' WHERE session_id = '{status}'")

    site.sweep()

    assert tables.contexts() == {"RUNNING"}


@only("mastra", *BOTH)
def test_mastra_leaves_what_it_has_observed_of_a_person_to_their_own_window(site, tables):
    tables.add("idle", OLD)
    observed = {"id": "all", "scope": "resource", "resourceId": "u1", "threadId": "idle"}
    tables.insert(("mastra_observational_memory", observed | tables.time("updatedAt", OLD)))

    keep = KEEP + 'keep_user_state = "45d"\n'

    site.sweep(keep=keep)
    assert tables.query("SELECT id FROM mastra_observational_memory") == [("all",)]
    assert site.sweep(keep=keep, now=NOW + 6 * DAY).swept == Swept(state_keys=1)


@only("mastra", "sqlite")
def test_an_index_that_needs_the_applications_own_function_is_refused_before_any_promise(site, tables):
    tables.add("idle", OLD)
    with closing(sqlite3.connect(site.url.removeprefix("sqlite:///"))) as application:
        application.create_function("vector_idx", 1, str, deterministic=True)
        application.execute("CREATE INDEX vectors ON mastra_messages (vector_idx(id))")

    done = site.command("plan")

    assert (done.status > 0, "vector_idx" in done.out + done.err) == (True, True), done


@only("chainlit", "fast")
def test_chainlit_keeps_shared_threads_and_favorites(site, tables):
    tables.add_many(Context(id, OLD) for id in ("shared", "favorite", "unshared"))
    tables.run(
        """UPDATE "Thread" SET metadata = jsonb_build_object('is_shared', id = 'shared')""",
        """UPDATE "Step" SET metadata = '{"favorite": true}' WHERE "threadId" = 'favorite'""",
    )
    site.sweep()
    assert tables.contexts() == {"shared", "favorite"}


@only("langchain", *BOTH)
def test_chainlits_other_layer_is_found_and_its_false_z_is_not_believed(site):
    uuid, document = site.store.pick(("uuid", "jsonb"), ("UUID", "JSONB"))
    idle, near = (f"00000000-0000-4000-a000-00000000000{n}" for n in "ab")
    site.store.run(
        f"""CREATE TABLE threads (id {uuid} PRIMARY KEY, "createdAt" text, "userId" {uuid},
            "userIdentifier" text, metadata {document})""",
        f"""CREATE TABLE steps (id {uuid} PRIMARY KEY, "threadId" {uuid} REFERENCES threads, type text,
            metadata {document}, "createdAt" text)""",
        f'CREATE TABLE feedbacks (id {uuid}, "forId" {uuid}, value int, comment text)',
        # The second is 29 days and 23 hours old, by a clock in Los Angeles.
        f"""INSERT INTO threads (id, "createdAt") VALUES ('{idle}', '2025-04-01T00:00:00Z'),
            ('{near}', '2025-05-02T06:00:00Z')""",
        """INSERT INTO steps (id, "threadId", "createdAt") SELECT id, id, '2025-01-01T00:00Z' FROM threads""",
        'INSERT INTO feedbacks ("forId") SELECT id FROM steps',
    )
    report = doctor(site)
    assert report["found"] == {"chainlit": {"kind": "chainlit", "variant": "sqlalchemy"}}

    site.sweep(section=report["starter_policy"].partition("\n\n")[2])

    assert [str(id) for (id,) in site.store.query('SELECT "forId" FROM feedbacks')] == [near]


@only("langchain", *BOTH)
def test_a_table_with_no_time_gets_the_statements_that_add_one(site, tables):
    tables.run("ALTER TABLE n8n_chat_histories DROP COLUMN created_at")
    insert = "INSERT INTO n8n_chat_histories (session_id) VALUES ('{}')"
    tables.run(insert.format("before"))
    assert "ALTER TABLE" in site.command(*SWEEP).err

    report = doctor(site, keep=KEEP)
    assert levels(report) == {"tables": "problem"}
    run_its_statements(site, report)
    tables.run(insert.format("after"))

    now, keep = datetime.now(UTC), KEEP.replace("30d", "2min")
    assert site.sweep(now=now, keep=keep).swept == Swept()
    assert site.sweep(now=now + timedelta(minutes=3), keep=keep).swept.contexts == 2


@only("mastra", *BOTH)
def test_renamed_tables_are_found_and_a_backup_is_not(site, tables):
    tables.add_many([Context("idle", OLD), Context("live", RECENT)])
    tables.run("CREATE TABLE backup AS SELECT * FROM mastra_threads")
    assert doctor(site)["found"] == {"mastra": {"kind": "mastra"}}
    names = {"mastra_threads": "talks", "mastra_messages": "lines"}
    tables.run("DROP TABLE backup", *(f"ALTER TABLE {old} RENAME TO {new}" for old, new in names.items()))

    report = doctor(site)

    assert report["found"] == {"mastra": {"kind": "mastra", "tables": names}}
    site.sweep(section=report["starter_policy"].partition("\n\n")[2])
    assert set(tables.query("SELECT thread_id FROM lines")) == {("live",)}


@only("langchain", "sqlite")
def test_an_applications_own_tables_are_not_taken_for_a_chat_history(site):
    site.store.run(
        "CREATE TABLE log (id integer PRIMARY KEY, session_id text, message text, level text)",
        "CREATE TABLE visits (id text PRIMARY KEY)",
        "CREATE TABLE notes (id integer PRIMARY KEY, session_id text REFERENCES visits, message text)",
    )
    assert doctor(site)["found"] == {}


def options(text, kind="agno"):
    return parse(f"[layouts.{kind}]\n{text}", "ebbtide.toml").policy.layouts[kind]


def test_a_policy_overrides_amends_and_adds_to_a_preset():
    changed = options(
        """
        tables = { agno_sessions = "support", agno_traces = "traces" }
        without = ["agno_jobs"]
        tenant = "team_id"
        keep = [{ name = "running", table = "support_runs", column = "status", is = "RUNNING" }]
        children = [{ table = "agno_compactions", time = "created_at" }, { table = "notes", key = "session" }]
        """
    )

    children = {child.table: child for child in changed.children}
    assert (changed.table, changed.tenant, changed.owner) == ("support", "team_id", "user_id")
    assert [(rule.label, rule.is_) for rule in changed.keep] == [
        ("running", ("RUNNING",)),
        ("running in Agno 2", None),
    ]
    assert children.keys() & {"support_runs", "agno_runs", "agno_jobs", "notes"} == {"support_runs", "notes"}
    assert (children["agno_compactions"].key, children["agno_spans"].parent) == (("session_id",), "traces")
    assert (children["traces"].optional, children["support_runs"].optional) == (False, True)
    assert (
        Preset.model_validate(changed.model_dump(mode="json", by_alias=True, exclude_defaults=True))
        == changed
    )


def test_each_presets_dump_shows_its_keys_and_reads_back():
    for kind, variants in preset_files().items():
        for variant, file in variants.items():
            preset = Preset.model_validate({"kind": kind, "variant": variant})
            dump = preset.model_dump(mode="json", by_alias=True, exclude_defaults=True)
            assert (dump.keys() >= file.keys.keys(), Preset.model_validate(dump)) == (True, preset)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('without = ["runing"]', "did you mean 'running'"),
        ('without = "running"', "must be a list"),
        ('tables = { agno_session = "x" }', "did you mean 'agno_sessions'"),
        ('table = "a"\ntables = { agno_sessions = "b" }', "different names"),
        ("variant = []", "no such `variant`"),
        ("keep = 5", "keep"),
        ('children = [{ table = ["x"] }]', "children"),
    ],
)
def test_a_slip_in_a_presets_section_is_named(text, words):
    with pytest.raises(PolicyInvalid, match=words):
        options(text)
