"""What `restore` takes, and what it refuses."""

from datetime import UTC, datetime

import pytest

from ebbtide_schedules.policy import policy_file
from ebbtide_schedules.policy.published import Published
from ebbtide_schedules.policy.watcher import Watcher
from ebbtide_store import Store, TaskLimitReached
from ebbtide_store.sweep import driver
from ebbtide_worker.trash import entries as trash
from ebbtide_worker.trash import restoring
from tests.support.data import DAY, sql
from tests.support.operator import ago, before_audit_row
from tests.support.stores import EVERYWHERE, STORES
from tests.support.stores.base import SECRET

from .support import EVER, ON_POSTGRES, ON_SQLITE, everything, in_trash, pieces, refusals, restore, sweep

CUSTOM = pytest.mark.parametrize("kind", ["custom"])


@ON_SQLITE
def test_it_takes_a_context_an_owner_a_run_or_a_time_of_one_tenant(site):
    site.add({"by-context": 60, "by-run": 60})
    site.add({"by-owner": 60}, owner="u2")
    site.add({"by-context": 60}, tenant="globex")
    first = sweep(site)["run"]
    between = datetime.now(UTC)
    site.add({"by-time": 60})
    sweep(site)

    for selection, name in [
        (("--since", between.isoformat()), "by-time"),
        (("--context", "by-context"), "by-context"),
        (("--owner", "u2"), "by-owner"),
        (("--run", first), "by-run"),
    ]:
        assert [each["context"] for each in restore(site, *selection)["entries"]] == [name]

    assert [each["tenant"] for each in site.json("trash", "list")] == ["globex"]
    rows = site.json("audit", "--action", "restore")
    assert [row["context"] for row in rows] == ["by-run", "by-owner", "by-context", "by-time"]
    assert first in rows[0]["reason"]


@ON_SQLITE
def test_it_shows_what_will_return_and_changes_nothing_without_a_yes(site):
    site.add({"old": 60})
    sweep(site)
    site.policy()
    command = "restore", "--tenant", "acme", "--context", "old"

    assert "say what to restore" in site.run("restore", "--tenant", "acme", status=2).err
    assert "Nothing in the trash matches" in site.run(*command[:-1], "misspelt", status=1).out
    printed = [site.run(*command, "--dry-run", "--yes"), site.run(*command, stdin="n\n", status=1)]
    printed += [site.run("trash", "list"), site.run("trash", "list", "--json")]
    assert "Would restore 1 context" in printed[0].out and "Would restore 1 context" in printed[1].err
    assert (site.left(), SECRET in repr(printed)) == (set(), False)

    assert "Restored 1 context" in site.run(*command, stdin="y\n").out
    assert site.left() == {"old"}


@pytest.mark.parametrize(
    ("url", "kind"),
    [("pg", "a2a-sdk"), *(("sqlite", k) for k in ("native", "a2a-rs", "adk"))],
    indirect=["url"],
)
def test_it_never_mixes_into_a_newer_conversation_and_goes_on_with_the_rest(site):
    site.add({"reused": 60, "other": 60})
    sweep(site)
    site.add({"reused": 0}, messages=1)
    newer = everything(site.url)

    assert refusals(restore(site, "--context", "reused", "--dry-run", status=1)) == {"reused": "in_use"}
    assert refusals(restore(site, "--context", "reused", status=1)) == {"reused": "in_use"}
    assert everything(site.url) == newer
    assert restore(site, status=1)["restored"]["contexts"] == 1
    assert (site.left(), in_trash(site)) == ({"reused", "other"}, ["reused"])


@ON_SQLITE
def test_of_two_conversations_with_one_id_the_newer_returns(site):
    for messages in (1, 3):
        site.add({"twice": 60}, messages=messages)
        sweep(site)

    for how in (["--dry-run"], []):
        result = restore(site, "--context", "twice", *how, status=1)
        assert (result["restored"]["messages"], refusals(result)) == (3, {"twice": "in_use"})


