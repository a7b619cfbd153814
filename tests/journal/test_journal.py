"""Holds and erasures outlive a restore of the swept database."""

import contextlib
import sqlite3
import subprocess
from pathlib import Path

import pytest

from ebbtide_store import Retention, RetentionPolicy, Store
from ebbtide_worker import recovery
from ebbtide_worker.erasure import erasure
from ebbtide_worker.journal.journal import Journal
from tests.erasure.support import everything, states
from tests.support.data import DAY, sql
from tests.support.operator import ago
from tests.support.servers import program, wait_until

BEHIND = "behind its journal"


def journalled(site, url=None):
    url = url or f"sqlite:///{site.deployment.folder}/journal.db"
    site.deployment.environment["EBBTIDE_JOURNAL_URL"] = url
    return url


def back_up(site):
    """Returns the function that restores the backup."""
    path = site.deployment.folder / "backup"
    if site.store.postgres:
        subprocess.run([program("pg_dump"), "-Fc", "-f", path, site.url], check=True)
        restore = [program("pg_restore"), "--clean", "--single-transaction", "-d", site.url, path]
        # A running worker can deadlock with it, and an operator would then run it again.
        return lambda: wait_until(lambda: subprocess.run(restore, check=False).returncode == 0, "pg_restore")
    live = Path(site.url.removeprefix("sqlite:///"))
    _copy(live, path)
    return lambda: _copy(path, live)


def _copy(source, target):
    with (
        contextlib.closing(sqlite3.connect(source)) as one,
        contextlib.closing(sqlite3.connect(target)) as other,
    ):
        one.backup(other)


def drop_our_tables(site):
    ours = [table for table in everything(site.url) if table.startswith("ebbtide_")]
    site.store.run(*(f"DROP TABLE {table}{' CASCADE' * site.store.postgres}" for table in ours))


def test_after_a_restore_nothing_is_deleted_until_recover_has_put_everything_back(site):
    journal = journalled(site)
    site.add({"erased": 1, "swept first": 40})
    site.add({"held": 40, "released": 40}, owner="u2")
    site.add({"spared": 1}, owner="u3")
    site.policy("30d")
    released = site.hold("--context", "released")
    restore = back_up(site)
    site.hold("--context", "held")
    site.run("hold", "release", released["id"])
    site.run("sweep")
    site.erase("--owner", "u1", "--reason", "from Ada Lovelace")
    site.hold("--owner", "u3")
    site.run("erasures", "cancel", site.erase("--owner", "u3", status=1)["run"])
    site.run("hold", "release", 3)
    assert "Nothing is missing" in site.run("recover").out
    restore()
    everyone = site.left()

    for command in ("sweep",), ("janitor",), ("trash", "empty", "--yes"):
        assert BEHIND in site.run(*command, status=1).err
    assert BEHIND in site.erase("--context", "held", status=1)["error"]
    assert BEHIND in str(site.json("doctor", status=1)["findings"])
    with Store.open(site.url) as store:
        Retention(store).sweep(RetentionPolicy(DAY), ago(0))
    declined = site.json("recover", status=1)
    assert (site.left(), len(everyone)) == (everyone, 5)
    assert [[each["context"] for each in declined[what]] for what in ("holds", "releases")] == [
        ["held"],
        ["released"],
    ]
    assert [(each["owner"], each["cancelled"]) for each in declined["erasures"]] == [
        ("u1", False),
        ("u3", True),
    ]

    assert [each["complete"] for each in site.json("recover", "--yes")["receipts"]] == [True]
    assert site.left() == {"held", "released", "spared"}
    site.run("sweep")
    assert site.left() == {"held", "spared"}
    assert "Lovelace" not in str(everything(journal)) and "case 7" not in str(everything(journal))