@ON_SQLITE
def test_a_task_is_not_put_into_a_newer_conversation_with_the_same_id(site):
    site.add({"reused": 60})
    site.policy("30d", finished_tasks="1d", deleted="7d")
    janitor = site.json("janitor")["run"]
    sweep(site)
    with Store.open(site.url) as store:
        store.tenant("acme").conversations.append("reused", "someone else's", owner="u2")
    newer = everything(site.url)

    assert set(refusals(restore(site, "--run", janitor, status=1)).values()) == {"conversation_gone"}
    assert everything(site.url) == newer


@ON_SQLITE
def test_a_conversation_returns_without_the_old_tasks_that_the_janitor_would_take_again(site):
    site.add({"old": 60})
    site.policy("30d", finished_tasks="1d", deleted="7d")
    site.run("janitor")
    sweep(site)

    result = restore(site, "--context", "old", finished_tasks="1d")

    assert (result["restored"]["contexts"], result["left_in_trash"], result["refused"]) == (1, 1, [])


@ON_SQLITE
def test_an_old_task_is_left_in_peace_also_when_its_batch_began_after_its_conversations(site):
    site.add({"c1": 60})
    site.policy("30d", finished_tasks="1h", deleted="7d")
    site.run("janitor")
    site.run("sweep")
    for table in ("ebbtide_trash_pieces", "ebbtide_trash"):
        janitors = "SELECT batch FROM ebbtide_audit WHERE action = 'janitor'"
        sql(site.url, f"UPDATE {table} SET batch = batch * 2 WHERE batch IN ({janitors})")
    sql(site.url, "UPDATE ebbtide_trash SET at = (SELECT max(at) FROM ebbtide_trash)")

    restored = restore(site, "--context", "c1", finished_tasks="1h")

    assert (restored["left_in_trash"], restored["refused"], site.left()) == (1, [], {"c1"})


@ON_SQLITE
def test_restored_tasks_count_towards_the_cap(site):
    with Store.open(site.url, max_tasks=2, clock=lambda: ago(60)) as store:
        for n in (1, 2):
            store.tenant("acme").tasks.create(f"t{n}", context_id="old", state="completed")
    sweep(site)
    with Store.open(site.url, max_tasks=2) as store:
        # This counts them again, and finds only the new one.
        store.tenant("acme").tasks.create("t3", context_id="new")
        restore(site)
        with pytest.raises(TaskLimitReached):
            store.tenant("acme").tasks.create("t4", context_id="new")


@ON_SQLITE
def test_it_does_not_restore_what_the_next_sweep_would_take(site):
    site.add({"old": 60})
    sweep(site)
    weekly = 'sweep_schedule = "every 7d"'

    result = restore(site, contexts="30d", status=1)
    assert refusals(result) == {"old": "would_expire"}
    assert "lengthen the window or place a hold" in result["refused"][0]["error"]
    # It has not expired under this window, but will have by the next sweep. So will the hold.
    site.hold("--context", "old", "--until", (datetime.now(UTC) + DAY).isoformat())
    assert refusals(restore(site, contexts="62d", more=weekly, status=1)) == {"old": "would_expire"}

    site.hold("--owner", "u1")
    assert restore(site, contexts="30d")["restored"]["contexts"] == 1
    assert (sweep(site)["swept"]["contexts"], site.left()) == (0, {"old"})


def test_a_longer_window_in_the_commands_file_alone_does_not_get_past_the_workers(site):
    site.add({"c1": 60})
    sweep(site)
    with site.runner() as (runner, _):
        file = policy_file.load(site.deployment.policy_path)
        worker = Watcher(Published(runner.database), file, "worker", lambda _: None)
        assert [each["reason"] for each in restore(site, status=1)["refused"]] == ["would_expire"]
        worker.leave()
    assert (restore(site)["entries_total"], site.left()) == (1, {"c1"})


@CUSTOM
def test_a_column_added_since_gets_its_default(site):
    site.add({"old": 60})
    sweep(site)
    site.store.run("ALTER TABLE chats ADD title text NOT NULL DEFAULT 'untitled'")

    restore(site)

    assert sql(site.url, "SELECT id, title FROM chats") == [("old", "untitled")]


def retype(kind, table="chat_turns"):
    return f"ALTER TABLE {table} DROP extra", f"ALTER TABLE {table} ADD extra {kind}"


@CUSTOM
@pytest.mark.parametrize(
    ("url", "was", "value", "misfits", "fits"),
    [
        ("pg", "text", "'0123456789'", ["varchar(5)", "bigint", "uuid"], "varchar(10)"),
        ("pg", "numeric(6,3)", "1.25", ["numeric(6,1)", "int"], "numeric(9,2)"),
        ("pg", "json", """'{"a":  1}'""", ["int"], "jsonb"),
        ("pg", "text", "NULL", ["text NOT NULL"], "int"),
        ("sqlite", "text", "'007'", ["integer"], "varchar(1)"),
        ("sqlite", "text", "NULL", ["text NOT NULL DEFAULT ''"], "int"),
    ],
    indirect=["url"],
)
def test_a_column_that_is_gone_or_no_longer_fits_is_refused_by_name(site, was, value, misfits, fits):
    site.add({"old": 60})
    site.store.run(f"ALTER TABLE chat_turns ADD extra {was}", f"UPDATE chat_turns SET extra = {value}")
    sweep(site)

    for change in [*map(retype, misfits), ["ALTER TABLE chat_turns DROP extra"]]:
        site.store.run(*change)
        (refused,) = restore(site, status=1)["refused"]
        assert (refused["reason"], "chat_turns.extra" in refused["error"]) == ("does_not_fit", True), change
        assert (site.left(), in_trash(site)) == (set(), ["old"])

    site.store.run(f"ALTER TABLE chat_turns ADD extra {fits}")
    assert restore(site)["restored"]["messages"] == 2


@CUSTOM
def test_rows_that_the_database_refuses_leave_the_entry_whole_and_are_not_quoted(site):
    site.add({"old": 60})
    site.add({"fine": 60}, messages=0)
    sweep(site)
    site.store.run("CREATE UNIQUE INDEX one_of_each ON chat_files (body)")

    result = restore(site, status=1)

    assert (refusals(result), SECRET in repr(result)) == ({"old": "failed"}, False)
    assert site.store.pick("one_of_each", "chat_files.body") in result["refused"][0]["error"]
    assert (site.left(), in_trash(site), pieces(site)) == ({"fine"}, ["old"], 3)


@pytest.mark.parametrize(("url", "kind"), EVERYWHERE, indirect=["url"])
def test_contexts_of_one_batch_return_together_and_each_has_its_audit_row(site):
    names = [f"old{n}" for n in range(5)]
    site.add(dict.fromkeys(names, 60))
    before = everything(site.url)
    sweep(site)
    batches = "SELECT count(DISTINCT batch) FROM ebbtide_audit WHERE context IS NOT NULL AND action = '{}'"

    restore(site)

    assert (everything(site.url), in_trash(site), pieces(site)) == (before, [], 0)
    assert sorted(row["context"] for row in site.json("audit", "--action", "restore")) == names
    assert sql(site.url, batches.format("restore")) == sql(site.url, batches.format("sweep"))
    assert sql(site.url, batches.format("restore"))[0][0] < len(names)


@CUSTOM
@pytest.mark.parametrize("damage", ["its rows are lost", "it is destroyed meanwhile"])
def test_one_entry_that_has_gone_is_not_reported_as_restored_with_its_group(site, damage, monkeypatch):
    site.add({"first": 60, "lost": 60, "last": 60})
    sweep(site)
    its = "(batch, position) IN (SELECT batch, position FROM ebbtide_trash WHERE context = 'lost')"
    listing = trash.entries

    def listed_and_then_damaged(*arguments, **options):
        entries = list(listing(*arguments, **options))
        table = "ebbtide_trash_pieces" if damage == "its rows are lost" else "ebbtide_trash"
        sql(site.url, f"DELETE FROM {table} WHERE {its}")
        return entries

    monkeypatch.setattr("ebbtide_worker.trash.restore.entries", listed_and_then_damaged)

    assert (refusals(restore(site, status=1)), site.left()) == ({"lost": "gone"}, {"first", "last"})