@pytest.mark.parametrize("kind", ["adk"])
def test_dropping_ebbtides_tables_stops_deleting_and_recovering_spares_the_person_who_came_back(site):
    journalled(site)
    site.add({"erased": 1})
    site.store.add_user_state("u1", ago(1))
    site.add({"held": 40}, owner="u2")
    site.policy("30d")
    site.hold("--owner", "u2")
    site.erase("--owner", "u1")
    site.add({"later": 0})
    sql(site.url, "DELETE FROM user_states")
    site.store.add_user_state("u1", ago(0))
    drop_our_tables(site)

    assert BEHIND in site.run("sweep", status=1).err
    (receipt,) = site.json("recover", "--yes", status=1)["receipts"]
    site.run("sweep")

    assert (site.left(), site.store.user_states()) == ({"held", "later"}, {"u1"})
    assert list(receipt["not_searched"]) == ["user_state u1 in adk"]


def test_a_restored_context_that_was_written_since_is_still_erased(lite):
    journalled(lite)
    lite.add({"c1": 1})
    lite.hold("--owner", "u9")
    restore = back_up(lite)
    lite.erase("--owner", "u1")
    restore()
    with Store.open(lite.url) as store:
        for id in "c1", "new":
            store.tenant("acme").conversations.append(id, "hello again", owner="u1")

    lite.run("recover", "--yes")

    assert sql(lite.url, "SELECT id FROM ebbtide_contexts") == [("new",)]


def test_a_new_hold_that_gets_a_lost_ones_number_does_not_hide_the_loss(lite):
    journalled(lite)
    lite.policy("30d")
    lite.run("sweep")
    restore = back_up(lite)
    lite.hold("--owner", "u1")
    restore()

    assert BEHIND in lite.hold("--owner", "u2")["warnings"][0]
    lite.run("pause", "--reason", "mine")
    lite.run("recover", "--yes")

    assert sorted(hold["owner"] for hold in lite.json("hold", "list")) == ["u1", "u2"]
    assert sql(lite.url, "SELECT reason FROM ebbtide_pauses") == [("mine",)]


def test_while_the_journal_is_unreachable_sweeps_wait_and_holds_and_erasures_are_journalled_later(
    lite, postgres
):
    lite.add({"erased": 1})
    lite.add({"old": 40, "held": 40}, owner="u2")
    lite.policy("30d")
    with postgres.database() as journal:
        journalled(lite, journal)
        lite.run("janitor")
        restore = back_up(lite)
        allow = f"ALTER DATABASE {journal.rpartition('/')[2]} ALLOW_CONNECTIONS "
        postgres.execute(allow + "false")

        assert "the journal cannot be reached" in lite.run("sweep", status=1).err
        assert "not journalled yet" in lite.hold("--context", "held")["warnings"][0]
        assert "not journalled yet" in lite.erase("--owner", "u1")["warnings"][0]
        assert lite.left() == {"old", "held"}

        postgres.execute(allow + "true")
        lite.run("sweep")
        restore()
        lite.run("recover", "--yes")
        lite.run("sweep")
    assert lite.left() == {"held"}


def test_a_command_without_the_setting_says_so_and_is_stopped_once_the_loss_is_known(lite):
    lite.add({"c1": 40})
    lite.policy("30d")
    journalled(lite)
    lite.run("janitor")
    restore = back_up(lite)
    journalled(lite, "none")
    assert "EBBTIDE_JOURNAL_URL is not set here" in lite.hold()["warnings"][0]
    journalled(lite)
    lite.run("janitor")
    restore()
    lite.run("janitor", status=1)

    journalled(lite, "none")
    assert BEHIND in lite.run("sweep", status=1).err
    assert BEHIND in lite.erase("--owner", "u1", status=1)["error"]
    assert "set EBBTIDE_JOURNAL_URL" in lite.run("recover", status=2).err
    assert lite.left() == {"c1"}


def test_another_databases_journal_is_refused_and_so_is_the_swept_database_itself(lite):
    lite.add({"c1": 40})
    lite.policy("30d")
    journal = journalled(lite)
    lite.hold("--owner", "u9")
    sql(journal, "UPDATE ebbtide_journal SET identity = 'another'")
    before = everything(journal)

    for command in ("sweep",), ("recover", "--yes"):
        assert "belongs to another database" in lite.run(*command, status=1).err
    assert "belongs to another database" in lite.erase("--owner", "u1", status=1)["error"]
    assert "belongs to another database" in lite.hold()["warnings"][0]
    assert (lite.left(), everything(journal)) == ({"c1"}, before)
    journalled(lite, lite.url)
    assert "names the swept database" in lite.run("sweep", status=2).err


def test_with_no_journal_the_doctor_says_what_is_at_risk(lite):
    lite.add({"c1": 1})
    lite.policy("30d")
    journalled(lite, "none")
    lite.hold()

    (finding,) = [each for each in lite.json("doctor")["findings"] if each["check"] == "journal"]

    assert (finding["level"], "loses holds" in finding["message"]) == ("warning", True)


@pytest.mark.slow
def test_a_real_dump_and_restore_under_a_running_worker(pg):
    journalled(pg)
    pg.add({"erased": 1})
    pg.add({"held": 1}, owner="u2")
    pg.policy("30d", 'sweep_schedule = "every 5s"')
    worker = pg.deployment.start().ready()
    restore = back_up(pg)
    pg.hold("--owner", "u2")
    pg.erase("--owner", "u1")

    restore()
    pg.add({"old": 40}, owner="u3")
    sql(pg.url, "UPDATE ebbtide_contexts SET updated_at = now() - interval '40 days' WHERE id = 'held'")
    wait_until(lambda: any(BEHIND in e["error"] for e in worker.events("tick_failed")), "a tick to refuse")
    assert pg.left() == {"erased", "held", "old"}

    pg.run("recover", "--yes")
    wait_until(lambda: pg.left() == {"held"}, "the worker to sweep again")
    assert states(pg) == ["complete"]


def test_a_restored_context_that_had_been_swept_before_the_erasure_is_erased_though_written_since(lite):
    journalled(lite)
    lite.add({"c1": 40})
    lite.hold("--owner", "u9")
    restore = back_up(lite)
    lite.policy("30d")
    lite.run("sweep")
    lite.erase("--owner", "u1")
    restore()
    with Store.open(lite.url) as store:
        store.tenant("acme").conversations.append("c1", "hello again", owner="u1")

    lite.run("recover", "--yes")

    assert lite.left() == set()


@pytest.mark.parametrize("steps", ["pause janitor", "janitor pause", "janitor resume"])
def test_a_persons_pause_or_resume_does_not_hide_that_it_is_behind(lite, steps):
    lite.add({"c1": 1})
    journalled(lite)
    lite.run("janitor")
    restore = back_up(lite)
    lite.hold()
    restore()
    for step in steps.split():
        lite.run(step, status=int(step == "janitor"))

    journalled(lite, "none")
    assert (BEHIND in lite.erase("--owner", "u1", status=1)["error"], lite.left()) == (True, {"c1"})


def test_a_recovery_that_is_stopped_before_its_erasures_is_no_success(lite):
    url = journalled(lite)
    lite.add({"c1": 1})
    lite.policy()
    lite.run("janitor")
    restore = back_up(lite)
    lite.erase("--owner", "u1")
    restore()

    with (
        lite.runner() as (runner, policy),
        contextlib.closing(Journal(runner.database, url)) as runner.journal,
    ):
        bound = erasure.prepare(runner, policy)
        found = recovery.review(runner, bound)
        runner.stopping.set()
        recovery.apply(runner, bound, found)

    assert (found.applied, found.ok, lite.left()) == (True, False, {"c1"})


def test_a_worker_that_compared_just_before_the_recovery_does_not_stop_deleting_again(site):
    url = journalled(site)
    site.policy("30d")
    site.run("janitor")
    restore = back_up(site)
    site.hold("--owner", "u9")
    restore()
    site.add({"old": 40})

    with site.runner() as (runner, _), contextlib.closing(Journal(runner.database, url)) as workers:
        compare = workers._compare

        def overtaken(*arguments, **how):
            found, workers._compare = compare(*arguments, **how), compare
            site.run("recover", "--yes")
            return found

        workers._compare = overtaken
        assert not workers.update()

    assert (site.json("sweep")["paused"], site.left()) == ([], set())