@CUSTOM
@ON_SQLITE
def test_a_trigger_that_drops_a_row_cannot_tear_the_context(site):
    site.add({"old": 60})
    sweep(site)
    site.store.run("CREATE TRIGGER quiet BEFORE INSERT ON chat_files BEGIN SELECT RAISE(IGNORE); END")

    assert (refusals(restore(site, status=1)), site.left()) == ({"old": "failed"}, set())


@ON_SQLITE
@CUSTOM
def test_an_entry_whose_layout_has_left_the_policy_waits_for_it(site):
    site.add({"old": 60})
    sweep(site)
    site.deployment.policy(STORES["native"](site.url).section())

    result = site.json("restore", "--tenant", "acme", "--since", EVER, "--yes", status=1)

    assert refusals(result) == {"old": "no_layout"}


@ON_POSTGRES
@pytest.mark.parametrize("top", ["", "fast_path = false"], ids=["server", "plain"])
def test_a_deletion_that_is_rolled_back_leaves_no_copy_and_a_failed_restore_keeps_it(site, top):
    site.add({"fails": 60, "goes": 60})
    before_audit_row(site.url, "IF NEW.context = 'fails' OR NEW.action = 'restore' THEN RAISE 'no'; END IF;")

    sweep(site, top=top, status=1)
    copied = pieces(site)
    restore(site, status=1)

    assert (site.left(), in_trash(site)) == ({"fails"}, ["goes"])
    assert sql(site.url, "SELECT count(*), count(DISTINCT position) FROM ebbtide_trash_pieces") == [
        (copied, 1)
    ]


@CUSTOM
def test_a_column_added_during_the_sweep_is_never_missing_from_a_copy(site, monkeypatch):
    site.add({"old": 60})
    delete = driver.Connections.delete

    def migrate_first(*arguments):
        site.store.run("ALTER TABLE chats ADD title text", "UPDATE chats SET title = 'new'")
        monkeypatch.undo()
        return delete(*arguments)

    monkeypatch.setattr(driver.Connections, "delete", migrate_first)
    assert sweep(site)["skipped"]["written_since"] == 1
    assert sweep(site)["swept"]["contexts"] == 1
    restore(site)

    assert sql(site.url, "SELECT title FROM chats") == [("new",)]


@pytest.mark.parametrize("kind", ["langgraph"])
def test_a_thread_that_carried_on_is_repaired_under_the_window_that_took_it(site):
    site.add({"carried-on": 60, "idle": 60}, messages=1)
    ((last,),) = sql(site.url, "SELECT checkpoint_id FROM checkpoints WHERE thread_id = 'carried-on'")
    sweep(site)
    table, row = site.store.checkpoint("carried-on", ago(0), user_id="u1")
    site.store.insert((table, row | {"parent_checkpoint_id": last}))

    for how in (["--dry-run"], []):
        result = restore(site, "--since", EVER, *how, contexts="30d", status=1)
        assert (result["entries_total"], refusals(result)) == (1, {"idle": "would_expire"})
    assert sweep(site)["swept"]["contexts"] == 0
    assert sql(site.url, "SELECT thread_id FROM checkpoints") == [("carried-on",)] * 2


@CUSTOM
@ON_SQLITE
def test_entries_with_many_uncounted_rows_return_one_by_one(site, monkeypatch):
    monkeypatch.setattr(restoring, "_MOST_ROWS_TOGETHER", 3)
    site.add({"a": 60, "b": 60, "c": 60})
    sweep(site)
    assert restore(site)["entries_total"] == 3
    assert sql(site.url, "SELECT count(DISTINCT batch) FROM ebbtide_audit WHERE action = 'restore'") == [(3,)]
